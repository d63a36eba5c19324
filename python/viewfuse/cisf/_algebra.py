"""Products for the set-up and for prediction.

They go through the core, and so through SciPy's BLAS, as the solver does. NumPy's `@` would wake
a second pool of threads, and two pools that take turns slow each other several times over.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from .. import _core
from .._data.views import Matrix


def matmul(a: Matrix, b: Matrix) -> np.ndarray:
    """a @ b as a dense array. Either may be sparse."""
    if not (sparse.issparse(a) or sparse.issparse(b)):
        return _core.multiply(a, b)
    product = a @ b
    return product.toarray(order="C") if sparse.issparse(product) else product


def row_blocks(n_rows: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))
