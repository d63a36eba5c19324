"""Join the views of several files, by id or by position."""

import re
from collections import Counter
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from .._common.messages import listing
from .._data.names import key
from ._dataset import ABSENT, Dataset
from ._labels import in_plainest_type
from ._sources import Source

PIVOT = (
    "If the table is in long format, with a row per sample and feature, pivot it to one row per "
    "sample (pandas' pivot, or tidyr's pivot_wider)."
)
_TRAIN, _TEST = {"train", "training", "tr", "trn"}, {"test", "testing", "te", "tst"}


def join(sources: list[Source], parts: list[Dataset], *, keep_blank_rows: bool = False) -> Dataset:
    """Rows come in the order in which the files first mention them."""
    unused = [name for part in parts for name in part.unused]
    if not any(part.parts for part in parts):
        held = listing([*unused, *(name for part in parts for name in part.label_names or ())])
        files = listing(dict.fromkeys(source.path.name for source in sources))
        raise ValueError(f"{files}: found no numeric features, only {held or 'labels'}.")
    sources, parts = (
        [s for s, part in zip(sources, parts, strict=True) if part],
        [*filter(len, parts)],
    )
    names, ids = [source.path.name for source in sources], None
    by_id = _joins_by_id(sources, parts)
    _refuse_two_parts_of_a_split(names, by_id or len(set(map(len, parts))) == 1)
    if by_id:
        ids, rows = _rows_by_id(names, parts)
    else:
        rows = _rows_by_position(sources, parts, keep_blank_rows)
        _refuse_other_orders(sources, parts, rows)

    def merged(what: str, columns: list[Any]) -> Any:
        return _merge(
            what, [f for f in zip(names, columns, rows, strict=True) if f[1] is not None], ids
        )

    test_mask = merged("test rows", [part.test_mask for part in parts])
    if test_mask is not None and (unknown := pd.isna(test_mask)).any():
        which = np.flatnonzero(unknown) + 1 if ids is None else ids[unknown]
        raise ValueError(f"No file says whether these rows are test rows: {listing(which, 4)}.")
    label_names = next((part.label_names for part in parts if part.label_names), None)
    y = merged("labels", [order_labels(part, label_names).y for part in parts])
    groups = merged("groups", [part.groups for part in parts])
    if ids is None and (found := merged("ids", [part.ids for part in parts])) is not None:
        ids = np.where(pd.isna(found), "", found)
    return Dataset(
        parts=[view.at(at) for part, at in zip(parts, rows, strict=True) for view in part.parts],
        y=None if y is None else in_plainest_type(y),
        label_names=label_names,
        ids=ids,
        groups=groups,
        test_mask=None if test_mask is None else test_mask.astype(bool),
        unused=unused,
        repeated_ids=list(dict.fromkeys(name for part in parts for name in part.repeated_ids)),
    )


def order_labels(data: Dataset, names: list[str] | None) -> Dataset:
    """Put the label columns in the order of `names`, if they are the same labels."""
    given, wanted = [key(n) for n in data.label_names or ()], [key(n) for n in names or ()]
    if data.y is None or data.y.ndim == 1 or not given or sorted(given) != sorted(set(wanted)):
        return data
    return replace(data, y=data.y[:, pd.Index(given).get_indexer(wanted)], label_names=names)


def name_parts(name: str) -> list[str]:
    """``RNA_test-2`` gives rna, test, 2."""
    return re.findall(r"[^\W_]+", name.lower())


def _joins_by_id(sources: list[Source], parts: list[Dataset]) -> bool:
    """If the caller says so, or if a format that names its rows has them in several orders."""
    if any(part.ids is None for part in parts):
        return False
    if any(source.options.id_column for source in sources):
        return len(parts) > 1 or sources[0].table is not None
    first, *others = (list(part.ids) for part in parts if part.ids is not None)
    names_rows = any(s.table is not None and s.table.row_ids is not None for s in sources)
    return names_rows and any(ids != first for ids in others)


def _refuse_two_parts_of_a_split(files: list[str], could_join: bool) -> None:
    words = {file: frozenset(name_parts(file)) for file in files}
    train, test = ({w - part: f for f, w in words.items() if w & part} for part in (_TRAIN, _TEST))
    if train and test and (train.keys() & test.keys() or not could_join):
        raise ValueError(
            f"{listing(train.values())} and {listing(test.values())} are named as training and "
            "test files, but files that are read together must hold views of the same samples. "
            "Fit on the training files, and then evaluate the model on the test files."
        )


def _rows_by_position(
    sources: list[Source], parts: list[Dataset], keep_blank_rows: bool
) -> list[np.ndarray]:
    """Blank rows are samples if they are asked for, or if the lengths agree only with them."""
    files, lengths = listing(source.path.name for source in sources), list(map(len, parts))
    gaps = [[] if s.table is None else list(s.table.blank_rows) for s in sources]
    with_gaps = [np.insert(np.arange(n), gap, ABSENT) for n, gap in zip(lengths, gaps, strict=True)]
    if len(set(map(len, with_gaps))) == 1 and (keep_blank_rows or len(set(lengths)) > 1):
        return with_gaps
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
    return [np.arange(lengths[0])] * len(parts)


