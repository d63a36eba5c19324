"""The formulas behind the scores, on plain arrays. `metrics` checks a caller's input for them."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from ._common.messages import listing

LEAST_PROBABILITY = 1e-4  # or one vote of 0 from a forest would make the log loss infinite


class Probabilities(NamedTuple):
    """A caller's classes and probabilities, without the rows that have no answer."""

    classes: list[Any]  # of the K columns
    rows: np.ndarray  # (N,) the places of the rows that are left
    target: np.ndarray  # (N,) each row's column
    values: np.ndarray  # (N, K)
    positives: np.ndarray  # the positive one of two columns, or else those of all classes in y

    @classmethod
    def read(cls, y: Any, probability: Any, positive: Any = None) -> Self:
        """The arguments are those of `evaluation.score_table`."""
        import pandas as pd

        labels, values = np.asarray(y), np.asarray(probability, dtype=np.float64)
        if labels.ndim != 1:
            raise ValueError("y must hold one class per row. Take each label of a set alone.")
        if (is_blank := pd.isna(labels)).any():
            raise ValueError(f"y has no class in row {is_blank.argmax()}. Leave out such rows.")
        if values.ndim not in (1, 2) or len(values) != len(labels):
            raise ValueError(f"y has {len(labels)} rows, but probability has shape {values.shape}.")
        classes, columns = np.unique(labels).tolist(), getattr(probability, "columns", None)
        is_numbered = isinstance(columns, pd.RangeIndex) and len(columns) == len(classes)
        if columns is not None and not is_numbered:
            classes = columns.tolist()
        if values.ndim == 1:
            values = np.c_[1 - values, values]
            values = values[:, ::-1] if positive is not None and positive == classes[0] else values
        if len(classes) != values.shape[1]:
            raise ValueError(
                f"probability is for {values.shape[1]} classes, but y has {len(classes)}. Name "
                "each column's class, as in pd.DataFrame(probability, columns=model.classes_)."
            )
        target = class_numbers(labels, classes)
        if len(unknown := np.unique(labels[target >= len(classes)])):
            raise ValueError(
                f"y holds the classes {listing(unknown)}, but the probabilities are for "
                f"{listing(classes)}."
            )
        if positive is not None and (len(classes) != 2 or positive not in classes):
            raise ValueError(
                f"The positive class must be one of exactly two, but it is {positive!r}, and the "
                f"classes are {listing(classes)}."
            )
        rows = np.flatnonzero(~np.isnan(values).all(axis=1))
        check_probabilities(values[rows], "probability")
        if len(positives := np.unique(target[rows])) < 2:
            raise ValueError("The rows that have probabilities must hold at least 2 classes.")
        if len(classes) == 2:
            positives = np.array([1 if positive is None else classes.index(positive)])
        return cls(classes, rows, target[rows], values[rows], positives)


def class_numbers(y: np.ndarray, classes: list[Any]) -> np.ndarray:
    """Each row's place among `classes`. A class that they lack gets a number after theirs."""
    # One file may give the number 7 where another, with a word among its classes, gave "7".
    known = {str(name): i for i, name in enumerate(classes)}
    known |= {name: i for i, name in enumerate(classes)}
    names, codes = np.unique(y, return_inverse=True)
    found = [
        known.get(name, known.get(str(name), len(classes) + j))
        for j, name in enumerate(names.tolist())
    ]
    return np.array(found, np.intp)[codes]


def check_probabilities(matrix: np.ndarray, name: str) -> None:
    # The slack admits probabilities rounded to bfloat16.
    if (matrix < 0).any() or not np.allclose(matrix.sum(axis=1), 1, atol=1e-2):
        raise ValueError(f"{name} must hold probabilities: none negative, each row summing to 1.")


def log_losses(of_truth: np.ndarray) -> np.ndarray:
    """Each answer's log loss, from the probability that it gave to the truth."""
    return -np.log(of_truth.astype(np.float64).clip(min=LEAST_PROBABILITY))


