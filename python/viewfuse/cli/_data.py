"""Choose a Dataset's rows, and say what it holds."""

from typing import Any

import numpy as np
import pandas as pd

from ..datasets import Dataset
from ._terminal import Report, say


def labels_of(data: Dataset) -> np.ndarray:
    if data.y is None:
        raise ValueError("Found no labels. Say where they are with --labels.")
    return data.y


def labelled_rows(data: Dataset, rows: np.ndarray) -> tuple[np.ndarray, Report]:
    """Those of the rows that can be fitted or scored, and the counts of the others."""
    labelled, viewed = data.has_label[rows], data.has_view[rows]
    usable = rows[labelled & viewed]
    if not len(usable):
        raise ValueError("No row has both a label and a view.")
    if data.groups is not None and (n_lone := pd.isna(data.groups[usable]).sum()):
        raise ValueError(f"{n_lone} rows have no group. Complete the column of --groups.")
    return usable, count_left_out(labelled, viewed)


def count_left_out(labelled: np.ndarray, viewed: np.ndarray) -> Report:
    return {
        "rows_without_label": int((~labelled).sum()) or None,
        "rows_without_views": int((labelled & ~viewed).sum()) or None,
    }


def take_labelled(data: Dataset, asked: str | None, default: str) -> tuple[Dataset, Report]:
    """The usable rows among those that --rows selects, and a report on them."""
    rows, left_out = labelled_rows(data, chosen_rows(data, asked, default))
    chosen = data.take(rows)
    return chosen, describe(chosen, left_out)


def chosen_rows(data: Dataset, asked: str | None, default: str) -> np.ndarray:
    """The row numbers that --rows selects."""
    if data.test_mask is None and asked in ("train", "test"):
        raise ValueError(f"--rows {asked} needs a file that comes split, and this one does not.")
    if data.test_mask is None or (asked or default) == "all":
        return np.arange(len(data))
    rows = np.flatnonzero(data.test_mask == ((asked or default) == "test"))
    if not len(rows):
        raise ValueError(
            f"The file comes split, but has no {asked or default} rows. Try --rows all."
        )
    if asked is None:
        say(
            f"The file comes split: using its {len(rows)} {default} rows. "
            f"--rows all uses all {len(data)}."
        )
    return rows


def describe(data: Dataset, left_out: Report | None = None) -> Report:
    """How the files were read, with each view's blank cells and missing rows."""
    views = []
    for (name, frame), blanks in zip(data.frames.items(), data.count_blanks().T, strict=True):
        width = frame.shape[1]
        views.append(
            {
                "name": name,
                "features": width,
                "sparse": not isinstance(frame, pd.DataFrame),
                "blank_cells": int(blanks[blanks < width].sum()),
                "missing_rows": int((blanks == width).sum()),
            }
        )
    test_rows = 0 if data.test_mask is None else int(data.test_mask.sum())
    return {
        "rows": len(data),
        **(left_out or {}),
        "test_rows": test_rows or None,
        "groups": None if data.groups is None else pd.Series(data.groups).nunique(),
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
            "positives": int(np.nansum(y)),
            "unknown": int(np.isnan(y).sum()) or None,
        }
    known = y[pd.notna(y)]
    classes, sizes = np.unique(known.astype(int) if y.dtype == float else known, return_counts=True)
    return {
        "kind": "classes",
        "source": names[0] if names else None,
        "count": len(classes),
        "names": classes.tolist(),
        "sizes": sizes.tolist(),
    }


def was_fitted_on(model: Any, whole: Dataset, chosen: Dataset) -> bool:
    """Whether `viewfuse fit` trained the model on the chosen rows of the data, or on all of it."""
    suspects = [whole] if chosen is whole else [whole, chosen]
    if (labelled := whole.labelled()) is not whole:
        suspects.append(labelled)
    if chosen.test_mask is not None and not chosen.test_mask.all():
        suspects.append(chosen.take(np.flatnonzero(~chosen.test_mask)))
    digests = (model.fingerprint(data.frames) for data in suspects)
    return bool(model.reading_) and model.reading_["fingerprint"] in digests
