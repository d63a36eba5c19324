"""Fit an estimator on a split."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

import viewfuse

from .._estimator import Fold, check_same_order
from .._views import take_rows
from ._answers import is_trusted
from ._splits import Split


def fit_on_split(
    estimator: Any, X: Any, y: Any, split: Split, *, groups: Any = None, watch: bool = False
) -> Any:
    """Fit a copy of an estimator on a split's training rows.

    A search chooses by the validation rows, if there are any. The result is then the plain
    estimator with the chosen settings, which are also in its `best_params_`.

    Parameters
    ----------
    estimator : any of viewfuse's estimators
    X, y
        All the rows, in any form that `fit` takes.
    split : Split
    groups : (n_samples,), optional
        Each row's subject, for the folds of a calibration or of a search.
    watch : bool
        Score the test rows after each epoch, for the `history_` of a `TrustedClassifier`. It never
        changes the fit, and so is ignored under early stopping.
    """
    check_same_order(X, y=y, groups=groups)
    model, chosen = clone(estimator), None
    if "cv" in model.get_params() and len(split.validation):
        rows = np.concatenate([split.train, split.validation])
        fold = Fold(*np.split(np.arange(len(rows)), [len(split.train)]))
        chosen = model.set_params(cv=[tuple(fold)]).fit(*_rows_of(X, y, rows)).best_params_
        model = getattr(viewfuse, type(estimator).__name__.removesuffix("CV"))()
        shared = {k: v for k, v in estimator.get_params().items() if k in model.get_params()}
        model.set_params(**shared | chosen)

    watched = {}
    if watch and is_trusted(model) and not (model.early_stopping or "cv" in model.get_params()):
        labels = np.asarray(y)
        known = split.test
        if labels.ndim == 1:
            known = known[np.isin(labels[known], labels[split.train])]
        if len(known):
            watched = dict(zip(("X_val", "y_val"), _rows_of(X, y, known), strict=True))
    groups = None if groups is None else np.asarray(groups)[split.train]
    model.fit(*_rows_of(X, y, split.train), **watched, **groups_for(model, groups))
    if chosen is not None:
        model.best_params_ = chosen
    return model


def groups_for(estimator: Any, groups: Any) -> dict[str, Any]:
    """The keyword of `fit`, unless the estimator holds no rows out and so takes none."""
    is_wanted = groups is not None and has_fit_parameter(estimator, "groups")
    return {"groups": groups} if is_wanted else {}


def _rows_of(X: Any, y: Any, rows: np.ndarray) -> tuple[Any, Any]:
    return take_rows(X, rows), take_rows(y, rows)
