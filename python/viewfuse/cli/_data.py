"""Choose a Dataset's rows, and say what it holds."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._columns import Columns
from .._views import Views
from ..datasets import Dataset
from ..datasets._dataset import map_rows
from ._terminal import Report, say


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
    return replace(map_rows(data, lambda values: values[rows]), **taken)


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


def describe(data: Dataset) -> Report:
    """How the files were read, with each view's blank cells and missing rows."""
    views = []
    for name, frame in data.frames.items():
        view = Columns.of(frame)
        blanks, width = view.count_blanks(), view.shape[1]
        views.append(
            {
                "name": name,
                "features": width,
                "sparse": sparse.issparse(view.numbers),
                "blank_cells": int(blanks[blanks < width].sum()),
                "missing_rows": int((blanks == width).sum()),
            }
        )
    test_rows = 0 if data.test_mask is None else int(data.test_mask.sum())
    return {
        "rows": n_rows(data),
        "test_rows": test_rows or None,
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


def indicated_levels(data: Dataset) -> dict[int, list[str]]:
    """The levels of the columns that `views` holds as indicators, by position across the views."""
    starts = np.cumsum([0, *(frame.shape[1] for frame in data.frames.values())]).tolist()
    views = zip(starts, data.word_columns or (), strict=False)
    return {start + j: c.levels for start, view in views for j, c in view.items() if c.levels}


def fingerprint(views: Views) -> str:
    """A digest of the features, by which `evaluate` knows the rows that a model was fitted on."""
    digest = hashlib.sha256()
    for view in views.with_nan_rows():
        digest.update(np.ascontiguousarray(view.data if sparse.issparse(view) else view).data)
        if sparse.issparse(view):
            digest.update(view.indices.astype(np.int64))
    return digest.hexdigest()


def was_fitted_on(model: Any, whole: Dataset, chosen: Dataset) -> bool:
    """Whether `viewfuse fit` trained the model on the chosen rows of the data, or on all of it."""
    suspects = [whole] if chosen is whole else [whole, chosen]
    if chosen.test_mask is not None and not chosen.test_mask.all():
        suspects.append(take(chosen, np.flatnonzero(~chosen.test_mask)))
    digests = (fingerprint(model._read(data.frames)) for data in suspects)
    return bool(model._provenance) and model._provenance.fingerprint in digests
