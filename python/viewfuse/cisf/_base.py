"""What the two estimators share: prediction, the fitted attributes and the saved state."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._common.messages import listing, warn
from .._data.rows import read_weights
from .._data.views import Views, count_nan, may_have_nan
from .._estimator import MultiViewClassifier
from ._blanks import FeatureMeans
from ._model import Model
from ._problem import Problem
from ._rows import TrainingRows, count_scores
from ._settings import PRESETS, Settings
from ._solve import solve


class BaseCISF(MultiViewClassifier):
    _means: FeatureMeans | None  # some older model files have none
    _model: Model | None

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """An estimator with named settings, which no release will change.

        "cisf" is the nearest to the paper's program: its objective and solver, rows of unit
        length, next to no ridge and no gain. It is less accurate than the defaults.
        """
        if name not in PRESETS:
            raise ValueError(f"There is no preset {name!r}. The presets are {list(PRESETS)}.")
        return cls(**PRESETS[name] | overrides)

    def decision_function(self, X: Any) -> np.ndarray:
        """Each label's score, minus 0.5 so that a label is predicted where this is positive.

        Scores are not probabilities. A view whose row is all NaN is missing from that row, and the
        other views decide. With no view at all, a score is the label's training frequency. Any
        other blank cell takes its feature's training mean.

        Parameters
        ----------
        X : (n_samples, n_features) matrix or frame, or a list or a dict of views

        Returns
        -------
        (n_samples, n_labels) array; (n_samples,) for two classes, positive for the second
        """
        scores = self._solved().scores(self._filled(self._read(X)))
        scores -= 0.5
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """(n_samples, n_labels) of 0 and 1 or, if y held classes, the best class of each row."""
        decision = self.decision_function(X)
        by_output = np.column_stack([-decision, decision]) if decision.ndim == 1 else decision
        return self._target.decode(by_output, np.finfo(float).tiny)

    def view_scores(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """What each view adds to a label's training frequency, before the views are fused.

        For a complete row, `decision_function` is
        ``frequency - 0.5 + gain_ * view_weights_ @ (common + individual)``. With the joint
        objective, a row that lacks a view uses only the common scores.

        Returns
        -------
        common, individual : (n_samples, n_views, n_labels) arrays
            NaN where a view is missing. The joined view of kernel="rbf" comes last.
        """
        common, individual = self._solved().view_scores(self._filled(self._read(X)))
        return common, individual

    # These are properties because partial_fit solves only once an answer is wanted.

    @property
    def common_coef_(self) -> list[np.ndarray]:
        return [common for common, _ in self._solved().coefs]

    @property
    def individual_coef_(self) -> list[np.ndarray]:
        return [individual for _, individual in self._solved().coefs]

    @property
    def coef_(self) -> np.ndarray:
        model = self._linear_model()
        weights = self.gain_ * model.view_weights
        return np.hstack([w * c.sum(axis=0) for w, c in zip(weights, model.coefs, strict=True)])

    @property
    def intercept_(self) -> np.ndarray:
        model = self._linear_model()
        fused = np.einsum("i,ipa->a", model.view_weights, model.intercepts)
        return model.label_mean - 0.5 + self.gain_ * fused

    @property
    def label_correlation_(self) -> np.ndarray:
        return self._solved().label_correlation

    @property
    def view_weights_(self) -> np.ndarray:
        return self._solved().view_weights

    @property
    def ridge_(self) -> np.ndarray:
        return self._solved().ridges

    @property
    def gain_(self) -> float:
        return self._solved().gain

    @property
    def objective_history_(self) -> np.ndarray:
        return self._solved().objective_history

    @property
    def n_iter_(self) -> int:
        return len(self.objective_history_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _solved(self) -> Model:
        check_is_fitted(self)
        assert self._model is not None
        return self._model

    def _linear_model(self) -> Model:
        model = self._solved()
        if model.kernel or model.row_scaling:
            raise AttributeError(
                "With kernel='rbf', unit_length or scaling, scores are not linear in X."
            )
        return model

    def _solve(
        self, problem: Problem, settings: Settings, rows: TrainingRows | None = None
    ) -> None:
        model = solve(problem, settings, rows)
        if not model.converged:
            warn(
                f"CISF did not converge to tol={settings.tol} in {settings.max_iter} sweeps. Raise "
                "max_iter. A large alpha or a small eta slows convergence.",
                ConvergenceWarning,
            )
        self._model = model

    def _read_rows(
        self, X: Any, y: Any, sample_weight: Any = None, *, classes: Any = None, groups: Any = None
    ) -> TrainingRows:
        """Start a new fit."""
        views = self._fit_schema(X, y=y, sample_weight=sample_weight, groups=groups)
        codes = self._fit_target(y, views, classes)
        weights = None if sample_weight is None else read_weights(sample_weight, views.n_rows)
        return TrainingRows(views, self._target, codes, weights)

    def _usable(self, rows: TrainingRows, earlier: FeatureMeans | None = None) -> TrainingRows:
        """The rows that can teach something. Their means, with any earlier, fill the blanks."""
        if not (is_kept := rows.can_teach()).all():
            rows = rows[np.flatnonzero(is_kept)]
        means = FeatureMeans.of(rows.views, rows.weights)
        self._means = earlier + means if earlier else means
        filled = self._means.fill(rows.views)
        return rows if filled is rows.views else replace(rows, views=filled)

    def _warn_of_unseen_views(self, rows: TrainingRows) -> None:
        if rows.has_gaps and (is_unseen := rows.views.present.sum(axis=0) < 2).any():
            names = listing(np.compress(is_unseen, self.view_names_))
            warn(f"Fewer than two training rows have {names}, which the model therefore ignores.")

    def _filled(self, views: Views) -> Views:
        if self._means is not None:
            return self._means.fill(views)
        for name, matrix, rows in zip(
            self.view_names_, views.matrices, views.present.T, strict=True
        ):
            if may_have_nan(matrix) and count_nan(matrix)[rows].any():
                raise ValueError(
                    f"The view {name!r} has blank cells, but this model kept no training means "
                    "to fill them with. Impute them, or fit the model again on rows in memory."
                )
        return views

    def _fitted_state(self) -> dict[str, Any]:
        """JSON values and arrays for a model file. Every later release must read these keys."""
        return {
            "model": self._model and self._model.to_state(),
            "means": self._means and vars(self._means),
        }

    def _restore_fitted_state(self, state: dict[str, Any]) -> None:
        widths, n_scores = self._schema.widths, count_scores(self._target)
        self._model = self._means = None
        if state["model"] is not None:
            self._model = Model.from_state(state["model"], widths, n_scores)
        if state["means"] is not None:
            self._means = FeatureMeans.from_state(state["means"], widths)
