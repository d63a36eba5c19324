"""The answers of the estimators that pick one class per row."""

from typing import Any

import numpy as np

from .._data.rows import index_of_rows
from .._evidential.opinion import NamedOpinion
from ._base import BaseTrusted
from ._guarantees import acceptance_threshold, set_thresholds
from ._model import OPINION_FIELDS


class OneClassPerRow(BaseTrusted):
    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each sample, (n_samples,)."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, (n_samples, n_classes) float32, in the order of `classes_`."""
        return self._predict_fields(X, ["probability"])["probability"]

    def predict_opinion(self, X: Any) -> NamedOpinion[np.ndarray]:
        """The fused opinion with its uncertainty, each view's own, and their conflict."""
        fields = self._predict_fields(X, OPINION_FIELDS)
        return NamedOpinion.of(fields, self.view_names_, self.classes_, index_of_rows(X))

    def predict_set(self, X: Any, *, error: float = 0.1, by_class: bool = False) -> np.ndarray:
        """For each sample, a set of classes that misses the true one at most `error` of the time.

        After `calibrate`, that is a guarantee on average over new rows, if those are exchangeable
        with its rows. From the folds of `fit`, it is approximate. A set may be empty.

        Parameters
        ----------
        X : as in `predict`
        error : float in (0, 1)
        by_class : bool
            Keep to `error` within each class, and not only over all. It needs more rows.

        Returns
        -------
        (n_samples, n_classes) of bool, in the order of `classes_`
        """
        probability = self.predict_proba(X)
        return probability >= set_thresholds(
            self._true_scores, error, self._target.output_names if by_class else None
        )

    def accept(self, X: Any, *, max_error: float, confidence: float | None = 0.9) -> np.ndarray:
        """Which answers are so sure that at most `max_error` of them are wrong, (n_samples,) bool.

        After `calibrate`, that holds with the probability `confidence`, under the assumptions of
        `metrics.rejection_threshold`. From the folds of `fit`, it is approximate. With
        `confidence=None` it is an estimate, which accepts more.
        """
        top = self.predict_proba(X).max(axis=1).astype(np.float64)
        return top >= acceptance_threshold(self._held_out, max_error, confidence)
