"""The set-up of every fold of a search, from one pass over the rows where that is possible."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from .._estimator import Fold
from .._views import Matrix
from ._features import prepare_rows
from ._moments import Moments
from ._plan import Size, choose_form, memory_limit
from ._problem import Problem
from ._settings import Settings


def dealt_splits(labels: np.ndarray, n_folds: int) -> list[Fold]:
    """Sort the rows by their labels and deal them out in turn.

    This stratifies classes and label sets alike, however rare, and needs no seed.
    """
    fold = np.empty(len(labels), dtype=int)
    fold[np.lexsort(np.packbits(labels, axis=1).T)] = np.arange(len(labels)) % n_folds
    return [Fold(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


class Folds:
    def __init__(self, views: Sequence[Matrix], labels: np.ndarray, splits: Sequence[Fold]) -> None:
        self._views, self._labels, self._splits = views, labels, splits
        self._partitioned = _is_partition(splits, len(labels))
        self._test_moments: dict[bool, list[Moments]] = {}  # by unit_length

    def problems(self, settings: Settings, n_solves: int) -> Iterator[Problem]:
        """The problem of each split's training rows."""
        size = Size.of(self._views, self._labels.shape[1], settings)
        n_train = max(len(train) for train, _ in self._splits)
        form = choose_form(replace(size, n_rows=n_train), settings.form, n_solves=n_solves)
        if form == "statistics" and self._can_merge(size, settings):
            for moments in _all_but_each(self._moments_by_fold(settings.unit_length), []):
                yield Problem.from_moments(moments, settings)
        else:
            for train, _ in self._splits:
                yield Problem.from_rows(*self._rows(train, settings.unit_length), settings, form)

    def whole_problem(self, settings: Settings) -> Problem:
        form = choose_form(Size.of(self._views, self._labels.shape[1], settings), settings.form)
        parts = self._test_moments.get(settings.unit_length)
        if parts and form == "statistics" and settings.kernel == "linear":
            return Problem.from_moments(reduce(add, parts), settings)
        return Problem.from_rows(*self._rows(slice(None), settings.unit_length), settings, form)

    def _can_merge(self, size: Size, settings: Settings) -> bool:
        # A kernel's scaling and landmarks must come from each fold's own training rows.
        if settings.kernel != "linear" or not self._partitioned:
            return False
        n_scatters = len(self._splits) + len(self._splits).bit_length() + 2
        return size.statistics_cost(n_scatters=n_scatters).memory <= memory_limit() / 2

    def _moments_by_fold(self, unit_length: bool) -> list[Moments]:
        if unit_length not in self._test_moments:
            parts = [Moments.of(*self._rows(test, unit_length)) for _, test in self._splits]
            self._test_moments[unit_length] = parts
        return self._test_moments[unit_length]

    def _rows(self, rows: np.ndarray | slice, unit_length: bool) -> tuple[list[Matrix], np.ndarray]:
        return prepare_rows([view[rows] for view in self._views], unit_length), self._labels[rows]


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
