"""Sets of classes and accepted answers, from a model's answers on rows that it did not see.

One threshold comes from those rows as they are, and carries the proof. A row that lacks some views
must also pass the threshold that those rows give with the same views hidden.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._common.cached import PicklesItsFields
from .._common.messages import listing, warn
from .._scores import lowest_confidence
from .._targets import Target
from .stored import StoredScores, patterns


class TrueScores(NamedTuple):
    """One entry for each true class or label of each held-out row."""

    probability: np.ndarray
    output: np.ndarray  # the number of that class or label
    share: np.ndarray  # 1 over the row's number of true labels

    @classmethod
    def of(cls, target: Target, probability: np.ndarray, codes: np.ndarray) -> Self:
        rows, outputs = np.nonzero(target.truth(codes) == 1)
        share = 1 / np.bincount(rows, minlength=1)[rows]
        return cls(target.outputs(probability)[rows, outputs], outputs, share)

    def thresholds(self, error: float, n_outputs: int | None) -> np.ndarray:
        """The least probability that a set keeps: one for all outputs, or one for each."""
        if n_outputs is None:
            return np.array([_set_threshold(self.probability, self.share, error)])
        parts = (self.probability[self.output == k] for k in range(n_outputs))
        return np.array([_set_threshold(own, np.ones(len(own)), error) for own in parts])


class TopAnswers(NamedTuple):
    """One entry for each held-out row, of the first label."""

    probability: np.ndarray
    is_correct: np.ndarray
    is_independent: np.ndarray  # True for one row of each group
    # (N, V): the views that count, and none in a row that is less typical than all of the folds'.
    # Files of versions 1 and 2 lack it.
    is_usable: np.ndarray | None = None

    @classmethod
    def of(
        cls, probability: np.ndarray, scores: StoredScores, is_usable: np.ndarray | None
    ) -> Self:
        first = probability[:, 0]
        is_correct = first.argmax(axis=1) == scores.codes[:, 0]
        return cls(
            first.max(axis=1).astype(np.float64), is_correct, scores.is_independent, is_usable
        )

    def threshold(
        self, is_counted: np.ndarray, max_error: float, confidence: float | None
    ) -> float:
        """See `metrics.rejection_threshold`. A bound needs independent rows."""
        rows = is_counted & (self.is_independent | (confidence is None))
        return lowest_confidence(
            self.is_correct[rows], self.probability[rows], max_error, confidence
        )


@dataclass(frozen=True, eq=False)
class Guarantees(PicklesItsFields):
    """Files of version 1 lack the true scores, and those of versions 1 and 2 the stored scores."""

    true_scores: TrueScores | None
    top_answers: TopAnswers | None
    stored: StoredScores | None  # of some of the same rows

    @classmethod
    def of(
        cls, target: Target, probability: np.ndarray, scores: StoredScores, is_usable: np.ndarray
    ) -> Self:
        """From the (N, L, K) probabilities of held-out rows, and their members' scores."""
        true_scores = TrueScores.of(target, probability, scores.codes)
        top_answers = TopAnswers.of(probability, scores, is_usable)
        return cls(true_scores, top_answers, scores[scores.rows_to_keep()])

    def sets(
        self,
        target: Target,
        probability: np.ndarray,
        from_usable: np.ndarray,
        is_usable: np.ndarray,
        *,
        error: float,
        by_class: bool,
    ) -> np.ndarray:
        """(N, outputs) bool. `from_usable` are the probabilities from the usable views alone.

        Those, and a lower threshold, only add classes, so the proof still holds.
        """
        if self.true_scores is None:
            raise _no_answers("predict_set")
        if not 0 < error < 1:
            raise ValueError(f"error must be a share between 0 and 1, got {error!r}.")
        n_outputs = len(target.classes) if by_class else None
        pooled = self.true_scores.thresholds(error, n_outputs)
        if (is_unknown := pooled < 0).any():
            rows, what = "rows", "everything"
            if by_class:
                rows, what = (
                    "rows per class",
                    f"the classes {listing(target.output_names[is_unknown])}",
                )
            warn(
                f"An error of {error:g} needs at least {np.ceil(1 / error - 1 - 1e-9):.0f} "
                f"held-out {rows}. There are fewer, so every set holds {what}."
            )

        def with_views_hidden(answers: np.ndarray, scores: StoredScores) -> np.ndarray:
            return TrueScores.of(target, answers, scores.codes).thresholds(error, n_outputs)

        own = _by_pattern(self.stored, is_usable, pooled, with_views_hidden)
        is_kept = target.outputs(probability) >= np.minimum(pooled, own)
        return is_kept | (target.outputs(from_usable) >= own) if self.stored else is_kept

    def accepted(
        self,
        probability: np.ndarray,
        is_usable: np.ndarray,
        from_folds: StoredScores | None,
        max_error: float,
        confidence: float | None,
    ) -> np.ndarray:
        """(N,) bool. A row must pass a gate, and then the threshold of the held-out rows that do.

        The gate comes from the folds of the fit, so it is fixed before any calibration row is
        seen, and the proof holds for the rows that pass it. Without folds, the calibration rows
        can set the gate only if it does not concern them: if they all have every view.
        """
        if (answers := self.top_answers) is None:
            raise _no_answers("accept")
        stored = from_folds
        if stored is None and self.stored is not None and answers.is_usable is not None:
            is_whole = answers.is_usable == self.stored.rule.view_was_trained
            stored = self.stored if is_whole.all() else None

        def with_views_hidden(answers: np.ndarray, scores: StoredScores) -> float:
            return TopAnswers.of(answers, scores, None).threshold(
                np.ones(len(answers), bool), max_error, confidence
            )

        def passes_gate(top: np.ndarray, is_usable: np.ndarray) -> np.ndarray:
            least = _by_pattern(stored, is_usable, np.zeros(1), with_views_hidden)[:, 0]
            return is_usable.any(axis=1) & (top >= least)

        if (key := (max_error, confidence)) not in self._tested:
            is_counted = np.ones(len(answers.probability), bool)
            if answers.is_usable is not None:
                is_counted = passes_gate(answers.probability, answers.is_usable)
            threshold = answers.threshold(is_counted, max_error, confidence)
            self._tested[key] = threshold, int((answers.probability[is_counted] >= threshold).sum())
        threshold, n_accepted = self._tested[key]
        _warn_if_unfounded(answers, n_accepted, max_error, confidence)
        top = probability[:, 0].max(axis=1).astype(np.float64)
        return passes_gate(top, is_usable) & (top >= threshold)

    @cached_property
    def _tested(self) -> dict[tuple[float, float | None], tuple[float, int]]:
        """By error and confidence: the threshold, and how many held-out rows it accepts."""
        return {}


