"""What each view adds, from models that are fitted anew with and without it."""

import warnings
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone
from tqdm import tqdm

from .._common.messages import listing
from .._data.folds import Fold
from .._data.layout import Matcher
from .._data.rows import check_same_order
from .._data.schema import Schema
from .._data.views import take_rows
from .._estimator import MultiViewClassifier
from .._scores import class_numbers
from .._targets import fit_target
from ._answers import answers_of, as_array
from ._fitting import fit_on_split, with_seed
from ._joining import named_views
from ._resampling import check_class_sizes
from ._splits import NO_ROWS, Split
from ._subjects import READING_OPTIONS, Rows

_N_FOLDS = 5
# Each row also trains the models that answer the other rows, so each pair of rows acts on the score
# twice. Where a view is noise, that about doubles the variance.
_WIDENING = np.sqrt(2)


def view_worth(
    model: Any, X: Any, y: Any, *, groups: Any = None, baseline: Any = None
) -> pd.DataFrame:
    """Each view's held-out AUROC alone, and how much it adds, with a 95% interval.

    Copies of the model are fitted on the same five folds, with and without each view: on at most
    2 n_views + 1 sets of views. A progress bar shows on a terminal.

    Parameters
    ----------
    model : classifier
        Only its settings are used. One that is not viewfuse's needs X as a list or dict of views.
    X, y
        As in `fit`. With more than two classes, or with label sets, the AUROC is the mean of
        those of the classes or labels.
    groups : (n_samples,), optional
        Each row's subject. Folds and intervals keep subjects whole, and copies of a row too.
    baseline : str, optional
        The view to which each other view is added. By default a view is added to all the others.

    Returns
    -------
    DataFrame
        A row for each view. "alone" is scored on the rows that have the view. "gain" is the rise
        in AUROC, and "low" and "high" are its interval. They are NaN for the baseline.
    """
    check_same_order(X, y=y)
    model, labels, rows = with_seed(model, 0), as_array(y), Rows.of(model, X, groups)
    views = _views_of(model, X, rows.schema)
    if len(views) < 2:
        raise ValueError("The worth of a view needs at least 2 views, but there is only one.")
    if baseline is not None and baseline not in views:
        raise ValueError(f"The baseline {baseline!r} is not one of the views {listing(views)}.")
    if len(labels) != rows.views.n_rows:
        raise ValueError(f"X has {rows.views.n_rows} rows, but y has {len(labels)}.")
    target = fit_target(y, "view_worth", takes_label_sets=True)
    codes, together = target.encode(y), rows.groups()
    truth = target.truth(codes)
    subjects = np.arange(len(labels)) if together is None else together
    check_class_sizes(truth, subjects, target.output_names.tolist())
    folds = _folds(target.strata(codes), rows.views.present, subjects)

    bases = {
        v: frozenset(views) - {v} if baseline is None else frozenset([baseline]) for v in views
    }
    bases.pop(baseline, None)
    subsets = [frozenset([view]) for view in views]
    subsets += [subset for view, base in bases.items() for subset in (base, base | {view})]
    held_out = {subset: np.full(truth.shape, -np.inf) for subset in subsets}
    jobs = [(subset, fold) for subset in held_out for fold in folds]
    for subset, fold in tqdm(jobs, unit="fit", disable=None, leave=False):
        chosen = {name: view for name, view in views.items() if name in subset}
        unfitted = _model_for(model, subset, rows.schema)
        fitted, ranking = _answer_fold(unfitted, chosen, labels, rows.subjects, fold)
        outputs = np.arange(truth.shape[1])
        if target.is_exclusive:  # a fold may lack a class
            outputs = class_numbers(fitted.classes_, target.classes.tolist())
        held_out[subset][np.ix_(fold.test, outputs)] = ranking

    table = pd.DataFrame(np.nan, pd.Index(views, name="view"), ["alone", "gain", "low", "high"])
    for view, has_view in zip(views, rows.views.present.T, strict=True):
        seen = np.where(has_view[:, None], truth, np.nan)
        table.loc[view, "alone"] = _auroc(seen, held_out[frozenset([view])], folds)[0]
    for view, base in bases.items():
        before, after = (_auroc(truth, held_out[subset], folds) for subset in (base, base | {view}))
        gain, margin = after[0] - before[0], _margin(np.bincount(subjects, after[1] - before[1]))
        table.loc[view, ["gain", "low", "high"]] = gain, gain - margin, gain + margin
    return table


