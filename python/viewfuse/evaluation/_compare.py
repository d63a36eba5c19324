"""Run several estimators on the same splits, with clean and with corrupted test rows."""

from collections.abc import Callable, Mapping
from inspect import signature
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import check_scoring

from .._data.rows import check_same_order
from .._data.views import is_view_dict, take_rows
from ._answers import answers_of, as_array, log_loss
from ._fitting import fit_on_split, with_seed
from ._joining import input_for, named_views
from ._splits import splits_from
from ._statistics import Record, summarize
from ._subjects import shared_groups

CLEAN = "clean"

Corruption = Callable[..., tuple[list[Any], np.ndarray]]


def compare(
    models: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    corruptions: Mapping[str, Corruption] | None = None,
    cv: Any = None,
    scoring: Mapping[str, Any] | None = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """Fit each model on the same splits, and test whether its scores differ from the first's.

    Parameters
    ----------
    models : dict of scikit-learn estimators, by name
        Copies of them are fitted as in `fit_on_split`.
    X : list or dict of views, or one matrix or frame
        viewfuse's estimators get the views, and all others get them joined side by side.
    y : (n_samples,) classes, or (n_samples, n_labels) of 0 and 1
    groups : (n_samples,), optional
        Each row's subject. No subject is both trained on and tested.
    corruptions : dict of functions, by name, optional
        Such as `datasets.drop_views`, `datasets.add_conflict` or
        ``functools.partial(datasets.add_noise, view=0)``. Each is called with the list of the test
        rows' views, `random_state=` and, if it has that parameter, `y=`. It returns the new views
        and the rows that it hit. Models are trained on clean rows, and all meet the same faults.
    cv : int, splitter, or list of `Split` or of (train, test), optional
        By default the splits of `make_splits`. A number gives that many folds. Both keep the
        copies of a row together.
    scoring : dict of scikit-learn scorers or their names, optional
        Further scores, such as ``{"auc": "roc_auc"}``. Higher must be better.
    random_state : int
        Run i takes this seed plus i for its default split, for its corruptions, and for each
        `random_state` of a model that is None.

    Returns
    -------
    DataFrame
        The index is (condition, score, model), and a condition is "clean" or a corruption's name.
        The scores are those of `score`, with "fit_time" in seconds and "log_loss", for which
        probabilities are raised to at least 0.0001. A score that a model cannot give is NaN.

        The columns are "mean", "std", "p_value" and each run's score, from "run_0". The p-value is
        two-sided, against the first model, by the corrected resampled t-test of Nadeau and Bengio
        (2003). It is approximate, and is not adjusted for the number of tests.
    """
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be a dict that gives each estimator a name.")
    for name, given in [("corruptions", corruptions), ("scoring", scoring)]:
        if not (given is None or isinstance(given, Mapping)):
            raise ValueError(f"{name} must be a dict that gives each one a name, got {given!r}.")
    if CLEAN in (corruptions or ()):
        raise ValueError(f"A corruption cannot be named {CLEAN!r}.")
    if not isinstance(random_state, Integral):
        raise ValueError(f"random_state must be an integer, got {random_state!r}.")
    check_same_order(X, y=y, groups=groups)
    labels = as_array(y)
    if labels.ndim == 1 and (is_blank := pd.isna(labels)).any():
        raise ValueError(
            f"y has no class in row {is_blank.argmax()}. Leave out such rows, as "
            "`Dataset.labelled` does."
        )
    for view in (named_views(X) or {"X": X}).values():
        if view is not None and (n_rows := np.shape(view)[0]) != len(labels):
            raise ValueError(f"X has {n_rows} rows, but y has {len(labels)}.")
    together = shared_groups(models.values(), X, groups)
    splits, records = splits_from(cv, labels, groups, together, random_state), []
    for run, split in enumerate(splits):
        seed, truth = random_state + run, labels[split.test]
        tests = {CLEAN: take_rows(X, split.test)}
        for name, corruption in (corruptions or {}).items():
            try:
                tests[name] = _corrupt(take_rows(X, split.test), truth, corruption, seed)
            except ValueError as error:
                raise ValueError(
                    f"The corruption {name!r} failed on the test rows of split {run}: {error}"
                ) from error
        for name, estimator in models.items():
            start = perf_counter()
            model = fit_on_split(with_seed(estimator, seed), X, labels, split, groups=groups)
            seconds = perf_counter() - start
            for condition, rows in tests.items():
                timing = {"fit_time": seconds} if condition == CLEAN else {}
                scores = _scores(model, rows, truth, timing, scoring or {})
                records += [Record(condition, key, name, run, scores[key]) for key in scores]
    return summarize(records, splits)


def _scores(
    model: Any, X: Any, y: np.ndarray, timing: dict[str, float], scoring: Mapping[str, Any]
) -> dict[str, float]:
    answers = answers_of(model, X, y)
    scores = answers.score()
    if answers.probability is not None:
        scores["log_loss"] = log_loss(answers.target, answers.probability)
    scores |= timing
    for name, scorer in scoring.items():
        if name in scores:
            raise ValueError(f"{name!r} is scored already. Give your scorer another name.")
        scores[name] = float(check_scoring(model, scorer)(model, input_for(model, X), y))
    return scores


def _corrupt(X: Any, y: np.ndarray, corruption: Corruption, seed: int) -> Any:
    if (views := named_views(X)) is None:
        raise ValueError("To be corrupted, X must be a list or dict of views, not one table.")
    labels = {"y": y} if "y" in signature(corruption).parameters else {}
    result = corruption(list(views.values()), **labels, random_state=seed)
    if not (isinstance(result, tuple) and isinstance(result[0], list | tuple)):
        raise ValueError("A corruption must return the list of views and the rows that it hit.")
    corrupted = [
        pd.DataFrame(new, old.index, old.columns)
        if isinstance(old, pd.DataFrame) and isinstance(new, np.ndarray)
        else new
        for old, new in zip(views.values(), result[0], strict=True)
    ]
    return dict(zip(views, corrupted, strict=True)) if is_view_dict(X) else corrupted
