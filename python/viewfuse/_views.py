"""The two forms of X: one matrix cut by `view_sizes`, or a list of 2-D views."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

Matrix: TypeAlias = Any  # a NumPy array or a SciPy CSR matrix, samples by features

_FLOATS = [np.float64, np.float32]
_CHECKS = {"accept_sparse": "csr", "dtype": _FLOATS, "ensure_all_finite": "allow-nan"}


def stack_views(views: Sequence[Any]) -> tuple[Matrix, tuple[int, ...]]:
    """Join views side by side, as scikit-learn's pipelines and searches need them.

    Parameters
    ----------
    views : list of (n_samples, width) arrays, sparse matrices or DataFrames

    Returns
    -------
    X : (n_samples, total width) array; CSR if any view is sparse
    view_sizes : tuple of int
        Each view's width, for the estimator's constructor.
    """
    checked = _check_list(views)
    if any(sparse.issparse(view) for view in checked):
        return sparse.hstack([sparse.csr_array(v) for v in checked], format="csr"), _widths(checked)
    return np.hstack(checked), _widths(checked)


def validate_views(estimator: Any, X: Any, *, reset: bool) -> list[Matrix]:
    """Return X as float views with equal rows. NaN passes; infinity does not.

    With `reset`, record `view_sizes_`, `n_features_in_` and `feature_names_in_` on the estimator.
    Without it, hold X to them. Dense views may share memory with X: never write to them.
    """
    expected = _check_sizes(estimator.view_sizes) if reset else estimator.view_sizes_
    if is_view_list(X):
        views = _check_list(X)
        if expected is not None and _widths(views) != expected:
            raise ValueError(f"The views have widths {_widths(views)}, but {expected} is expected.")
        _track_list_features(estimator, X, sum(_widths(views)), reset)
    else:
        matrix = validate_data(estimator, X, reset=reset, **_CHECKS)
        views = split_views(matrix, expected or (matrix.shape[1],))
    if reset:
        estimator.view_sizes_ = _widths(views)
    return views


def split_views(matrix: Matrix, view_sizes: Sequence[int]) -> list[Matrix]:
    """Cut a matrix's columns into views."""
    if sum(view_sizes) != matrix.shape[1]:
        raise ValueError(
            f"view_sizes={tuple(view_sizes)} adds up to {sum(view_sizes)}, "
            f"but X has {matrix.shape[1]} features."
        )
    return [matrix[:, start:stop] for start, stop in pairwise(accumulate(view_sizes, initial=0))]


def is_view_list(X: Any) -> bool:
    """Tell a list of views from a list of rows."""
    return isinstance(X, list | tuple) and len(X) > 0 and np.ndim(X[0]) == 2


def count_nan(view: Matrix) -> np.ndarray:
    """Count each row's NaNs. A view is missing from a row where this equals its width."""
    if not sparse.issparse(view):
        return np.isnan(view).sum(axis=1)
    running = np.concatenate([[0], np.isnan(view.data).cumsum()])
    return np.diff(running[view.indptr])


def _widths(views: Sequence[Matrix]) -> tuple[int, ...]:
    return tuple(view.shape[1] for view in views)


def _check_sizes(view_sizes: Any) -> tuple[int, ...] | None:
    if view_sizes is None:
        return None
    sizes = list(view_sizes) if np.iterable(view_sizes) else []
    if not sizes or not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise ValueError(f"view_sizes must list positive integers, got {view_sizes!r}.")
    return tuple(int(size) for size in sizes)


def _check_list(views: Sequence[Any]) -> list[Matrix]:
    if not is_view_list(views):
        raise ValueError("views must be a list of 2-D arrays, each samples by features.")
    checked = [
        view if _is_ready(view) else check_array(view, input_name=f"view {i}", **_CHECKS)
        for i, view in enumerate(views)
    ]
    rows = [view.shape[0] for view in checked]
    if len(set(rows)) > 1:
        raise ValueError(f"Every view needs one row a sample, but the views have {rows} rows.")
    return checked


def _is_ready(view: Any) -> bool:
    """Whether check_array would return the view as it is. On a few rows it costs far more."""
    is_matrix = type(view) is np.ndarray and view.ndim == 2 and view.size > 0
    return is_matrix and view.dtype in _FLOATS and math.isfinite(np.einsum("ij->", view))


def _track_list_features(estimator: Any, views: Sequence[Any], width: int, reset: bool) -> None:
    # scikit-learn's own check would refuse two views that share a column name.
    names = [
        name for view in views for name in getattr(view, "columns", [None] * np.shape(view)[1])
    ]
    if reset:
        estimator.n_features_in_ = width
        vars(estimator).pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in names):
            estimator.feature_names_in_ = np.array(names, dtype=object)
        return
    for name, fitted in zip(names, getattr(estimator, "feature_names_in_", ()), strict=False):
        if isinstance(name, str) and name != fitted:
            raise ValueError(f"Found the column {name!r} where fit had {fitted!r}.")
