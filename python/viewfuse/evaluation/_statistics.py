"""Summaries over runs and over data sets, with their tests."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ._splits import Split

LOWER_IS_BETTER = {
    *("calibration_error", "log_loss", "fit_time"),
    *("hamming_loss", "ranking_loss", "one_error", "coverage"),
}
_LEVELS = ["condition", "score", "model"]


class Record(NamedTuple):
    condition: str
    score: str
    model: str
    run: int
    value: float


def summarize(records: Sequence[Record], splits: Sequence[Split]) -> pd.DataFrame:
    """The table of `compare`. Conditions, scores and models keep the order of the records."""
    values: dict[tuple, float] = {record[:-1]: record.value for record in records}
    index = _ordered_index([record[:3] for record in records])
    runs = pd.DataFrame(
        [[values.get((*key, run), np.nan) for run in range(len(splits))] for key in index], index
    ).add_prefix("run_")

    by_model = runs.to_numpy().reshape(-1, len(index.levels[-1]), len(splits))
    p_values = np.full(by_model.shape[:2], np.nan)
    if len({frozenset(split.test.tolist()) for split in splits}) > 1:
        ratio = sum(len(split.test) for split in splits) / sum(len(split.train) for split in splits)
        p_values[:, 1:] = corrected_t_test(by_model[:, 1:] - by_model[:, :1], ratio)
    summary = {
        "mean": runs.mean(axis=1, skipna=False),
        "std": runs.std(axis=1, skipna=False),
        "p_value": p_values.ravel(),
    }
    return pd.DataFrame(summary, index).join(runs)


def corrected_t_test(differences: np.ndarray, test_to_train: float) -> np.ndarray:
    """Two-sided p-values of paired differences, with the runs on the last axis.

    Runs share training rows, so their scores are correlated, and the plain t-test finds too many
    differences. Nadeau and Bengio replace its 1 / n_runs by 1 / n_runs + n_test / n_train.
    """
    n_runs, mean = differences.shape[-1], differences.mean(axis=-1)
    error = np.sqrt((1 / n_runs + test_to_train) * differences.var(axis=-1, ddof=1))
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where(mean == 0, 0, mean / error)
    return 2 * stats.t.sf(np.abs(t), n_runs - 1)


def friedman_test(tables: Iterable[pd.DataFrame] | Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Rank three or more models over several data sets, and test whether they differ.

    Parameters
    ----------
    tables : list or dict of DataFrames
        The result of `compare` on each data set, with the same models.

    Returns
    -------
    DataFrame
        The index is (condition, score, model), for the scores that every model has on every set.
        "mean_rank" is 1 for a model whose mean is the best on every set, and tied models share
        their ranks. "p_value" is that of Friedman's test, and is the same for all models: a small
        one says that some of them differ, but not which. It uses the chi-squared approximation,
        which is rough with fewer than about ten sets.
    """
    if isinstance(tables, pd.DataFrame):
        tables = [tables]
    tables = list(tables.values() if isinstance(tables, Mapping) else tables)
    if len(tables) < 2:
        raise ValueError(f"Friedman's test needs the tables of 2 or more sets, got {len(tables)}.")
    if any(list(table.index.names) != _LEVELS for table in tables):
        raise ValueError("Pass each table whole, as compare returns it, and pick from the result.")
    models = tables[0].index.unique("model")
    if any(set(table.index.unique("model")) != set(models) for table in tables):
        raise ValueError("Every table must hold the same models.")
    if len(models) < 3:
        raise ValueError(f"Friedman's test needs 3 or more models, got {len(models)}.")

    means = pd.concat([table["mean"].reindex(tables[0].index) for table in tables], axis=1)
    rows = {}
    for (condition, score), part in means.groupby(level=_LEVELS[:2], sort=False):
        if part.isna().any(axis=None):
            continue
        # Equal means can differ in their last digits, if their runs come in another order.
        losses = part.to_numpy().round(12) * (1 if score in LOWER_IS_BETTER else -1)
        all_tie = (losses == losses[0]).all()
        p_value = 1.0 if all_tie else stats.friedmanchisquare(*losses).pvalue
        ranks = stats.rankdata(losses, axis=0).mean(axis=1)
        for model, rank in zip(part.index.get_level_values("model"), ranks, strict=True):
            rows[condition, score, model] = rank, p_value
    if not rows:
        raise ValueError("The tables have no score in common.")
    index = _ordered_index(list(rows))
    return pd.DataFrame([rows[key] for key in index], index, ["mean_rank", "p_value"])


def _ordered_index(keys: Sequence[tuple[str, ...]]) -> pd.MultiIndex:
    """Every model under each (condition, score) of the keys, with names in their first order.

    pandas then takes the index as sorted, and looks up a part of a key without a warning.
    """
    codes, levels = zip(
        *(pd.Index(names).factorize() for names in zip(*keys, strict=True)), strict=True
    )
    pairs = sorted(set(zip(*codes[:2], strict=True)))
    rows = [(*pair, model) for pair in pairs for model in range(len(levels[2]))]
    return pd.MultiIndex(levels, np.transpose(rows), names=_LEVELS)
