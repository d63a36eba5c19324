"""Build the estimator that the flags ask for, and fit it on a Dataset."""

import warnings
from argparse import Namespace
from difflib import get_close_matches
from typing import Any

import numpy as np
from sklearn.base import clone

import viewfuse

from .._model_file import set_notes
from ..datasets import Dataset
from ._blanks import feature_means, fill_blanks
from ._data import labels_of, n_rows, present_views, take
from ._protocols import Split
from ._terminal import Report, shows_progress

_ESTIMATORS = {"trusted": "TrustedClassifier", "cisf": "CISFClassifier"}
_OWN_FLAGS = {"view_sizes": "--view-sizes", "random_state": "--seed", "device": "--device"}
_LISTS = ("hidden_layer_sizes", "learning_rates", "consistency_weights")


def is_trusted(model: Any) -> bool:
    return hasattr(model, "predict_opinion")


def build_estimator(args: Namespace, data: Dataset) -> Any:
    label_sets = labels_of(data).ndim == 2
    method = args.method or ("cisf" if label_sets or args.preset == "cisf" else "trusted")
    if method == "trusted" and label_sets:
        raise ValueError("--method trusted needs one class a row, but these rows have label sets.")
    kind = getattr(viewfuse, _ESTIMATORS[method] + "CV" * args.search)
    estimator = kind.from_preset(args.preset) if args.preset else kind()
    known = [name for name in estimator.get_params() if name not in _OWN_FLAGS]
    for name, value in args.settings or ():
        if name in _OWN_FLAGS:
            raise ValueError(f"Use {_OWN_FLAGS[name]}, not --set {name}.")
        if name not in known:
            close = get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"It has {', '.join(known)}."
            raise ValueError(f"{kind.__name__} has no option {name!r}. {hint}")
        is_lone = name in _LISTS and isinstance(value, int | float)
        estimator.set_params(**{name: (value,) if is_lone else value})
    use_device(estimator, args.device)
    return estimator.set_params(view_sizes=data.view_sizes, random_state=args.seed)


def use_device(model: Any, device: str) -> None:
    """Whatever device a saved model names, the flag decides, and one that is absent is an error."""
    if is_trusted(model):
        from ..trusted._device import check_device

        check_device(device)
        model.set_params(device=device)
    elif device not in ("auto", "cpu"):
        raise ValueError(f"CISF runs on the CPU only: drop --device {device}.")


def fit(estimator: Any, data: Dataset, *, watch: Dataset | None = None) -> Any:
    """Return a fitted copy, with notes on its data. The history also scores the rows of `watch`."""
    model = clone(estimator)
    notes: dict[str, Any] = {
        name: getattr(data, name) for name in ("view_names", "feature_names", "label_names")
    }
    if is_trusted(model):
        model.set_params(verbose=estimator.verbose or shows_progress())
        model.fit(data.views, data.y, **_watched(model, data, watch))
        model.set_params(verbose=estimator.verbose)
    else:
        data = take(data, _complete_rows(data))
        notes["feature_means"] = list(map(feature_means, data.views))
        model.fit(list(map(fill_blanks, data.views, notes["feature_means"])), data.y)
    set_notes(model, notes)
    return model


def fit_on_split(estimator: Any, data: Dataset, split: Split, *, watch: bool) -> Any:
    """Fit on the training rows. A search is judged by the validation rows, if there are any."""
    chosen = None
    if "cv" in estimator.get_params() and len(split.validation):
        chosen = _search(estimator, data, split)
        plain = getattr(viewfuse, type(estimator).__name__.removesuffix("CV"))()
        shared = {k: v for k, v in estimator.get_params().items() if k in plain.get_params()}
        estimator = plain.set_params(**shared | chosen)
    model = fit(estimator, take(data, split.train), watch=take(data, split.test) if watch else None)
    if chosen is not None:
        model.best_params_ = chosen
    return model


def describe_model(model: Any) -> Report:
    """The estimator's name, the options that are not its defaults, and what a search chose."""
    defaults = type(model)().get_params()
    changed = {
        name: value
        for name, value in model.get_params().items()
        if name not in _OWN_FLAGS and repr(value) != repr(defaults[name])
    }
    return {
        "estimator": type(model).__name__,
        "options": as_settings(changed),
        "chosen_by_search": as_settings(getattr(model, "best_params_", {})),
    }


def as_settings(options: dict[str, Any]) -> str | None:
    return " ".join(f"{name}={value!r}" for name, value in options.items()) or None


def _search(estimator: Any, data: Dataset, split: Split) -> dict[str, Any]:
    usable = np.arange(n_rows(data)) if is_trusted(estimator) else _complete_rows(data)
    train, validation = (rows[np.isin(rows, usable)] for rows in (split.train, split.validation))
    rows = np.concatenate([train, validation])
    fold = np.split(np.arange(len(rows)), [len(train)])
    return fit(clone(estimator).set_params(cv=[tuple(fold)]), take(data, rows)).best_params_


def _watched(model: Any, data: Dataset, watch: Dataset | None) -> dict[str, Any]:
    """Rows to score after each epoch, unless that could change the fit."""
    if watch is None or model.early_stopping or "cv" in model.get_params():
        return {}
    known = take(watch, np.flatnonzero(np.isin(labels_of(watch), labels_of(data))))
    return {"X_val": known.views, "y_val": known.y} if n_rows(known) else {}


def _complete_rows(data: Dataset) -> np.ndarray:
    rows = np.flatnonzero(present_views(data.views).all(axis=1))
    if len(rows) < 2:
        raise ValueError(f"CISF is fitted on rows that have every view, and found {len(rows)}.")
    if len(rows) < n_rows(data):
        warnings.warn("CISF is fitted only on the rows that have every view.", stacklevel=2)
    return rows
