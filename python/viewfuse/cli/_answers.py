"""A model's answers for a Dataset's rows, and the flags that ask how far to trust them."""

from argparse import Namespace
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ._terminal import Report

_CONFIDENCE = 0.9
_ACCEPT_FLAGS = ("--max-error", "--confidence", "--estimate")
_SET_FLAGS = ("--set-error", "--by-class")


def is_trusted(model: Any) -> bool:
    return hasattr(model, "predict_opinion")


def is_multilabel(model: Any) -> bool:
    return model.target_type_ == "labels"


def as_spelt_in(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """One file may give the number 7 where another, with a word among its classes, gave "7"."""
    if y.ndim == 2:
        return y
    known = {str(name): name for name in classes.tolist()}
    spelt = [known.get(str(name), name) for name in y.tolist()]
    return np.array(spelt, classes.dtype if set(spelt) <= {*known.values()} else object)


@dataclass(frozen=True)
class Answers:
    model: Any
    X: Any
    y: Any = None  # the true labels, if they are to be scored

    @cached_property
    def opinion(self) -> Any:
        """None for CISF."""
        return self.model.predict_opinion(self.X) if is_trusted(self.model) else None

    @cached_property
    def scores(self) -> np.ndarray:
        """(N, C): probabilities, or CISF's decision values."""
        if self.opinion:
            return self.opinion.probability
        scores = self.model.decision_function(self.X)
        return np.c_[-scores, scores] if scores.ndim == 1 else scores

    @cached_property
    def truth(self) -> np.ndarray:
        return truth_of(self.y, self.model.classes_)

    def coverage(self, sets: np.ndarray) -> float:
        """The mean share of a row's true classes or labels that its (N, C) set holds."""
        is_true = self.truth == 1
        counts = is_true.sum(axis=1) if is_multilabel(self.model) else np.ones(len(sets))
        shares = (is_true & sets).sum(axis=1)[counts > 0] / counts[counts > 0]
        return float(shares.mean()) if len(shares) else np.nan

    def view_accuracy(self) -> list[Report]:
        """Each view's own accuracy, over the rows in which it has evidence. Empty for CISF."""
        if not self.opinion:
            return []
        probability, asked = self.opinion.view_probability, self.opinion.view_uncertainty < 1
        if is_multilabel(self.model):  # (N, labels, V)
            right = (probability >= 0.5) == self.truth[:, :, None]
            asked &= ~np.isnan(self.truth[:, :, None])
        else:
            right = np.take_along_axis(self.truth, probability.argmax(axis=2), axis=1) == 1
        shares = np.ma.masked_array(right, ~asked).reshape(-1, right.shape[-1]).mean(axis=0)
        pairs = zip(self.model.view_names_, shares.filled(np.nan).tolist(), strict=True)
        return [{"view": name, "accuracy": share} for name, share in pairs]


def truth_of(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(N, C): 1 for each true class or label, 0 for a false one, and NaN for an unknown one."""
    if y.ndim == 1:
        y = as_spelt_in(classes, y).astype(object)[:, None] == classes.astype(object)
    return y.astype(float)


def decisions(
    model: Any, truth: np.ndarray, probability: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each answer is right, and its probability: per row, or per known label."""
    if not is_multilabel(model):
        return truth[np.arange(len(truth)), probability.argmax(axis=1)] == 1, probability.max(
            axis=1
        )
    chosen, known = probability >= model.thresholds_, ~np.isnan(truth)
    return (chosen == truth)[known], np.where(chosen, probability, 1 - probability)[known]


def trust_flags(args: Namespace) -> list[str]:
    """Those that are given."""
    values = {f: getattr(args, f[2:].replace("-", "_")) for f in _ACCEPT_FLAGS + _SET_FLAGS}
    return [flag for flag, value in values.items() if value is not None and value is not False]


def check_trust_flags(args: Namespace, model: Any) -> None:
    for flag in (flags := trust_flags(args)):
        needed = "--max-error" if flag in _ACCEPT_FLAGS else "--set-error"
        if needed not in flags:
            raise ValueError(f"{flag} needs {needed}.")
        if not is_trusted(model):
            raise ValueError(f"{flag} needs probabilities, which CISF does not give.")
        if is_multilabel(model) and flag in _ACCEPT_FLAGS:
            raise ValueError(f"{flag} needs one class per row. For label sets, use --set-error.")
        if not model.n_calibration_rows_:
            raise ValueError(
                f"{flag} needs held-out answers, and this model file has none. They come from "
                "viewfuse calibrate, or from viewfuse fit with a --holdout above 0."
            )


def accepted_rows(args: Namespace, answers: Answers) -> tuple[np.ndarray | None, Report]:
    """The (N,) rows that --max-error accepts, and what kind of statement that is."""
    if args.max_error is None:
        return None, {}
    confidence, kind = None, "an estimate, which new rows exceed about half the time"
    if not args.estimate:
        confidence = _CONFIDENCE if args.confidence is None else args.confidence
        kind = f"a bound, at a confidence of {confidence:g}"
    accepted = answers.model.accept(answers.X, max_error=args.max_error, confidence=confidence)
    return accepted, {"max_error_is": kind}


def prediction_sets(args: Namespace, answers: Answers) -> np.ndarray | None:
    """The (N, C) sets of --set-error."""
    if args.set_error is None:
        return None
    return answers.model.predict_set(answers.X, error=args.set_error, by_class=args.by_class)