def _by_pattern(
    stored: StoredScores | None,
    is_usable: np.ndarray,
    default: np.ndarray,
    thresholds: Callable[[np.ndarray, StoredScores], np.ndarray | float],
) -> np.ndarray:
    """(N, len(default)): the thresholds of each row's views, or `default` if it has them all."""
    found = np.tile(default, (len(is_usable), 1))
    for shown, rows in patterns(is_usable):
        if stored is not None and (shown != stored.rule.view_was_trained).any():
            alike, answers = stored.answers(shown, "probability")
            found[rows] = thresholds(answers, stored[alike])
    return found


def _set_threshold(probability: np.ndarray, share: np.ndarray, error: float) -> float:
    """The highest one under which at most error * (n + 1) - 1 of the n rows' labels lie, or -1.

    That is conformal risk control (Angelopoulos and others, 2022). With one true class per row, it
    is split conformal prediction: the floor(error * (n + 1))-th smallest probability.
    """
    order = np.argsort(probability)
    missed = np.cumsum(share[order]) - share[order]
    allowed = missed <= error * (share.sum() + 1) - 1 + 1e-9
    return float(probability[order][allowed].max(initial=-1))


def _warn_if_unfounded(
    answers: TopAnswers, count: int, max_error: float, confidence: float | None
) -> None:
    if not count:
        n_rows = len(answers.probability) if confidence is None else answers.is_independent.sum()
        how = "" if confidence is None else f" at a confidence of {confidence:g}"
        warn(
            f"No threshold kept the error of the {n_rows} held-out answers within "
            f"{max_error:g}{how}, so nothing is accepted."
        )
    elif count * max_error < 1 and confidence is None:
        warn(
            f"The threshold rests on {count} held-out rows, too few to show an error rate of "
            f"{max_error:g}. New rows may well exceed it."
        )


def _no_answers(method: str) -> ValueError:
    return ValueError(
        f"{method} needs answers on held-out rows, and this model has none. Call calibrate(X, y) "
        "on rows that it was not fitted on, or fit with calibration='cv'."
    )
