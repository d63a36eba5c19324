"""Read the files that a command names, afresh or in the layout that a saved model needs."""

import re
from argparse import Namespace
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from .._model_file import is_model_file
from .._names import warn_of_spellings
from ..datasets import Dataset
from ..datasets._for_model import load_for_model
from ..datasets._hints import Hints
from ..datasets._load import load_with_hints
from ..evaluation._answers import is_multilabel


def read(args: Namespace) -> Dataset:
    _refuse_model_files(args)
    hints = Hints.from_options(view_sizes=args.view_sizes, **_options(reading_flags(args)))
    words = [*(args.categorical or ()), *(args.text or ())]
    data = load_with_hints(args.files, replace(hints, words=words))
    if data.y is not None and data.y.dtype.kind in "OU":
        warn_of_spellings(data.y)
    return data


def read_for_model(args: Namespace, model: Any, *, with_labels: bool) -> Dataset:
    """Read columns in the model's order. Flags that `fit` was given apply unless given anew."""
    _refuse_model_files(args)
    may_count_indicators = bool(model._schema.encoders)
    if args.view_sizes and tuple(args.view_sizes) != model.view_sizes_ and not may_count_indicators:
        raise ValueError(f"The model's views have widths {model.view_sizes_}: drop --view-sizes.")
    given = reading_flags(args)
    flags = _flags_of_fit(model, given) | given
    # New rows may come without the labels, or without the ids if there is nothing to join.
    optional = ["labels"] * (not with_labels) + ["id"] * (len(args.files) == 1)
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
        if reused := [f"--{name}" for name in flags if name not in (*given, *optional)]:
            raise ValueError(f"{error} (Read with the {' and '.join(reused)} of fit.)") from error
        raise


def _flags_of_fit(model: Any, given: dict[str, Any]) -> dict[str, Any]:
    """With names in place of the positions that could point elsewhere in another file."""
    flags, names = dict(model._provenance.flags if model._provenance else {}), names_of(model)
    if "labels" in flags and names["feature_names"] and names["label_names"]:
        flags["labels"] = names["label_names"]
    if "view" not in given and _counts_from_the_end(flags.get("view", [])):
        if not names["feature_names"]:
            raise ValueError("The --view of fit counted from the end. Give --view for these files.")
        flags["view"] = [[None, columns] for columns in names["feature_names"]]
    return flags


def _counts_from_the_end(views: list[Any]) -> bool:
    selectors = [selector for _, columns in views for selector in np.atleast_1d(columns)]
    return any(re.match(r"(\d*:)?-\d", selector) for selector in selectors)


def reading_flags(args: Namespace) -> dict[str, Any]:
    """The flags that pick keys and columns, as a model file keeps them."""
    flags = {"view": args.views, "labels": args.labels, "id": args.id}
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
    return {"views": views, "labels": flags.get("labels"), "id_column": flags.get("id")}


def _refuse_model_files(args: Namespace) -> None:
    for path in args.files:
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
