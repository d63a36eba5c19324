"""Corrupt views, to see whether a model notices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array, check_consistent_length, check_random_state

from .._data.columns import Columns
from .._data.views import FLOATS, spread_rows, take_rows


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
    _check_views(views)
    chosen = _positions(view, len(views))
    if not 0 <= intensity < np.inf:
        raise ValueError(f"intensity must be finite and not negative, got {intensity!r}.")

    rng = check_random_state(random_state)
    noisy = _draw_rows(np.shape(views[0])[0], fraction, rng)
    result = list(views)
    for i in chosen:
        given = views[i].toarray() if sparse.issparse(views[i]) else views[i]
        try:
            matrix = check_array(given, dtype=FLOATS, ensure_all_finite="allow-nan", copy=True)
        except ValueError as error:
            raise ValueError(f"Noise needs numbers, which view {i} is not: {error}") from error
        deviation = np.ma.masked_invalid(matrix).std(axis=0, dtype=np.float64).filled(0)
        matrix[noisy] += intensity * deviation * rng.standard_normal((noisy.sum(), len(deviation)))
        result[i] = matrix
    return result, noisy


def add_conflict(
    views: Sequence[Any],
    y: Any,
    *,
    view: int | Sequence[int] | None = None,
    fraction: float = 1.0,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[list[Any], np.ndarray]:
    """In some rows, replace a view by that of a random row of another class.

    Parameters
    ----------
    views : list of (n_samples, width) arrays, sparse matrices or DataFrames
        Never changed.
    y : (n_samples,) classes, or (n_samples, n_labels)
        With several labels per row, the other row has another set of labels.
    view : int or list of int, optional
        The positions of the views to replace. By default each row draws one of the views that it
        has. A missing view stays missing.
    fraction : float in [0, 1]
        The share of rows to draw, rounded to a whole number of rows.
    random_state : int, RandomState or None

    Returns
    -------
    views : list of (n_samples, width) tables
    swapped : (n_samples,) of bool
        True in the rows that were changed. A row is left alone if no row of another class has the
        view.
    """
    _check_views(views)
    check_consistent_length(views[0], y)
    labels = pd.DataFrame(y.toarray() if sparse.issparse(y) else np.asarray(y))
    classes = labels.groupby(list(labels), dropna=False).ngroup().to_numpy()
    if classes.max() == 0:
        raise ValueError("y holds only one class, so no view can come from another.")

    rng, present = check_random_state(random_state), _present(views)
    hit = _draw_views(present, view, fraction, rng)
    result, own = list(views), np.arange(len(classes))
    for i in np.flatnonzero(hit.any(axis=0)).tolist():
        source = np.where(hit[:, i], _draw_donors(classes, present[:, i], rng), own)
        hit[:, i] = source != own
        result[i] = take_rows(views[i], source)
        if isinstance(views[i], pd.DataFrame):
            result[i] = result[i].set_axis(views[i].index)
    return result, hit.sum(axis=1) > 0


def drop_views(
    views: Sequence[Any],
    *,
    view: int | Sequence[int] | None = None,
    fraction: float = 1.0,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[list[Any], np.ndarray]:
    """Make a view missing from some rows, by filling it with NaN.

    Parameters
    ----------
    views : list of (n_samples, width) arrays, sparse matrices or DataFrames
        Never changed.
    view : int or list of int, optional
        The positions of the views to drop. By default each row draws one of the views that it has,
        but never loses its last.
    fraction : float in [0, 1]
        The share of rows to draw, rounded to a whole number of rows.
    random_state : int, RandomState or None

    Returns
    -------
    views : list of (n_samples, width) tables
    dropped : (n_samples,) of bool
        True in the rows that lost a view.
    """
    _check_views(views)
    present = _present(views)
    hit = _draw_views(present, view, fraction, check_random_state(random_state))
    if view is None:
        hit &= present.sum(axis=1, keepdims=True) > 1
    result = list(views)
    for i in np.flatnonzero(hit.any(axis=0)).tolist():
        if isinstance(views[i], pd.DataFrame):
            result[i] = views[i].mask(np.broadcast_to(hit[:, [i]], views[i].shape))
        else:
            matrix = check_array(views[i], "csr", dtype=FLOATS, ensure_all_finite="allow-nan")
            kept = np.flatnonzero(~hit[:, i])
            result[i] = spread_rows(matrix[kept], kept, len(hit))
    return result, hit.sum(axis=1) > 0


def _check_views(views: Any) -> None:
    if not isinstance(views, list | tuple) or {np.ndim(matrix) for matrix in views} != {2}:
        raise ValueError(
            "views must be a list of 2-D arrays, each samples by features, as `Dataset.views` is."
        )
    check_consistent_length(*views)


def _positions(view: Any, n_views: int) -> np.ndarray:
    chosen = np.atleast_1d(view)
    if chosen.dtype.kind not in "iu" or not all(-n_views <= i < n_views for i in chosen):
        raise ValueError(f"view must give positions from 0 to {n_views - 1}, got {view!r}.")
    return np.unique(chosen % n_views)


def _present(views: Sequence[Any]) -> np.ndarray:
    """(N, V), False where a view is missing."""
    return np.column_stack([t.count_blanks() < t.shape[1] for t in map(Columns.of, views)])


def _draw_rows(n_rows: int, fraction: float, rng: np.random.RandomState) -> np.ndarray:
    if not 0 <= fraction <= 1:
        raise ValueError(f"fraction must be between 0 and 1, got {fraction!r}.")
    return rng.permutation(n_rows) < round(fraction * n_rows)


def _draw_views(
    present: np.ndarray, view: Any, fraction: float, rng: np.random.RandomState
) -> np.ndarray:
    """(N, V), True for the views to corrupt."""
    rows, positions = _draw_rows(len(present), fraction, rng), np.arange(present.shape[1])
    if view is None:
        chosen = (present + rng.random(present.shape)).argmax(axis=1)[:, None] == positions
    else:
        chosen = np.isin(positions, _positions(view, len(positions)))
    return rows[:, None] & chosen & present


def _draw_donors(
    classes: np.ndarray, can_give: np.ndarray, rng: np.random.RandomState
) -> np.ndarray:
    """For each row, a row of another class that can give, or else the row itself."""
    givers = np.flatnonzero(can_give)
    givers = givers[np.argsort(classes[givers], kind="stable")]
    # Each class is a run of `givers`. Count on from the end of a row's own run, around the circle.
    start, end = (np.searchsorted(classes[givers], classes, side) for side in ("left", "right"))
    n_others = len(givers) - (end - start)
    drawn = givers[(end + rng.randint(np.maximum(n_others, 1))) % len(givers)]
    return np.where(n_others > 0, drawn, np.arange(len(classes)))
