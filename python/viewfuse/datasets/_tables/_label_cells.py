"""Read labels from a table's cells: classes, 0/1 columns, or sets of labels in one column."""

import csv
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..._common.messages import listing, warn
from .._labels import classes_from_text, in_plainest_type, with_unknown
from .._limits import check_size
from ._table import BLANKS, Table

_SEPARATORS = "|;, "
_RARE_IN_NAMES = "|;"
_FLAG_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def read_labels(table: Table, columns: Sequence[int]) -> tuple[np.ndarray | None, list[str] | None]:
    """`y` and its names. It is NaN where a label is unknown, and None if every label is."""
    options = table.options
    if not any(
        len(table.distinct(j)) or (options.keep_na and table.written(j).any()) for j in columns
    ):
        return None, None
    names = [table.names[j] for j in columns] if table.has_header else None
    if len(columns) > 1:
        check_size(8 * len(table) * len(columns))
        return in_plainest_type(np.column_stack([_flags(table, j) for j in columns])), names

    (j,) = columns
    if spelled_out := flags_beside(table, j):
        return read_labels(table, spelled_out)[0], [table.names[k][6:] for k in spelled_out]
    codes, cells = pd.factorize(table.cells(j))
    is_known, is_text = codes >= 0, not table.is_numeric(j)
    unknown = set(table.written(j)[~is_known]) - options.na_values
    if is_text and (doubtful := [c for c in unknown & BLANKS if c[:1] not in ("", "?", "[")]):
        warn(
            f"In the column {table.names[j]!r}, {listing(sorted(doubtful))} counts as no label. To "
            "keep it as a class, pass keep_na=True."
        )
    separator = "," if j in table.lists else options.label_separator
    if separator is None and is_text:
        separator = _find_separator(cells, table.names[j], options.known_labels)
    if not separator and not options.known_labels:
        return with_unknown(classes_from_text(cells)[codes[is_known]], is_known), names

    sets = [_items(cell, separator or "|") for cell in cells]
    items = sorted(set(options.known_labels).union(*sets), key=_natural_order)
    check_size(8 * len(table) * len(items))
    if "" in unknown:
        warn(
            f"The empty cells of the column {table.names[j]!r} count as unknown labels. For a "
            "sample that has no label, write []."
        )
    flags, places = np.zeros((len(sets), len(items)), np.int8), {n: k for k, n in enumerate(items)}
    for row, listed in zip(flags, sets, strict=True):
        row[[places[item] for item in listed]] = 1
    return with_unknown(flags[codes[is_known]], is_known), items


def flags_beside(table: Table, j: int) -> list[int]:
    """The 0/1 columns ``label_NAME`` that `viewfuse predict` writes beside its ``labels``."""
    if table.names[j] != "labels":
        return []
    flags = [k for k, name in enumerate(table.names) if name.startswith("label_")]
    return flags if len(flags) > 1 and all(map(table.is_binary, flags)) else []


def _flags(table: Table, j: int) -> np.ndarray:
    if table.is_binary(j):
        return np.maximum(table.column(j), 0)
    codes, cells = pd.factorize(table.cells(j))
    if not all(cell.lower() in _FLAG_WORDS for cell in cells):
        raise ValueError(
            f"Each of several label columns must hold 0/1, -1/+1 or yes/no, but "
            f"{table.names[j]!r} holds {listing(sorted(cells), 4)}. Choose with labels=, or name "
            "what marks a blank in na_values=."
        )
    return np.array([*(_FLAG_WORDS[cell.lower()] for cell in cells), np.nan])[codes]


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


def _find_separator(cells: np.ndarray, column: str, known: Sequence[str]) -> str | None:
    """One that gives the `known` labels, or makes two cells list the same items in two orders."""
    suspect = None
    for separator in (s for s in _SEPARATORS if any(s in cell for cell in cells)):
        lists = {tuple(_items(cell, separator)) for cell in cells}
        is_reordered = len(set(map(frozenset, lists))) < len(lists)
        if set().union(*lists) <= set(known) if known else is_reordered:
            return separator
        alone = {items[0] for items in lists if len(items) == 1}
        is_telling = separator in _RARE_IN_NAMES or all(map(_is_list, cells))
        if any(len(items) > 1 and (is_telling or alone.issuperset(items)) for items in lists):
            suspect = suspect or separator
    if suspect and not known:
        example = next(cell for cell in cells if suspect in cell)
        warn(
            f"Each value of the column {column!r} is one class, even {listing([example])}. If the "
            f"cells list labels, pass label_separator={suspect!r}; if not, label_separator=''."
        )
    return suspect if known else None


def _natural_order(name: str) -> tuple[float, str]:
    return int(name) if name.isdecimal() else np.inf, name
