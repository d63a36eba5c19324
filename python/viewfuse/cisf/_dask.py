"""The moments of Dask arrays, taken block by block on the workers and merged there."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from .._common.extras import needs_extra
from .._data.columns import as_slice
from .._data.schema import Schema
from .._data.views import count_nan, is_view_dict, is_view_list, may_have_nan
from ._features import scale_rows
from ._labels import LabelCode, read_targets, require_targets
from ._moments import Moments


def holds_dask(X: Any) -> bool:
    parts = X.values() if is_view_dict(X) else X if is_view_list(X) else [X]
    return any(hasattr(part, "__dask_graph__") for part in parts)


class DaskRows:
    """X and y cut into the same blocks of whole rows."""

    def __init__(self, X: Any, y: Any) -> None:
        with needs_extra("dask"):
            import dask.array as da

        require_targets(y)
        self._names = list(X) if is_view_dict(X) else None
        X = list(X.values()) if self._names else X
        self._listed = is_view_list(X)
        given = [*(X if self._listed else [X]), y]
        *parts, y = (_with_known_chunks(da.asarray(array)) for array in given)
        if any(part.ndim != 2 for part in parts):
            raise ValueError(f"X must be samples by features, but has shape {parts[0].shape}.")
        lengths = [len(array) for array in (*parts, y)]
        if len(set(lengths)) > 1 or not lengths[0]:
            raise ValueError(f"X and y need one row per sample, but have {lengths} rows.")
        # Cutting at every view's boundaries keeps each block within one chunk of each view.
        ends = np.unique(np.concatenate([[0], *(np.cumsum(part.chunks[0]) for part in parts)]))
        sizes = tuple(np.diff(ends).tolist())
        self._parts = [part.rechunk((sizes, -1)) for part in parts]
        self._y = y.rechunk((sizes, *[-1] * (y.ndim - 1)))
        self.n_rows = lengths[0]

    def stand_in(self) -> Any:
        """One row of zeros in the form of X, to check its widths without computing anything."""
        rows = [np.zeros((1, part.shape[1])) for part in self._parts]
        if self._names:
            return dict(zip(self._names, rows, strict=True))
        return rows if self._listed else rows[0]

    def label_code(self, classes: Any) -> LabelCode:
        if self._y.ndim == 2 and self._y.shape[1] > 1:
            return LabelCode.of(np.empty((0, self._y.shape[1])))
        # NumPy hands `unique` of a Dask array to Dask, so only the classes are computed here.
        return LabelCode.of(np.asarray(np.unique(self._y if classes is None else classes)))

    def moments(self, schema: Schema, code: LabelCode, row_scaling: str | None) -> Moments:
        from dask import delayed

        if schema.encoders:
            raise ValueError("Dask arrays must hold numbers: drop categorical and text.")
        parts = self._parts
        if self._names:
            if absent := [name for name in schema.view_names if name not in self._names]:
                raise ValueError(f"A fit on Dask arrays needs every view, but X lacks {absent}.")
            parts = [parts[self._names.index(name)] for name in schema.view_names]
        columns = None if self._listed else [view.positions for view in schema.views]
        blocks = zip(*(a.to_delayed().ravel() for a in (self._y, *parts)), strict=True)
        measure = delayed(partial(_block_moments, columns, code, row_scaling))
        level = [measure(*block) for block in blocks]
        while len(level) > 1:
            merged = [a + b for a, b in zip(level[::2], level[1::2], strict=False)]
            level = merged + level[2 * len(merged) :]
        return level[0].compute()


def _block_moments(
    columns: Sequence[np.ndarray] | None,
    code: LabelCode,
    row_scaling: str | None,
    y: Any,
    *parts: Any,
) -> Moments:
    floats = [np.float64, np.float32]
    options = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan", "input_name": "X"}
    views = [check_array(part, dtype=floats, **options) for part in parts]
    labels, known = code.encode(read_targets(y, views[0].shape[0]))
    if not known.all() or any(count_nan(view).any() for view in views if may_have_nan(view)):
        raise ValueError(
            f"{'X' if known.all() else 'y'} contains NaN, but Dask arrays must be complete. Drop "
            "or impute those rows, or compute() the arrays: a fit in memory takes gaps."
        )
    if columns is not None:
        views = [views[0][:, as_slice(positions) or positions] for positions in columns]
    return Moments.of(scale_rows(views, row_scaling), labels)


def _with_known_chunks(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array
