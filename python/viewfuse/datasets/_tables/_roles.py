"""Decide which columns of a table are the id and the labels."""

from collections import Counter
from collections.abc import Collection
from itertools import combinations, takewhile

import numpy as np

from ..._common.messages import listing, warn
from ..._data.names import key
from .._meanings import means_id, means_labels, means_subject, series, words
from ._table import BLANKS, MOST_INDICATORS, Table

_MIN_ROWS = 5  # fewer cannot show that a column counts the rows


def is_id_like(table: Table, j: int) -> bool:
    """Named as an id, or nominal with a value for nearly every row."""
    if j in table.nominal and len(table.distinct(j)) > max(20, 0.9 * len(table)):
        return True
    if not table.has_header or not means_id(table.names[j]) or (j and not table.names[j]):
        return False
    if j in table.nominal or table.is_unique(j):
        return True
    return _holds_codes(table, j) and not table.is_binary(j)


def is_subject_like(table: Table, j: int) -> bool:
    """Named as a subject or an id, with more than two values, which repeat."""
    name = table.names[j]
    is_named = table.has_header and name and (means_subject(name) or means_id(name))
    if not (is_named and _holds_codes(table, j)):
        return False
    n_filled = sum(cell not in BLANKS for cell in table.written(j))
    return 2 < table.count_values(j) < n_filled


def find_id(table: Table, free: list[int]) -> int | None:
    """A column without repeats that is named as an id or, coming first, is text or a count."""
    for j in free:
        if is_id_like(table, j) and table.is_unique(j):
            return j
    first_is_free = free[:1] == [0]
    first_is_unique_text = first_is_free and 0 in table.text and table.is_unique(0)
    for j in () if first_is_unique_text else free:
        is_named = means_subject(table.names[j]) or key(table.names[j]) == "sample"
        if is_named and table.is_unique(j) and (j in table.text or table.is_whole(j)):
            return j
    if not first_is_free or means_labels(table.names[0]) or not table.is_unique(0):
        return None
    if 0 in table.text:
        return 0
    if len(table) < _MIN_ROWS or 0 in table.first_bad_row:
        return None
    counts_rows = table.is_whole(0) and np.ptp(table.distinct(0)) == len(table) - 1
    return 0 if counts_rows or 0 in table.nominal else None


def find_categories(table: Table, texts: Collection[int]) -> set[int]:
    """The columns of text that count as categories unasked: those whose values repeat.

    A column of one value is a fixed remark, unless others have that value too, as with Y and N.
    """
    values = {}
    for j in texts:
        blanks = table.blanks(j)
        cells = [cell for cell in table.written(j) if cell not in blanks]
        most = min(max(len(cells) / 2, min(len(cells) - 1, 3)), MOST_INDICATORS)
        if len(set(cells)) <= most and not is_subject_like(table, j):
            values[j] = set(cells)
    seen = set().union(*(found for found in values.values() if len(found) > 1))
    return {j for j, found in values.items() if found <= seen}


def looks_long(table: Table) -> bool:
    """One column of numbers, and two of repeating text that together name each row."""
    if len(table.names) > 6 or len(table.names) - len(table.text) != 1 or len(table.text) < 2:
        return False
    keys = [table.written(j) for j in table.text if 2 < table.count_values(j) <= len(table) / 3]
    return any(len(set(zip(*pair, strict=True))) == len(table) for pair in combinations(keys, 2))


def stated_labels(table: Table, free: list[int]) -> list[int]:
    """The columns that the file declares as labels, or names so."""
    if table.declared_labels is not None:
        return table.declared_labels
    if table.holds == "features":
        return []
    names = table.names
    family = [j for j in free if _starts_as_label(names[j]) and not is_id_like(table, j)]
    named = [j for j in free if means_labels(names[j])]
    # A bare y is often a coordinate.
    has_x = any(key(name) == "x" for name in names)
    named = [j for j in named if key(names[j]) != "y"] or [
        j for j in named if (j in table.text or table.is_whole(j)) and not (has_x and j != free[-1])
    ]
    if not named:
        # Beside label:walk and label:talk, a column such as label_source is about the labels.
        flags = [j for j in family if is_about_labels(names[j]) and table.is_binary(j)]
        flags = [j for j in flags if ":" in names[j]] or flags
        if len(flags) > 1 and (":" in names[flags[0]] or not all(map(table.is_binary, family))):
            return flags
        return family if len(family) > 1 and all(map(table.is_binary, family)) else []
    if len(named) > 1:
        raise _doubt(table, named)
    (j,) = named
    # Amid other 0/1 columns it may be one word of a vocabulary, or one label of many.
    at = free.index(j)
    if 0 < at < len(free) - 1 and all(map(table.is_binary, free[at - 1 : at + 2])):
        raise _doubt(table, named)
    if j not in table.text and j not in table.first_bad_row and not table.is_whole(j):
        raise _doubt(table, named)
    return named


