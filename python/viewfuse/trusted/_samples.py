"""From what the user passes to rows that can be trained on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_consistent_length

from .._data.rows import group_codes, read_class_weights, read_weights
from .._data.views import Matrix, Views, canonical

UNKNOWN_LABEL = -100  # the loss's ignore_index
_BLOCK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Samples:
    """N rows of some views. A subset shares the views, and copies none of their values."""

    views: Views
    rows: np.ndarray
    target: np.ndarray  # (N,) class indices, or (N, labels) with UNKNOWN_LABEL where there is none
    weight: np.ndarray
    present: np.ndarray  # (N, V)
    groups: np.ndarray  # (N,) numbers. Without groups, each row is its own
    n_classes: int  # per label

    @classmethod
    def from_views(
        cls,
        views: Views,
        target: np.ndarray,
        n_classes: int,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        check_consistent_length(views.matrices[0], target)
        weight = (
            np.ones(len(target))
            if sample_weight is None
            else read_weights(sample_weight, len(target))
        )
        views = Views([_by_rows(canonical(matrix)) for matrix in views.matrices], views.mask)
        rows = np.arange(len(target))
        codes = rows if groups is None else group_codes(groups, len(rows))
        return cls(views, rows, target, weight, views.present, codes, n_classes)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "Samples":
        columns = (self.rows, self.target, self.weight, self.present, self.groups)
        rows, target, weight, present, groups = (column[which] for column in columns)
        return Samples(self.views, rows, target, weight, present, groups, self.n_classes)

    @property
    def n_labels(self) -> int:
        return 1 if self.target.ndim == 1 else self.target.shape[1]

    @property
    def classes(self) -> np.ndarray:
        """(N,) class indices. Rows with label sets all count as of one class."""
        return self.target if self.target.ndim == 1 else np.zeros(len(self), np.intp)

    def gather(self) -> Views:
        """A copy of these rows."""
        return self.views[self.rows]

    def blocks(self) -> Iterator["Samples"]:
        """Runs of rows that are cheap to gather."""
        width = sum(map(stored_per_row, self.views.matrices))
        return (self[block] for block in row_blocks(len(self), width))

    def with_view(self, view: int) -> "Samples":
        return self[self.present[:, view]]

    def without_views(self, hidden: np.ndarray) -> "Samples":
        """As if the views where (V,) `hidden` is True were missing from every row."""
        views = Views(self.views.matrices, self.views.present & ~hidden)
        kept = replace(self, views=views, present=self.present & ~hidden)
        return kept[np.flatnonzero(kept.present.any(axis=1))]

    def first_of_each_class(self, count: int) -> "Samples":
        """Up to `count` rows per class, sorted by class."""
        by_class = self[np.argsort(self.classes, kind="stable")]
        rank = np.arange(len(self)) - np.searchsorted(by_class.classes, by_class.classes)
        return by_class[rank < count]

    def weighted(self, class_weight: dict | str | None, classes: np.ndarray) -> "Samples":
        """Apply class weights, and leave out the rows that can teach nothing."""
        if not self.present.any():
            raise ValueError("Every view is missing (all NaN) in every row.")
        is_labelled = (self.target.reshape(len(self), -1) >= 0).any(axis=1)
        kept = self[self.present.any(axis=1) & is_labelled & (self.weight > 0)]
        if class_weight is None:
            by_row = np.ones(len(kept))
        elif class_weight == "balanced":
            by_row = 1 / np.bincount(kept.target, kept.weight)[kept.target]
        else:
            by_row = read_class_weights(class_weight, classes)[kept.target]
        kept = replace(kept, weight=kept.weight * by_row)[by_row > 0]
        if len(kept) == 0:
            raise ValueError("The weight of every row is zero, so there is nothing to learn from.")
        return kept


def row_blocks(n_rows: int, width: float) -> list[slice]:
    """Cut rows into runs that are cheap to hold."""
    size = max(1, int(_BLOCK_VALUES / max(width, 1)))
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def stored_per_row(matrix: Matrix) -> float:
    return matrix.size / matrix.shape[0]  # a sparse matrix's size counts its stored entries


def _by_rows(matrix: Matrix) -> Matrix:
    """A DataFrame's values lie column by column, which makes a shuffled batch slow to read."""
    is_by_rows = sparse.issparse(matrix) or matrix.strides[1] == matrix.itemsize
    return matrix if is_by_rows else np.ascontiguousarray(matrix)
