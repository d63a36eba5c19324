"""Products and eigenvectors for the set-up and for prediction.

They go through the core, and so through SciPy's BLAS, as the solver does. NumPy's `@` would wake
a second pool of threads, and two pools that take turns slow each other several times over.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from .. import _core
from .._views import Matrix


def matmul(a: Matrix, b: Matrix) -> np.ndarray:
    """a @ b as a dense array. Either may be sparse."""
    if not (sparse.issparse(a) or sparse.issparse(b)):
        return _core.multiply(a, b)
    product = a @ b
    return product.toarray(order="C") if sparse.issparse(product) else product


def leading_eigenpairs(upper: np.ndarray, cutoff: float) -> tuple[np.ndarray, np.ndarray]:
    """Ascending eigenvalues above `cutoff` times the largest, and their eigenvectors as rows.

    Reads the upper triangle of a row-major matrix, and overwrites the matrix.
    """
    values = _core.eigh_in_place(upper)
    first = np.searchsorted(values, cutoff * values[-1], side="right")
    return values[first:], upper[first:]


def row_blocks(n_rows: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))