def _refuse_other_orders(sources: list[Source], parts: list[Dataset], rows: list[Any]) -> None:
    """Any text that names the rows of two files must agree, even if it was not taken for ids."""
    if len(sources) == 1:
        return
    named = []
    for source, part, at in zip(sources, parts, rows, strict=True):
        columns = [] if part.ids is None else [part.ids]
        if (table := source.table) is not None:
            columns += [table.written(j) for j in sorted(table.text) if table.is_unique(j)]
        named.append([(source.path.name, cells, at) for cells in columns])
    for firsts, seconds in combinations(named, 2):
        pairs = [(a, b) for a in firsts for b in seconds if 2 * len({*a[1]} & {*b[1]}) > len(a[1])]
        for pair in pairs:
            _merge("ids", list(pair), None)


def _rows_by_id(files: list[str], parts: list[Dataset]) -> tuple[Any, list[np.ndarray]]:
    indexes = [pd.Index(part.ids, dtype=object) for part in parts]
    for file, index in zip(files, indexes, strict=True):
        if index.has_duplicates:
            raise ValueError(
                f"{file}: an id may come only once, but these repeat: "
                f"{listing(index[index.duplicated()].unique(), 4)}. {PIVOT} If a subject has "
                "several samples, name the column with group_column=."
            )
    # Files that share ids only among themselves are as wrong as one that shares none.
    reached, left = indexes[0], list(range(1, len(indexes)))
    while linked := [i for i in left if indexes[i].isin(reached).any()]:
        reached = reached.append([indexes[i] for i in linked])
        left = [i for i in left if i not in linked]
    if left:
        examples = (f"{file} has {ids.min()!r}" for file, ids in zip(files, indexes, strict=True))
        raise ValueError(
            f"{files[left[0]]} shares no id with {files[0]}: {', '.join(examples)}. Ids are "
            "compared as text, so 7 is not 007."
        )
    for (file, ids), (other_file, others) in combinations(zip(files, indexes, strict=True), 2):
        own, theirs = _by_likeness(ids, others), _by_likeness(others, ids)
        if alike := [(own[form], theirs[form]) for form in own if form in theirs]:
            raise ValueError(
                f"{len(alike)} ids are spelled differently in {file} and {other_file}, such as "
                f"{alike[0][0]!r} and {alike[0][1]!r}. Ids are compared as text: spell them alike."
            )
    every = indexes[0].append(indexes[1:]).unique()
    return every.to_numpy(object, copy=True), [index.get_indexer(every) for index in indexes]


def _by_likeness(ids: pd.Index, others: pd.Index) -> dict[Any, str]:
    """The ids that `others` lacks, by what R and spreadsheets leave of them."""
    if others.isin(ids).all():
        return {}
    forms = {}
    for name in ids[~ids.isin(others)]:
        runs = re.findall(r"\d+|[^\W\d_]+", re.sub(r"^X(?=\d)|\.0$", "", name).casefold())
        forms[name] = tuple(run.lstrip("0") for run in runs)
    counts = Counter(forms.values())
    return {form: name for name, form in forms.items() if counts[form] == 1}


def _merge(
    what: str, given: list[tuple[str, np.ndarray, np.ndarray]], ids: np.ndarray | None
) -> np.ndarray | None:
    """One value per row, from files that must agree where they overlap. NaN where none has one."""
    if not given:
        return None
    first_file, first, rows = given[0]
    if len(given) == 1 and ABSENT not in rows:
        return first[rows]
    merged = np.full((len(rows), *first.shape[1:]), np.nan, object if first.ndim == 1 else float)
    is_text = [any(isinstance(value, str) for value in column) for _, column, _ in given]
    advice = "Join the files with id_column=, or name the labels with labels=."
    for (file, column, rows), has_text in zip(given, is_text, strict=True):
        if column.shape[1:] != first.shape[1:]:
            raise ValueError(f"{file} and {first_file} have different kinds of {what}. {advice}")
        if any(is_text) and not has_text:
            column = np.array([str(int(v)) if v == v else v for v in column], dtype=object)
        values = column[rows].astype(merged.dtype)
        values[rows == ABSENT] = np.nan
        is_new = pd.notna(values)
        differs = (is_new & pd.notna(merged) & (merged != values)).reshape(len(rows), -1).any(1)
        if differs.any():
            row = differs.argmax()
            where = f"row {row + 1}. {advice}" if ids is None else f"the id {ids[row]!r}."
            raise ValueError(f"{file} and {first_file} disagree in their {what}, first at {where}")
        merged[is_new] = values[is_new]
    return merged
