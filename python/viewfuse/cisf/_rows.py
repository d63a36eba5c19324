"""The rows of a fit: their views, their labels, which labels are known, and their weights."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._data.rows import read_class_weights
from .._data.views import Matrix, Views
from .._targets import Target
from ._features import scale_rows
from ._moments import Moments
from ._settings import Settings


def count_scores(target: Target) -> int:
    """The model scores each of the target's outputs, except that two classes share one score."""
    return 1 if target.is_exclusive and target.n_classes == 2 else len(target.classes)


@dataclass(frozen=True)
class TrainingRows:
    views: Views
    target: Target
    codes: np.ndarray
    weights: np.ndarray | None  # (n_rows,). None weighs all rows alike

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(self.views[rows], self.target, self.codes[rows], weights)

    @cached_property
    def _truth(self) -> np.ndarray:
        return self.target.truth(self.codes)[:, -count_scores(self.target) :]

    @cached_property
    def labels(self) -> np.ndarray:
        """(n_rows, q) booleans, False where a label is unknown."""
        return self._truth == 1

    @cached_property
    def known(self) -> np.ndarray:
        return ~np.isnan(self._truth)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else as_counts(self.weights)

    @cached_property
    def has_gaps(self) -> bool:
        return not (self.views.present.all() and self.known.all())

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [matrix.shape for matrix in self.views.matrices]

    def are_plain(self, settings: Settings) -> bool:
        """Whether unweighted moments hold all that a fit needs, so that chunks can be merged."""
        weighted = self.weights is not None or settings.class_weight is not None
        return settings.kernel == "linear" and not (weighted or self.has_gaps)

    def moments(self, settings: Settings) -> Moments:
        """Of plain rows."""
        return Moments.of(scale_rows(self.views.matrices, settings.row_scaling), self.labels)

    def matrices_where_present(self) -> list[Matrix]:
        pairs = zip(self.views.matrices, self.views.present.T, strict=True)
        return [view if has.all() else view[np.flatnonzero(has)] for view, has in pairs]

    def can_teach(self) -> np.ndarray:
        """(n_rows,): which rows have a view, a known label and some weight."""
        usable = np.ones(len(self), dtype=bool)
        if self.weights is None and not self.has_gaps:
            return usable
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
        if self.target.is_exclusive:
            return rows._weighted_by_class(settings.class_weight)
        if settings.class_weight != "balanced":
            raise ValueError(
                "A row of a label matrix has no one class to weigh. Use class_weight='balanced', "
                "which moves each label's threshold, or pass sample_weight."
            )
        return rows

    def _weighted_by_class(self, class_weight: dict | str) -> Self:
        classes = self.target.strata(self.codes)
        weights = np.ones(len(self)) if self.weights is None else self.weights
        if class_weight == "balanced":
            totals = np.bincount(classes, weights)
            factors = totals.sum() / (np.count_nonzero(totals) * totals[classes])
        else:
            factors = read_class_weights(class_weight, self.target.classes)[classes]
        if not factors.any():
            raise ValueError("class_weight makes the weight of every row zero.")
        return replace(self, weights=weights * factors)[np.flatnonzero(factors)]


def as_counts(weights: np.ndarray) -> np.ndarray:
    """How many samples each row stands for, which ridge="auto" needs to know.

    Whole numbers count repeats of a row. Other weights are relative, and are scaled to average 1.
    """
    if weights.max(initial=0) < 2**31 and (weights == weights.round()).all():
        return weights
    weights = weights / weights.max()
    return weights / weights.mean()
