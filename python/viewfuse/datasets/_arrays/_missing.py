"""Views that a mask, or lists of rows, mark as missing.

Public files disagree on whether 1 means present, and some hold a mask that was drawn but never
used. So a mask counts only where the views bear it out: every row that it marks is empty.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._common.messages import warn
from ..._data.views import Matrix
from .._dataset import Dataset, spread_view
from .._labels import is_binary
from .._meanings import series
from . import _keys as keys
from ._parse import Arrays, Unreadable, dense, is_text, is_vector


def with_missing_views(data: Dataset, arrays: Arrays) -> Dataset:
    if len(data.views) < 2:
        return data
    n_samples, n_views = data.views[0].shape[0], len(data.views)
    left = {
        name: arrays[name]
        for name in data.unused
        if not (isinstance(arrays[name], Unreadable) or is_text(arrays[name]))
        and not keys.mentions_labels(name)
    }
    matrices = list(_matrix_masks(left, n_samples, n_views))
    for names, mask in [*matrices, *_vector_masks(left, n_samples, n_views)]:
        if views := _apply(mask, data.views):
            return replace(data, views=views, unused=[n for n in data.unused if n not in names])

    # Under a name of its own, a mask has been taken for one more view.
    for i, view in enumerate(data.views):
        is_mask = n_views > 2 and view.shape[1] == n_views - 1 and is_binary(dense(view))
        if is_mask and (views := _apply(dense(view) == 1, data.views[:i] + data.views[i + 1 :])):
            return replace(
                data, views=views, view_names=data.view_names[:i] + data.view_names[i + 1 :]
            )

    lone = [names[0] for names, mask in matrices if not keys.cell_of(names[0]) and not mask.all()]
    if lone and not any(map(_has_nan_rows, data.views)):
        warn(
            f"{lone[0]!r} looks like a mask of missing views, but the rows that it marks hold "
            "values, so every row is read. To leave a view out of a row, fill it with NaN.",
        )
    return data


def _matrix_masks(
    arrays: Arrays, n_samples: int, n_views: int
) -> Iterator[tuple[list[str], np.ndarray]]:
    """The keys and the (n_samples, n_views) flags of each 0/1 matrix, whole or in parts."""
    for parts in keys.split_parts(arrays).values():
        blocks = [arrays[name] for name in parts.values()]
        if all(block.ndim == 2 and n_views in block.shape for block in blocks):
            mask = np.vstack([dense(b if b.shape[1] == n_views else b.T) for b in blocks])
            if len(mask) == n_samples and is_binary(mask):
                yield list(parts.values()), mask == 1


def _vector_masks(
    arrays: Arrays, n_samples: int, n_views: int
) -> Iterator[tuple[list[str], np.ndarray]]:
    """The same, from a vector for each view: flags, or rows counted from 1 or from 0."""
    families = defaultdict(list)
    for name in sorted(arrays, key=lambda name: (len(name), name)):
        if is_vector(arrays[name]) and series(name):
            families[series(name)].append(name)
    for names in families.values():
        if len(names) != n_views:
            continue
        vectors = [dense(arrays[name]).ravel() for name in names]
        if all(len(vector) == n_samples and is_binary(vector) for vector in vectors):
            yield names, np.column_stack(vectors) == 1
        elif all(len(np.unique(vector)) == len(vector) for vector in vectors):
            for rows in (np.arange(n_samples) + 1, np.arange(n_samples)):
                if all(np.isin(vector, rows).all() for vector in vectors):
                    yield names, np.column_stack([np.isin(rows, vector) for vector in vectors])


def _apply(mask: np.ndarray, views: list[Matrix]) -> list[Matrix] | None:
    """The views with NaN in the marked rows. None unless those hold only zeros or NaN."""
    empty = np.column_stack(list(map(_empty_rows, views)))
    for absent in (~mask, mask):
        if absent.any() and empty[absent].all():
            kept = [np.flatnonzero(~column) for column in absent.T]
            return [spread_view(v[r], r, len(mask)) for v, r in zip(views, kept, strict=True)]
    return None


def _empty_rows(view: Matrix) -> np.ndarray:
    return (abs(view) > 0).sum(axis=1) == 0  # NaN is not above 0 either


def _has_nan_rows(view: Matrix) -> bool:
    return bool((_empty_rows(view) & ((view != 0).sum(axis=1) > 0)).any())
