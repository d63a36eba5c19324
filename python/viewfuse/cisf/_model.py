"""A solved model, and how it scores rows in which views may be missing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.views import Matrix, Views
from ._algebra import matmul, row_blocks
from ._features import scale_rows
from ._kernel import Kernel, with_joined_view

# The gain undoes the shrinkage of averaging. Without a bound it would amplify pure noise.
_MAX_GAIN = 10.0


@dataclass
class Model:
    """V counts the joined view of a kernel. The fields' names are the keys of model files."""

    label_mean: np.ndarray  # (q,): the score of a row with no view. Balanced thresholds shift it
    coefs: list[np.ndarray]  # (2, q, width) for each view: the common map, then the individual
    intercepts: np.ndarray  # (V, 2, q)
    view_weights: np.ndarray  # (V,)
    ridges: np.ndarray  # (V,)
    label_correlation: np.ndarray  # (q, q)
    agreement: np.ndarray  # (V,): covariance of a view's training scores with the labels
    overlap: np.ndarray  # (V, V): covariance of two views' training scores
    fixed_gain: float | None
    objective_history: np.ndarray
    converged: bool
    row_scaling: str | None  # "unit_length" or "sqrt"
    kernel: Kernel | None

    def scores(self, views: Views) -> np.ndarray:
        """(n_rows, q), on the labels' scale of 0 to 1."""
        present = self._present(views)
        weights, gain = self.fusion(present)
        weights *= gain[:, None]
        coefs, intercepts = [pair[0] + pair[1] for pair in self.coefs], self.intercepts.sum(axis=1)
        scores = np.tile(self.label_mean, (len(present), 1))
        for rows, i, features in self._feature_blocks(views):
            part = matmul(features, coefs[i].T)
            part += intercepts[i]
            part *= weights[rows, i, None]
            part[~present[rows, i]] = 0
            scores[rows] += part
        return scores

    def view_scores(self, views: Views) -> np.ndarray:
        """(2, n_rows, V, q): the common scores, then the individual. NaN for a missing view."""
        present = self._present(views)
        scores = np.empty((2, *present.shape, len(self.label_mean)))
        for rows, i, features in self._feature_blocks(views):
            for part, coef, intercept in zip(
                scores, self.coefs[i], self.intercepts[i], strict=True
            ):
                part[rows, i] = matmul(features, coef.T) + intercept
        scores[:, ~present] = np.nan
        return scores

    def fusion(self, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's view weights (n_rows, V) and gain (n_rows,), over the views that it has."""
        weights = present * self.view_weights
        total = weights.sum(axis=1, keepdims=True)
        np.divide(weights, total, out=weights, where=total > 0)
        if self.fixed_gain is not None:
            return weights, np.full(len(weights), self.fixed_gain)
        # The least-squares slope of the training labels on the fused training scores.
        covariance = np.einsum("ni,i->n", weights, self.agreement)
        variance = np.einsum("ni,ni->n", matmul(weights, self.overlap), weights)
        usable = (covariance > 0) & (variance > 0)
        slope = np.divide(covariance, variance, out=np.ones(len(weights)), where=usable)
        return weights, np.minimum(slope, _MAX_GAIN)

    @property
    def gain(self) -> float:
        """For a row that has every view."""
        return float(self.fusion(np.ones((1, len(self.coefs)), dtype=bool))[1][0])

    def _present(self, views: Views) -> np.ndarray:
        return with_joined_view(views.present) if self.kernel else views.present

    def _feature_blocks(self, views: Views) -> Iterator[tuple[slice, int, Matrix]]:
        for rows in row_blocks(views.n_rows, 2048):
            block = scale_rows([view[rows] for view in views.matrices], self.row_scaling)
            for i, features in enumerate(self.kernel(block) if self.kernel else block):
                yield rows, i, features

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"kernel": self.kernel and self.kernel.to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return replace(cls(**state), kernel=state["kernel"] and Kernel.from_state(state["kernel"]))
