"""Warn of training columns that will mislead a model: dates, row counters and copies of y.

A few rows rule out nearly every column, so the checks cost little however large X is.
Sparse views are skipped.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from .._common.messages import warn
from .schema import Schema
from .views import Views, spans

_FEWEST_ROWS = 50  # in fewer, an honest column can look like any of these
_SAMPLE_ROWS = 32
_ROWS_PER_VALUE = 5
_MOST_WARNINGS = 3  # of each kind


def warn_of_times(schema: Schema, views: Views, dates: list[int]) -> None:
    """`dates` are the input columns whose cells were dates before they became numbers."""
    found = dict.fromkeys(dates, "holds dates")
    for matrix, positions, rows in _dense_views(schema, views):
        found |= dict.fromkeys(positions[_compact_dates(matrix[_spread(rows)])], "holds dates")
        for j in _running(matrix, rows) if len(rows) >= _FEWEST_ROWS else ():
            found.setdefault(positions[j], "looks like a running number or a time")
    for position, problem in list(found.items())[: len(dates) + _MOST_WARNINGS]:
        warn(
            f"The column {schema.describe(position)} {problem}. New rows will lie outside its "
            "training range. Leave it out, or replace it with an age, an hour or a weekday."
        )


def warn_of_giveaways(schema: Schema, views: Views, strata: np.ndarray) -> None:
    """`strata` holds each row's class, or the like."""
    if not strata.any():
        return
    telling: list[int] = []
    for matrix, positions, rows in _dense_views(schema, views):
        if len(rows) >= _FEWEST_ROWS:
            if schema.levels:
                matrix, positions = _as_codes(matrix, positions)
            telling += [positions[j] for j in _telling(matrix, rows, strata)]
    for position in telling[:_MOST_WARNINGS]:
        warn(
            f"The column {schema.describe(position)} alone gives the label away: each of its "
            "values has one class. Leave it out, unless new rows will truly come with it."
        )


def _dense_views(schema: Schema, views: Views) -> Iterator[tuple[np.ndarray, ...]]:
    """Each one's matrix, the input position of each of its columns, and the rows that have it."""
    inputs, every = schema.input_columns, np.arange(views.n_rows)
    for i, (matrix, span) in enumerate(zip(views.matrices, spans(views.widths), strict=True)):
        if not sparse.issparse(matrix):
            has_blanks = np.isnan(matrix[_spread(every)]).any()
            yield matrix, inputs[span], every[views.present[:, i]] if has_blanks else every


def _compact_dates(sample: np.ndarray) -> np.ndarray:
    """The columns of numbers such as 20200131, from 1900 to 2099."""
    columns = np.flatnonzero(((sample > 19_000_000) & (sample < 21_000_000)).any(axis=0))
    if not len(columns):
        return columns
    values = sample[:, columns]
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    is_date = np.isin(year, range(1900, 2100)) & np.isin(month, range(1, 13))
    return columns[(is_date & np.isin(day, range(1, 32)) | np.isnan(values)).all(axis=0)]


def _as_codes(matrix: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One column per input column: a category's indicators become its code, counted from 1."""
    starts = np.flatnonzero(np.diff(positions, prepend=-1))
    rank = np.arange(len(positions)) - np.repeat(starts, np.diff(starts, append=len(positions)))
    return np.add.reduceat(matrix * (rank + 1), starts, axis=1), positions[starts]


def _spread(rows: np.ndarray, count: int = _SAMPLE_ROWS) -> np.ndarray:
    return rows[:: max(1, len(rows) // count)][:count]


def _running(matrix: np.ndarray, rows: np.ndarray) -> Iterator[int]:
    sample = matrix[_spread(rows)]
    with np.errstate(over="ignore"):
        steps = np.diff(sample, axis=0)
    is_ordered = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
    is_whole = (sample == np.rint(sample)).all(axis=0) & (steps != 0).all(axis=0)
    if not (is_ordered | is_whole).any():
        return
    with np.errstate(over="ignore"):
        extent = np.ptp(sample, axis=0)
    may_count = (len(rows) / 2 < extent) & (extent < 2 * len(rows))
    for j in np.flatnonzero(is_ordered | (is_whole & (may_count | _is_unix_time(sample)))).tolist():
        values = matrix[rows, j]
        values = values[~np.isnan(values)]
        is_sorted = (values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all()
        # Whole numbers that fill half of their range without a repeat are a shuffled counter.
        is_counter = may_count[j] and len(np.unique(values)) == len(values)
        if is_sorted or (is_whole[j] and (is_counter or _is_unix_time(values))):
            yield j


def _is_unix_time(values: np.ndarray) -> np.ndarray:
    """Per column: from 2001 to 2039, in seconds or in milliseconds."""
    low, high = values.min(axis=0), values.max(axis=0)
    return ((low > 1e9) & (high < 2.2e9)) | ((low > 1e12) & (high < 2.2e12))


def _telling(matrix: np.ndarray, rows: np.ndarray, target: np.ndarray) -> Iterator[int]:
    """The columns whose values repeat, and never across classes."""
    by_class = rows[np.argsort(target[rows], kind="stable")]
    if target[by_class[0]] == target[by_class[-1]]:
        return
    across = _spread(np.flatnonzero(target[by_class] != target[by_class[::-1]]))
    differs = (matrix[by_class[across]] != matrix[by_class[-1 - across]]).all(axis=0)
    commonest = rows[target[rows] == np.bincount(target[rows]).argmax()]
    within = np.sort(matrix[commonest[:_SAMPLE_ROWS]], axis=0)
    repeats = (within[1:] == within[:-1]).any(axis=0)
    for j in np.flatnonzero(differs & repeats).tolist():
        if _decides(matrix, _spread(rows, 256), j, target) and _decides(matrix, rows, j, target):
            values = matrix[rows, j]
            known = values[~np.isnan(values)]
            n_values = len(np.unique(known))
            if n_values > 1 and len(known) >= max(_ROWS_PER_VALUE * n_values, len(rows) / 2):
                yield j


def _decides(matrix: np.ndarray, rows: np.ndarray, j: int, target: np.ndarray) -> bool:
    order = rows[np.argsort(matrix[rows, j])]
    values, classes = matrix[order, j], target[order]
    return not ((values[1:] == values[:-1]) & (classes[1:] != classes[:-1])).any()
