"""A fitted model's answers for some rows, and how good they are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._common.messages import warn
from .._data.rows import check_same_order
from .._data.views import Views
from .._estimator import MultiViewClassifier
from .._evidential.opinion import Opinion
from ._joining import input_for
from ._scores import class_scores, label_set_scores


def score(model: Any, X: Any, y: Any) -> dict[str, float]:
    """The papers' scores of a fitted estimator, by name.

    For classes they are accuracy and macro_f1. A model that gives probabilities adds
    calibration_error, and a trusted one mean_uncertainty. A class that the model does not know
    counts as wrong. For label sets they are hamming_loss, ranking_loss, one_error, coverage and
    average_precision.
    """
    check_same_order(X, y=y)
    return answers_of(model, X, as_array(y)).score()


def as_array(y: Any) -> np.ndarray:
    labels = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if labels.dtype == object and labels.ndim == 2 and labels.shape[1] > 1 and hasattr(y, "iloc"):
        return y.to_numpy(float, na_value=np.nan)  # from pandas' nullable types
    return labels


def answers_of(model: Any, X: Any, y: np.ndarray) -> "Answers | ForeignAnswers":
    kind = Answers if isinstance(model, MultiViewClassifier) else ForeignAnswers
    return kind.of(model, X, y)


def is_trusted(model: Any) -> bool:
    return hasattr(model, "predict_opinion")


def is_multilabel(model: Any) -> bool:
    return getattr(model, "target_type_", None) == "labels"


@dataclass(frozen=True)
class Answers:
    model: Any
    views: Views
    y: Any  # the true labels; None if nothing is to be scored
    scores: np.ndarray  # (N, K): probabilities, or CISF's decision values
    opinion: Opinion[np.ndarray] | None  # CISF has none

    @classmethod
    def of(cls, model: Any, X: Any, y: np.ndarray | None = None) -> Self:
        views = model._read(X)
        if y is not None and len(y) != views.n_rows:
            raise ValueError(f"X has {views.n_rows} rows, but y has {len(y)}.")
        if is_trusted(model):
            opinion = model.predict_opinion(views)
            return cls(model, views, y, opinion.probability, opinion)
        scores = model.decision_function(views)
        return cls(model, views, y, np.c_[-scores, scores] if scores.ndim == 1 else scores, None)

    @property
    def predicted(self) -> np.ndarray:
        """(N,) indices into the model's classes."""
        return self.scores.argmax(axis=1)

    @property
    def chosen(self) -> np.ndarray:
        """(N, labels) of bool: the predicted label sets."""
        return self.scores > 0 if self.opinion is None else self.scores >= self.model.thresholds_

    @property
    def confidence(self) -> np.ndarray:
        """For each row or, with label sets, for each known label of each row."""
        if is_multilabel(self.model):
            return np.where(self.chosen, self.scores, 1.0 - self.scores)[~np.isnan(self.y)]
        return self.scores.max(axis=1).astype(np.float64)

    @property
    def correct(self) -> np.ndarray:
        if is_multilabel(self.model):
            return (self.chosen == self.y)[~np.isnan(self.y)]
        return self.predicted == self.target

    def score(self) -> dict[str, float]:
        """The protocol's metrics, against the labels of the data."""
        y = self.y
        shape = (self.scores.shape[1],) if is_multilabel(self.model) else ()
        if y.shape[1:] != shape:
            raise ValueError(
                f"The model predicts {_kind(shape)}, but the data has {_kind(y.shape[1:])}."
            )
        if is_multilabel(self.model):
            return label_set_scores(y, self.scores, self.chosen)
        if self.opinion is None:
            return class_scores(self.target, self.predicted)
        uncertainty = {"mean_uncertainty": float(self.opinion.uncertainty.mean(dtype=np.float64))}
        return class_scores(self.target, self.predicted, self.scores) | uncertainty

    @property
    def probability(self) -> np.ndarray | None:
        return None if self.opinion is None else self.scores

    def coverage(self, sets: np.ndarray) -> float:
        """The mean share of a row's true classes or labels that its (N, K) set holds."""
        truth = (
            self.y == 1 if self.y.ndim == 2 else self.target[:, None] == np.arange(sets.shape[1])
        )
        counts = truth.sum(axis=1) if self.y.ndim == 2 else np.ones(len(sets))
        shares = (truth & sets).sum(axis=1)[counts > 0] / counts[counts > 0]
        return float(shares.mean()) if len(shares) else np.nan

    def calibrate_model(self, groups: np.ndarray | None) -> Any:
        """Base the model's sets and bounds on these rows. A class that it lacks is a miss."""
        return self.model._calibrate_on(self.views, self.target, groups)

    def view_accuracy(self) -> list[dict[str, Any]]:
        """Each view's own accuracy, over the rows that have it. Empty for CISF."""
        if self.opinion is None:
            return []
        present = self.views.present
        probability = self.opinion.view_probability
        if is_multilabel(self.model):  # (N, labels, V); an unknown label is never equal
            right = ((probability >= 0.5) == self.y[:, :, None]).sum(axis=1)
            asked = present * (~np.isnan(self.y)).sum(axis=1, keepdims=True)
        else:
            right, asked = probability.argmax(axis=2) == self.target[:, None], present
        counts = asked.sum(axis=0)
        shares = (present * right).sum(axis=0) / np.where(counts, counts, np.nan)
        pairs = zip(self.model.view_names_, shares.tolist(), strict=True)
        return [{"view": name, "accuracy": share} for name, share in pairs]

    @cached_property
    def target(self) -> np.ndarray:
        """(N,) indices of the true classes, or the (N, labels) matrix."""
        return self.y if self.y.ndim == 2 else _class_indices(self.y, self.model.classes_)


