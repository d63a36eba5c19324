"""`held_out_scores_`: how good the answers on the folds are, weighted as the rows were in `fit`."""

import numpy as np

from .._features.samples import Samples
from .._scores import calibration_error, log_losses


def score_held_out(
    probability: np.ndarray, uncertainty: np.ndarray, rows: Samples, prior: np.ndarray
) -> dict[str, float]:
    """`probability` is (N, L, K), `uncertainty` (N, L) and `prior` (L, K)."""
    row, label = np.nonzero(rows.codes >= 0)
    truth, weight, known = rows.codes[row, label], rows.weight[row], probability[row, label]
    answer = known.argmax(axis=1)

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=weight))

    scores = {
        "rows": len(rows),
        "accuracy": mean(answer == truth),
        "log_loss": mean(log_losses(probability[row, label, truth])),
        "calibration_error": calibration_error(answer == truth, known.max(axis=1), weight),
        "mean_uncertainty": mean(uncertainty[row, label]),
        "baseline_accuracy": mean(prior.argmax(axis=1)[label] == truth),
        "baseline_log_loss": mean(log_losses(prior[label, truth])),
    }
    if rows.target.is_exclusive:
        hits, both = (
            np.bincount(truth, weight * (answer == truth), prior.size),
            np.bincount(truth, weight, prior.size) + np.bincount(answer, weight, prior.size),
        )
        scores["macro_f1"] = float(np.mean(2 * hits[both > 0] / both[both > 0]))
    return scores
