"""The moments of Dask arrays and frames, taken block by block on the workers and merged there."""

from functools import partial
from typing import Any

import numpy as np

from .._common.extras import needs_extra
from .._data.rows import check_same_order
from .._data.schema import Schema
from .._data.views import is_view_dict, is_view_list, may_have_nan, take_rows
from .._targets import Target
from ._blanks import FeatureMeans
from ._moments import Moments
from ._rows import TrainingRows
from ._settings import Settings


def holds_dask(X: Any) -> bool:
    return any(map(_is_lazy, _tables(X)))


class DaskRows:
    """X and y cut into the same blocks of whole rows. A block of X has the form that X has."""

    def __init__(self, X: Any, y: Any) -> None:
        with needs_extra("dask"):
            from dask import compute, delayed

        if y is None:
            raise ValueError("CISF requires y to be passed, but the target y is None.")
        if any(table is None for table in _tables(X)):
            raise ValueError("A fit on Dask data needs every view, but one of them is None.")
        chunked = [_chunks(table) for table in (*_tables(X), y)]
        lengths = [int(ends[-1]) for _, ends in chunked]
        if len(set(lengths)) > 1 or not lengths[0]:
            raise ValueError(f"X and y need one row per sample, but have {lengths} rows.")

        def block(start: int, stop: int) -> tuple[Any, Any]:
            *tables, labels = (_cut(chunks, ends, start, stop) for chunks, ends in chunked)
            if is_view_dict(X):
                return dict(zip(X, tables, strict=True)), labels
            return tables if is_view_list(X) else tables[0], labels

        # Cutting at every table's boundaries keeps each block within one chunk of each.
        cuts = np.unique(np.concatenate([ends for _, ends in chunked])).tolist()
        self._blocks, self._delayed = list(map(block, cuts[:-1], cuts[1:])), delayed
        self.first_row = compute(*block(0, 1))  # which shows the columns' names and types

    def distinct_values(self) -> np.ndarray:
        """Of y."""
        parts = [self._delayed(np.unique)(y) for _, y in self._blocks]
        return self._delayed(np.concatenate)(parts).compute()

    def measure(
        self, schema: Schema, target: Target, settings: Settings
    ) -> tuple[FeatureMeans, Moments]:
        if schema.encoders:
            raise ValueError("Dask data must hold numbers: encode its categories and text first.")
        measure = self._delayed(partial(_measure, schema, target, settings))
        level = [measure(X, y) for X, y in self._blocks]
        while len(level) > 1:
            merged = list(map(self._delayed(_merge), level[::2], level[1::2]))
            level = merged + level[2 * len(merged) :]
        return level[0].compute()


def _is_lazy(table: Any) -> bool:
    return hasattr(table, "__dask_graph__")


def _tables(X: Any) -> list[Any]:
    return list(X.values()) if is_view_dict(X) else list(X) if is_view_list(X) else [X]


def _chunks(table: Any) -> tuple[list[Any], np.ndarray]:
    """Its chunks of whole rows, and the row numbers between them, from 0 to its length."""
    if not _is_lazy(table):
        return [table], np.array([0, np.shape(table)[0]])
    if hasattr(table, "npartitions") and not hasattr(table, "chunks"):  # a frame or a series
        return table.to_delayed(), np.cumsum([0, *table.map_partitions(len).compute()])
    if np.isnan(table.shape).any():
        table = table.copy().compute_chunk_sizes()
    table = table.rechunk(dict.fromkeys(range(1, table.ndim), -1))
    return list(table.to_delayed().ravel()), np.cumsum([0, *table.chunks[0]])


def _cut(chunks: list[Any], ends: np.ndarray, start: int, stop: int) -> Any:
    from dask import delayed

    k = np.searchsorted(ends, start, side="right") - 1
    if (start, stop) == (ends[k], ends[k + 1]):
        return chunks[k]
    take = delayed(take_rows) if _is_lazy(chunks[k]) else take_rows
    return take(chunks[k], np.arange(start, stop) - ends[k])


def _measure(
    schema: Schema, target: Target, settings: Settings, X: Any, y: Any
) -> tuple[FeatureMeans, Moments]:
    check_same_order(X, y=y)
    views = schema.transform(X, "CISFClassifier", expects_names=False)
    rows = TrainingRows(views, target, target.encode(y), None)
    if rows.has_gaps or any(map(may_have_nan, views.matrices)):
        raise ValueError(
            f"{'X' if rows.known.all() else 'y'} contains NaN, but Dask data must be complete. "
            "Drop or impute those rows, or compute() them: a fit in memory takes gaps."
        )
    return FeatureMeans.of(views, None), rows.moments(settings)


def _merge(a: tuple, b: tuple) -> tuple:
    return a[0] + b[0], a[1] + b[1]
