"""The scores of one run."""

import numpy as np
from sklearn.metrics import f1_score

from .. import metrics
from .._scores import log_losses

LOWER_IS_BETTER = {
    *("calibration_error", "log_loss", "fit_time"),
    *("hamming_loss", "ranking_loss", "one_error", "coverage"),
}


def class_scores(
    target: np.ndarray, predicted: np.ndarray, probability: np.ndarray | None = None
) -> dict[str, float]:
    """Accuracy, macro F1 and, given (N, K) probabilities, the calibration error.

    `target` and `predicted` hold class indices. A target of K or more is a class that the model
    does not know.
    """
    scores = {
        "accuracy": float(np.mean(target == predicted)),
        "macro_f1": float(f1_score(target, predicted, average="macro")),
    }
    if probability is not None:
        n_classes = probability.shape[1]
        scores["calibration_error"] = metrics.expected_calibration_error(
            np.minimum(target, n_classes),
            np.pad(probability, [(0, 0), (0, 1)]),
            labels=np.arange(n_classes + 1),
        )
    return scores


def label_set_scores(y: np.ndarray, decision: np.ndarray, chosen: np.ndarray) -> dict[str, float]:
    """The five metrics of the CISF paper, from (N, q) scores and the labels that they choose."""
    return {
        "hamming_loss": metrics.hamming_loss(y, chosen),
        "ranking_loss": metrics.ranking_loss(y, decision),
        "one_error": metrics.one_error(y, decision),
        "coverage": metrics.label_coverage(y, decision),
        "average_precision": metrics.ranking_average_precision(y, decision),
    }


def log_loss(target: np.ndarray, probability: np.ndarray) -> float:
    """Per row for class indices, and per known label for a matrix of labels."""
    if target.ndim == 2:
        of_truth = np.where(target == 1, probability, 1 - probability)[~np.isnan(target)]
    else:
        is_true = target[:, None] == np.arange(probability.shape[1])
        of_truth = np.sum(probability, axis=1, where=is_true)
    return float(log_losses(of_truth).mean())