def guess_labels(table: Table, free: list[int], features: Collection[int], name: str) -> list[int]:
    """Labels known only by their values and their place at either end. `name` is the table's."""
    found = _labels_at_an_end(table, free, features)
    # In ARFF, and in a file of bare numbers, it is the custom that the class comes last.
    if len(found) == 1 and found[0] not in table.nominal and (table.has_header or table.text):
        # Without names, or in a numbered series, a column is a rival only at an end.
        families = Counter(series(table.names[j]) for j in free)
        rivals = [
            table.names[j]
            for j in free
            if j in (free[0], free[-1]) or table.has_header
            if j in table.text or not (family := series(table.names[j])) or families[family] < 3
            if j != found[0] and not means_subject(table.names[j])
            if table.is_categorical(j) and table.count_values(j) > 1
        ]
        if rivals:
            warn(
                f"{name}: took {table.names[found[0]]!r} for the labels, but {listing(rivals)} "
                "could hold them too. Settle it with labels=."
            )
    return found


def is_about_labels(name: str) -> bool:
    return words(name)[:1] == ["label"]


def _labels_at_an_end(table: Table, free: list[int], features: Collection[int]) -> list[int]:
    blank = set(filter(table.is_blank, free))
    free = [j for j in free if not is_id_like(table, j) and j not in blank]
    texts = [j for j in free if j in table.text and table.is_categorical(j)]
    texts = [j for j in texts if len(set(table.written(j))) > 1] or texts  # not a fixed remark
    free = [j for j in free if j not in table.text or j in texts]
    if not free:
        return []
    *before, last = free
    if last in texts or last in table.nominal:
        # Several yes/no columns at the end are labels, or features, or some of each.
        values = table.nominal.get(last) or set(table.written(last))
        neighbour = before and (table.nominal.get(before[-1]) or before[-1] in texts)
        if neighbour and len(values) == 2 and set(table.written(before[-1])) == set(values):
            raise _doubt(table, free[-2:])
        return [last]

    run = list(takewhile(table.is_binary, reversed(free)))[::-1]
    varying = [j for j in free if table.is_binary(j) and len(table.distinct(j)) > 1]
    if len(set(run).intersection(varying)) > 1:
        # Where features are 0/1 too, nothing shows where they end.
        no_end = run == free and (not features or any(map(table.is_binary, features)))
        if len(run) == 2 or no_end or varying[0] < run[0] or texts:
            raise _doubt(table, texts + run)
        if emptied := sorted(j for j in blank if j >= run[0] - 1):
            raise _doubt(table, emptied)
        return run

    like_features = bool(before) and before[-1] not in texts and table.is_categorical(before[-1])
    if texts:
        if len(texts) > 1 or (table.is_categorical(last) and not like_features):
            raise _doubt(table, [*texts, last])
        if texts[0] == free[0] and len(set(table.written(texts[0]))) <= len(table) / 2:
            return texts
        raise _doubt(table, texts)
    if table.is_categorical(last):
        family = series(table.names[last]) if table.has_header else None
        in_series = like_features and family and family == series(table.names[before[-1]])
        return [] if in_series else [last]

    leading = list(takewhile(table.is_categorical, free))
    if len(leading) == 1 or (leading and all(map(table.is_binary, leading))):
        raise _doubt(table, leading)
    return []


def _holds_codes(table: Table, j: int) -> bool:
    """A count of the word "id" or "user" is whole too, but mostly zero."""
    return j in table.text or (table.is_whole(j) and bool(np.mean(table.column(j) == 0) < 0.5))


def _starts_as_label(name: str) -> bool:
    return words(name)[:1] in (["label"], ["class"], ["target"], ["tag"], ["y"])


def _doubt(table: Table, columns: list[int]) -> ValueError:
    return ValueError(
        f"It is unclear whether {listing(table.names[j] for j in columns)}, of "
        f"{len(table.names)} columns, holds labels or features. Name the label columns with "
        "labels= (such as 'species', -1 or '-6:'), or pass labels=False if there are none."
    )
