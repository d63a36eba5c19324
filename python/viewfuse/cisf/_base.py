"""What the two estimators share: prediction, the fitted attributes and the saved state."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._views import Matrix, validate_views
from ._features import refuse_nan
from ._labels import LabelCode, read_targets
from ._model import Model
from ._plan import Size, choose_form
from ._problem import Problem
from ._settings import PRESETS, Settings
from ._solve import solve


class BaseCISF(ClassifierMixin, BaseEstimator):
    classes_: np.ndarray
    view_sizes_: tuple[int, ...]
    _multilabel: bool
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
        other views decide. With no view at all, a score is the label's training frequency.

        Parameters
        ----------
        X : (n_samples, n_features) matrix, or a list of (n_samples, width) views

        Returns
        -------
        (n_samples, n_labels) array; (n_samples,) for two classes, positive for the second
        """
        scores = self._solved().scores(validate_views(self, X, reset=False))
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
        common, individual = self._solved().view_scores(validate_views(self, X, reset=False))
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
        model = self._solved()
        return float(model.fusion(np.ones((1, len(model.coefs)), dtype=bool))[1][0])

    @property
    def objective_history_(self) -> np.ndarray:
        return self._solved().objective_history

    @property
    def n_iter_(self) -> int:
        return len(self.objective_history_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.sparse = True
        return tags

    def _solved(self) -> Model:
        check_is_fitted(self)
        assert self._model is not None
        return self._model

    def _linear_model(self) -> Model:
        model = self._solved()
        if model.kernel or model.unit_length:
            raise AttributeError("With kernel='rbf' or unit_length, scores are not linear in X.")
        return model

    def _solve(self, problem: Problem, settings: Settings) -> None:
        model = solve(problem, settings)
        if not model.converged:
            warnings.warn(
                f"CISF did not converge to tol={settings.tol} in {settings.max_iter} sweeps. Raise "
                "max_iter. A large alpha or a small eta slows convergence.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self._model = model

    def _label_code(self) -> LabelCode:
        return LabelCode(self.classes_, self._multilabel)

    def _set_label_code(self, code: LabelCode) -> None:
        self.classes_, self._multilabel = code.classes, code.multilabel

    def _read_rows(
        self, X: Any, y: Any, settings: Settings, *, reset: bool, classes: Any = None
    ) -> tuple[list[Matrix], np.ndarray, str]:
        """The checked views, the labels as (n_rows, q) booleans, and the form to solve in."""
        views = validate_views(self, X, reset=reset)
        refuse_nan(views)
        targets = read_targets(y, views[0].shape[0])
        if reset:
            self._set_label_code(LabelCode.of(targets, classes))
        code = self._label_code()
        form = choose_form(Size.of(views, code.n_columns, settings), settings.form)
        return views, code.encode(targets), form

    @contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fitted_state(self) -> dict[str, Any]:
        """JSON values and arrays for a model file. Every later release must read these keys."""
        return {"model": self._solved().to_state(), "multilabel": self._multilabel}

    def _restore_fitted_state(self, state: dict[str, Any]) -> None:
        self._multilabel = state["multilabel"]
        self._model = state["model"] and Model.from_state(state["model"])
