"""The scores that a study reports, with their intervals."""

from typing import Any

import numpy as np
import pandas as pd

from .._data.rows import check_same_order, group_codes
from .._scores import Probabilities, log_losses
from ._resampling import ENDS, N_DRAWS, Draws, check_class_sizes


def score_table(
    y: Any, probability: Any, *, groups: Any = None, positive: Any = None
) -> pd.DataFrame:
    """Eight scores of predicted probabilities, each with a 95% interval.

    The intervals show how the scores would vary over other samples of subjects, for these
    predictions. They leave out how the model would vary with other training rows.

    Parameters
    ----------
    y : (n_samples,) classes
    probability : (n_samples, n_classes), or (n_samples,) for the positive one of two classes
        A frame's columns name the classes, as in `held_out_probabilities_`. An array's are the
        sorted classes of y. A row of NaN is left out.
    groups : (n_samples,), optional
        Each row's subject. Subjects are resampled whole.
    positive : optional
        Which of two classes is the positive one. By default, the second.

    Returns
    -------
    DataFrame
        The rows are "auroc", "average_precision", "accuracy", "balanced_accuracy", "sensitivity",
        "specificity", "log_loss" and "brier", and the columns "value", "low" and "high". A row's
        answer is its most probable class. With more than two classes, each class of y is positive
        in turn, and the scores are averaged. ``attrs["positive"]`` is the positive class, or None.
    """
    check_same_order(probability, y=y, groups=groups)
    given = Probabilities.read(y, probability, positive)
    codes = np.arange(len(y)) if groups is None else group_codes(groups, len(y))
    subjects, present = pd.factorize(codes[given.rows])[0], np.unique(given.target)
    check_class_sizes(
        given.target[:, None] == present, subjects, [given.classes[k] for k in present]
    )
    table = _with_intervals(given.target, given.values, subjects, given.positives)
    table.attrs["positive"] = given.classes[given.positives[0]] if len(given.classes) == 2 else None
    return table


def _with_intervals(
    target: np.ndarray, probability: np.ndarray, groups: np.ndarray, positives: np.ndarray
) -> pd.DataFrame:
    """A bootstrap alone is too sure of a score near its limit: 10 hits of 10 never vary.

    So an imaginary subject joins each draw, shared among the classes. All its answers are wrong for
    an interval's worse end, and right for its better end. For a plain share that lies between the
    intervals of Jeffreys and of Clopper and Pearson.
    """
    rng, present = np.random.default_rng(0), np.unique(target)
    real, sure = Draws.random(groups, rng), np.eye(probability.shape[1])
    rows_per_subject = [np.sum(target == k) / len(np.unique(groups[target == k])) for k in present]
    imaginary = rng.gamma(1 / len(present), rows_per_subject, (N_DRAWS, len(present)))
    draws = Draws(
        np.hstack([real.weights, imaginary], dtype=np.float32),
        np.r_[real.subjects, real.weights.shape[1] + np.arange(len(present))],
    )
    losses = log_losses(probability[np.arange(len(target)), target])
    # Log loss has no worst value. A wrong answer costs what it would at the model's confidence.
    wrong_loss = log_losses(1 - probability.max(axis=1)).mean()

    def scores(draws: Draws, answers: np.ndarray, loss: float) -> pd.DataFrame:
        every = np.r_[target, present], np.r_[probability, sure[answers]]
        return _scores(draws, *every, np.r_[losses, np.full(len(present), loss)], positives)

    value = scores(Draws.exact(np.arange(len(draws.subjects)) < len(target)), present, 0).iloc[0]
    worse, better = scores(draws, np.roll(present, 1), wrong_loss), scores(draws, present, 0)
    ends = pd.concat([value.to_frame().T, worse.quantile(ENDS), better.quantile(ENDS)])
    return pd.DataFrame({"value": value, "low": ends.min(), "high": ends.max()}).astype(float)


def _scores(
    draws: Draws,
    target: np.ndarray,
    probability: np.ndarray,
    losses: np.ndarray,
    positives: np.ndarray,
) -> pd.DataFrame:
    """A row of scores for each draw."""
    n_classes, answer = probability.shape[1], probability.argmax(axis=1)
    squares = np.square(probability - (target[:, None] == np.arange(n_classes))).sum(axis=1)
    sizes, hits, losses, squares = (
        draws.sums(values, target, n_classes)
        for values in (np.ones(len(target)), answer == target, losses, squares)
    )
    total, alarms = sizes.sum(axis=1), draws.sums(answer != target, answer, n_classes)
    present = np.unique(target)
    areas = np.mean([draws.areas(target == k, probability[:, k]) for k in positives], axis=0)
    false_rates = alarms[:, positives] / (total[:, None] - sizes[:, positives])
    return pd.DataFrame(
        {
            "auroc": areas[0].clip(0, 1),
            "average_precision": areas[1].clip(0, 1),
            "accuracy": hits.sum(axis=1) / total,
            "balanced_accuracy": (hits[:, present] / sizes[:, present]).mean(axis=1),
            "sensitivity": (hits[:, positives] / sizes[:, positives]).mean(axis=1),
            "specificity": (1 - false_rates.mean(axis=1)).clip(0, 1),
            "log_loss": losses.sum(axis=1) / total,
            "brier": squares.sum(axis=1) / total / (2 if n_classes == 2 else 1),
        }
    )
