"""Sets of classes and accepted answers, from a model's answers on rows that it did not see."""

from typing import NamedTuple, Self

import numpy as np

from .._common.messages import listing, warn

_NO_ANSWERS = (
    "{} needs answers on held-out rows, and this model has none. Call calibrate(X, y) on rows that "
    "it was not fitted on, or fit with calibration='cv'."
)


class HeldOutAnswers(NamedTuple):
    """On rows that the model which gave them was not fitted on."""

    confidence: np.ndarray
    correct: np.ndarray
    independent: np.ndarray | None = None  # one row of each group; None if the rows have no groups


class TrueScores(NamedTuple):
    """One entry for each true class or label of each held-out row."""

    probability: np.ndarray
    index: np.ndarray  # type: ignore[assignment]  # of the class or label
    share: np.ndarray  # 1 over the row's number of true labels


class HeldOut(NamedTuple):
    answers: HeldOutAnswers | None  # label sets have none
    true_scores: TrueScores

    @classmethod
    def of(cls, probability: np.ndarray, target: np.ndarray, groups: np.ndarray) -> Self:
        """From (rows * labels, K) probabilities, and the targets as `Samples` holds them."""
        if target.ndim == 2:
            rows, labels = np.nonzero(target == 1)
            share = 1 / np.bincount(rows, minlength=1)[rows]
            return cls(
                None,
                TrueScores(probability[:, 1].reshape(target.shape)[rows, labels], labels, share),
            )
        answers = HeldOutAnswers(
            probability.max(axis=1).astype(np.float64), probability.argmax(axis=1) == target
        )
        if len(chosen := one_row_per_group(groups)) < len(target):
            answers = answers._replace(independent=chosen)
        is_known = target < probability.shape[1]  # a class that the model lacks has no probability
        true = np.where(is_known, probability[np.arange(len(target)), target * is_known], 0)
        return cls(
            answers,
            TrueScores(true, target, np.ones(len(target))),
        )


def one_row_per_group(groups: np.ndarray) -> np.ndarray:
    """Drawn at random. The proofs need independent rows, and those of one subject are alike."""
    order = np.random.default_rng(0).permutation(len(groups))
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])


def set_thresholds(
    scores: TrueScores | None, error: float, classes: np.ndarray | None = None
) -> np.ndarray:
    """The least probability that a set keeps: one for all, or one for each of `classes`."""
    if scores is None:
        raise ValueError(_NO_ANSWERS.format("predict_set"))
    if not 0 < error < 1:
        raise ValueError(f"error must be a share between 0 and 1, got {error!r}.")
    if classes is None:
        found = np.array([_threshold(scores.probability, scores.share, error)])
    else:
        parts = (scores.probability[scores.index == k] for k in range(len(classes)))
        found = np.array([_threshold(own, np.ones(len(own)), error) for own in parts])
    if (unknown := found < 0).any():
        rows, what = "rows", "everything"
        if classes is not None:
            rows, what = "rows per class", f"the classes {listing(classes[unknown])}"
        warn(
            f"An error of {error:g} needs at least {np.ceil(1 / error - 1 - 1e-9):.0f} held-out "
            f"{rows}. There are fewer, so every set holds {what}."
        )
    return found


def _threshold(probability: np.ndarray, share: np.ndarray, error: float) -> float:
    """The highest one under which at most error * (n + 1) - 1 of the n rows' labels lie, or -1.

    That is conformal risk control (Angelopoulos and others, 2022). With one true class per row, it
    is split conformal prediction: the floor(error * (n + 1))-th smallest probability.
    """
    order = np.argsort(probability)
    missed = np.cumsum(share[order]) - share[order]
    allowed = missed <= error * (share.sum() + 1) - 1 + 1e-9
    return float(probability[order][allowed].max(initial=-1))


def acceptance_threshold(
    answers: HeldOutAnswers | None, max_error: float, confidence: float | None
) -> float:
    """The top probability from which answers are accepted: see `metrics.rejection_threshold`."""
    from ..metrics import _lowest_confidence

    if answers is None:
        raise ValueError(_NO_ANSWERS.format("accept"))
    if confidence is not None and (rows := answers.independent) is not None:
        answers = HeldOutAnswers(answers.confidence[rows], answers.correct[rows])
    threshold = _lowest_confidence(answers.correct, answers.confidence, max_error, confidence)
    accepted = int((answers.confidence >= threshold).sum())
    if not accepted:
        how = "" if confidence is None else f" at a confidence of {confidence:g}"
        warn(
            f"No threshold kept the error of the {len(answers.correct)} held-out answers within "
            f"{max_error:g}{how}, so nothing is accepted."
        )
    elif accepted * max_error < 1 and confidence is None:
        warn(
            f"The threshold rests on {accepted} held-out rows, too few to show an error rate of "
            f"{max_error:g}. New rows may well exceed it."
        )
    return threshold
