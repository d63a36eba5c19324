"""What the two estimators share: prediction, the fitted attributes and the saved state."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._common.messages import listing, warn
from .._data.rows import check_same_order, read_weights
from .._data.views import Views, count_nan, may_have_nan
from .._estimator import MultiViewClassifier
from .._targets import Classes, LabelSets
from ._blanks import FeatureMeans
from ._labels import LabelCode, read_targets
from ._model import Model
from ._plan import Size, choose_form
from ._problem import Problem
from ._rows import TrainingRows
from ._settings import PRESETS, Settings
from ._solve import solve


class BaseCISF(MultiViewClassifier):
    _means: FeatureMeans | None  # some fits on Dask arrays, and some version 1 files, have none
    _model: Model | None

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """An estimator with named settings, which no release will change.

        "cisf" is the nearest to the paper's program: its solver, rows of unit length, next to no
        ridge and no gain. It is less accurate than the defaults.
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
        return self._label_code().decode(decision)

    def view_scores(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """What each view adds to a label's training frequency, before the views are fused.

        For a complete row, `decision_function` is
        ``frequency - 0.5 + gain_ * view_weights_ @ (common + individual)``.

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

    def _solve(self, problem: Problem, settings: Settings) -> None:
        model = solve(problem, settings)
        if not model.converged:
            warn(
                f"CISF did not converge to tol={settings.tol} in {settings.max_iter} sweeps. Raise "
                "max_iter. A large alpha or a small eta slows convergence.",
                ConvergenceWarning,
            )
        self._model = model

    def _label_code(self) -> LabelCode:
        return LabelCode(self.classes_, not self._target.is_exclusive)

    def _set_label_code(self, code: LabelCode) -> None:
        self._adopt_target((LabelSets if code.multilabel else Classes)(code.classes, None))

    def _read_rows(
        self,
        X: Any,
        y: Any,
        settings: Settings,
        *,
        reset: bool,
        classes: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> tuple[TrainingRows, np.ndarray]:
        """The rows that can teach something, with blank cells filled, and their mask in X."""
        if reset:
            views = self._fit_schema(X, y=y, sample_weight=sample_weight, groups=groups)
        else:
            views = self._read(X)
            check_same_order(X, y=y)
            if isinstance(self._target, LabelSets):
                self._target.check_names(y, "y")
        if reset:
            self._fit_target(y, views, classes)
        targets = read_targets(y, views.n_rows)
        code = self._label_code()
        # This refuses a problem that would not fit in memory, before the labels are made dense.
        choose_form(Size.of(views.matrices, code.n_columns, settings), settings.form)
        weights = None if sample_weight is None else read_weights(sample_weight, views.n_rows)
        rows = TrainingRows(views, code, *code.encode(targets), weights)
        is_kept = rows.can_teach()
        if not is_kept.all():
            rows = rows[np.flatnonzero(is_kept)]
        means = FeatureMeans.of(rows.views, rows.weights)
        self._means = means if reset else self._means and self._means + means
        return replace(rows, views=self._filled(rows.views)), is_kept

    def _warn_of_unseen_views(self, rows: TrainingRows) -> None:
        is_unseen = rows.views.present.sum(axis=0) < min(2, len(rows))
        if is_unseen.any():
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
        self._model = state["model"] and Model.from_state(state["model"])
        self._means = state["means"] and FeatureMeans(**state["means"])
