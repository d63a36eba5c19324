"""Views that a mask, or lists of rows, mark as missing.

Public files disagree on whether 1 means present, and some hold a mask that was drawn but never
used. So a mask counts only where the views bear it out: every row that it marks is empty.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from ..._common.messages import warn
from .._dataset import ABSENT, Dataset, View
from .._labels import is_binary
from .._meanings import series
from ._parse import Arrays, Unreadable, dense, is_text, is_vector
from ._roles import names_labels, split_parts


def with_missing_views(data: Dataset, arrays: Arrays) -> Dataset:
    views = data.parts
    if len(views) < 2:
        return data
    left = {n: arrays[n] for n in data.unused if not isinstance(arrays[n], Unreadable)}
    left = {
        name: value for name, value in left.items() if not (is_text(value) or names_labels(name))
    }
    masks = list(_masks(left, len(data), len(views)))
    for names, mask in masks:
        if parts := _apply(mask, views):
            return replace(data, parts=parts, unused=[n for n in data.unused if n not in names])
    # Under a name of its own, a mask has been taken for one more view.
    for view in views:
        others = [other for other in views if other is not view]
        is_mask = view.table.shape[1] == len(others) > 1 and is_binary(dense(view.matrix()))
        if is_mask and (parts := _apply(dense(view.matrix()) == 1, others)):
            return replace(data, parts=parts)

    lone = [names[0] for names, mask in masks if "{" not in names[0] and not mask.all()]
    lone = [name for name in lone if not is_vector(arrays[name])]
    if lone and (data.count_blanks() < data.view_sizes).all():
        warn(
            f"{lone[0]!r} looks like a mask of missing views, but the rows that it marks hold "
            "values, so every row is read. To leave a view out of a row, fill it with NaN.",
        )
    return data


def _masks(arrays: Arrays, n_samples: int, n_views: int) -> Iterator[tuple[list[str], np.ndarray]]:
    """The keys and the (n_samples, n_views) flags of whatever could be a mask."""
    for parts in split_parts(arrays).values():
        blocks = [arrays[name] for name in parts.values()]
        if all(block.ndim == 2 and n_views in block.shape for block in blocks):
            mask = np.vstack([dense(b if b.shape[1] == n_views else b.T) for b in blocks])
            if len(mask) == n_samples and is_binary(mask):
                yield list(parts.values()), mask == 1
    # A vector for each view: flags, or rows counted from 1 or from 0.
    numbered = [name for name in arrays if is_vector(arrays[name]) and series(name)]
    for _, family in groupby(sorted(numbered, key=lambda n: (series(n), len(n), n)), series):
        if len(names := list(family)) == n_views:
            vectors = [dense(arrays[name]).ravel() for name in names]
            if all(len(vector) == n_samples and is_binary(vector) for vector in vectors):
                yield names, np.column_stack(vectors) == 1
            for rows in (np.arange(n_samples) + 1, np.arange(n_samples)):
                mask = np.column_stack([np.isin(rows, vector) for vector in vectors])
                if mask.sum() == sum(map(len, vectors)):
                    yield names, mask


def _apply(mask: np.ndarray, views: list[View]) -> list[View] | None:
    """The views without the marked rows. None unless those hold only zeros or NaN."""
    is_empty = np.column_stack([(abs(view.matrix()) > 0).sum(axis=1) == 0 for view in views])
    for absent in (~mask, mask):
        if absent.any() and is_empty[absent].all():
            return list(map(View.at, views, np.where(absent.T, ABSENT, np.arange(len(mask)))))
    return None
