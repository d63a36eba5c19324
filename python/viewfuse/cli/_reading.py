"""Read the files that a command names, afresh or in the layout that a saved model needs."""

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from .. import is_model_file
from ..datasets import Dataset, files_of, load, load_matching
from ._answers import is_multilabel

# Each flag's name in a model file, and the argument of `load` that it sets.
_ARGUMENTS = {
    "view": "views",
    "labels": "labels",
    "id": "id_column",
    "groups": "group_column",
    "transpose": "transpose",
    "label-separator": "label_separator",
    "sep": "sep",
    "header": "header",
    "encoding": "encoding",
    "na": "na_values",
    "keep-na": "keep_na",
}
_MAY_NOT_FIT = ("labels", "id", "groups", "sep")  # new files need not have what those of fit had
_NOT_A_NAME = re.compile(r"^[-:\d]|[*?[]|xml$")  # a position, a slice, a pattern or Mulan's file
_FROM_THE_END = re.compile(r"(\d*:)?-\d")


def input_files(args: Namespace) -> list[Path]:
    """The files on disk that the command reads, that of the labels included."""
    return files_of(*args.files, labels=args.labels)


def read(args: Namespace) -> Dataset:
    _refuse_model_files(args)
    options = {"view_sizes": args.view_sizes, "categorical": args.categorical, "text": args.text}
    return load(*args.files, **options, **_as_arguments(_given_flags(args)))


def reading_flags(args: Namespace) -> dict[str, Any]:
    """The flags that a model file keeps. Those that name files would not fit other files."""
    flags = _given_flags(args)
    flags.pop("transpose", None)
    if len(input_files(args)) > len(args.files):
        del flags["labels"]
    return flags


def read_for_model(args: Namespace, model: Any, *, with_labels: bool) -> Dataset:
    """The flags of `fit` apply unless they are given anew."""
    _refuse_model_files(args)
    widths, has_words = model.input_views_, bool(model.non_numeric_columns_)
    if args.view_sizes and args.view_sizes != list(widths.values()) and not has_words:
        raise ValueError(f"The model's views have widths {model.view_sizes_}: drop --view-sizes.")
    saved = _saved_flags(model)
    usual = {name: saved.pop(name) for name in _MAY_NOT_FIT if name in saved}
    flags = saved | _given_flags(args)
    columns = None if None in model.view_columns_.values() else model.view_columns_
    places = [place for _, view in saved.get("view", ()) for place in np.atleast_1d(view)]
    counts_from_the_end = any(map(_FROM_THE_END.match, places))  # which labels may have moved
    has_picked = model.views is not None and not _reads_every_column_in_order(model)
    if (counts_from_the_end or has_picked) and not args.views:
        widths = None
    return load_matching(
        *args.files,
        columns=columns,
        widths=widths,
        label_sets=(model.label_names_ or []) if is_multilabel(model) else None,
        with_labels=with_labels,
        usual=_as_arguments(usual),
        categorical=[name for name in model.non_numeric_columns_ if isinstance(name, str)],
        **_as_arguments(flags),
    )


def _reads_every_column_in_order(model: Any) -> bool:
    used = [name for names in model.view_columns_.values() for name in names or [None]]
    return used == list(getattr(model, "feature_names_in_", ()))


def _saved_flags(model: Any) -> dict[str, Any]:
    """With the labels' names in place of positions, which could point elsewhere in another file."""
    flags = dict(model.reading_["flags"] if model.reading_ else {})
    labels = flags.get("labels")
    lists_them = is_multilabel(model) and isinstance(labels, str) and not _NOT_A_NAME.search(labels)
    if model.label_names_ and hasattr(model, "feature_names_in_") and not lists_them:
        flags["labels"] = model.label_names_
    if {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"} & {*map(str, model.classes_)}:
        flags["keep-na"] = True
    return flags


def _given_flags(args: Namespace) -> dict[str, Any]:
    flags = {name: getattr(args, name.replace("-", "_"), None) for name in _ARGUMENTS}
    flags |= {"view": args.views, "keep-na": args.keep_na or None}
    if True in (args.transpose or ()):
        flags["transpose"] = True
    return {name: value for name, value in flags.items() if value is not None}


def _as_arguments(flags: dict[str, Any]) -> dict[str, Any]:
    arguments = {_ARGUMENTS[name]: value for name, value in flags.items()}
    if views := flags.get("view"):
        named = {name or f"view{i}": columns for i, (name, columns) in enumerate(views)}
        if len(named) < len(views):
            raise ValueError("Give each --view a name of its own.")
        arguments["views"] = named if any(name for name, _ in views) else list(named.values())
    return arguments


def _refuse_model_files(args: Namespace) -> None:
    for path in input_files(args):
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise ValueError(f"{path} is a pipe or a device. Save the data to a file first.")
        if is_model_file(path):
            raise ValueError(f"{path} is a model file, but a data file belongs here.")
