"""Rows to learn from, with their targets, weights and groups."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from .. import _core
from .._data.rows import read_class_weights
from .._data.views import Matrix, Views, canonical, take_rows
from .._targets import Target

_BLOCK_VALUES = 2**20


class ViewsWithTables(Views):
    """Also holds each view's columns as the user gave them, for `view_estimators`."""

    def __init__(self, views: Views, tables: list[Any]) -> None:
        super().__init__(views.matrices, views.mask, views.unknown)
        self.tables = tables

    def __getitem__(self, rows: np.ndarray | slice) -> "ViewsWithTables":
        numbers = np.arange(self.n_rows)[rows]
        tables = [None if table is None else take_rows(table, numbers) for table in self.tables]
        return ViewsWithTables(super().__getitem__(rows), tables)


@dataclass(frozen=True, eq=False)
class Samples:
    """N rows of some views. A subset shares the views, and copies none of their values."""

    views: Views
    target: Target
    rows: np.ndarray
    codes: np.ndarray  # (N, labels)
    weight: np.ndarray
    present: np.ndarray  # (N, V)
    groups: np.ndarray  # (N,) numbers. Without groups, each row is its own

    @classmethod
    def of(
        cls,
        views: Views,
        target: Target,
        codes: np.ndarray,
        weight: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> Self:
        rows = np.arange(views.n_rows)
        if len(codes) != len(rows):
            raise ValueError(f"X has {len(rows)} rows, but y has {len(codes)}.")
        views = with_matrices(views, [_by_rows(canonical(m)) for m in views.matrices], views.mask)
        weight = np.ones(len(rows)) if weight is None else weight
        return cls(
            views, target, rows, codes, weight, views.present, rows if groups is None else groups
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "Samples":
        columns = (self.rows, self.codes, self.weight, self.present, self.groups)
        return Samples(self.views, self.target, *(column[which] for column in columns))

    @property
    def n_outputs(self) -> int:
        """Of a member: one for each class of each label."""
        return self.target.n_labels * self.target.n_classes

    def prior(self) -> np.ndarray:
        """(labels, K) frequencies."""
        return self.target.prior(self.codes, self.weight)

    def centred_truth(self) -> np.ndarray:
        """(N, the target's outputs): 1 or 0 less the output's frequency, and 0 where unknown."""
        frequency = self.target.outputs(self.prior()[None])
        return np.nan_to_num(self.target.truth(self.codes) - frequency)

    def strata(self) -> np.ndarray:
        """(N,) numbers of each row's rarest class of any label: with one label, of its class."""
        n_labels, n_classes = self.target.n_labels, self.target.n_classes
        outputs = np.where(self.codes >= 0, self.codes + n_classes * np.arange(n_labels), -1) + 1
        counts = np.bincount(outputs.ravel())
        counts[0] = len(self) + 1  # an unknown label is never the rarest
        return outputs[np.arange(len(self)), counts[outputs].argmin(axis=1)] - 1

    def gather(self) -> Views:
        """A copy of these rows."""
        return self.views[self.rows]

    def blocks(self) -> Iterator["Samples"]:
        """Runs of rows that are cheap to gather."""
        width = sum(map(stored_per_row, self.views.matrices))
        return (self[block] for block in row_blocks(len(self), width))

    def with_view(self, view: int) -> "Samples":
        return self[self.present[:, view]]

    def on(self, views: Views) -> "Samples":
        """The same rows of other views."""
        return replace(self, views=views, present=views.present[self.rows])

    def without_views(self, hidden: np.ndarray) -> "Samples":
        """As if the views where (V,) `hidden` is True were missing from every row."""
        kept = self.on(with_matrices(self.views, self.views.matrices, self.views.present & ~hidden))
        return kept[np.flatnonzero(kept.present.any(axis=1))]

    def weighted(self, class_weight: dict | str | None) -> "Samples":
        """Apply class weights, and leave out the rows that can teach nothing."""
        if not self.present.any():
            raise ValueError("Every view is missing (all NaN) in every row.")
        kept = self[self.present.any(axis=1) & (self.codes >= 0).any(axis=1) & (self.weight > 0)]
        classes = kept.codes[:, 0]
        if class_weight is None:
            by_row = np.ones(len(kept))
        elif class_weight == "balanced":
            by_row = 1 / np.bincount(classes, kept.weight)[classes]
        else:
            by_row = read_class_weights(class_weight, self.target.classes)[classes]
        kept = replace(kept, weight=kept.weight * by_row)[by_row > 0]
        if len(kept) == 0:
            raise ValueError("The weight of every row is zero, so there is nothing to learn from.")
        return replace(kept, weight=kept.weight / kept.weight.max())


def with_matrices(views: Views, matrices: list[Matrix], mask: np.ndarray | None) -> Views:
    """Other values for the same rows and columns."""
    changed = Views(matrices, mask, views.unknown)
    return ViewsWithTables(changed, views.tables) if isinstance(views, ViewsWithTables) else changed


def for_engine(views: Views) -> _core.RawViews:
    return _core.RawViews(list(map(canonical, views.matrices)), views.mask, views.unknown)


def row_blocks(n_rows: int, width: float) -> list[slice]:
    """Cut rows into runs that are cheap to hold."""
    size = max(1, int(_BLOCK_VALUES / max(width, 1)))
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def spread_out(n_rows: int, most: float) -> np.ndarray:
    """The numbers of at most so many rows, at random but the same each time, in order."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, int(most), replace=False))


def stored_per_row(matrix: Matrix) -> float:
    return matrix.size / matrix.shape[0]  # a sparse matrix's size counts its stored entries


def _by_rows(matrix: Matrix) -> Matrix:
    """A DataFrame's values lie column by column, which makes a shuffled batch slow to read."""
    is_by_rows = sparse.issparse(matrix) or matrix.strides[1] == matrix.itemsize
    return matrix if is_by_rows else np.ascontiguousarray(matrix)
