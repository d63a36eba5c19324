"""Widths, names, ids, groups and a split, from the vectors that lie beside a file's views."""

import re

import numpy as np

from ..._data.names import key
from .._dataset import Dataset, changed, count_rows, cut_views
from .._hints import Hints
from .._labels import is_binary, is_whole
from .._meanings import means_id
from . import _keys as keys
from ._parse import Arrays, dense, is_text, is_vector


def with_extras(data: Dataset, arrays: Arrays, hints: Hints) -> Dataset:
    n_samples, n_views = count_rows(data), len(data.view_names)
    left = {name: dense(arrays[name]).ravel() for name in data.unused if is_vector(arrays[name])}
    text = {name: value for name, value in left.items() if is_text(value)}
    numbers = {name: v for name, v in left.items() if name not in text and is_whole(v)}
    taken = set()

    def take(pool: Arrays, pattern: str, length: int | None = None) -> np.ndarray | None:
        for name, value in pool.items():
            if re.search(pattern, key(name.rpartition(".")[2])) and length in (None, len(value)):
                taken.add(name)
                return value
        return None

    if n_views == 1 and not hints.view_sizes:
        width = data.view_sizes[0]
        cuts = {n: v for n, v in numbers.items() if v.sum() == width and v.min() > 0}
        if (sizes := take(cuts, r"dim|width|viewsize|feature")) is not None:
            data = cut_views(data, sizes.astype(int).tolist())
    if (names := take(text, r"(view|fea|feature)s?name", len(data.view_names))) is not None:
        data = changed(data, view_names=names.tolist())
    if data.y is not None and data.y.ndim == 2:
        names = take(text, r"label|class|categor|target", data.y.shape[1])
        data = changed(data, label_names=None if names is None else names.tolist())

    if hints.id_column is not None:
        wanted = keys.select_keys(arrays, hints.id_column)
    else:
        wanted = [n for n, v in left.items() if means_id(n) and len(np.unique(v)) == len(v)]
        wanted = [name for name in wanted if not re.search("idx|index", key(name))]
    whole = text | {name: value.astype(np.int64) for name, value in numbers.items()}
    ids = take({name: whole[name] for name in wanted if name in whole}, "", n_samples)
    if ids is None and hints.id_column is not None:
        raise ValueError(f"{hints.id_column!r} does not hold one id for each of {n_samples} rows.")

    groups = None
    if hints.group_column is not None:
        wanted = keys.select_keys(arrays, hints.group_column)
        groups = take({name: whole[name] for name in wanted if name in whole}, "", n_samples)
        if groups is None:
            raise ValueError(f"{hints.group_column!r} does not hold a group for {n_samples} rows.")

    test_mask = data.test_mask
    if test_mask is None:
        test_mask, sources = _listed_split(numbers, n_samples)
        taken.update(sources)
    return changed(
        data,
        ids=None if ids is None else ids.astype(str).astype(object),
        groups=None if groups is None else groups.astype(str).astype(object),
        test_mask=test_mask,
        unused=[name for name in data.unused if name not in taken],
    )


def _listed_split(vectors: Arrays, n_samples: int) -> tuple[np.ndarray | None, list[str]]:
    """A split given as a mask, or as lists of rows that cover every row once."""
    for name, value in vectors.items():
        if key(name) in ("testmask", "istest") and len(value) == n_samples and is_binary(value):
            return value == 1, [name]
    for found in keys.split_parts(vectors).values():
        rows = np.sort(np.concatenate([vectors[name] for name in found.values()]))
        base = int(rows[0])
        if "test" in found and base in (0, 1) and np.array_equal(rows - base, range(n_samples)):
            return np.isin(np.arange(n_samples) + base, vectors[found["test"]]), [*found.values()]
    return None, []
