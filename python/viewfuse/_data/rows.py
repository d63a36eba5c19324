"""What comes with each row of X: its index, its group and its weight."""

from typing import Any

import numpy as np
from sklearn.utils import check_array, compute_class_weight

from .._common.messages import warn
from .columns import index_of, is_reordered, with_blanks_kept
from .views import is_view_dict, is_view_list


def group_codes(groups: Any, n_rows: int) -> np.ndarray:
    """Each row's group, as a number from 0."""
    import pandas as pd

    values = np.ravel(with_blanks_kept(groups))
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but groups has {len(values)}.")
    codes = pd.factorize(values, sort=True)[0]
    if codes.min() < 0:
        raise ValueError(f"groups is blank in row {codes.argmin()}. Every row needs a group.")
    return codes


def index_of_rows(X: Any) -> Any:
    """The pandas index of X, or of its first view that has one. None if there is none."""
    tables = X.values() if is_view_dict(X) else X if is_view_list(X) else [X]
    return next((index for index in map(index_of, tables) if index is not None), None)


def check_same_order(X: Any, **per_row: Any) -> None:
    """Refuse a y, or the like, whose pandas index holds the ids of X in another order."""
    index = index_of_rows(X)
    for name, values in per_row.items() if index is not None else ():
        other = index_of(values)
        if other is None or len(other) != len(index) or not is_reordered(index, other):
            continue
        problem = f"X and {name} have the same ids in their indexes, but in another order."
        if not any(np.array_equal(ids, np.arange(len(other))) for ids in (index, other)):
            raise ValueError(f"{problem} Align them with .reindex(), or pass {name} as an array.")
        warn(f"{problem} One index only counts the rows, so they are paired by position.")


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    weight = check_array(
        sample_weight,
        ensure_2d=False,
        ensure_non_negative=True,
        dtype=np.float64,
        input_name="sample_weight",
    )
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), got {weight.shape}.")
    return weight


def read_class_weights(class_weight: dict | str, classes: np.ndarray) -> np.ndarray:
    """From a dict by class to one weight for each of `classes`."""
    weights = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative: {class_weight}.")
    return weights
