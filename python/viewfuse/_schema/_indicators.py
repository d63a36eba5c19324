"""Let a model from `viewfuse fit` take `Dataset.views`, in which categories are indicators."""

from typing import Any

import numpy as np
from scipy import sparse

from .._columns import Columns
from .._views import is_view_list, side_by_side
from ._layout import Schema


def from_indicators(X: Any, schema: Schema, indicated: dict[int, list[str]]) -> Any:
    """X with each run of indicators as one column again; X itself if it has another form.

    `indicated` holds the levels of each such input column, in the order of its indicators.
    Two levels have one indicator, for the second.
    """
    tables = X if is_view_list(X) else [X]
    if not all(isinstance(t, np.ndarray) or sparse.issparse(t) for t in tables):
        return X
    widths = np.ones(len(schema.names), dtype=int)
    widths[list(indicated)] = [1 if len(v) == 2 else len(v) for v in indicated.values()]
    is_numeric = all(table.ndim == 2 and table.dtype.kind in "biuf" for table in tables)
    if not is_numeric or sum(table.shape[1] for table in tables) != widths.sum():
        return X
    expected = [widths[view.positions].sum() for view in schema.views]
    if len(tables) > 1 and [table.shape[1] for table in tables] != expected:
        return X

    features, starts, cells = Columns.of(side_by_side(tables)), widths.cumsum() - widths, {}
    for j, levels in indicated.items():
        block = np.column_stack([features.column(starts[j] + k) for k in range(widths[j])])
        is_blank = np.isnan(block).all(axis=1)
        block = np.c_[1 - block, block] if len(levels) == 2 else block
        if not (is_blank | (np.isin(block, (0, 1)).all(axis=1) & (block.sum(axis=1) == 1))).all():
            raise ValueError(
                f"The column {schema.describe(j)} holds categories, but X has numbers in its place "
                "that are not their indicators. Pass the column itself, as in Dataset.frames."
            )
        cells[j] = np.array([*levels, None])[np.where(is_blank, -1, block.argmax(axis=1))]
    return Columns(features.numbers[:, starts], None, cells)