def calibration_error(
    correct: np.ndarray, confidence: np.ndarray, weight: np.ndarray, n_bins: int = 10
) -> float:
    """The mean gap between confidence and accuracy, in bins that are closed on the right."""
    bins = np.searchsorted(np.arange(1, n_bins) / n_bins, confidence)
    return float(np.abs(np.bincount(bins, weight * (correct - confidence))).sum() / weight.sum())


def lowest_confidence(
    correct: np.ndarray,
    top_probability: np.ndarray,
    max_error: float,
    confidence: float | None = None,
) -> float:
    """The top probability from which to accept answers: see `metrics.rejection_threshold`."""
    if not 0 <= max_error <= 1:
        raise ValueError(f"max_error must be a share between 0 and 1, got {max_error!r}.")
    if confidence is not None and not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, or be None, got {confidence!r}.")
    levels, level = np.unique(-top_probability, return_inverse=True)
    errors, accepted = np.bincount(level, weights=~correct).cumsum(), np.bincount(level).cumsum()
    if confidence is None or max_error == 1:
        return float(np.min(-levels, where=errors / accepted <= max_error, initial=np.inf))
    # Fixed-sequence testing, as in "Learn then Test" (Angelopoulos and others, 2021): lower the
    # threshold for as long as a binomial test shows that its error rate is below max_error.
    tested = accepted >= _first_test_size(len(correct), max_error, confidence)
    shown = special.bdtr(errors[tested], accepted[tested], max_error) <= 1 - confidence
    return float(np.min(-levels[tested], where=np.logical_and.accumulate(shown), initial=np.inf))


def _first_test_size(n_rows: int, max_error: float, confidence: float) -> float:
    """How many answers the sequence starts from. It must not depend on what they are.

    From the single surest answer, it would fail at once and accept nothing. So it starts from a
    sixth of the rows, but from no fewer than could pass, and no more than would pass nine times in
    ten at a little over half of `max_error`.
    """
    if max_error == 0:
        return np.inf
    fewest = np.log1p(-confidence) / np.log1p(-max_error)
    rates = np.array([1, 0.55]) * max_error
    margin = special.ndtri([confidence, 0.9]) @ np.sqrt(rates * (1 - rates))
    return max(fewest, min(n_rows / 6, (margin / (rates[0] - rates[1])) ** 2))


def is_rankable(truth: np.ndarray, known: np.ndarray) -> np.ndarray:
    return np.logical_and(truth.any(axis=1), (known & ~truth).any(axis=1))


def unknown_last(score: np.ndarray, known: np.ndarray) -> np.ndarray:
    """An unknown label scores minus infinity, where it changes no known label's rank."""
    return np.where(known, score, -np.inf)


def rank_labels(truth: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort each row by score: its truth, and how many labels and true labels score as high.

    scikit-learn finds the same counts in a Python loop over rows, too slowly for a search.
    """
    order = np.argsort(score, axis=1)
    truth, score = np.take_along_axis(truth, order, 1), np.take_along_axis(score, order, 1)
    starts_tie = np.ones_like(truth)
    starts_tie[:, 1:] = score[:, 1:] != score[:, :-1]
    n_labels = truth.shape[1]
    below = np.maximum.accumulate(starts_tie * np.arange(n_labels, dtype=np.int32), axis=1)
    true_from_here = np.cumsum(truth[:, ::-1], axis=1, dtype=np.int32)[:, ::-1]
    return truth, n_labels - below, np.take_along_axis(true_from_here, below, 1)


def average_precision(truth: np.ndarray, score: np.ndarray, weights: np.ndarray | None) -> float:
    truth, rank, hits = rank_labels(truth, score)
    return mean_or_nan(np.mean(hits / rank, axis=1, where=truth), weights)


def mean_or_nan(values: np.ndarray, weights: np.ndarray | None) -> float:
    is_empty = not len(values) or (weights is not None and not weights.any())
    return np.nan if is_empty else float(np.average(values, weights=weights))