def _folds(classes: np.ndarray, present: np.ndarray, subjects: np.ndarray) -> list[Fold]:
    """Each class's subjects, cut into runs as they first appear: neighbours may be alike.

    Those who have a rare view are cut apart from the rest, or one run could hold them all.
    """
    kinds = np.c_[classes, present[:, present.mean(axis=0) < 0.5]]
    strata = np.unique(kinds, axis=0, return_inverse=True)[1].ravel()
    _, first, subject = np.unique(subjects, return_index=True, return_inverse=True)
    order = pd.Series(first).groupby(strata[first])
    n_folds = min(_N_FOLDS, order.size().max())
    part = ((order.rank() - 1) * n_folds // order.transform("size")).to_numpy()[subject]
    return [Fold(np.flatnonzero(part != k), np.flatnonzero(part == k)) for k in range(n_folds)]


def _views_of(model: Any, X: Any, schema: Schema) -> dict[Any, Any]:
    """Each view's columns, as the caller gave them."""
    if isinstance(model, MultiViewClassifier):
        # Only `Columns` can hold the words and the missing rows of a file's sparse view.
        pairs = zip(schema.given_views(X), Matcher(schema).tables(X), strict=True)
        tables = [table if table and table.given is None else given for given, table in pairs]
        return dict(zip(schema.view_names, tables, strict=True))
    if (views := named_views(X)) is None:
        raise ValueError(f"For {type(model).__name__}, X must be a list or dict of views.")
    return {name: view for name, view in views.items() if view is not None}


def _model_for(model: Any, subset: frozenset[Any], schema: Schema) -> Any:
    """The model with its settings cut down to a dict of these views."""
    if not isinstance(model, MultiViewClassifier):
        return model
    settings = model.get_params(deep=False)
    changes: dict[str, Any] = {name: None for name in READING_OPTIONS if name in settings}
    positions = np.concatenate([view.positions for view in schema.views if view.name in subset])
    for name, columns in [("categorical", list(schema.levels)), ("text", schema.text_columns)]:
        changes[name] = np.flatnonzero(np.isin(positions, columns)).tolist()
    for name in ("scaling", "view_estimators"):
        if isinstance(by_view := settings.get(name), dict):
            changes[name] = {view: value for view, value in by_view.items() if view in subset}
    if isinstance(size := settings.get("panel_size"), Integral) and int(size) >= len(positions):
        changes["panel_size"] = None
    return clone(model).set_params(**changes)


def _answer_fold(
    model: Any, X: Any, y: np.ndarray, groups: Any, fold: Fold
) -> tuple[Any, np.ndarray]:
    """A model that lacks its best view would warn that it learns little, as the table will show."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            fitted = fit_on_split(model, X, y, Split(fold.train, NO_ROWS, fold.test), groups=groups)
        except ValueError as error:
            raise ValueError(f"A fold's fit on the views {listing(X)} failed: {error}") from error
        return fitted, answers_of(fitted, take_rows(X, fold.test), y[fold.test]).ranking


def _auroc(truth: np.ndarray, scores: np.ndarray, folds: list[Fold]) -> tuple[float, np.ndarray]:
    """The mean AUROC of (N, C) outputs, and each row's pull on it, as in DeLong and others (1988).

    Only rows of one fold are compared. A fold that holds many cases was answered by a model that
    saw few, so across folds a useless view would score below one half, and anything would gain.
    """
    pairs, in_order = np.zeros((2, *truth.shape))  # of a case and a control, that each row is in
    for (_, test), k in product(folds, range(truth.shape[1])):
        cases, controls = (test[truth[test, k] == value] for value in (1, 0))
        for own, others, sign in [(cases, controls, 1), (controls, cases, -1)]:
            rivals, score = np.sort(sign * scores[others, k]), sign * scores[own, k]
            in_order[own, k] = (
                rivals.searchsorted(score) + rivals.searchsorted(score, "right")
            ) / 2
            pairs[own, k] = len(others)
    pairs, in_order = (counts[:, pairs.any(axis=0)] for counts in (pairs, in_order))
    if not pairs.size:
        return np.nan, np.full(len(truth), np.nan)
    areas = in_order.sum(axis=0) / pairs.sum(axis=0)
    return areas.mean(), np.mean((in_order - areas * pairs) / (pairs.sum(axis=0) / 2), axis=1)


def _margin(pulls: np.ndarray) -> float:
    """Half the width of a 95% interval, from each subject's pull on the estimate.

    Where a few subjects make most of the variance, Satterthwaite's degrees of freedom are few.
    """
    if not (variance := np.square(pulls).sum()):
        return 0.0
    degrees = min(len(pulls) - 1, 3 * variance**2 / np.sum(pulls**4))
    return _WIDENING * stats.t.ppf(0.975, degrees) * np.sqrt(variance)
