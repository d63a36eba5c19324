"""What comes with each row of X: its index, its group and its weight."""

from typing import Any

import numpy as np
from sklearn.utils import check_array, compute_class_weight

from .columns import distinct_cells, index_of, is_reordered, with_blanks_kept
from .layout import Layout
from .views import is_view_dict, is_view_list


def group_codes(groups: Any, n_rows: int) -> np.ndarray:
    """Each row's group, as a number from 0."""
    import pandas as pd

    values = np.ravel(with_blanks_kept(groups))
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but groups has {len(values)}.")
    codes, distinct = pd.factorize(values, sort=True)
    if values.dtype.kind in "OU":
        codes[np.isin(codes, [i for i, v in enumerate(distinct) if not str(v).strip()])] = -1
    if codes.min() < 0:
        raise ValueError(f"groups is blank in row {codes.argmin()}. Every row needs a group.")
    return codes


def read_groups(layout: Layout, X: Any, groups: Any, n_rows: int) -> np.ndarray | None:
    """The codes of the rows' groups, from `groups` or from the group column. None without both.

    It is for work that holds rows out, so it refuses repeated ids that nothing keeps together.
    """
    given = [group_codes(g, n_rows) for g in (groups, layout.groups_in(X)) if g is not None]
    if len(given) == 2 and not _same_partition(*given):
        raise ValueError("groups and group_column put the rows in different groups. Give only one.")
    if given:
        return given[-1]
    for position in layout.ids:
        ids = layout.column_in(X, position)
        codes, values = distinct_cells(ids) if ids is not None else (np.zeros(0), [])
        if 1 < len(values) < (codes >= 0).sum():
            name = layout.names[position]
            raise ValueError(
                f"The column {name!r} has {len(values)} different values in {n_rows} rows, so "
                "some rows share a subject, and scores on held-out rows would be too good. Set "
                f"group_column={name!r}. If the column names no subject, leave it out, or name it "
                "in views or categorical to make it a feature."
            )
    return None


def _same_partition(a: np.ndarray, b: np.ndarray) -> bool:
    return a.max() == b.max() == len(np.unique(a * (b.max() + 1) + b)) - 1


def index_of_rows(X: Any) -> Any:
    """The pandas index of X, or of its first view that has one. None if there is none."""
    tables = X.values() if is_view_dict(X) else X if is_view_list(X) else [X]
    return next((index for index in map(index_of, tables) if index is not None), None)


def check_same_order(X: Any, **per_row: Any) -> None:
    """Refuse a y, or the like, whose pandas index holds the ids of X in another order."""
    index = index_of_rows(X)
    for name, values in per_row.items() if index is not None else ():
        other = index_of(values)
        if other is not None and len(other) == len(index) and is_reordered(index, other):
            raise ValueError(
                f"X and {name} have the same ids in their indexes, but in another order. Align "
                f"them with .reindex() or, to pair the rows by position, pass {name} as an array."
            )


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Weights too small to square, or too large to be counts, come back with 1 as the largest."""
    weight = check_array(
        sample_weight,
        ensure_2d=False,
        ensure_non_negative=True,
        dtype=np.float64,
        input_name="sample_weight",
    )
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), got {weight.shape}.")
    largest = weight.max()
    return weight / largest if 0 < largest < 1e-30 or largest > 2**53 else weight


def read_class_weights(class_weight: dict | str, classes: np.ndarray) -> np.ndarray:
    """From a dict by class to one weight for each of `classes`."""
    weights = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative: {class_weight}.")
    return weights
