"""`held_out_scores_`: how good the answers on the folds are, weighted as the rows were in `fit`."""

import numpy as np

from ._samples import Samples

_LEAST_PROBABILITY = 1e-7


def score_held_out(
    probability: np.ndarray, uncertainty: np.ndarray, rows: Samples, base_rate: np.ndarray
) -> dict[str, float]:
    """`probability` is (rows * labels, K), and `base_rate` (labels, K). Unknown labels are skipped."""
    from sklearn.metrics import f1_score

    from ..metrics import _calibration_error

    known = np.flatnonzero(rows.target.ravel() >= 0)
    target, weight = rows.target.ravel()[known], rows.weight[known // rows.n_labels]
    label, answer = known % rows.n_labels, probability[known].argmax(axis=1)

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=weight))

    scores = {
        "rows": len(rows),
        "accuracy": mean(answer == target),
        "log_loss": -mean(np.log(probability[known, target].clip(min=_LEAST_PROBABILITY))),
        "calibration_error": _calibration_error(
            answer == target, probability[known, answer], weight
        ),
        "mean_uncertainty": mean(uncertainty[known]),
        "baseline_accuracy": mean(base_rate.argmax(axis=1)[label] == target),
        "baseline_log_loss": -mean(np.log(base_rate[label, target])),
    }
    if rows.target.ndim == 1:
        scores["macro_f1"] = float(f1_score(target, answer, average="macro", sample_weight=weight))
    return scores
