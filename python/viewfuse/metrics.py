"""Multi-label metrics, calibration error and a threshold for rejecting answers.

Every function takes the truth first and works with `sklearn.metrics.make_scorer`.

The multi-label metrics skip a label that is unknown (NaN) in the truth. The four ranking metrics
share two more rules. A row without both a true and a false label has nothing to rank and is left
out. A label's rank is the number of known labels that score at least as high, so tied labels all
take the worst rank of their group.
"""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import metrics
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from ._data.rows import read_weights
from ._scores import (
    average_precision,
    calibration_error,
    check_probabilities,
    is_rankable,
    lowest_confidence,
    mean_or_nan,
    rank_labels,
    unknown_last,
)

__all__ = [
    "expected_calibration_error",
    "hamming_loss",
    "label_coverage",
    "one_error",
    "ranking_average_precision",
    "ranking_loss",
    "rejection_threshold",
]


def hamming_loss(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Share of wrong label decisions, over all rows. Lower is better.

    Parameters
    ----------
    y_true, y_pred : (n_samples, n_labels) of 0/1 or -1/+1, or (n_samples,) classes
        A label that is NaN in the matrix `y_true` is unknown, and is skipped.
    sample_weight : (n_samples,), optional
    """
    if np.ndim(y_true) != 2:
        return float(metrics.hamming_loss(y_true, y_pred, sample_weight=sample_weight))
    _check_same_columns(getattr(y_true, "columns", ()), y_pred, "y_pred")
    truth, known = _indicators(y_true, "y_true")
    predicted, decided = _indicators(y_pred, "y_pred")
    _check_same_shape(truth, predicted, "y_pred")
    if not decided.all():
        raise ValueError("y_pred holds NaN, but only y_true may have unknown labels.")
    weights = _row_weights(sample_weight, len(truth))[:, None] * known
    if not weights.any():
        message = "No label of y_true is known, so the Hamming loss is NaN."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
    return mean_or_nan(truth != predicted, weights)


def ranking_loss(
    y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Mean share of (true, false) label pairs that are out of order or tied. Lower is better.

    Parameters
    ----------
    y_true : (n_samples, n_labels) of 0/1 or -1/+1, with NaN for an unknown label
        Rows without both a true and a false label are left out.
    y_score : (n_samples, n_labels)
    sample_weight : (n_samples,), optional
    """
    truth, score, weights = _rankable_rows(y_true, y_score, sample_weight)
    n_pairs = truth.sum(axis=1) * np.sum(~truth & np.isfinite(score), axis=1)
    truth, rank, hits = rank_labels(truth, score)
    return mean_or_nan(np.sum(rank - hits, axis=1, where=truth) / n_pairs, weights)


def one_error(
    y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Share of rows in which a false label has, or shares, the top score. Lower is better.

    Parameters
    ----------
    y_true : (n_samples, n_labels) of 0/1 or -1/+1, with NaN for an unknown label
        Rows without both a true and a false label are left out.
    y_score : (n_samples, n_labels)
    sample_weight : (n_samples,), optional
    """
    truth, score, weights = _rankable_rows(y_true, y_score, sample_weight)
    return mean_or_nan(((score == score.max(axis=1, keepdims=True)) & ~truth).any(axis=1), weights)


def label_coverage(
    y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Mean number of steps down the ranking to the last true label. Lower is better.

    It counts from 0, as the multi-label papers do, and so is one less than scikit-learn's
    `coverage_error`. It is not divided by the number of labels.

    Parameters
    ----------
    y_true : (n_samples, n_labels) of 0/1 or -1/+1, with NaN for an unknown label
        Rows without both a true and a false label are left out.
    y_score : (n_samples, n_labels)
    sample_weight : (n_samples,), optional
    """
    truth, score, weights = _rankable_rows(y_true, y_score, sample_weight)
    last_true = np.min(score, axis=1, where=truth, initial=np.inf, keepdims=True)
    return mean_or_nan(np.sum(score >= last_true, axis=1) - 1, weights)


def ranking_average_precision(
    y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """Mean share of true labels among those ranked at or above a true label. Higher is better.

    Parameters
    ----------
    y_true : (n_samples, n_labels) of 0/1 or -1/+1, with NaN for an unknown label
        Rows without both a true and a false label are left out.
    y_score : (n_samples, n_labels)
    sample_weight : (n_samples,), optional
    """
    return average_precision(*_rankable_rows(y_true, y_score, sample_weight))


def expected_calibration_error(
    y_true: ArrayLike, y_proba: ArrayLike, *, n_bins: int = 10, labels: ArrayLike | None = None
) -> float:
    """Mean gap between confidence (a row's largest probability) and accuracy. Lower is better.

    Parameters
    ----------
    y_true : (n_samples,) classes
    y_proba : (n_samples, n_classes), or (n_samples,) for the second of two classes
    n_bins : int
        Bins of equal width on [0, 1], each closed on the right.
    labels : (n_classes,), optional
        The class of each column, such as a model's `classes_`. By default the sorted classes of
        `y_true`, which must then hold them all.
    """
    if not isinstance(n_bins, Integral) or n_bins < 1:
        raise ValueError(f"n_bins must be a positive integer, got {n_bins!r}.")
    correct, confidence = _top_answers(y_true, y_proba, labels)
    return calibration_error(correct, confidence, np.ones(len(correct)), n_bins)


def rejection_threshold(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    max_error: float,
    labels: ArrayLike | None = None,
    confidence: float | None = None,
) -> float:
    """The lowest top probability at which the accepted answers err at most `max_error` of the time.

    Accept an answer where ``y_proba.max(axis=1) >= threshold``. Use rows that the model was not
    fitted on.

    Parameters
    ----------
    y_true, y_proba, labels
        As in `expected_calibration_error`.
    max_error : float in [0, 1]
    confidence : float in (0, 1), optional
        Without it, the error rate holds on these rows, and new rows exceed it about half the time.
        With it, the rate on new rows is within `max_error` with at least this probability. That
        assumes that all rows are drawn independently from one source, and that a higher threshold
        does not raise the true error rate.

    Returns
    -------
    float
        Infinity, which accepts nothing, if no threshold reaches `max_error`.
    """
    return lowest_confidence(*_top_answers(y_true, y_proba, labels), max_error, confidence)


def _indicators(y: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Which labels are on, and which are known."""
    if np.ndim(y) != 2:
        raise ValueError(f"{name} must be a matrix of samples by labels, got shape {np.shape(y)}.")
    if isinstance(y, np.ma.MaskedArray):
        y = np.ma.filled(y.astype(np.float64), np.nan)
    y = check_array(
        y, accept_sparse=True, dtype=np.float64, ensure_all_finite="allow-nan", input_name=name
    )
    y = y if isinstance(y, np.ndarray) else y.toarray()
    on, known = y == 1, ~np.isnan(y)
    off = y[known & ~on]
    if not ((off == 0).all() or (off == -1).all()):
        raise ValueError(f"{name} must hold 0/1 or -1/+1, but holds {np.unique(y)[:5].tolist()}.")
    return on, known


def _check_same_shape(truth: np.ndarray, other: np.ndarray, name: str) -> None:
    if truth.shape != other.shape:
        raise ValueError(f"y_true has shape {truth.shape}, but {name} has shape {other.shape}.")


def _check_same_columns(labels: Any, table: Any, name: str) -> None:
    """Columns pair by position, so a frame must not have these labels in another order."""
    expected, given = list(labels), list(getattr(table, "columns", ()))
    if given != expected and set(given) == set(expected):
        raise ValueError(f"{name} has its columns in the order {given}, but {expected} is needed.")


def _row_weights(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    return np.ones(n_rows) if sample_weight is None else read_weights(sample_weight, n_rows)


def _rankable_rows(
    y_true: ArrayLike, y_score: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their truth, scores and weights."""
    _check_same_columns(getattr(y_true, "columns", ()), y_score, "y_score")
    truth, known = _indicators(y_true, "y_true")
    score = check_array(y_score, ensure_2d=False, input_name="y_score")
    _check_same_shape(truth, score, "y_score")
    weights = _row_weights(sample_weight, len(truth))
    rankable = is_rankable(truth, known) & (weights > 0)
    if not rankable.any():
        message = "No row has both a true and a false label, so the ranking metric is NaN."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
    return truth[rankable], unknown_last(score, known)[rankable], weights[rankable]


def _top_answers(
    y_true: ArrayLike, y_proba: ArrayLike, labels: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row's most probable class is the true one, and that class's probability."""
    truth = column_or_1d(y_true)
    proba = check_array(y_proba, ensure_2d=False, dtype=np.float64, input_name="y_proba")
    check_consistent_length(truth, proba)
    if proba.ndim == 1:
        proba = np.column_stack([1 - proba, proba])
    check_probabilities(proba, "y_proba")
    classes = np.unique(truth) if labels is None else column_or_1d(labels)
    if len(classes) != proba.shape[1]:
        raise ValueError(
            f"y_proba is for {proba.shape[1]} classes, but {len(classes)} are known. "
            "Name each column's class with labels=, for example labels=model.classes_."
        )
    _check_same_columns(classes.tolist(), y_proba, "y_proba")
    if unknown := set(truth.tolist()) - set(classes.tolist()):
        raise ValueError(f"y_true holds the class {unknown.pop()!r}, which is not in labels.")
    return classes[proba.argmax(axis=1)] == truth, proba.max(axis=1)
