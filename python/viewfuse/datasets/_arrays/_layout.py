"""Build a Dataset from named arrays: stack the parts of a split, and put samples in rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from ..._common.messages import listing
from ..._data.columns import Columns
from ..._data.names import key
from ..._data.views import Matrix
from .._dataset import Dataset, View, cut_views
from .._labels import in_plainest_type, is_binary, is_whole
from .._limits import MAX_ARRAYS, check_columns, check_size
from .._meanings import means_id
from .._options import Options
from . import _roles as roles
from ._missing import with_missing_views
from ._parse import MAX_CELL_LENGTH, Arrays, Unreadable, dense, describe, is_text, is_vector

_SMALLEST_IMAGE = 8  # pixels a side


def read_arrays(arrays: Arrays, options: Options) -> Dataset:
    try:
        if len(arrays) > MAX_ARRAYS and (options.views is None or options.labels is None):
            raise ValueError("There are too many arrays to choose among; give views= and labels=.")
        parts = roles.split_parts(arrays)
        if _is_split(arrays, parts, options):
            data = _read_split(arrays, parts, options)
        else:
            data = _read_part(arrays, *_views_and_labels(arrays, options), options)
        data = _with_extras(with_missing_views(data, arrays), arrays, options)
        given = [name for name, _ in options.views or () if name]
        if given and len(given) != len(data.parts):
            raise ValueError("Each entry of a dict of views must pick one array.")
        return _renamed(data, given) if given else data
    except ValueError as error:
        if arrays and all(map(roles.is_bookkeeping, arrays)):
            raise ValueError(
                f"It holds folds, masks or indices ({listing(arrays, 4)}), which are not applied "
                "to another file. Leave it out. To mark a view as missing, fill its rows with NaN "
                "or save the mask in the file of the views."
            ) from error
        raise ValueError(f"{error} The file holds {describe(arrays)}.") from error


def _renamed(data: Dataset, names: Sequence[str]) -> Dataset:
    return replace(data, parts=[replace(p, name=n) for p, n in zip(data.parts, names, strict=True)])


def _views_and_labels(arrays: Arrays, options: Options) -> tuple[list[str], str | None]:
    views = [name for _, place in options.views or () for name in roles.select_keys(arrays, place)]
    labels = None
    if options.labels is None:
        # What the caller named as views or groups is not the labels, whatever its key.
        group = options.group_column
        taken = views + ([] if group is None else roles.select_keys(arrays, group))
        rest = {name: value for name, value in arrays.items() if name not in taken}
        labels = roles.find_labels(rest | {f"X{{{i}}}": arrays[n] for i, n in enumerate(views)})
    elif options.labels is not False:
        labels = roles.one_of_copies(arrays, roles.select_keys(arrays, options.labels))
    return roles.find_views(arrays, labels) if options.views is None else views, labels


def _read_part(
    arrays: Arrays,
    views: list[str],
    labels: str | None,
    options: Options,
    transposed: Collection[str] = (),
) -> Dataset:
    """`transposed` lists the arrays that have samples in columns, should they be square."""
    stored = {name: arrays[name] for name in views}
    for name, view in stored.items():
        if isinstance(view, Unreadable) or is_text(view):
            raise ValueError(f"{name!r} is not numeric, so it cannot be a view.")
    blanks = [*options.na_values, *options.na_numbers]
    y = None if labels is None else roles.read_labels(labels, arrays[labels], blanks)
    n_samples = _count_samples(arrays, stored, y, options.view_sizes)
    if y is not None and y.shape[-1] == n_samples and (len(y) != n_samples or labels in transposed):
        y = np.ascontiguousarray(y.T)
    if len(views) == 1 and len(options.view_sizes or ()) != 1:
        stored = _unstack(views[0], stored[views[0]], n_samples)
    # A square view lies as the others do.
    oblong = [v for v in stored.values() if v.shape[0] != v.shape[-1] and not is_vector(v)]
    in_columns = bool(oblong) and all(view.shape[0] != n_samples for view in oblong)
    parts = []
    for name, view in stored.items():
        matrix = _samples_in_rows(name, view, n_samples, in_columns or name in transposed)
        check_columns(matrix.shape[1])
        parts.append(View(name, Columns(options.blanked(matrix))))
    return Dataset(
        parts=parts,
        y=y,
        label_names=[labels] if labels and y is not None and y.ndim == 1 else None,
        unused=[name for name in arrays if name != labels and name not in views],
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
        one_a_sample = is_vector(value) and (means_id(name) or roles.names_labels(name))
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


def _is_split(arrays: Arrays, parts: dict[str, dict[str, str]], options: Options) -> bool:
    named = [selector for _, selector in options.views or ()]
    named += [] if options.named_labels is None else [options.named_labels]
    return all(roles.has_keys(parts, selector) for selector in named) and any(
        "test" in found and not roles.is_bookkeeping(name) and not is_vector(arrays[found["train"]])
        for name, found in parts.items()
    )


def _read_split(arrays: Arrays, parts: dict[str, dict[str, str]], options: Options) -> Dataset:
    train = {name: arrays[found["train"]] for name, found in parts.items()}
    # Labels and training arrays that lack a test part count, so that the lack is reported.
    needs_labels = not any(roles.names_labels(name) for name in parts if "test" in parts[name])
    considered = {
        name: train[name]
        for name, found in parts.items()
        if "test" in found
        or roles.part_of(found["train"])[0]
        or (needs_labels and roles.names_labels(name))
    }
    considered = train if options.views or options.labels else considered
    views, labels = _views_and_labels(considered, replace(options, group_column=None))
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
        own = {name: arrays[parts[name][part]] for name in names}
        piece = pieces[part] = _read_part(own, views, labels, options, transposed)
        first, options = pieces["train"], replace(options, view_sizes=piece.view_sizes)
        if _widths(piece) != _widths(first):
            raise ValueError(f"The train and {part} parts differ in their widths.")
        transposed = [name for name in names if train[name].shape[0] != len(first)]

    used = {parts[name][part] for name in names for part in pieces}
    first = replace(first, unused=[name for name in arrays if name not in used])
    if views and not roles.part_of(parts[views[0]]["train"])[0]:  # X may hold the rows of X_test
        whole, test = _row_digests(first), _row_digests(piece)
        if np.isin(test, whole).all() and np.isin(whole, test).sum() == len(test) < len(whole):
            return replace(first, test_mask=np.isin(whole, test))
    stacked = map(_stack, zip(*(piece.views for piece in pieces.values()), strict=True))
    return replace(
        first,
        parts=list(map(View, first.view_names, map(Columns, stacked))),
        y=in_plainest_type(_stack([piece.y for piece in pieces.values()])) if labels else None,
        test_mask=np.repeat([part == "test" for part in pieces], list(map(len, pieces.values()))),
    )


def _widths(data: Dataset) -> tuple[int, ...]:
    return data.view_sizes + (() if data.y is None else data.y.shape[1:])


def _row_digests(data: Dataset) -> np.ndarray:
    rng = np.random.default_rng(0)
    return np.sum([(view * rng.random(view.shape[1])).sum(axis=1) for view in data.views], axis=0)


def _stack(blocks: Sequence[Any]) -> Any:
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.concatenate(blocks)


def _with_extras(data: Dataset, arrays: Arrays, options: Options) -> Dataset:
    """Widths, names, ids, groups and a split, from the vectors that lie beside the views."""
    left = {name: dense(arrays[name]).ravel() for name in data.unused if is_vector(arrays[name])}
    text = {name: value for name, value in left.items() if is_text(value)}
    numbers = {name: v for name, v in left.items() if name not in text and is_whole(v)}

    def take(pool: Arrays, pattern: str, length: int | None = None) -> Any:
        for name, value in pool.items():
            if re.search(pattern, key(name.rpartition(".")[2])) and length in (None, len(value)):
                return left.pop(name, value)
        return None

    def codes(names: list[str]) -> np.ndarray | None:
        values = take({n: (text | numbers)[n] for n in names if n in text | numbers}, "", len(data))
        is_ready = values is None or is_text(values)
        return values if is_ready else np.array([str(int(value)) for value in values], object)

    def named_codes(selectors: Sequence[Any]) -> np.ndarray:
        found = [roles.select_keys(arrays, s) for s in selectors if roles.has_keys(arrays, s)]
        if not found or (values := codes(found[0])) is None:
            raise ValueError(f"{listing(selectors)} must name {len(data)} codes, one for each row.")
        return values

    vectors = set(left)
    if len(data.parts) == 1 and not options.view_sizes:
        cuts = {n: v for n, v in numbers.items() if v.sum() == data.view_sizes[0] and v.min() > 0}
        if (sizes := take(cuts, r"dim|width|viewsize|feature")) is not None:
            data = cut_views(data, sizes.astype(int).tolist())
    if (names := take(text, r"(view|fea|feature)s?name", len(data.parts))) is not None:
        data = _renamed(data, names.tolist())
    if data.y is not None and data.y.ndim == 2:
        names = take(text, r"label|class|categor|target", data.y.shape[1])
        data = replace(data, label_names=None if names is None else names.tolist())
    groups = None if options.group_column is None else named_codes([options.group_column])
    unique = [n for n, v in left.items() if means_id(n) and len(np.unique(v)) == len(v)]
    unique = [name for name in unique if not re.search("idx|index", key(name))]
    ids = named_codes(options.id_column) if options.id_column else codes(unique)

    test_mask = data.test_mask
    flags = {name: value for name, value in numbers.items() if is_binary(value)}
    if test_mask is None and (found := take(flags, "^(testmask|istest)$", len(data))) is not None:
        test_mask = found == 1
    for lists in roles.split_parts(numbers).values() if test_mask is None else ():
        rows = np.sort(np.concatenate([numbers[name] for name in lists.values()]))
        if (
            "test" in lists
            and rows[0] in (0, 1)
            and np.array_equal(rows - rows[0], range(len(data)))
        ):
            test_mask = np.isin(rows, numbers[lists["test"]])
            left = {name: value for name, value in left.items() if name not in lists.values()}
            break
    unused = [name for name in data.unused if name in left or name not in vectors]
    return replace(data, ids=ids, groups=groups, test_mask=test_mask, unused=unused)
