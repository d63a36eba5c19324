"""Join the views of several files, by id or by position."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._messages import listing
from .._names import key
from ._dataset import Dataset, map_rows, spread_within_limit


def join(paths: list[Path], parts: list[Dataset], *, by_id: bool) -> Dataset:
    """Rows come in the order in which the files first mention them."""
    files = [path.name for path in paths]
    if by_id:
        ids, places = _places_by_id(files, parts)
        n_samples = len(ids)
    else:
        lengths = list(map(_length, parts))
        if len(set(lengths)) > 1:
            raise ValueError(
                f"{listing(files)} have {lengths} rows. Each file must hold views of the same "
                "samples; if some are missing or in another order, join them with id_column=."
            )
        n_samples, places = lengths[0], [np.arange(lengths[0])] * len(parts)
        ids = _merge("ids", files, [part.ids for part in parts], places, n_samples)
    if len(parts) == 1:
        return parts[0]

    label_names = next((part.label_names for part in parts if part.label_names), None)
    labels = [order_labels(part, label_names).y for part in parts]
    with_views = [part for part in parts if part.views]
    spread = [
        map_rows(part, partial(spread_within_limit, rows=rows, n_samples=n_samples))
        for part, rows in zip(parts, places, strict=True)
    ]
    return Dataset(
        views=[view for part in spread for view in part.views],
        word_columns=[part._words(i) for part in spread for i in range(len(part.views))],
        view_names=[name for part in parts for name in part.view_names],
        y=_merge("labels", files, labels, places, n_samples, ids if by_id else None),
        label_names=label_names,
        feature_names=[names for part in with_views for names in part.feature_names or ()]
        if all(part.feature_names for part in with_views)
        else None,
        ids=ids,
        test_mask=_merge("test rows", files, [p.test_mask for p in parts], places, n_samples, ids),
        unused=[name for part in parts for name in part.unused],
    )


def order_labels(data: Dataset, names: list[str] | None) -> Dataset:
    """Put the label columns in the order of `names`, if they are the same labels."""
    given, wanted = [key(n) for n in data.label_names or ()], [key(n) for n in names or ()]
    if data.y is None or len(given) < 2 or given == wanted or sorted(given) != sorted(set(wanted)):
        return data
    position = {name: j for j, name in enumerate(given)}
    return replace(data, y=data.y[:, [position[name] for name in wanted]], label_names=names)


def _length(part: Dataset) -> int:
    return next((a.shape[0] for a in (*part.views, part.y, part.ids) if a is not None), 0)


def _places_by_id(files: list[str], parts: list[Dataset]) -> tuple[Any, list[np.ndarray]]:
    indexes = [pd.Index(part.ids, dtype=object) for part in parts]
    for file, index in zip(files, indexes, strict=True):
        if index.has_duplicates:
            repeated = listing(index[index.duplicated()].unique(), 4)
            raise ValueError(f"{file}: an id may come only once, but these repeat: {repeated}.")
    every = indexes[0].append(indexes[1:])
    for file, index in zip(files, indexes, strict=True):
        if len(parts) > 1 and not index.isin(every[every.duplicated()]).any():
            raise ValueError(
                f"{file} shares no id with the other files: it has {listing(index, 4)}. "
                "Ids are compared as text, so 7 is not 007."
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
    """One value a row from files that must agree wherever they overlap."""
    given = [
        (f, c, rows) for f, c, rows in zip(files, columns, places, strict=True) if c is not None
    ]
    if not given:
        return None
    if len({column.dtype == object for _, column, _ in given}) > 1:
        given = [(f, column.astype(str).astype(object), rows) for f, column, rows in given]
    first_file, first, _ = given[0]
    merged = np.zeros((n_samples, *first.shape[1:]), dtype=first.dtype)
    known = np.zeros(n_samples, dtype=bool)
    advice = "Join the files with id_column=, or name the labels with labels=."
    for file, column, rows in given:
        if column.shape[1:] != first.shape[1:]:
            raise ValueError(f"{file} and {first_file} have different kinds of {what}. {advice}")
        differs = known[rows] & (merged[rows] != column).reshape(len(rows), -1).any(axis=1)
        if differs.any():
            row = rows[differs.argmax()]
            where = f"row {row + 1}. {advice}" if ids is None else f"the id {ids[row]!r}."
            raise ValueError(f"{file} and {first_file} disagree in their {what}, first at {where}")
        merged[rows], known[rows] = column, True
    if ids is not None and not known.all():
        raise ValueError(
            f"No file has {what} for the ids {listing(ids[~known], 4)}. "
            "Complete or remove those rows, or pass labels=False."
        )
    return merged
