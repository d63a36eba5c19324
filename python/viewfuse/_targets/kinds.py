"""Which kind of target a y is."""

from typing import Any

import numpy as np

from .classes import Classes
from .label_sets import LabelSets
from .target import Target

KINDS: dict[str, type[Target]] = {"classes": Classes, "labels": LabelSets}


def fit_target(y: Any, owner: str, *, takes_label_sets: bool, classes: Any = None) -> Target:
    """A matrix of several columns holds label sets, and anything else one class per row.

    `owner` is the estimator's name. `classes` lists them all, for a y that may lack some.
    """
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    if takes_label_sets and len(shape) == 2 and shape[1] > 1:
        return LabelSets.fit(y, shape[1])
    return Classes.fit(y, _column_name(y), classes)


def _column_name(y: Any) -> list[str] | None:
    names = list(getattr(y, "columns", [getattr(y, "name", None)]))
    is_dask_array = hasattr(y, "chunks")  # its name is a key of its graph
    return names if not is_dask_array and all(isinstance(n, str) and n for n in names) else None
