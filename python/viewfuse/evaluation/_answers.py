"""A fitted model's answers for some rows, and the papers' scores of them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import f1_score

from .. import metrics
from .._common.messages import listing, warn
from .._data.rows import check_same_order
from .._scores import calibration_error, class_numbers, log_losses
from .._targets.label_sets import LabelSets
from ._joining import input_for


def score(model: Any, X: Any, y: Any) -> dict[str, float]:
    """The papers' scores of a fitted estimator, by name.

    For classes they are accuracy and macro_f1. A model that gives probabilities adds
    calibration_error, and a trusted one mean_uncertainty. A class that the model does not know
    counts as wrong. For label sets they are hamming_loss, ranking_loss, one_error, coverage and
    average_precision. If both the model and y name the labels, they are paired by name.
    """
    check_same_order(X, y=y)
    answers = answers_of(model, X, _in_the_order_of_fit(model, y))
    scores = answers.score()
    if hasattr(model, "predict_opinion") and model.target_type_ == "classes":
        uncertainty = model.predict_opinion(X).uncertainty
        scores["mean_uncertainty"] = float(uncertainty.mean(dtype=np.float64))
    return scores


class Answers(NamedTuple):
    target: np.ndarray  # (N,) as from `class_numbers`, or (N, labels) with NaN for unknown
    predicted: np.ndarray  # the same
    probability: np.ndarray | None  # (N, classes or labels)
    ranking: np.ndarray  # the same, higher for a likelier one; without it, the answers themselves

    def score(self) -> dict[str, float]:
        y, predicted = self.target, self.predicted
        if y.ndim == 2:
            return {
                "hamming_loss": metrics.hamming_loss(y, predicted),
                "ranking_loss": metrics.ranking_loss(y, self.ranking),
                "one_error": metrics.one_error(y, self.ranking),
                "coverage": metrics.label_coverage(y, self.ranking),
                "average_precision": metrics.ranking_average_precision(y, self.ranking),
            }
        scores = {
            "accuracy": float(np.mean(y == predicted)),
            "macro_f1": float(f1_score(y, predicted, average="macro")),
        }
        if (probability := self.probability) is not None:
            top = probability.argmax(axis=1) == y, probability.max(axis=1).astype(np.float64)
            scores["calibration_error"] = calibration_error(*top, np.ones(len(y)))
        return scores


def answers_of(model: Any, X: Any, y: np.ndarray) -> Answers:
    """Of any scikit-learn classifier or, for label sets, regressor."""
    X = input_for(model, X)
    predicted = as_array(model.predict(X))
    if len(predicted) != len(y):
        raise ValueError(f"X has {len(predicted)} rows, but y has {len(y)}.")
    if predicted.shape != y.shape:
        raise ValueError(f"The model predicts {_kind(predicted)}, but the data has {_kind(y)}.")
    probability = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    if isinstance(probability, list):  # for each label, a column per value that it had in fit
        pairs = zip(probability, model.classes_, strict=True)
        probability = np.column_stack([columns @ (values == 1) for columns, values in pairs])
    ranking = predicted if probability is None else probability
    if hasattr(model, "decision_function") and (probability is None or y.ndim == 2):
        ranking = model.decision_function(X)
        ranking = np.c_[-ranking, ranking] if ranking.ndim == 1 else ranking
    if y.ndim == 2:
        return Answers(y, predicted > 0.5, probability, ranking)
    if not is_classifier(model):
        raise ValueError(f"y holds classes, but {type(model).__name__} is no classifier.")
    classes = model.classes_.tolist()
    target = class_numbers(y, classes)
    if len(unknown := np.unique(y[target >= len(classes)])) and target.min() >= len(classes):
        raise ValueError(
            f"The data has the classes {unknown[:5].tolist()}, but the model knows {classes[:5]}."
        )
    if len(unknown):
        warn(f"The model was fitted without {listing(unknown)}, so those rows count as wrong.")
    return Answers(target, class_numbers(predicted, classes), probability, ranking)


def log_loss(target: np.ndarray, probability: np.ndarray) -> float:
    """Per row for class numbers, and per known label for a matrix of labels."""
    if target.ndim == 2:
        of_truth = np.where(target == 1, probability, 1 - probability)[~np.isnan(target)]
    else:
        is_true = target[:, None] == np.arange(probability.shape[1])
        of_truth = np.sum(probability, axis=1, where=is_true)
    return float(log_losses(of_truth).mean())


def as_array(y: Any) -> np.ndarray:
    labels = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if labels.dtype == object and labels.ndim == 2 and labels.shape[1] > 1 and hasattr(y, "iloc"):
        return y.to_numpy(float, na_value=np.nan)  # from pandas' nullable types
    return labels


def _in_the_order_of_fit(model: Any, y: Any) -> np.ndarray:
    last = model.steps[-1][1] if hasattr(model, "steps") else model
    last, labels = getattr(last, "best_estimator_", last), as_array(y)
    if getattr(last, "target_type_", None) != "labels" or labels.ndim != 2:
        return labels
    return labels[:, LabelSets(last.classes_, last.label_names_).column_order(y, "y")]


def _kind(y: np.ndarray) -> str:
    return f"{y.shape[1]} labels" if y.ndim == 2 else "one class per row"
