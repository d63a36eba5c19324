"""A user's scikit-learn classifier in place of a view's network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .._data.views import Views, take_rows
from .._features.samples import Samples, ViewsWithTables
from .._features.scaling import Scaler
from .member import Member

_LEAST_PROBABILITY = 1e-3  # a forest's vote of 0 does not rule a class out


@dataclass(frozen=True, eq=False)
class Estimator(Member):
    """It reads its view's columns as the user gave them."""

    kind = "estimator"
    views: range
    n_classes: int
    # For each label, the classes that training had, and a classifier if they are two or more.
    by_label: list[tuple[np.ndarray, Any]]

    @classmethod
    def fit(cls, prototype: Any, view: int, training: Samples, seed: int) -> Self:
        assert isinstance(training.views, ViewsWithTables)
        table, training, by_label = training.views.tables[view], training.with_view(view), []
        unseeded = [
            name
            for name, value in prototype.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        for codes in training.codes.T:
            known = training[codes >= 0]
            classes, y = np.unique(codes[codes >= 0], return_inverse=True)
            model = None
            if len(classes) > 1:
                model = clone(prototype).set_params(**dict.fromkeys(unseeded, seed))
                model.fit(take_rows(table, known.rows), y, **_weights_for(model, known.weight))
            by_label.append((classes, model))
        return cls(range(view, view + 1), training.target.n_classes, by_label)

    def to_engine(self) -> int:
        return self.views.start

    def evidence(self, views: Views) -> np.ndarray:
        """Each class's probability over the lowest, less 1."""
        assert isinstance(views, ViewsWithTables)
        rows = np.flatnonzero(views.present[:, self.views.start])
        probability = np.zeros((views.n_rows, len(self.by_label), self.n_classes), np.float32)
        table = take_rows(views.tables[self.views.start], rows) if len(rows) else None
        for label, (classes, model) in enumerate(self.by_label):
            if model is not None and table is not None:
                probability[rows[:, None], label, classes] = _probabilities(model, table)
        probability += _LEAST_PROBABILITY
        return probability / probability.min(axis=2, keepdims=True) - 1

    def products_per_row(self, scalers: Sequence[Scaler], views: Views) -> float:
        return 0

    def effects(self, views: Views, features: np.ndarray, direction: np.ndarray) -> None:
        return None

    @classmethod
    def mean_of(cls, members: Sequence[Self]) -> Self:
        raise TypeError("A user's estimator is fitted again on all rows, and not averaged.")

    def to_state(self) -> dict[str, Any]:
        raise TypeError(
            "A model with view_estimators cannot be saved, since a model file holds only arrays "
            "and no code. Use pickle or joblib."
        )


def _weights_for(model: Any, weight: np.ndarray) -> dict[str, np.ndarray]:
    """Nothing for a classifier that takes no weights. The calibration still uses them."""
    name, last = model.steps[-1] if hasattr(model, "steps") else ("", model)
    if np.ptp(weight) == 0 or not has_fit_parameter(last, "sample_weight"):
        return {}
    return {f"{name}__sample_weight" if name else "sample_weight": weight / weight.mean()}


def _probabilities(model: Any, table: Any) -> np.ndarray:
    """The calibration finds the scale of a classifier that gives only scores."""
    if hasattr(model, "predict_proba"):
        found = np.asarray(model.predict_proba(table))
    elif hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(table))
        found = special.softmax(np.c_[-scores, scores] / 2 if scores.ndim == 1 else scores, axis=1)
    else:
        found = np.asarray(model.predict(table))[:, None] == model.classes_
    if not np.isfinite(found).all():
        raise ValueError(
            f"The view estimator {type(model).__name__} answered with NaN or infinity."
        )
    return found
