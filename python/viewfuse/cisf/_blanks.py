"""A blank cell takes its feature's training mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._common.checks import require_array, require_finite
from .._data.views import Matrix, Views, may_have_nan


@dataclass(frozen=True)
class FeatureMeans:
    """For each view, over the cells that are not blank. A feature without any has the mean 0."""

    means: list[np.ndarray]
    counts: list[np.ndarray]

    @classmethod
    def of(cls, views: Views, weights: np.ndarray | None) -> Self:
        held = views.present.T * (1.0 if weights is None else weights / weights.max())
        sums = list(map(_totals_and_counts, views.matrices, held))
        return cls([total / np.where(n > 0, n, 1) for total, n in sums], [n for _, n in sums])

    @classmethod
    def from_state(cls, state: dict[str, Any], widths: Sequence[int]) -> Self:
        require_finite(state, "means")
        for means, counts, width in zip(state["means"], state["counts"], widths, strict=True):
            require_array(means, "means", (width,))
            require_array(counts, "counts", (width,), "fi")
        return cls(**state)

    def __add__(self, other: Self) -> Self:
        counts = [a + b for a, b in zip(self.counts, other.counts, strict=True)]
        parts = zip(self.means, other.means, other.counts, counts, strict=True)
        return type(self)([a + (b - a) * new / np.maximum(n, 1) for a, b, new, n in parts], counts)

    def fill(self, views: Views) -> Views:
        """A missing view stays missing. Views without a blank come back as they are."""
        if not any(map(may_have_nan, views.matrices)):
            return views
        matrices = list(views.matrices)
        for i, (matrix, means) in enumerate(zip(views.matrices, self.means, strict=True)):
            if not may_have_nan(matrix):
                continue
            if sparse.issparse(matrix):
                matrices[i], blank = matrix.copy(), np.isnan(matrix.data)
                matrices[i].data[blank] = means[matrix.indices[blank]]
            else:
                blank = np.isnan(matrix) & views.present[:, i, None]
                matrices[i] = np.where(blank, means.astype(matrix.dtype), matrix)
        return Views(matrices, views.mask)


def _totals_and_counts(view: Matrix, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight of a row that lacks the view is 0."""
    width = view.shape[1]
    if sparse.issparse(view):
        blank, by_entry = np.isnan(view.data), np.repeat(weights, np.diff(view.indptr))
        totals = np.bincount(view.indices, np.where(blank, 0, view.data) * by_entry, width)
        return totals, weights.sum() - np.bincount(view.indices[blank], by_entry[blank], width)
    totals = np.einsum("i,ij->j", weights, view)
    if not np.isnan(totals).any():
        return totals, np.full(width, weights.sum())
    known = ~np.isnan(view)
    totals = np.einsum("i,ij->j", weights, np.where(known, view, 0))
    return totals, np.einsum("i,ij->j", weights, known)
