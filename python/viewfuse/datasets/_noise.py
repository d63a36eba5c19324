"""Corrupt views, to see whether a model notices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, check_consistent_length, check_random_state


def add_noise(
    views: Sequence[Any],
    *,
    view: int | Sequence[int],
    fraction: float = 1.0,
    intensity: float = 1.0,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[list[Any], np.ndarray]:
    """Add Gaussian noise to some rows of one or more views.

    Parameters
    ----------
    views : list of (n_samples, width) arrays
        Never changed.
    view : int or list of int
        The positions of the views to corrupt. All are hit in the same rows.
    fraction : float in [0, 1]
        The share of rows to hit, rounded to a whole number of rows.
    intensity : float
        The noise's standard deviation, in units of each feature's own over the given rows.
        So a constant feature stays constant. NaN stays NaN.
    random_state : int, RandomState or None

    Returns
    -------
    views : list of (n_samples, width) arrays
        Dense copies of the corrupted views; the others as they were given.
    noisy : (n_samples,) of bool
        True in the rows that were hit.
    """
    if not isinstance(views, list | tuple) or {np.ndim(matrix) for matrix in views} != {2}:
        raise ValueError("views must be a list of 2-D arrays, each samples by features.")
    check_consistent_length(*views)
    chosen = np.atleast_1d(view)
    if chosen.dtype.kind not in "iu" or not all(-len(views) <= i < len(views) for i in chosen):
        raise ValueError(f"view must give positions from 0 to {len(views) - 1}, got {view!r}.")
    if not 0 <= fraction <= 1:
        raise ValueError(f"fraction must be between 0 and 1, got {fraction!r}.")
    if not 0 <= intensity < np.inf:
        raise ValueError(f"intensity must be finite and not negative, got {intensity!r}.")

    rng = check_random_state(random_state)
    n_samples = np.shape(views[0])[0]
    noisy = rng.permutation(n_samples) < round(fraction * n_samples)
    result = list(views)
    for i in np.unique(chosen % len(views)):
        matrix = check_array(
            views[i].toarray() if sparse.issparse(views[i]) else views[i],
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
            copy=True,
        )
        deviation = np.ma.masked_invalid(matrix).std(axis=0, dtype=np.float64).filled(0)
        matrix[noisy] += intensity * deviation * rng.standard_normal((noisy.sum(), len(deviation)))
        result[i] = matrix
    return result, noisy
