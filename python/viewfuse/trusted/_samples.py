"""From what the user passes to rows that can be trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import check_array, check_consistent_length, compute_class_weight
from torch import Tensor

from .._views import Matrix, count_nan, side_by_side
from ._table import Table, row_blocks


@dataclass(frozen=True)
class Samples:
    """N rows of a table. All but the table is on the host."""

    table: Table
    rows: np.ndarray
    target: np.ndarray  # class indices
    weight: np.ndarray
    present: np.ndarray  # (N, V)

    @classmethod
    def from_views(
        cls, views: Sequence[Matrix], target: np.ndarray, sample_weight: Any, device: torch.device
    ) -> Self:
        check_consistent_length(views[0], target)
        weight = _check_weights(sample_weight, len(target))
        present = np.column_stack([count_nan(view) < view.shape[1] for view in views])
        table = Table(side_by_side(views), device)
        return cls(table, np.arange(len(target)), target, weight, present)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "Samples":
        columns = (self.rows, self.target, self.weight, self.present)
        return Samples(self.table, *(column[which] for column in columns))

    def features(self) -> Tensor:
        return self.table.take(self.table.put(self.rows))

    def blocks(self, width: int = 0) -> Iterator["Samples"]:
        """Runs of rows that stay small at the table's width, and at `width`."""
        return (self[block] for block in row_blocks(len(self), max(width, self.table.width)))

    def first_of_each_class(self, count: int) -> "Samples":
        """Up to `count` rows a class, sorted by class."""
        by_class = self[np.argsort(self.target, kind="stable")]
        rank = np.arange(len(self)) - np.searchsorted(by_class.target, by_class.target)
        return by_class[rank < count]

    def weighted(self, class_weight: dict | str | None, classes: np.ndarray) -> "Samples":
        """Apply class weights, and leave out the rows that can teach nothing."""
        if not self.present.any():
            raise ValueError("Every view is missing (all NaN) in every row.")
        kept = self[self.present.any(axis=1) & (self.weight > 0)]
        if class_weight == "balanced":
            by_row = 1 / np.bincount(kept.target, kept.weight)[kept.target]
        else:
            by_class = compute_class_weight(class_weight, classes=classes, y=classes)
            if not (np.isfinite(by_class) & (by_class >= 0)).all():
                raise ValueError(f"class_weight must be finite and not negative: {class_weight}.")
            by_row = by_class[kept.target]
        kept = replace(kept, weight=kept.weight * by_row)[by_row > 0]
        if len(kept) == 0:
            raise ValueError("The weight of every row is zero, so there is nothing to learn from.")
        return kept


def _check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weight = check_array(
        sample_weight,
        ensure_2d=False,
        ensure_non_negative=True,
        dtype=np.float64,
        input_name="sample_weight",
    )
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), got {weight.shape}.")
    return weight
