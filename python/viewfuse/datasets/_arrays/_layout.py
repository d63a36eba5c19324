"""Build a Dataset from named arrays: pair the parts of a split, and put samples in rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from ..._common.messages import listing
from ..._data.views import Matrix
from .._dataset import Dataset, changed
from .._hints import Hints
from .._limits import MAX_ARRAYS, check_size
from .._meanings import means_id
from . import _keys as keys
from ._extras import with_extras
from ._missing import with_missing_views
from ._parse import MAX_CELL_LENGTH, Arrays, Unreadable, describe, is_text, is_vector
from ._roles import find_labels, find_views, read_labels

_SMALLEST_IMAGE = 8  # pixels a side


def read_arrays(arrays: Arrays, hints: Hints) -> Dataset:
    try:
        if len(arrays) > MAX_ARRAYS and (hints.views is None or hints.labels is None):
            raise ValueError("There are too many arrays to choose among; give views= and labels=.")
        parts = keys.split_parts(arrays)
        if _is_split(arrays, parts, hints):
            data = _read_split(arrays, parts, hints)
        else:
            data = _read_part(arrays, *_roles(arrays, hints), hints)
        data = with_extras(with_missing_views(data, arrays), arrays, hints)
        given = [name for name, _ in hints.views or () if name]
        if given and len(given) != len(data.view_names):
            raise ValueError("Each entry of a dict of views must pick one array.")
        return changed(data, view_names=given or data.view_names)
    except ValueError as error:
        if arrays and all(map(keys.is_bookkeeping, arrays)):
            raise ValueError(
                f"It holds folds, masks or indices ({listing(arrays, 4)}), which are not applied "
                "to another file. Leave it out. To mark a view as missing, fill its rows with NaN "
                "or save the mask in the file of the views."
            ) from error
        raise ValueError(f"{error} The file holds {describe(arrays)}.") from error


def _roles(arrays: Arrays, hints: Hints) -> tuple[list[str], str | None]:
    """The keys of the views and of the labels."""
    views = None
    if hints.views is not None:
        views = [name for _, place in hints.views for name in keys.select_keys(arrays, place)]
    if hints.labels is None:
        # Views that the caller named cannot be the labels, whatever their keys.
        rest = {n: v for n, v in arrays.items() if n not in (views or ())}
        labels = find_labels(rest | {f"X{{{i}}}": arrays[n] for i, n in enumerate(views or ())})
    elif hints.labels is False:
        labels = None
    else:
        named = keys.select_keys(arrays, hints.labels)
        first, *copies = (read_labels(name, arrays[name]) for name in named)
        if not all(np.array_equal(first, copy) for copy in copies):
            raise ValueError(f"labels= must pick one array, but picks {len(named)} that differ.")
        labels = named[0]
    return find_views(arrays, labels) if views is None else views, labels


def _read_part(
    arrays: Arrays,
    views: list[str],
    labels: str | None,
    hints: Hints,
    transposed: Collection[str] = (),
) -> Dataset:
    """`transposed` lists the arrays that have samples in columns, should they be square."""
    for name in views:
        if isinstance(arrays[name], Unreadable) or is_text(arrays[name]):
            raise ValueError(f"{name!r} is not numeric, so it cannot be a view.")
    y = None if labels is None else read_labels(labels, arrays[labels])
    stored = {name: arrays[name] for name in views}
    n_samples = _count_samples(arrays, stored, y, hints.view_sizes)
    if y is not None and (
        len(y) != n_samples or (labels in transposed and y.shape[-1] == n_samples)
    ):
        y = np.ascontiguousarray(y.T)
    if len(views) == 1 and len(hints.view_sizes or ()) != 1:
        stored = _unstack(views[0], stored[views[0]], n_samples)
    # A square view lies as the others do.
    oblong = [v for v in stored.values() if v.shape[0] != v.shape[-1] and not is_vector(v)]
    in_columns = bool(oblong) and all(view.shape[0] != n_samples for view in oblong)
    used = {*views, labels}
    return Dataset(
        views=[
            _samples_in_rows(name, view, n_samples, in_columns or name in transposed)
            for name, view in stored.items()
        ],
        view_names=list(stored),
        y=y,
        label_names=[labels] if labels and y is not None and y.ndim == 1 else None,
        unused=[name for name in arrays if name not in used],
    )


def _count_samples(
    arrays: Arrays, views: Arrays, y: np.ndarray | None, view_sizes: Sequence[int] | None
) -> int:
    shapes = [view.shape for view in views.values()] + ([] if y is None else [y.shape])
    if not shapes:
        raise ValueError("Found no matrix of features; name the views with views=.")
    common = set.intersection(*map(set, shapes))
    if not common:
        raise ValueError(
            "The views and labels agree on no number of samples; name them with views= and labels=."
        )
    if len(common) > 1 and view_sizes:
        values = sum(prod(view.shape) for view in views.values())
        common = {size for size in common if size * sum(view_sizes) == values} or common
    if len(common) == 1 or y is not None:
        return max(common)
    for name, value in arrays.items():
        one_a_sample = is_vector(value) and (means_id(name) or keys.names_labels(name))
        if one_a_sample and prod(value.shape) in common - {1}:
            return prod(value.shape)
    rows = shapes[0][0]
    if all(shape[0] == rows == max(shape) for shape in shapes):
        return rows
    raise ValueError(
        "Without labels it is unclear which axis counts the samples; "
        "give each view's width with view_sizes=."
    )


def _unstack(name: str, stack: Matrix, n_samples: int) -> Arrays:
    """An array of three axes holds views, unless it holds an image for each sample."""
    if stack.ndim != 3:
        return {name: stack}
    others = [axis for axis in range(3) if stack.shape[axis] != n_samples]
    axis = min(others, key=lambda axis: stack.shape[axis], default=0)
    short, long = stack.shape[axis], max((stack.shape[axis] for axis in others), default=0)
    are_kernels = len(others) == 1  # (n, n, V)
    is_thin = 1 < short < _SMALLEST_IMAGE and long >= 3 * short
    if not (are_kernels or is_thin):
        if others != [0, 2] or len(stack) > MAX_CELL_LENGTH:
            return {name: stack}
        axis = 0  # (V, n, d)
    return {f"{name}[{i}]": view for i, view in enumerate(np.moveaxis(stack, axis, 0))}


def _samples_in_rows(name: str, view: Matrix, n_samples: int, in_columns: bool) -> Matrix:
    first, last = view.shape[0] == n_samples, view.shape[-1] == n_samples
    if not first and not last:
        raise ValueError(f"{name!r} has its samples on neither its first nor its last axis.")
    samples_come_last = last and (in_columns or not first)
    dtype = np.result_type(view.dtype, np.float32)
    if sparse.issparse(view):
        return sparse.csr_array(view.T if samples_come_last else view, dtype=dtype)
    check_size(view.size * dtype.itemsize)
    view = np.moveaxis(view, -1, 0) if samples_come_last else view
    return np.ascontiguousarray(view, dtype=dtype).reshape(n_samples, -1)


def _is_split(arrays: Arrays, parts: dict[str, dict[str, str]], hints: Hints) -> bool:
    named = [selector for _, selector in hints.views or ()]
    named += [] if hints.labels is None or hints.labels is False else [hints.labels]
    return all(keys.has_keys(parts, selector) for selector in named) and any(
        "test" in found and not keys.is_bookkeeping(name) and not is_vector(arrays[found["train"]])
        for name, found in parts.items()
    )


def _read_split(arrays: Arrays, parts: dict[str, dict[str, str]], hints: Hints) -> Dataset:
    train = {name: arrays[found["train"]] for name, found in parts.items()}
    paired = {name: value for name, value in train.items() if "test" in parts[name]}
    # Labels and training arrays that lack a test part are kept, so that the lack is reported.
    needs_labels = not any(map(keys.names_labels, paired))
    lone = {
        name: value
        for name, value in train.items()
        if (needs_labels and keys.names_labels(name)) or keys.is_marked(parts[name]["train"])
    }
    views, labels = _roles(train if hints.views or hints.labels else paired | lone, hints)
    names = views if labels is None else [*views, labels]
    pieces: dict[str, Dataset] = {}
    transposed: list[str] = []
    for part in ("train", "validation", "test"):
        absent = [name for name in names if part not in parts[name]]
        if part == "validation" and absent == names:
            continue
        if absent:
            raise ValueError(
                f"{absent[0]!r} has no {part} part; name one part's keys with views= and labels=."
            )
        piece = _read_part(
            {n: arrays[parts[n][part]] for n in names}, views, labels, hints, transposed
        )
        hints = replace(hints, view_sizes=piece.view_sizes)
        first = pieces.setdefault("train", piece)
        if _widths(piece) != _widths(first):
            raise ValueError(f"The train and {part} parts differ in their widths.")
        pieces[part] = piece
        transposed = [name for name in names if train[name].shape[0] != first.views[0].shape[0]]

    used = {parts[name][part] for name in names for part in pieces}
    rows = [piece.views[0].shape[0] for piece in pieces.values()]
    unused = [name for name in arrays if name not in used]
    may_be_whole = views and not keys.is_marked(parts[views[0]]["train"])
    if may_be_whole and (test_mask := _places(pieces["test"], first)).sum() == rows[-1] < rows[0]:
        return replace(first, test_mask=test_mask, unused=unused)
    return replace(
        first,
        views=[_stack(view) for view in zip(*(p.views for p in pieces.values()), strict=True)],
        y=None if labels is None else _stack([piece.y for piece in pieces.values()]),
        test_mask=np.repeat([part == "test" for part in pieces], rows),
        unused=unused,
    )


def _places(part: Dataset, whole: Dataset) -> np.ndarray:
    """Flag the rows of `whole` that `part` repeats, going by a weighted sum of each row."""

    def sums(data: Dataset) -> np.ndarray:
        rng = np.random.default_rng(0)
        return np.sum([(v * rng.random(v.shape[1])).sum(axis=1) for v in data.views], axis=0)

    return np.isin(sums(whole), sums(part)) & np.isin(sums(part), sums(whole)).all()


def _widths(data: Dataset) -> tuple[int, ...]:
    return data.view_sizes + (() if data.y is None else data.y.shape[1:])


def _stack(blocks: Sequence[Any]) -> Any:
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.concatenate(blocks)
