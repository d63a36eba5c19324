"""Learn the fusion from the members' evidence on held-out rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._common.threads import run_each
from .._features.samples import Samples, spread_out
from .checks import Placed, ViewCheck
from .folds import Folds, independent_rows
from .pool import Evidence, fit_pool
from .stored import StoredScores

_MOST_ROWS = 20_000
_ROWS_TO_TRUST_THE_POOL = 1000  # with fewer, it would flatter the rows that it was learnt from


def held_out_distances(placed: Sequence[Sequence[Placed]], folds: Folds) -> np.ndarray:
    """(held-out rows, V), from what `fit_check` measured of each view. 0 where it is missing."""
    distance = np.zeros((len(folds.of_row), len(placed)), np.float32)
    for view, by_fold in enumerate(placed):
        for fold in by_fold:
            distance[fold.held_out, view] = fold.held_out_at.distance
    return distance[folds.held_out]


def discount_far_views(
    scores: StoredScores, views: np.ndarray, checks: Sequence[ViewCheck], distance: np.ndarray
) -> StoredScores:
    """As the engine does with a new row. `views` numbers those that the checks are for."""
    familiarity = scores.familiarity.copy()
    for view, check, own in zip(views, checks, distance.T, strict=True):
        familiarity[:, view] *= check.familiarity(own, scores.evidence[:, 0, view].argmax(axis=1))
    return replace(scores, familiarity=familiarity)


def calibrated(
    scores: StoredScores, rows: Samples, prior: np.ndarray, agreement: bool
) -> StoredScores:
    """With a rule that is learnt from them and their `rows`. `prior` is (L, K)."""
    chosen = spread_out(len(rows), _MOST_ROWS)
    rows = rows[chosen]
    pool = fit_pool(
        Evidence.by_rows(scores.evidence[chosen], scores.familiarity[chosen]),
        rows.codes,
        rows.weight * (independent_rows(rows) / rows.weight.sum()),
        base_rate=prior,
        view_was_trained=scores.rule.view_was_trained,
        members_per_view=scores.rule.members_per_view,
        agreement=agreement,
    )
    return replace(scores, rule=replace(scores.rule, agreement=None, pool=pool))


def held_out_answers(
    scores: StoredScores, rows: Samples, folds: Folds, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The (N, L, K) probabilities and (N, L) uncertainties, by the scores' calibrated rule.

    Where the rows are few, each fold is answered by a rule that is learnt from the other folds.
    """
    pool, fold_of_row = scores.rule.pool, folds.of_row[folds.held_out]
    assert pool is not None
    is_small = independent_rows(rows) < _ROWS_TO_TRUST_THE_POOL and np.ptp(fold_of_row) > 0

    def answer(fold: int) -> list[np.ndarray]:
        rule, is_own = scores.rule, fold_of_row == fold
        if is_small:
            prior, agreement = np.exp(pool.log_prior), pool.outlier_odds > 0
            rule = calibrated(scores[~is_own], rows[~is_own], prior, agreement).rule
        own = scores[is_own]
        return rule.fuse(own.evidence, own.familiarity, ["probability", "uncertainty"])

    by_fold = run_each(answer, np.unique(fold_of_row).tolist(), n_jobs)
    probability, uncertainty = map(np.concatenate, zip(*by_fold, strict=True))
    return probability, uncertainty
