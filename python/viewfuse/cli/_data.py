"""Read the files that a command names, choose rows, and say what was found."""

import hashlib
import re
import warnings
from argparse import Namespace
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .._model_file import is_model_file, notes_of
from .._views import Matrix, count_nan
from ..datasets import Dataset, load
from ..datasets._for_model import load_for_model
from ..datasets._names import key
from ._terminal import Report, say


def read(args: Namespace) -> Dataset:
    _refuse_model_files(args)
    data = load(*args.files, view_sizes=args.view_sizes, **_options(reading_flags(args)))
    if data.y is not None and data.y.dtype.kind in "OU":
        _warn_of_spellings(sorted(set(map(str, data.y))))
    return data


def _warn_of_spellings(classes: list[str]) -> None:
    first: dict[str, str] = {}
    pairs = [(first.setdefault(key(name).rstrip("."), name), name) for name in classes]
    if alike := [f"{one!r} and {other!r}" for one, other in pairs if one != other]:
        warnings.warn(
            f"Some classes differ only in spelling, and stay apart: {'; '.join(alike[:3])}.",
            stacklevel=2,
        )


def read_for_model(args: Namespace, model: Any, *, with_labels: bool) -> Dataset:
    """Read columns in the model's order. Flags that `fit` was given apply unless given anew."""
    _refuse_model_files(args)
    if args.view_sizes and tuple(args.view_sizes) != model.view_sizes_:
        raise ValueError(f"The model's views have widths {model.view_sizes_}: drop --view-sizes.")
    given = reading_flags(args)
    flags = notes_of(model).get("reading", {}) | given
    if "view" not in given and _counts_from_the_end(flags.get("view", [])):
        # Those positions move when a file lacks the labels.
        if not (names := names_of(model)["feature_names"]):
            raise ValueError("The --view of fit counted from the end. Give --view for these files.")
        flags["view"] = [[None, columns] for columns in names]
    # New rows may come without the labels, or without the ids if there is nothing to join.
    optional = ["labels"] * (not with_labels) + ["id"] * (len(args.files) == 1)
    optional = [name for name in optional if name in flags and name not in given]
    attempts = [[], *([name] for name in optional), *[optional] * (len(optional) > 1)]
    while True:
        left_out = attempts.pop(0)
        try:
            return load_for_model(
                *args.files,
                view_sizes=model.view_sizes_,
                multilabel=is_multilabel(model),
                with_labels=with_labels,
                **names_of(model),
                **_options({k: v for k, v in flags.items() if k not in left_out}),
            )
        except ValueError as error:
            if attempts:
                continue
            if reused := [f"--{name}" for name in flags if name not in (*given, *left_out)]:
                raise ValueError(
                    f"{error} (Read with the {' and '.join(reused)} of fit.)"
                ) from error
            raise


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


def is_multilabel(model: Any) -> bool:
    return getattr(model, "_multilabel", False)


def names_of(model: Any) -> dict[str, Any]:
    """The names in the data that a model was fitted on, as far as they are known."""
    names = {k: notes_of(model).get(k) for k in ("view_names", "feature_names", "label_names")}
    if names["feature_names"] is None and hasattr(model, "feature_names_in_"):
        ends = pairwise(accumulate(model.view_sizes_, initial=0))
        names["feature_names"] = [list(model.feature_names_in_[a:b]) for a, b in ends]
    return names


def labels_of(data: Dataset) -> np.ndarray:
    if data.y is None:
        raise ValueError("Found no labels. Say where they are with --labels.")
    return data.y


def n_rows(data: Dataset) -> int:
    return data.views[0].shape[0]


def take(data: Dataset, rows: np.ndarray) -> Dataset:
    if np.array_equal(rows, np.arange(n_rows(data))):
        return data
    fields = {name: getattr(data, name) for name in ("y", "ids", "test_mask")}
    taken = {name: values[rows] for name, values in fields.items() if values is not None}
    return replace(data, views=[view[rows] for view in data.views], **taken)


def chosen_rows(data: Dataset, asked: str | None, default: str) -> np.ndarray:
    """The row numbers that --rows selects."""
    if data.test_mask is None and asked in ("train", "test"):
        raise ValueError(f"--rows {asked} needs a file that comes split, and this one does not.")
    if data.test_mask is None or (asked or default) == "all":
        return np.arange(n_rows(data))
    rows = np.flatnonzero(data.test_mask == ((asked or default) == "test"))
    if not len(rows):
        raise ValueError(
            f"The file comes split, but has no {asked or default} rows. Try --rows all."
        )
    if asked is None:
        say(
            f"The file comes split: using its {len(rows)} {default} rows. "
            f"--rows all uses all {n_rows(data)}."
        )
    return rows


def present_views(views: list[Matrix]) -> np.ndarray:
    """(n_rows, n_views), False where a view's row is all blank."""
    return np.column_stack([count_nan(view) < view.shape[1] for view in views])


def describe(data: Dataset) -> Report:
    """How the files were read, with each view's blank cells and missing rows."""
    views = []
    for name, view in zip(data.view_names, data.views, strict=True):
        blanks, width = count_nan(view), view.shape[1]
        views.append(
            {
                "name": name,
                "features": width,
                "sparse": sparse.issparse(view),
                "blank_cells": int(blanks[blanks < width].sum()),
                "missing_rows": int((blanks == width).sum()),
            }
        )
    return {
        "rows": n_rows(data),
        "test_rows": int(data.test_mask.sum()) or None if data.test_mask is not None else None,
        "views": views,
        "labels": None if data.y is None else _describe_labels(data.y, data.label_names),
        "unused": data.unused,
    }


def _describe_labels(y: np.ndarray, names: list[str] | None) -> Report:
    if y.ndim == 2:
        return {
            "kind": "label sets",
            "count": y.shape[1],
            "names": names,
            "positives": int(y.sum()),
        }
    classes, sizes = np.unique(y, return_counts=True)
    return {
        "kind": "classes",
        "source": names[0] if names else None,
        "count": len(classes),
        "names": classes.tolist(),
        "sizes": sizes.tolist(),
    }


def fingerprint(data: Dataset) -> str:
    """A digest of the features, by which `evaluate` knows the rows that a model was fitted on."""
    digest = hashlib.sha256()
    for view in data.views:
        digest.update(np.ascontiguousarray(view.data if sparse.issparse(view) else view).data)
        if sparse.issparse(view):
            digest.update(view.indices.astype(np.int64))
    return digest.hexdigest()
