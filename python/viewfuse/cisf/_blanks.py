"""A blank cell takes its feature's training mean."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from .._views import Matrix, Views, may_have_nan
from ._moments import Moments


@dataclass(frozen=True)
class FeatureMeans:
    """For each view, over the cells that are not blank. A feature without any has the mean 0."""

    means: list[np.ndarray]
    counts: list[np.ndarray]

    @classmethod
    def of(cls, views: Views) -> Self:
        """The rows must have every view."""
        sums = list(map(_totals_and_counts, views.matrices))
        return cls([total / np.maximum(n, 1) for total, n in sums], [n for _, n in sums])

    @classmethod
    def of_moments(cls, moments: Moments) -> Self:
        return cls.over([moments.mean[span] for span in moments.spans[:-1]], moments.count)

    @classmethod
    def over(cls, means: list[np.ndarray], n_rows: int) -> Self:
        return cls(means, [np.full(len(mean), n_rows) for mean in means])

    def __add__(self, other: Self) -> Self:
        counts = [a + b for a, b in zip(self.counts, other.counts, strict=True)]
        parts = zip(self.means, other.means, other.counts, counts, strict=True)
        return type(self)([a + (b - a) * new / np.maximum(n, 1) for a, b, new, n in parts], counts)

    def fill(self, views: Views) -> Views:
        """A missing view stays missing."""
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


def _totals_and_counts(view: Matrix) -> tuple[np.ndarray, np.ndarray]:
    n_rows, width = view.shape
    if sparse.issparse(view):
        blank = np.isnan(view.data)
        totals = np.bincount(view.indices, np.where(blank, 0, view.data), minlength=width)
        return totals, n_rows - np.bincount(view.indices[blank], minlength=width)
    totals = np.einsum("ij->j", view, dtype=np.float64)
    if not np.isnan(totals).any():
        return totals, np.full(width, n_rows)
    known = ~np.isnan(view)
    return np.einsum("ij->j", np.where(known, view, 0), dtype=np.float64), known.sum(axis=0)
