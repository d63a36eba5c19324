"""A fitted model's answers for some rows, and how good they are."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._estimator import check_same_order
from .._messages import warn
from .._opinion import Opinion
from .._views import Views
from ._scores import class_scores, label_set_scores


def score(model: Any, X: Any, y: Any) -> dict[str, float]:
    """The papers' scores of a fitted estimator, by name.

    For classes they are accuracy and macro_f1, to which a trusted model adds calibration_error and
    mean_uncertainty. A class that the model does not know counts as wrong. For label sets they are
    hamming_loss, ranking_loss, one_error, coverage and average_precision.
    """
    check_same_order(X, y=y)
    return Answers.of(model, X, y.toarray() if sparse.issparse(y) else np.asarray(y)).score()


def is_trusted(model: Any) -> bool:
    return hasattr(model, "predict_opinion")


def is_multilabel(model: Any) -> bool:
    return getattr(model, "_multilabel", False)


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
        return self.predicted == self._target()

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
            return class_scores(self._target(), self.predicted)
        uncertainty = {"mean_uncertainty": float(self.opinion.uncertainty.mean(dtype=np.float64))}
        return class_scores(self._target(), self.predicted, self.scores) | uncertainty

    def coverage(self, sets: np.ndarray) -> float:
        """The mean share of a row's true classes or labels that its (N, K) set holds."""
        truth = (
            self.y == 1 if self.y.ndim == 2 else self._target()[:, None] == np.arange(sets.shape[1])
        )
        counts = truth.sum(axis=1) if self.y.ndim == 2 else np.ones(len(sets))
        shares = (truth & sets).sum(axis=1)[counts > 0] / counts[counts > 0]
        return float(shares.mean()) if len(shares) else np.nan

    def calibrate_model(self, groups: np.ndarray | None) -> Any:
        """Base the model's sets and bounds on these rows. A class that it lacks is a miss."""
        target = self.y if self.y.ndim == 2 else self._target()
        return self.model._calibrate_on(self.views, target, groups)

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
            right, asked = probability.argmax(axis=2) == self._target()[:, None], present
        counts = asked.sum(axis=0)
        shares = (present * right).sum(axis=0) / np.where(counts, counts, np.nan)
        pairs = zip(self.model.view_names_, shares.tolist(), strict=True)
        return [{"view": name, "accuracy": share} for name, share in pairs]

    def _target(self) -> np.ndarray:
        """The true classes as indices. Those that the model lacks come after its own."""
        classes = self.model.classes_.tolist()
        # One file may give the number 7 where another, with a word among its classes, gave "7".
        known = {str(name): i for i, name in enumerate(classes)}
        known |= {name: i for i, name in enumerate(classes)}
        names, codes = np.unique(self.y, return_inverse=True)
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
