"""The two pieces of linear algebra that CISF is built on, from its compiled core."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cython_blas, cython_lapack

from . import _core

__all__ = ["hsic", "svt"]

# The core links no BLAS. It runs on SciPy's, so that a fit uses one pool of threads. NumPy's `@`
# would wake a second, and two pools that take turns slow each other several times over.
CORE = _core.LinearAlgebra(cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)


def svt(matrix: ArrayLike, threshold: float) -> np.ndarray:
    """Singular value thresholding: lower each singular value by `threshold`, stopping at zero.

    The result minimises ``|Z - matrix|_F^2 / 2 + threshold * |Z|_*`` over Z. Its error is below
    about 1e-12 of the largest singular value.

    Parameters
    ----------
    matrix : (m, n)
    threshold : float, at least 0

    Returns
    -------
    (m, n) float64 array
    """
    if not (isinstance(threshold, Real) and float(threshold) >= 0):
        raise ValueError(f"threshold must be a number of at least 0, got {threshold!r}.")
    return CORE.svt(_read(matrix, "matrix", dimensions=(2,)), float(threshold))


def hsic(a: ArrayLike, b: ArrayLike) -> float:
    """The Hilbert-Schmidt independence criterion of two samples, with linear kernels.

    It is ``trace(K H L H) / n**2`` for ``K = a @ a.T``, ``L = b @ b.T`` and the centring matrix H,
    which is the sum of the squared covariances between the columns of `a` and those of `b`.
    Multiply by ``(n / (n - 1))**2`` for the estimator that divides by ``(n - 1)**2``. An n x n
    matrix is formed only where that is the cheaper way.

    Parameters
    ----------
    a : (n_samples, p) or (n_samples,)
    b : (n_samples, q) or (n_samples,)
    """
    a, b = _read(a, "a", dimensions=(1, 2)), _read(b, "b", dimensions=(1, 2))
    if len(a) != len(b):
        raise ValueError(f"a and b need one row per sample, but have {len(a)} and {len(b)} rows.")
    return CORE.hsic(a, b)


def _read(values: ArrayLike, name: str, dimensions: tuple[int, ...]) -> np.ndarray:
    """scikit-learn's check_array would take several times as long as a small problem does."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or array.ndim not in dimensions or array.size == 0:
        raise ValueError(
            f"{name} must be a dense, non-empty matrix of real numbers, but has the shape "
            f"{array.shape} and the type {array.dtype}."
        )
    array = array.astype(np.float64, copy=False)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array.reshape(len(array), -1)
