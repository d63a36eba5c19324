"""Products for the set-up and for prediction, on the BLAS that the solver uses."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from .._data.views import Matrix
from ..linalg import CORE


def matmul(a: Matrix, b: Matrix) -> np.ndarray:
    """a @ b as a dense array. Either may be sparse."""
    if not (sparse.issparse(a) or sparse.issparse(b)):
        return CORE.multiply(a, b)
    product = a @ b
    return product.toarray(order="C") if sparse.issparse(product) else product


def gram(a: Matrix) -> np.ndarray:
    """a @ a.T, of which only the upper triangle has meaning."""
    if sparse.issparse(a):
        return matmul(a, a.T)
    product = np.zeros((len(a), len(a)))
    CORE.add_gram(a, product)
    return product


def row_blocks(n_rows: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))
