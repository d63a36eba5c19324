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
        return LabelSets(np.arange(shape[1]), _column_names(y))
    return Classes.fit(y, _column_names(y), classes)


def _column_names(y: Any) -> list[str] | None:
    names = list(getattr(y, "columns", [getattr(y, "name", None)]))
    is_named = not hasattr(y, "__dask_graph__") and all(isinstance(n, str) and n for n in names)
    return names if is_named else None
