"""Read labels from a table's cells: classes, 0/1 columns, or sets of labels in one column."""

import csv
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._common.messages import listing, warn
from .._hints import Hints
from .._labels import classes_from_text, integers_if_known, with_unknown
from .._limits import check_size
from ._table import BLANKS, Table

_SEPARATORS = "|;, "
_RARE_IN_NAMES = "|;"


class TableLabels(NamedTuple):
    y: np.ndarray | None
    names: list[str] | None


def read_labels(table: Table, columns: Sequence[int], hints: Hints) -> TableLabels:
    """`y` is NaN where a label is unknown, and None if every label is."""
    if all(map(table.is_blank, columns)):
        return TableLabels(None, None)
    names = [table.names[j] for j in columns] if table.has_header else None
    if len(columns) > 1:
        flags = np.column_stack([_flags(table, j) for j in columns])
        return TableLabels(integers_if_known(flags), names)

    (j,) = columns
    if spelled_out := flags_beside(table, j):
        y = read_labels(table, list(spelled_out.values()), hints).y
        return TableLabels(y, list(spelled_out))
    is_numeric = j not in table.text and j not in table.first_bad_row and not hints.keep_na
    codes, distinct = pd.factorize(table.written(j), size_hint=1)
    blanks = BLANKS if is_numeric else table.blanks(j)
    is_known = np.array([cell not in blanks for cell in distinct])
    doubtful = [cell for cell in distinct[~is_known] if cell not in ("", "?") and cell[0] != "["]
    if doubtful and not is_numeric:
        warn(
            f"In the column {table.names[j]!r}, {listing(doubtful)} counts as no label. To keep it "
            "as a class, pass keep_na=True."
        )
    cells = distinct[is_known]
    separator = "," if j in table.lists else hints.label_separator
    if separator is None and not is_numeric:
        separator = _find_separator(cells, table.names[j], hints.model_labels)
    if not separator and not hints.model_labels:
        return TableLabels(with_unknown(classes_from_text(cells), is_known)[codes], names)

    sets = [set(_items(cell, separator or "|")) for cell in cells]
    items = sorted(set(hints.model_labels).union(*sets), key=_natural_order)
    check_size(8 * len(table) * len(items))
    if "" in distinct:
        warn(
            f"The empty cells of the column {table.names[j]!r} count as unknown labels. For a "
            "sample that has no label, write []."
        )
    flags = np.array([[item in row for item in items] for row in sets], dtype=np.int8)
    return TableLabels(with_unknown(flags, is_known)[codes], items)


def flags_beside(table: Table, j: int) -> dict[str, int]:
    """Each label's 0/1 column, if they spell out the sets in column `j`, as `predict` writes."""
    flags = {name[6:]: k for k, name in enumerate(table.names) if name.startswith("label_")}
    has_flags = len(flags) > 1 and all(map(table.is_binary, flags.values()))
    if table.names[j] != "labels" or not has_flags:
        return {}
    names = np.array(list(flags), dtype=object)
    on = np.column_stack([table.column(k) == 1 for k in flags.values()])
    pairs = zip(table.written(j), on, strict=True)
    return flags if all(c.lstrip("'") == "|".join(names[r]).lstrip("'") for c, r in pairs) else {}


def _flags(table: Table, j: int) -> np.ndarray:
    if table.is_binary(j):
        return np.maximum(table.column(j), 0)
    meanings = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
    cells = pd.Series(table.written(j), dtype=object)
    flags = cells.str.lower().map(meanings)
    if (flags.isna() & ~cells.isin(BLANKS)).any():
        raise ValueError(
            f"Each of several label columns must hold 0/1, -1/+1 or yes/no, but "
            f"{table.names[j]!r} holds {listing(sorted(set(cells)), 4)}. Choose with labels=."
        )
    return flags.to_numpy(float)


def _is_list(cell: str) -> bool:
    return cell[0] + cell[-1] in ("[]", "{}")


def _items(cell: str, separator: str) -> list[str]:
    """``a|b``, or ``['a', 'b']`` as Python and JSON write a list."""
    if _is_list(cell):
        cell = cell[1:-1].replace("\n", " ")
        quote = "'" if cell.lstrip().startswith("'") else '"'
        between = separator if len(separator) == 1 and separator in cell else ","
        parts = next(csv.reader([cell], delimiter=between, quotechar=quote, skipinitialspace=True))
        return [item for part in parts if (item := part.strip().strip("'\""))]
    return [item for part in cell.split(separator) if (item := part.strip())]


def _find_separator(cells: np.ndarray, column: str, model_labels: Sequence[str]) -> str | None:
    """One that makes two cells list the same items in another order, or gives a model's labels."""
    suspect = None
    for separator in _SEPARATORS:
        if not any(separator in cell for cell in cells):
            continue
        lists = {tuple(_items(cell, separator)) for cell in cells}
        if model_labels and set().union(*lists) <= set(model_labels):
            return separator
        if len(set(map(frozenset, lists))) < len(lists) and not model_labels:
            return separator
        alone = {items[0] for items in lists if len(items) == 1}
        is_telling = separator in _RARE_IN_NAMES or all(map(_is_list, cells))
        if any(len(items) > 1 and (is_telling or alone.issuperset(items)) for items in lists):
            suspect = suspect or separator
    if suspect and not model_labels:
        example = next(cell for cell in cells if suspect in cell)
        warn(
            f"Each value of the column {column!r} is one class, even {listing([example])}. If the "
            f"cells list labels, pass label_separator={suspect!r}; if not, label_separator=''."
        )
    return suspect if model_labels else None


def _natural_order(name: str) -> tuple[float, str]:
    return int(name) if name.isdecimal() else np.inf, name
