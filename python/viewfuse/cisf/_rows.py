"""The rows of a fit: their views, their labels, which labels are known, and their weights."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.rows import read_class_weights
from .._data.views import Views
from ._features import scale_rows
from ._labels import LabelCode
from ._moments import Moments
from ._settings import Settings


@dataclass(frozen=True)
class TrainingRows:
    views: Views
    code: LabelCode
    labels: np.ndarray  # (n_rows, q) booleans, False where a label is unknown
    known: np.ndarray  # (n_rows, q) booleans
    weights: np.ndarray | None  # (n_rows,). None weighs all rows alike

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(self.views[rows], self.code, self.labels[rows], self.known[rows], weights)

    @property
    def has_gaps(self) -> bool:
        return not (self.views.present.all() and self.known.all())

    def are_plain(self, settings: Settings) -> bool:
        """Whether unweighted moments hold all that a fit needs, so that chunks can be merged."""
        weighted = self.weights is not None or settings.class_weight is not None
        return settings.kernel == "linear" and not (weighted or self.has_gaps)

    def moments(self, settings: Settings) -> Moments:
        """Of plain rows."""
        return Moments.of(scale_rows(self.views.matrices, settings.row_scaling), self.labels)

    def can_teach(self) -> np.ndarray:
        """(n_rows,): which rows have a view, a known label and some weight."""
        usable = np.ones(len(self), dtype=bool)
        for has_it, problem in (
            (self.views.present.any(axis=1), "Every view is missing (all NaN) in every row."),
            (self.known.any(axis=1), "No row has both a view and a known label."),
            (self.weights is None or self.weights > 0, "The weight of every usable row is zero."),
        ):
            usable &= has_it
            if not usable.any():
                raise ValueError(problem)
        return usable

    def prepared(self, settings: Settings) -> Self:
        """With each row scaled, and with the weight of its class."""
        matrices = scale_rows(self.views.matrices, settings.row_scaling)
        rows = replace(self, views=Views(matrices, self.views.mask))
        if settings.class_weight is None:
            return rows
        if not self.code.multilabel:
            return rows._weighted_by_class(settings.class_weight)
        if settings.class_weight != "balanced":
            raise ValueError(
                "A row of a label matrix has no one class to weigh. Use class_weight='balanced', "
                "which moves each label's threshold, or pass sample_weight."
            )
        return rows

    def _weighted_by_class(self, class_weight: dict | str) -> Self:
        classes, target = self.code.classes, self.code.class_numbers(self.labels)
        weights = np.ones(len(self)) if self.weights is None else self.weights
        if class_weight == "balanced":
            totals = np.bincount(target, weights)
            factors = totals.sum() / (np.count_nonzero(totals) * totals[target])
        else:
            factors = read_class_weights(class_weight, classes)[target]
        if not factors.any():
            raise ValueError("class_weight makes the weight of every row zero.")
        return replace(self, weights=weights * factors)[np.flatnonzero(factors)]


def as_counts(weights: np.ndarray | None) -> np.ndarray | None:
    """How many samples each row stands for, which ridge="auto" needs to know.

    Whole numbers count repeats of a row. Other weights are relative, and are scaled to average 1.
    """
    if weights is None or (weights.max() < 2**31 and (weights == weights.round()).all()):
        return weights
    weights = weights / weights.max()
    return weights / weights.mean()
