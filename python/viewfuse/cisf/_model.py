"""A solved model, and how it scores rows in which views may be missing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._common.checks import require, require_array, require_finite
from .._data.views import Matrix, Views, canonical
from ._algebra import matmul, row_blocks
from ._features import scale_rows
from ._kernel import Kernel, with_joined_view

# The gain undoes the shrinkage of averaging. Without a bound it would amplify pure noise.
_MAX_GAIN = 10.0


def best_gain(covariance: Any, variance: Any) -> np.ndarray:
    """The least-squares slope of the training labels on some training scores."""
    usable = (covariance > 0) & (variance > 0)
    slope = np.divide(covariance, variance, out=np.ones(np.shape(usable)), where=usable)
    return np.minimum(slope, _MAX_GAIN)


@dataclass
class Model:
    """V counts the joined view of a kernel. The fields' names are the keys of model files."""

    label_mean: np.ndarray  # (q,): the score of a row with no view. Balanced thresholds shift it
    coefs: list[np.ndarray]  # (2, q, width) for each view: the common map, then the individual
    intercepts: np.ndarray  # (V, 2, q)
    view_weights: np.ndarray  # (V,)
    ridges: np.ndarray  # (V,)
    label_correlation: np.ndarray  # (q, q)
    agreement: np.ndarray  # (V,): covariance of a view's own training scores with the labels
    overlap: np.ndarray  # (V, V): covariance of two views' own training scores
    fixed_gain: float | None
    # The gain of a complete row, if the individual maps were fitted jointly. They then correct one
    # another, and would do harm in a row that lacks a view, so such a row uses the common maps.
    joint_gain: float | None
    objective_history: np.ndarray
    converged: bool
    row_scaling: str | None  # "unit_length" or "sqrt"
    # (V,): every training row had the length 1. A row of zeros lies far from them all, so it
    # counts as missing.
    needs_direction: np.ndarray
    kernel: Kernel | None

    def scores(self, views: Views) -> np.ndarray:
        """(n_rows, q), on the labels' scale of 0 to 1."""
        present = self._present(views)
        weights, gain = self.fusion(present)
        weights *= gain[:, None]
        only_common = ~self._is_complete(present) & (self.joint_gain is not None)
        scores = np.tile(self.label_mean, (len(present), 1))
        for rows, i, features in self._feature_blocks(views):
            (common, individual), intercepts = self.coefs[i], self.intercepts[i]
            part = matmul(features, (common + individual).T)
            part += intercepts[0] + intercepts[1]
            if len(some := np.flatnonzero(only_common[rows] & present[rows, i])):
                part[some] = matmul(features[some], common.T) + intercepts[0]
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
        covariance = np.einsum("ni,i->n", weights, self.agreement)
        gain = best_gain(covariance, np.einsum("ni,ni->n", matmul(weights, self.overlap), weights))
        if self.joint_gain is not None:
            gain[self._is_complete(present)] = self.joint_gain
        return weights, gain

    @property
    def gain(self) -> float:
        """For a row that has every view."""
        return float(self.fusion(np.ones((1, len(self.coefs)), dtype=bool))[1][0])

    def _is_complete(self, present: np.ndarray) -> np.ndarray:
        return np.all(present[:, self.view_weights > 0], axis=1)

    def _present(self, views: Views) -> np.ndarray:
        present = views.present.copy()
        for i in np.flatnonzero(self.needs_direction):
            present[:, i] &= np.ravel((canonical(views.matrices[i]) != 0).sum(axis=1)) > 0
        return with_joined_view(present) if self.kernel else present

    def _feature_blocks(self, views: Views) -> Iterator[tuple[slice, int, Matrix]]:
        for rows in row_blocks(views.n_rows, 2048):
            block = scale_rows([view[rows] for view in views.matrices], self.row_scaling)
            for i, features in enumerate(self.kernel(block) if self.kernel else block):
                yield rows, i, features

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"kernel": self.kernel and self.kernel.to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any], widths: Sequence[int], q: int) -> Self:
        """Refuses a state that is no model of views of these widths, with q scores."""
        require_finite(state, "model")
        kernel = state["kernel"] and Kernel.from_state(state["kernel"], widths)
        model = replace(cls(**state), kernel=kernel)
        widths = kernel.widths if kernel else widths
        for coefs, width in zip(model.coefs, widths, strict=True):
            require_array(coefs, "coefs", (2, q, width))
        n_views = len(widths)
        shapes: dict[str, tuple[int | None, ...]] = {
            "label_mean": (q,),
            "intercepts": (n_views, 2, q),
            "ridges": (n_views,),
            "label_correlation": (q, q),
            "agreement": (n_views,),
            "overlap": (n_views, n_views),
            "objective_history": (None,),
        }
        for name, shape in shapes.items():
            require_array(state[name], name, shape)
        require_array(model.view_weights, "view_weights", (n_views,), low=0, high=1 + 1e-9)
        require_array(model.needs_direction, "needs_direction", (n_views,), "b")
        require(not (kernel and model.needs_direction.any()), "needs_direction")
        require(all(g is None or g > 0 for g in (model.fixed_gain, model.joint_gain)), "the gain")
        require(model.row_scaling in (None, "unit_length", "sqrt"), "row_scaling")
        return model
