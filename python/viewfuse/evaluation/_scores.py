"""The scores of one run, and their summary over several."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.metrics import f1_score

from .. import metrics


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


def summarize(runs: Sequence[Mapping[str, float]]) -> dict[str, tuple[float, float]]:
    """Each score's mean and sample standard deviation, which is NaN for a single run."""
    columns = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    return {
        name: (float(values.mean()), float(values.std(ddof=1)) if len(runs) > 1 else np.nan)
        for name, values in columns.items()
    }
