"""Fit an estimator on a split."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

import viewfuse

from .._data.folds import Fold, make_folds
from .._data.rows import check_same_order
from .._data.views import take_rows
from .._estimator import MultiViewClassifier
from ._answers import as_array
from ._joining import input_for, warn_of_lost_views
from ._splits import Split


def fit_on_split(
    estimator: Any, X: Any, y: Any, split: Split, *, groups: Any = None, watch: bool = False
) -> Any:
    """Fit a copy of an estimator on a split's training rows.

    A search chooses by the validation rows, if there are any. The result is then the plain
    estimator with the chosen settings, which are also in its `best_params_`.

    Parameters
    ----------
    estimator : any scikit-learn estimator
    X, y
        All the rows, in any form that `fit` takes. If X is a list or dict of views, an estimator
        that is not viewfuse's gets them joined side by side.
    split : Split
    groups : (n_samples,), optional
        Each row's subject, for the folds of a calibration or of a search. They reach the `fit` or
        the `cv` of the estimator, or of a pipeline's last step, but none that is nested deeper.
    watch : bool
        Score the test rows after each epoch, for the `history_` of a `TrustedClassifier`. It never
        changes the fit, and so is ignored under early stopping.
    """
    check_same_order(X, y=y, groups=groups)
    model, chosen = clone(estimator), None
    warn_of_lost_views(model, X)
    X = input_for(model, X)
    if len(split.validation) and (plain := _searched_estimator(model)) is not None:
        rows = np.concatenate([split.train, split.validation])
        fold = Fold(*np.split(np.arange(len(rows)), [len(split.train)]))
        chosen = model.set_params(cv=[tuple(fold)]).fit(*_rows_of(X, y, rows)).best_params_
        model = clone(plain.set_params(**chosen))

    watched = {}
    is_watchable = isinstance(model, MultiViewClassifier) and has_fit_parameter(model, "X_val")
    if watch and is_watchable and not model.get_params()["early_stopping"]:
        labels = np.asarray(y)
        known = split.test
        if labels.ndim == 1:
            known = known[np.isin(labels[known], labels[split.train])]
        if len(known):
            watched = dict(zip(("X_val", "y_val"), _rows_of(X, y, known), strict=True))
    X, y = _rows_of(X, y, split.train)
    grouped = {} if groups is None else _hand_groups(model, y, np.asarray(groups)[split.train])
    model.fit(X, y, **watched, **grouped)
    if chosen is not None:
        model.best_params_ = chosen
    return model


def with_seed(estimator: Any, seed: int) -> Any:
    """A copy, with this seed for each `random_state` that is None."""
    copy = clone(estimator)
    unset = [
        name
        for name, value in copy.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    return copy.set_params(**dict.fromkeys(unset, seed))


def _searched_estimator(search: Any) -> Any:
    """The unfitted estimator whose settings a search chooses. None if it is no search."""
    if isinstance(search, GridSearchCV | RandomizedSearchCV):
        return clone(search.estimator)
    if not isinstance(search, viewfuse.CISFClassifierCV | viewfuse.TrustedClassifierCV):
        return None
    is_cisf = isinstance(search, viewfuse.CISFClassifierCV)
    plain = viewfuse.CISFClassifier() if is_cisf else viewfuse.TrustedClassifier()
    settings, known = search.get_params(deep=False), plain.get_params()
    return plain.set_params(**{name: settings[name] for name in settings if name in known})


def _hand_groups(model: Any, y: Any, groups: np.ndarray) -> dict[str, Any]:
    """Return the keywords for `fit`, or else set the model's `cv` to folds of whole groups."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return {f"{name}__{key}": value for key, value in _hand_groups(last, y, groups).items()}
    if has_fit_parameter(model, "groups"):
        return {"groups": groups}
    if "cv" in model.get_params() and not isinstance(model.cv, str):
        model.set_params(cv=list(map(tuple, make_folds(model.cv, as_array(y), groups))))
    return {}


def _rows_of(X: Any, y: Any, rows: np.ndarray) -> tuple[Any, Any]:
    return take_rows(X, rows), take_rows(y, rows)
