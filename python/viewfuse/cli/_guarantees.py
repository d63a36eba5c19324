"""The flags that ask how far to trust a saved model's answers."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..evaluation._answers import Answers, is_multilabel, is_trusted
from ._terminal import Report

_THRESHOLD_FLAGS, _SET_FLAGS = ("--max-error", "--confidence"), ("--set-error", "--by-class")
_NEEDS = {"--confidence": "--max-error", "--by-class": "--set-error"}


def given_flags(args: Namespace) -> list[str]:
    values = {f: getattr(args, f[2:].replace("-", "_")) for f in _THRESHOLD_FLAGS + _SET_FLAGS}
    return [flag for flag, value in values.items() if value is not None and value is not False]


@dataclass(frozen=True)
class Guarantees:
    args: Namespace
    threshold: float | None  # the confidence from which answers are accepted

    @classmethod
    def asked(cls, args: Namespace, model: Any) -> Self:
        flags = given_flags(args)
        for flag in flags:
            if _NEEDS.get(flag, flag) not in flags:
                raise ValueError(f"{flag} needs {_NEEDS[flag]}.")
            if not is_trusted(model):
                raise ValueError(f"{flag} needs probabilities, which CISF does not give.")
            if is_multilabel(model) and flag in _THRESHOLD_FLAGS:
                raise ValueError(
                    f"{flag} needs one class per row. For label sets, use --set-error."
                )
            if (model._held_out if flag in _THRESHOLD_FLAGS else model._true_scores) is None:
                raise ValueError(
                    f"{flag} needs held-out answers, and this model file has none. They come from "
                    "viewfuse calibrate, or from viewfuse fit with a --holdout above 0."
                )
        if args.max_error is None:
            return cls(args, None)
        from ..trusted._guarantees import acceptance_threshold

        return cls(args, acceptance_threshold(model._held_out, args.max_error, args.confidence))

    def describe(self) -> Report:
        if self.threshold is None:
            return {}
        kind = "an estimate, which --confidence would make a bound"
        if self.args.confidence is not None:
            kind = f"a bound, at a confidence of {self.args.confidence:g}"
        return {"threshold": self.threshold, "max_error_is": kind}

    def sets(self, answers: Answers) -> np.ndarray | None:
        if self.args.set_error is None:
            return None
        options = {"by_class": True} if self.args.by_class else {}
        return answers.model.predict_set(answers.views, error=self.args.set_error, **options)

    def score(self, answers: Answers) -> dict[str, float]:
        scores: dict[str, float] = {}
        if self.threshold is not None:
            accepted = answers.confidence >= self.threshold
            error = np.mean(~answers.correct[accepted]) if accepted.any() else np.nan
            scores |= {"accepted": float(accepted.mean()), "error_of_accepted": float(error)}
        if (sets := self.sets(answers)) is not None:
            scores["set_coverage"] = answers.coverage(sets)
            scores["set_size"] = float(sets.sum(axis=1).mean())
        return scores
