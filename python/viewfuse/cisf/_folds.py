"""The set-up of every fold of a search, from one pass over the rows where that is possible."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from .._data.folds import Fold
from ._moments import Moments
from ._plan import Size, choose_form, memory_limit
from ._problem import Problem
from ._rows import TrainingRows
from ._settings import Settings


def dealt_splits(labels: np.ndarray, n_folds: int) -> list[Fold]:
    """Sort the rows by their labels and deal them out in turn.

    This stratifies classes and label sets alike, however rare, and needs no seed.
    """
    fold = np.empty(len(labels), dtype=int)
    fold[np.lexsort(np.packbits(labels, axis=1).T)] = np.arange(len(labels)) % n_folds
    return [Fold(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


class Folds:
    def __init__(self, rows: TrainingRows, splits: Sequence[Fold]) -> None:
        self._rows, self._splits = rows, splits
        self._partitioned = _is_partition(splits, len(rows))
        self._test_moments: dict[str | None, list[Moments]] = {}  # by row scaling

    def problems(self, settings: Settings, n_solves: int) -> Iterator[Problem]:
        """The problem of each split's training rows."""
        if self._should_merge(settings, n_solves):
            for moments in _all_but_each(self._moments_by_fold(settings), []):
                yield Problem.from_moments(moments, settings)
        else:
            for train, _ in self._splits:
                yield Problem.from_rows(self._rows[train], settings, n_solves)

    def whole_problem(self, settings: Settings) -> Problem:
        parts = self._rows.are_plain(settings) and self._test_moments.get(settings.row_scaling)
        if parts and choose_form(self._size(settings), settings.form) == "statistics":
            return Problem.from_moments(reduce(add, parts), settings)
        return Problem.from_rows(self._rows, settings)

    def _size(self, settings: Settings) -> Size:
        return Size.of(self._rows.views.matrices, self._rows.labels.shape[1], settings)

    def _should_merge(self, settings: Settings, n_solves: int) -> bool:
        # Landmarks, class weights and imputed labels must come from each fold's own training rows.
        if not (self._partitioned and self._rows.are_plain(settings)):
            return False
        size, n_train = self._size(settings), max(len(train) for train, _ in self._splits)
        form = choose_form(replace(size, n_rows=n_train), settings.form, n_solves=n_solves)
        n_scatters = len(self._splits) + len(self._splits).bit_length() + 2
        memory = size.statistics_cost(n_scatters=n_scatters).memory
        return form == "statistics" and memory <= memory_limit() / 2

    def _moments_by_fold(self, settings: Settings) -> list[Moments]:
        if settings.row_scaling not in self._test_moments:
            parts = [self._rows[test].moments(settings) for _, test in self._splits]
            self._test_moments[settings.row_scaling] = parts
        return self._test_moments[settings.row_scaling]


def _is_partition(splits: Sequence[Fold], n_rows: int) -> bool:
    """Whether each row is tested once, and is a training row of every other split."""
    covers = [[test for _, test in splits], *splits]
    return all(np.array_equal(np.sort(np.concatenate(c)), np.arange(n_rows)) for c in covers)


def _all_but_each(parts: list[Moments], outside: list[Moments]) -> Iterator[Moments]:
    """For each part, the sum of `outside` and all the other parts, in k log k additions.

    Subtracting the part from the total would be shorter, but its rounding errors would make a
    feature that is constant in the other parts seem to vary.
    """
    if len(parts) == 1:
        yield outside[0]
        return
    left, right = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    yield from _all_but_each(left, [reduce(add, outside + right)])
    yield from _all_but_each(right, [reduce(add, outside + left)])
