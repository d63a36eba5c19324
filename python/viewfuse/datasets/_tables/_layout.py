"""Build a Dataset from a table."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..._common.messages import listing, warn
from ..._data.names import NoSuchName, Selector, key, view_name
from .._dataset import Dataset
from .._hints import Hints
from ._arff import read_label_names
from ._label_cells import flags_beside, read_labels
from ._roles import (
    find_categories,
    find_id,
    guess_labels,
    is_about_labels,
    is_id_like,
    looks_long,
    stated_labels,
)
from ._table import AS_WRITTEN, Feature, Table

_ID_WARNING_ROWS = 50  # with fewer, whole measurements often have no repeat
_LONG = (
    "in long format, with a row per sample and feature, pivot it to one row per sample (pandas' "
    "pivot, or tidyr's pivot_wider)."
)


class Roles(NamedTuple):
    """The columns that are not features."""

    id: int | None
    group: int | None
    labels: list[int]


def read_table(table: Table, name: str, hints: Hints, *, guess: bool = True) -> Dataset:
    """`name` is for the view, if the hints name none. Without `guess`, labels must be stated."""
    chosen = [table.select(selector) for _, selector in hints.views or ()]
    taken = {j for columns in chosen for j in columns}
    if len(taken) < sum(map(len, chosen)):
        raise ValueError("views= puts a column in more than one view.")
    words: set[int] = set()
    for selector in hints.words:
        with suppress(NoSuchName):  # another file may have it
            words.update(table.select(selector))
    if hints.views is None and hints.id_column is None and looks_long(table):
        warn(f"{name}: one column holds all the values. If the table is {_LONG}")
    roles = find_roles(table, name, hints, taken | words, guess=guess)
    if hints.views is None:
        features = _feature_columns(table, name, hints, roles, words)
        chosen, view_names = ([features], [name]) if features else ([], [])
    else:
        view_names = [view_name(i, *place) for i, place in enumerate(hints.views)]
    views = [table.features_of(columns, words) for columns in chosen]
    data = assemble(table, views, view_names, roles, hints)
    for column in (column for view in data.word_columns or () for column in view.values()):
        if len({key(level).rstrip(".") for level in column.levels}) < len(column.levels):
            warn(
                f"Some categories of {column.name!r} differ only in spelling, and stay apart: "
                f"{listing(column.levels)}."
            )
    return data


def find_roles(
    table: Table, name: str, hints: Hints, features: Collection[int], *, guess: bool
) -> Roles:
    """The id, group and label columns, apart from those known to be features."""
    group = None if hints.group_column is None else table.select(hints.group_column)[0]
    labels = [] if hints.named_labels is None else select_labels(table, hints.named_labels)
    if table.holds == "features":
        return Roles(None, group, labels)
    free = [j for j in range(len(table.names)) if j not in features]
    id_at = _find_id(table, hints, free, labels or table.declared_labels or ())
    free = [j for j in free if j not in (id_at, group)]
    if hints.labels is None:
        labels = stated_labels(table, free)
        labels = labels or (guess_labels(table, free, features, name) if guess else [])
    elif hints.labels is False:
        with suppress(ValueError):
            labels = stated_labels(table, free)  # not to be read, but no features either
    both = [j for j in labels if j in features or j in (id_at, group)]
    if both and hints.labels is not False:
        names = listing(table.names[j] for j in both)
        raise ValueError(f"{names} cannot be a label and also a feature, the id or the group.")
    last = len(table.names) - 1
    if table.may_lack_a_column and last in labels and last not in table.text:
        problem = "Every row ends in a separator, which may follow the last label or stand for one"
        if hints.labels is None:
            raise ValueError(f"{problem} that was emptied. Name the label columns with labels=.")
        warn(f"{problem} that was emptied. It counts as no column.")
    return Roles(id_at, group, labels)


def select_labels(table: Table, selector: Selector) -> list[int]:
    if isinstance(selector, Path | str) and str(selector).lower().endswith(".xml"):
        return sorted(table.select(read_label_names(Path(selector))))
    if table.holds == "features" and (not isinstance(selector, str) or selector not in table.names):
        raise NoSuchName(f"Nothing matches {selector!r}.")
    return table.select(selector)


def assemble(
    table: Table, views: list[list[Feature]], view_names: list[str], roles: Roles, hints: Hints
) -> Dataset:
    labels = [] if hints.labels is False else roles.labels
    y, label_names = read_labels(table, labels, hints)
    used = {roles.id, roles.group, *labels, *(j for features in views for j, _ in features)}
    feature_names = [[table.feature_name(f) for f in view if f[1] != AS_WRITTEN] for view in views]
    return Dataset(
        views=[table.matrix(features) for features in views],
        view_names=view_names,
        y=y,
        label_names=label_names,
        feature_names=feature_names if table.has_header else None,
        word_columns=list(map(table.word_columns, views)),
        ids=table.row_ids if roles.id is None else table.ids(roles.id),
        groups=None if roles.group is None else table.groups(roles.group),
        unused=[name for j, name in enumerate(table.names) if j not in used],
    )


def _find_id(table: Table, hints: Hints, free: list[int], labels: Collection[int]) -> int | None:
    if table.row_ids is not None:
        return None
    # The corner of a transposed table names the features, as in "gene", but heads the ids.
    is_corner = (
        table.is_transposed and table.is_unique(0) and (0 in table.text or table.is_whole(0))
    )
    if hints.id_column is None:
        return 0 if is_corner else find_id(table, [j for j in free if j not in labels])
    try:
        j = table.select(hints.id_column)[0]
    except NoSuchName:
        if not table.is_transposed:
            raise
        j = 0
    if (ids := pd.Index(table.ids(j), dtype=object)).has_duplicates:
        raise ValueError(
            f"an id may come only once, but these repeat: "
            f"{listing(ids[ids.duplicated()].unique(), 4)}. If the table is {_LONG} If a subject "
            "has several samples, name the column with group_column=."
        )
    return j


def _feature_columns(
    table: Table, name: str, hints: Hints, roles: Roles, words: set[int]
) -> list[int]:
    taken = {roles.id, roles.group, *roles.labels}
    if table.holds == "annotations":
        return sorted(words - taken)
    if len(roles.labels) == 1:
        taken.update(flags_beside(table, roles.labels[0]).values())
    copies = set(map(key, hints.not_features))
    free = [
        j for j, n in enumerate(table.names) if j not in taken and not (copies and key(n) in copies)
    ]
    if table.holds == "features":
        return free

    left_out = {j for j in free if is_id_like(table, j)}
    if len(roles.labels) > 1 and not table.declared_labels:
        notes = [j for j in free if is_about_labels(table.names[j]) and j not in words]
        if hints.named_labels is None:
            left_out.update(notes)
        elif notes:
            warn(
                f"{name}: the columns {listing(table.names[j] for j in notes)} are named like "
                "labels, and may give them away. Choose the features with views=."
            )
    texts = table.text.intersection(free)
    numeric = [j for j in free if j in words or (j not in left_out and j not in texts)]
    if not numeric and roles.labels and hints.is_one_of_several:
        return []  # a table of labels, with notes on them
    counts = (len(numeric), len(table.features_of(numeric, words))) if hints.view_sizes else ()
    if sum(hints.view_sizes or ()) not in counts:  # sizes may leave out every column of text
        texts -= find_categories(table, texts)
    left_out = (left_out | texts) - words
    features = [j for j in free if j not in left_out]
    if left_out and features:
        warn(
            f"{name}: left out the columns {listing(table.names[j] for j in sorted(left_out))}, "
            "which hold text, ids or notes on the labels. To use one, name it in text=, "
            "categorical= or views=."
        )
    may_be_id = roles.id is None and features[:1] == [0] and len(table) >= _ID_WARNING_ROWS
    if may_be_id and table.is_whole(0) and len(table.distinct(0)) > 0.9 * len(table):
        warn(
            f"{name}: the first column, {table.names[0]!r}, is read as a feature but looks like "
            "an id. Settle it with id_column= or views=."
        )
    return features
