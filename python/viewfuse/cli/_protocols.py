"""The papers' protocols: how rows are split, and how a run is scored."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split

from .. import metrics

NO_ROWS = np.empty(0, dtype=np.intp)


class Split(NamedTuple):
    """Row numbers, each part in ascending order, so that a file of splits can repeat a run."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def tmdl_oa_splits(y: np.ndarray, *, n_runs: int = 10, seed: int = 0) -> list[Split]:
    """20% test rows, stratified by class. Run i takes `seed` + i."""
    return [stratified_split(y, test_share=0.2, seed=seed + run) for run in range(n_runs)]


def cisf_splits(n_rows: int, *, n_runs: int = 5, seed: int = 0) -> list[Split]:
    """70% training, 10% validation and 20% test rows, at random. Run i takes `seed` + i."""
    shares = {"validation_share": 0.1, "test_share": 0.2}
    return [random_split(n_rows, **shares, seed=seed + run) for run in range(n_runs)]


def stratified_split(y: np.ndarray, *, test_share: float, seed: int) -> Split:
    """scikit-learn's `train_test_split`, except that a class's only row goes to training."""
    _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(sizes[codes] > 1)
    n_test, n_classes = np.ceil(test_share * len(rows)), (sizes > 1).sum()
    if min(n_test, len(rows) - n_test) < max(n_classes, 1):
        raise ValueError(
            f"{len(y)} rows of {len(sizes)} classes are too few to set {test_share:.0%} aside."
        )
    test = train_test_split(rows, test_size=test_share, stratify=codes[rows], random_state=seed)[1]
    return Split(np.setdiff1d(np.arange(len(y)), test), NO_ROWS, np.sort(test))


def random_split(
    n_rows: int, *, test_share: float, validation_share: float = 0, seed: int
) -> Split:
    """Cut ``default_rng(seed).permutation(n_rows)`` into training, validation and test rows."""
    shares = np.array([1 - test_share - validation_share, 1 - test_share])
    ends = (shares * n_rows + 1e-6).astype(int)  # 0.7 * 10 must not round down to 6
    split = Split(*map(np.sort, np.split(np.random.default_rng(seed).permutation(n_rows), ends)))
    if len(split.train) < 2 or not len(split.test):
        raise ValueError(f"{n_rows} rows are too few to set {test_share:.0%} aside.")
    return split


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


def label_set_scores(y: np.ndarray, decision: np.ndarray) -> dict[str, float]:
    """The five metrics of the CISF paper, from (N, q) scores that are positive for a label."""
    return {
        "hamming_loss": metrics.hamming_loss(y, decision > 0),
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