@dataclass(frozen=True)
class ForeignAnswers:
    """Those of any other scikit-learn estimator. For label sets, it may be a regressor."""

    target: np.ndarray  # (N,) class indices, or (N, labels)
    predicted: np.ndarray  # the same
    probability: np.ndarray | None  # (N, classes or labels)
    ranking: np.ndarray | None  # (N, labels), higher for a likelier label

    @classmethod
    def of(cls, model: Any, X: Any, y: np.ndarray) -> Self:
        X = input_for(model, X)
        predicted = as_array(model.predict(X))
        if predicted.shape != y.shape:
            raise ValueError(f"The model's answers have shape {predicted.shape}, but y {y.shape}.")
        probability = model.predict_proba(X) if hasattr(model, "predict_proba") else None
        if y.ndim == 1:
            if not hasattr(model, "classes_"):
                raise ValueError(f"y holds classes, but {type(model).__name__} is no classifier.")
            indices = (_class_indices(names, model.classes_) for names in (y, predicted))
            return cls(next(indices), next(indices), probability, None)
        if isinstance(probability, list):  # for each label, a column per value that it had in fit
            pairs = zip(probability, model.classes_, strict=True)
            probability = np.column_stack([columns @ (values == 1) for columns, values in pairs])
        if hasattr(model, "decision_function"):
            ranking = model.decision_function(X)
        else:
            ranking = predicted if probability is None else probability
        return cls(y, predicted > 0.5, probability, ranking)

    def score(self) -> dict[str, float]:
        if self.ranking is None:
            return class_scores(self.target, self.predicted, self.probability)
        return label_set_scores(self.target, self.ranking, self.predicted)


def _class_indices(y: np.ndarray, model_classes: np.ndarray) -> np.ndarray:
    """Classes as indices. Those that the model lacks come after its own."""
    classes = model_classes.tolist()
    # One file may give the number 7 where another, with a word among its classes, gave "7".
    known = {str(name): i for i, name in enumerate(classes)}
    known |= {name: i for i, name in enumerate(classes)}
    names, codes = np.unique(y, return_inverse=True)
    found = [known.get(name, known.get(str(name))) for name in names.tolist()]
    unknown = [name for name, i in zip(names.tolist(), found, strict=True) if i is None]
    if len(unknown) == len(names):
        raise ValueError(
            f"The data has the classes {unknown[:5]}, but the model knows {classes[:5]}."
        )
    if unknown:
        warn(
            f"The model was fitted without {len(unknown)} of these classes, such as "
            f"{unknown[0]!r}. Their rows count as wrong.",
        )
    return np.array([len(classes) + j if i is None else i for j, i in enumerate(found)])[codes]


def _kind(shape: tuple[int, ...]) -> str:
    return f"{shape[0]} labels" if shape else "one class per row"
