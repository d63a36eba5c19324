"""Open a saved model as the flags ask, and describe a model."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import viewfuse

from ._answers import is_multilabel, is_trusted
from ._terminal import Report

# The estimators' options that --set does not take.
OWN_FLAGS = {
    "view_sizes": "--view-sizes",
    "views": "--view",
    "categorical": "--categorical",
    "text": "--text",
    "group_column": "--groups",
    "random_state": "--seed",
    "device": "--device",
}


def open_model(path: Path, args: Namespace) -> Any:
    """Whatever device the file names, the flag decides."""
    model = viewfuse.load(path)
    use_device(model, getattr(args, "device", "cpu"))
    if choice := getattr(args, "absent_columns", None):
        model.set_params(absent_columns=choice)
    return model


def use_device(model: Any, device: str) -> None:
    if is_trusted(model):
        model.set_params(device=device)
    elif device not in ("auto", "cpu"):
        raise ValueError(f"CISF runs on the CPU only: drop --device {device}.")


def describe_model(model: Any) -> Report:
    """The estimator's name, the options that are not its defaults, and what a search chose."""
    defaults = type(model)().get_params()
    changed = {
        name: value
        for name, value in model.get_params(deep=False).items()
        if name not in OWN_FLAGS and repr(value) != repr(defaults[name])
    }
    return {
        "estimator": type(model).__name__,
        "options": as_settings(changed),
        "chosen_by_search": as_settings(getattr(model, "best_params_", {})),
    }


def describe_absent_columns(model: Any, X: dict[str, Any]) -> Report:
    """The columns that new rows lack in the views that they have."""
    lines = [
        {"view": view, "count": len(names), "of": len(model.view_columns_[view]), "names": names}
        for view, names in model.find_absent_columns(X).items()
    ]
    return {"absent_columns": lines} if lines else {}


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
