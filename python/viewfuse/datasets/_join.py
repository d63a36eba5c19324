"""Join the views of several files, by id or by position."""

import re
from typing import Any

import numpy as np
import pandas as pd

from .._common.messages import listing
from .._data.names import key
from ._dataset import Dataset, changed, count_rows, spread, stored_views
from ._labels import integers_if_known
from ._sources import Source

_TRAIN, _TEST = {"train", "training", "tr", "trn"}, {"test", "testing", "te", "tst"}


def join(sources: list[Source], parts: list[Dataset], *, keep_blank_rows: bool = False) -> Dataset:
    """Rows come in the order in which the files first mention them."""
    kept = [i for i, part in enumerate(parts) if count_rows(part)] or [0]
    unused = [name for part in parts for name in part.unused]
    sources, parts = [sources[i] for i in kept], [parts[i] for i in kept]
    files = [source.path.name for source in sources]
    parts = [_with_shared_ids(s, part, parts) for s, part in zip(sources, parts, strict=True)]
    by_id = _joins_by_id(sources, parts)
    _refuse_two_parts_of_a_split(files, by_id or len(set(map(count_rows, parts))) == 1)
    if by_id:
        ids, places = _places_by_id(files, parts)
        n_samples = len(ids)
    else:
        n_samples, places = _places_by_position(sources, parts, keep_blank_rows)
        ids = _merge("ids", files, [part.ids for part in parts], places, n_samples)
        ids = None if ids is None else np.where(pd.isna(ids), "", ids)
    if len(parts) == 1 and count_rows(parts[0]) in (0, n_samples):
        return changed(parts[0], unused=unused)

    def merged(what: str, columns: list[np.ndarray | None]) -> np.ndarray | None:
        return _merge(what, files, columns, places, n_samples, ids if by_id else None)

    test_mask = merged("test rows", [part.test_mask for part in parts])
    if test_mask is not None and (unknown := pd.isna(test_mask)).any():
        rows = np.flatnonzero(unknown) + 1 if ids is None else ids[unknown]
        raise ValueError(f"No file says whether these rows are test rows: {listing(rows, 4)}.")
    label_names = next((part.label_names for part in parts if part.label_names), None)
    with_views = [part for part in parts if part.view_names]
    moved = [spread(part, rows, n_samples) for part, rows in zip(parts, places, strict=True)]
    return Dataset(
        views=[view for part in moved for view in stored_views(part)],
        word_columns=[part._words(i) for part in moved for i in range(len(part.view_names))],
        view_names=[name for part in parts for name in part.view_names],
        y=merged("labels", [order_labels(part, label_names).y for part in parts]),
        label_names=label_names,
        feature_names=[names for part in with_views for names in part.feature_names or ()]
        if all(part.feature_names for part in with_views)
        else None,
        ids=ids,
        groups=merged("groups", [part.groups for part in parts]),
        test_mask=test_mask,
        unused=unused,
    )


def order_labels(data: Dataset, names: list[str] | None) -> Dataset:
    """Put the label columns in the order of `names`, if they are the same labels."""
    given, wanted = [key(n) for n in data.label_names or ()], [key(n) for n in names or ()]
    if data.y is None or len(given) < 2 or given == wanted or sorted(given) != sorted(set(wanted)):
        return data
    position = {name: j for j, name in enumerate(given)}
    return changed(data, y=data.y[:, [position[name] for name in wanted]], label_names=names)


def name_parts(name: str) -> list[str]:
    """``RNA_test-2`` gives rna, test, 2."""
    return re.findall(r"[^\W_]+", name.lower())


def _joins_by_id(sources: list[Source], parts: list[Dataset]) -> bool:
    """If the caller says so, or if a format that names its rows has them in several orders."""
    tables = [source.table for source in sources if source.table is not None]
    if len(parts) == len(tables) == 1:
        return False
    if sources[0].hints.id_column is not None:
        return True
    orders = [part.ids for part in parts if part.ids is not None]
    if len(orders) < len(parts) or all(table.row_ids is None for table in tables):
        return False
    return not all(np.array_equal(order, orders[0]) for order in orders)


def _refuse_two_parts_of_a_split(files: list[str], could_join: bool) -> None:
    words = {file: frozenset(name_parts(file)) for file in files}
    train, test = ({w - part: f for f, w in words.items() if w & part} for part in (_TRAIN, _TEST))
    if train and test and (train.keys() & test.keys() or not could_join):
        raise ValueError(
            f"{listing(train.values())} and {listing(test.values())} are named as training and "
            "test files, but files that are read together must hold views of the same samples. "
            "Fit on the training files, and then evaluate the model on the test files."
        )


