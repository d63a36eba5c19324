"""Build a Dataset from a table."""

import warnings
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ..._messages import listing
from ..._names import NoSuchName, Selector, select, view_name
from .._dataset import Dataset
from .._hints import Hints
from ._arff import read_label_names
from ._roles import find_id, guess_labels, is_id_like, stated_labels
from ._table import AS_WRITTEN, Feature, Table

_ID_WARNING_ROWS = 50  # with fewer, whole measurements often have no repeat


def read_table(table: Table, name: str, hints: Hints, *, guess: bool = True) -> Dataset:
    """`name` is for the view, if the hints name none. Without `guess`, labels must be stated."""
    chosen = [select(table.names, selector) for _, selector in hints.views or ()]
    taken = {j for columns in chosen for j in columns}
    if len(taken) < sum(map(len, chosen)):
        raise ValueError("views= puts a column in more than one view.")
    words: set[int] = set()
    for selector in hints.words:
        with suppress(NoSuchName):  # another file may have it
            words.update(select(table.names, selector))
    id_at, labels = id_and_labels(table, hints, taken | words, guess=guess)
    if hints.views is None:
        features = _feature_columns(table, name, {id_at, *labels}, words, id_at is None)
        chosen, view_names = ([features], [name]) if features else ([], [])
    else:
        view_names = [view_name(i, *place) for i, place in enumerate(hints.views)]
    views = [table.features_of(columns, words) for columns in chosen]
    return assemble(table, views, view_names, id_at, [] if hints.labels is False else labels)


def id_and_labels(
    table: Table, hints: Hints, features: Collection[int], *, guess: bool
) -> tuple[int | None, list[int]]:
    """The id column and the label columns, apart from those known to be features."""
    free = [j for j in range(len(table.names)) if j not in features]
    labels = []
    if hints.labels is not None and hints.labels is not False:
        labels = select_labels(table, hints.labels)
    if hints.id_column is None:
        id_at = find_id(
            table, [j for j in free if j not in (labels or table.declared_labels or ())]
        )
    else:
        id_at = select(table.names, hints.id_column)[0]
    free = [j for j in free if j != id_at]
    if hints.labels is None:
        labels = stated_labels(table, free) or (
            guess_labels(table, free, features) if guess else []
        )
    elif hints.labels is False:
        try:
            labels = stated_labels(table, free)  # not to be read, but no features either
        except ValueError:
            labels = []
    if hints.labels is not False and (both := [j for j in labels if j in features or j == id_at]):
        names = listing(table.names[j] for j in both)
        raise ValueError(f"{names} cannot be a label and also a feature or the id.")
    last = len(table.names) - 1
    if table.may_lack_a_column and last in labels and last not in table.text:
        problem = "Every row ends in a separator, which may follow the last label or stand for one"
        if hints.labels is None:
            raise ValueError(f"{problem} that was emptied. Name the label columns with labels=.")
        warnings.warn(f"{problem} that was emptied. It counts as no column.", stacklevel=5)
    return id_at, labels


def select_labels(table: Table, selector: Selector) -> list[int]:
    if isinstance(selector, Path | str) and str(selector).lower().endswith(".xml"):
        return sorted(select(table.names, read_label_names(Path(selector))))
    return select(table.names, selector)


def assemble(
    table: Table,
    views: list[list[Feature]],
    view_names: list[str],
    id_at: int | None,
    labels: list[int],
) -> Dataset:
    matrices = [table.matrix(features) for features in views]
    y = table.labels(labels)
    used = {id_at, *labels, *(j for features in views for j, _ in features)}
    named = table.has_header
    feature_names = [[table.feature_name(f) for f in view if f[1] != AS_WRITTEN] for view in views]
    return Dataset(
        views=matrices,
        view_names=view_names,
        y=y,
        label_names=[table.names[j] for j in labels] if named and y is not None else None,
        feature_names=feature_names if named else None,
        word_columns=list(map(table.word_columns, views)),
        ids=None if id_at is None else table.ids(id_at),
        unused=[name for j, name in enumerate(table.names) if j not in used],
    )


def _feature_columns(
    table: Table, name: str, taken: set[int | None], words: set[int], needs_id: bool
) -> list[int]:
    free = [j for j in range(len(table.names)) if j not in taken]
    left_out = {j for j in free if j in table.text or is_id_like(table, j)} - words
    features = [j for j in free if j not in left_out]
    if left_out and features:
        warnings.warn(
            f"{name}: left out the text or id columns "
            f"{listing(table.names[j] for j in sorted(left_out))}.",
            stacklevel=5,
        )
    may_be_id = needs_id and features[:1] == [0] and len(table) >= _ID_WARNING_ROWS
    if may_be_id and table.is_whole(0) and len(table.distinct(0)) > 0.9 * len(table):
        warnings.warn(
            f"{name}: the first column, {table.names[0]!r}, is read as a feature but looks like "
            "an id. Settle it with id_column= or views=.",
            stacklevel=5,
        )
    return features
