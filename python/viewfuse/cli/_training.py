"""Build the estimator that the flags ask for, and fit it on a Dataset."""

from argparse import Namespace
from difflib import get_close_matches
from typing import Any

import pandas as pd
from sklearn.base import clone

import viewfuse

from ..datasets import Dataset
from ..evaluation import Split, fit_on_split
from ..evaluation._answers import is_multilabel, is_trusted
from ..evaluation._fitting import groups_for
from ._data import labels_of
from ._terminal import Report, shows_progress

_ESTIMATORS = {"trusted": "TrustedClassifier", "cisf": "CISFClassifier"}
_OWN_FLAGS = {
    "view_sizes": "--view-sizes",
    "views": "--view",
    "categorical": "--categorical",
    "text": "--text",
    "random_state": "--seed",
    "device": "--device",
}
_LISTS = ("hidden_layer_sizes", "learning_rates", "consistency_weights")


def build_estimator(args: Namespace, data: Dataset) -> Any:
    label_sets = labels_of(data).ndim == 2
    method = args.method or ("cisf" if label_sets or args.preset == "cisf" else "trusted")
    name = _ESTIMATORS[method] + "CV" * args.search
    if method == "trusted" and label_sets:
        if args.search or args.preset:
            raise ValueError("For label sets, --method trusted has no --search and no --preset.")
        name = "TrustedMultiLabelClassifier"
    kind = getattr(viewfuse, name)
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
    return estimator.set_params(
        view_sizes=tuple(frame.shape[1] for frame in data.frames.values()),
        categorical=args.categorical or "auto",
        text=args.text,
        random_state=args.seed,
    )


def use_device(model: Any, device: str) -> None:
    """Whatever device a saved model names, the flag decides, and one that is absent is an error."""
    if is_trusted(model):
        from ..trusted._device import check_device

        check_device(device)
        model.set_params(device=device)
    elif device not in ("auto", "cpu"):
        raise ValueError(f"CISF runs on the CPU only: drop --device {device}.")


def fit(estimator: Any, data: Dataset, split: Split | None = None, *, watch: bool = False) -> Any:
    """Return a fitted copy: on every row, or on a split's training rows."""
    y = pd.DataFrame(labels_of(data), index=data.ids, columns=data.label_names)
    y = y if labels_of(data).ndim == 2 else y.iloc[:, 0]
    asked = {"verbose": estimator.verbose} if is_trusted(estimator) else {}
    model = clone(estimator).set_params(**{k: v or shows_progress() for k, v in asked.items()})
    if split is None:
        model.fit(data.frames, y, **groups_for(model, data.groups))
    else:
        model = fit_on_split(model, data.frames, y, split, groups=data.groups, watch=watch)
    return model.set_params(**asked)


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


def output_names(model: Any) -> list[str]:
    """A distinct name for each of a model's classes or labels."""
    if not is_multilabel(model):
        return list(map(str, model.classes_.tolist()))
    names, count = model.label_names_ or [], len(model.classes_)
    if len(set(names)) == count:
        return names
    return [f"{j}_{names[j]}" if names else str(j) for j in range(count)]


def as_settings(options: dict[str, Any]) -> str | None:
    return " ".join(f"{name}={value!r}" for name, value in options.items()) or None
