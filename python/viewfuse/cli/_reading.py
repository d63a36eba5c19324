"""Read the files that a command names, afresh or in the layout that a saved model needs."""

import re
from argparse import Namespace
from collections.abc import Collection
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from .._model_file import is_model_file
from ..datasets import Dataset, load
from ..datasets._files import split_path
from ..datasets._for_model import load_for_model
from ..datasets._sources import label_file_of
from ..datasets._tables._table import BLANKS
from ._answers import is_multilabel

_OPTIONS = {"id": "id_column", "groups": "group_column"}
_NOT_A_NAME = re.compile(r"^[-:\d]|[*?[]|xml$")  # a position, a slice, a pattern or Mulan's file


def read(args: Namespace) -> Dataset:
    _refuse_model_files(args)
    options = {"view_sizes": args.view_sizes, "categorical": args.categorical, "text": args.text}
    return load(*args.files, **options, **_options(_given_flags(args)))


def input_files(args: Namespace) -> list[Path]:
    """The files on disk that the command reads, that of the labels included."""
    paths = filter(None, [*args.files, label_file_of(args.labels)[0]])
    return [split_path(path)[0] for path in paths]


def read_for_model(args: Namespace, model: Any, *, with_labels: bool) -> Dataset:
    """Read columns in the model's order. Flags that `fit` was given apply unless given anew."""
    _refuse_model_files(args)
    may_count_indicators = bool(model._schema.encoders)
    if args.view_sizes and tuple(args.view_sizes) != model.view_sizes_ and not may_count_indicators:
        raise ValueError(f"The model's views have widths {model.view_sizes_}: drop --view-sizes.")
    given = _given_flags(args)
    flags = _flags_of_fit(model, given, with_labels) | given
    # New rows may come without the labels or groups, or without the ids if nothing is to be joined.
    is_alone = len(input_files(args)) == 1
    optional = ["labels"] * (not with_labels) + ["id"] * is_alone + ["groups", "sep"]
    optional = [name for name in optional if name in flags and name not in given]

    def read_without(left_out: Collection[str]) -> Dataset:
        return load_for_model(
            *args.files,
            view_sizes=model.view_sizes_,
            multilabel=is_multilabel(model),
            with_labels=with_labels,
            **names_of(model),
            **_options({k: v for k, v in flags.items() if k not in left_out}),
        )

    for n_left_out in range(len(optional)):
        for left_out in combinations(optional, n_left_out):
            with suppress(ValueError):
                return read_without(left_out)
    try:
        return read_without(optional)
    except ValueError as error:
        from_fit = flags.keys() - {*given, *optional}
        if reused := [f"--{name}" for name in ("view", "labels", "id") if name in from_fit]:
            raise ValueError(f"{error} (Read with the {' and '.join(reused)} of fit.)") from error
        raise


def _flags_of_fit(model: Any, given: dict[str, Any], with_labels: bool) -> dict[str, Any]:
    """With names in place of the positions that could point elsewhere in another file."""
    flags, names = dict(model.reading_["flags"] if model.reading_ else {}), names_of(model)
    if names["feature_names"] and not with_labels:  # no column needs to be told apart
        flags.pop("groups", None)
    if "labels" in flags and names["feature_names"] and names["label_names"]:
        is_one_name = isinstance(flags["labels"], str) and not _NOT_A_NAME.search(flags["labels"])
        if not (is_one_name and is_multilabel(model)):  # or else that column lists the labels
            flags["labels"] = names["label_names"]
    if not (BLANKS - {"None"}).isdisjoint(map(str, model.classes_)):
        flags["keep-na"] = True
    if "view" not in given and _counts_from_the_end(flags.get("view", [])):
        if not names["feature_names"]:
            raise ValueError("The --view of fit counted from the end. Give --view for these files.")
        flags["view"] = [[None, columns] for columns in names["feature_names"]]
    return flags


def _counts_from_the_end(views: list[Any]) -> bool:
    selectors = [selector for _, columns in views for selector in np.atleast_1d(columns)]
    return any(re.match(r"(\d*:)?-\d", selector) for selector in selectors)


def reading_flags(args: Namespace) -> dict[str, Any]:
    """The flags that a model file keeps. Those that name files would not fit other files."""
    flags = _given_flags(args)
    flags.pop("transpose", None)
    if label_file_of(args.labels)[0]:
        del flags["labels"]
    return flags


def _given_flags(args: Namespace) -> dict[str, Any]:
    flags = {
        "view": args.views,
        "labels": args.labels,
        "id": args.id,
        "groups": args.groups,
        "transpose": args.transpose and (True in args.transpose or args.transpose),
        "label-separator": args.label_separator,
        "sep": args.sep,
        "keep-na": args.keep_na or None,
    }
    return {name: value for name, value in flags.items() if value is not None}


def _options(flags: dict[str, Any]) -> dict[str, Any]:
    views = flags.get("view")
    if views and any(name for name, _ in views):
        named = {name or f"view{i}": columns for i, (name, columns) in enumerate(views)}
        if len(named) < len(views):
            raise ValueError("Give each --view a name of its own.")
        views = named
    elif views:
        views = [columns for _, columns in views]
    others = {_OPTIONS.get(k, k.replace("-", "_")): v for k, v in flags.items() if k != "view"}
    return {"views": views, **others}


def _refuse_model_files(args: Namespace) -> None:
    for path in input_files(args):
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise ValueError(f"{path} is a pipe or a device. Save the data to a file first.")
        if is_model_file(path):
            raise ValueError(f"{path} is a model file, but a data file belongs here.")


def names_of(model: Any) -> dict[str, Any]:
    """The names in the data that a model was fitted on, as far as they are known."""
    schema = model._schema
    return {
        "view_names": model.view_names_,
        "feature_names": list(map(schema.names_in, schema.views)) if schema.has_names else None,
        "label_names": model.label_names_,
        "words": [name for j, name in enumerate(schema.column_names) if j in schema.encoders],
        "needs_names": not schema.reads_columns_in_order,
    }