def _with_shared_ids(source: Source, part: Dataset, parts: list[Dataset]) -> Dataset:
    """A column that holds another file's ids must not be paired with it by position unchecked."""
    known = next((other.ids for other in parts if other.ids is not None), None)
    if (table := source.table) is None or part.ids is not None or known is None:
        return part
    for j in sorted(table.text):
        if 2 * pd.Index(table.written(j)).isin(known).sum() > len(table) and table.is_unique(j):
            return changed(part, ids=table.written(j))
    return part


def _places_by_position(
    sources: list[Source], parts: list[Dataset], keep_blank_rows: bool
) -> tuple[int, list[np.ndarray]]:
    """Blank rows are samples if they are asked for, or if the lengths agree only with them."""
    files, lengths = listing(source.path.name for source in sources), list(map(count_rows, parts))
    gaps = [() if s.table is None else s.table.blank_rows for s in sources]
    with_gaps = {length + len(gap) for length, gap in zip(lengths, gaps, strict=True)}
    if len(with_gaps) == 1 and (keep_blank_rows or len(set(lengths)) > 1):
        rows = map(np.arange, lengths)
        places = [r + np.searchsorted(gap, r, "right") for r, gap in zip(rows, gaps, strict=True)]
        return with_gaps.pop(), places
    if len(set(lengths)) > 1:
        raise ValueError(
            f"{files} have {lengths} rows. Each file must hold views of the same "
            "samples; if some are missing or in another order, join them with id_column=."
        )
    inner = {tuple(at for at in gap if 0 < at < lengths[0]) for gap in gaps} - {()}
    if len(inner) > 1 and not all(part.y is not None for part in parts):
        raise ValueError(
            f"{files} have blank rows in different places, which "
            "may or may not be samples. Remove them, fill them with NaN, or join with id_column=."
        )
    return lengths[0], [np.arange(lengths[0])] * len(parts)


def _places_by_id(files: list[str], parts: list[Dataset]) -> tuple[Any, list[np.ndarray]]:
    indexes = [pd.Index(part.ids, dtype=object) for part in parts]
    for file, index in zip(files, indexes, strict=True):
        if index.has_duplicates:
            repeated = listing(index[index.duplicated()].unique(), 4)
            raise ValueError(f"{file}: an id may come only once, but these repeat: {repeated}.")
    every = indexes[0].append(indexes[1:])
    shared = every[every.duplicated()]
    # Files that share ids only among themselves are as wrong as one that shares none.
    reached, left = indexes[0], list(range(1, len(indexes)))
    while linked := [i for i in left if indexes[i].isin(reached).any()]:
        reached = reached.append([indexes[i] for i in linked])
        left = [i for i in left if i not in linked]
    if left:
        lone = next((i for i, ids in enumerate(indexes) if not ids.isin(shared).any()), left[0])
        examples = (f"{file} has {ids.min()!r}" for file, ids in zip(files, indexes, strict=True))
        raise ValueError(
            f"{files[lone]} shares no id with {files[0 if lone else left[0]]}: "
            f"{', '.join(examples)}. Ids are compared as text, so 7 is not 007."
        )
    every = every.unique()
    return every.to_numpy(object, copy=True), [every.get_indexer(index) for index in indexes]


def _merge(
    what: str,
    files: list[str],
    columns: list[np.ndarray | None],
    places: list[np.ndarray],
    n_samples: int,
    ids: np.ndarray | None = None,
) -> np.ndarray | None:
    """One value per row, from files that must agree where they overlap. NaN where none has one."""
    given = [
        (f, c, rows) for f, c, rows in zip(files, columns, places, strict=True) if c is not None
    ]
    if not given:
        return None
    if len(given) == 1 and np.array_equal(given[0][2], np.arange(n_samples)):
        return given[0][1]
    is_text = any(column.dtype == object for _, column, _ in given)
    first_file, first, _ = given[0]
    merged = np.full((n_samples, *first.shape[1:]), np.nan, dtype=object if is_text else float)
    advice = "Join the files with id_column=, or name the labels with labels=."
    for file, column, rows in given:
        if column.shape[1:] != first.shape[1:]:
            raise ValueError(f"{file} and {first_file} have different kinds of {what}. {advice}")
        before, is_new = merged[rows], pd.notna(column)
        if is_text and column.dtype != object:
            column = np.nan_to_num(column).astype(int).astype(str).astype(object)
        differs = (is_new & pd.notna(before) & (before != column)).reshape(len(rows), -1).any(1)
        if differs.any():
            row = rows[differs.argmax()]
            where = f"row {row + 1}. {advice}" if ids is None else f"the id {ids[row]!r}."
            raise ValueError(f"{file} and {first_file} disagree in their {what}, first at {where}")
        merged[rows] = np.where(is_new, column, before)
    is_mask = first.dtype == bool and not np.isnan(merged).any()
    return merged.astype(bool) if is_mask else integers_if_known(merged)
