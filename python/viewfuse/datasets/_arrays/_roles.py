"""Decide which arrays of a file are the labels and which are the views."""

from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from ..._common.messages import listing
from ..._data.names import key
from .._labels import is_binary, is_one_hot, is_whole, looks_like_classes, same_labels
from .._meanings import series, words
from . import _keys as keys
from ._parse import Arrays, Unreadable, dense, is_text, is_vector

_NOT_THE_TRUTH = {"noise", "noisy", "partial", "candidate", "pred", "predicted", "pseudo"}


def find_labels(arrays: Arrays) -> str | None:
    """The key of the labels: by its name or, failing that, as the one array that could be."""
    sizes = {size for name in _matrices(arrays) for size in arrays[name].shape}
    names = [name for name in arrays if not keys.is_bookkeeping(name)]
    named = [name for name in names if keys.mentions_labels(name)]
    usable = [name for name in named if _could_be_labels(arrays[name], sizes)]
    if best := [name for name in usable if keys.names_labels(name)]:
        tags = [name for name in best if any(_holds_tags(arrays, name, other) for other in best)]
        return _only(arrays, [name for name in best if name not in tags])
    for name in filter(keys.names_labels, named):
        if isinstance(arrays[name], Unreadable):
            if arrays[name].what != "empty":
                return name
        elif not usable and not _lists_classes(name, arrays[name]):
            return name  # unfit, and reading it will say why
    if usable:
        if any(_NOT_THE_TRUTH.intersection(words(name)) for name in usable):
            raise _doubt(usable)
        return _only(arrays, usable)

    unnamed = [name for name in names if _could_be_labels(arrays[name], sizes, strict=True)]
    unnamed = [name for name in unnamed if not keys.names_views(name)]
    if vectors := [name for name in unnamed if is_vector(arrays[name])]:
        return _only(arrays, vectors)
    # A 0/1 matrix among other matrices may as well be a view.
    others = [name for name in _matrices(arrays) if name not in unnamed]
    alone = [name for name in unnamed if not _has_sibling(name, others)]
    if not alone or not others:
        return None
    matrix = dense(arrays[alone[0]])
    if len(alone) == 1 and (is_one_hot(matrix) or is_one_hot(matrix.T)):
        return alone[0]
    raise _doubt(alone)


def find_views(arrays: Arrays, labels: str | None) -> list[str]:
    """The keys of the views: a cell, a numbered series, or else every matrix."""
    for name, value in arrays.items():
        if isinstance(value, Unreadable) and keys.names_views(name):
            raise ValueError(f"{name!r} cannot be read ({value.what}); views= can name others.")
    found = [name for name in _matrices(arrays) if name != labels]
    if labels is not None and not isinstance(arrays[labels], Unreadable):
        sizes = set(arrays[labels].shape) - {1}
        # Beside true labels, a matrix Y is a second view, as in canonical correlation analysis.
        found += [
            name
            for name, value in arrays.items()
            if _is_matrix_y(arrays, name)
            and name != labels
            and (not _could_be_labels(value, sizes) or _holds_tags(arrays, name, labels))
        ]
        # A matrix of the wrong length is a broken view, unless others are named as the views.
        if any(map(keys.names_views, found)):
            found = [n for n in found if sizes & set(arrays[n].shape) or keys.names_views(n)]

    cells = {keys.cell_of(name) for name in found} - {None}
    usual = [name for name in found if keys.names_views(name)]
    grouped = [name for name in usual if keys.cell_of(name)] or [n for n in usual if series(n)]
    if grouped:
        families = {keys.cell_of(name) or series(name) for name in grouped}
        # A cell is complete in itself. Beside X1 and X2, any matrix but their whole may be a view.
        complete = keys.cell_of(grouped[0]) or len(usual) == len(found)
        chosen, clear = grouped, len(families) == 1 and bool(complete)
    else:
        one_cell = len(cells) == 1 and all(map(keys.cell_of, found))
        second_view = any(map(keys.names_labels, found))
        chosen = found
        clear = one_cell or (not cells and (len(found) == 1 or not usual or second_view))
    if not clear or any("," in name or name.count("{") > 1 for name in chosen):
        raise ValueError(f"Any of {listing(found)} could be a view; name them with views=.")

    # A view of one feature is a vector, known by its place among the others.
    vectors = [name for name, value in arrays.items() if is_vector(value) and name != labels]
    chosen += [name for name in vectors if _has_sibling(name, chosen) and not is_text(arrays[name])]
    if all(_has_sibling(name, chosen[:1]) for name in chosen[1:]):
        return sorted(chosen, key=lambda name: (len(name), name))
    return chosen


def read_labels(name: str, value: Any) -> np.ndarray:
    """(n,) classes, or 0/1 indicators in the file's orientation. NaN where a label is unknown."""
    if isinstance(value, Unreadable):
        problem = f"cannot be read ({value.what})"
    elif is_text(value):
        return np.where(value == "", np.nan, value)
    elif not (known := ~np.isnan(value := dense(value))).any():
        problem = "holds only NaN"
    elif is_vector(value):
        if is_whole(value[known]):
            return value.ravel().astype(np.int64 if known.all() else float)
        problem = "holds fractions, not classes"
    elif value.ndim == 2 and is_binary(value[known]):
        return (value == 1).astype(np.int8) if known.all() else np.maximum(value, 0, dtype=float)
    else:
        problem = "is not a matrix of only 0/1 or only -1/+1"
    raise ValueError(f"{name!r} {problem}. Name the labels with labels=, or pass labels=False.")


def _is_matrix(value: Any) -> bool:
    return not isinstance(value, Unreadable) and not is_vector(value)


def _is_matrix_y(arrays: Arrays, name: str) -> bool:
    return key(keys.own_name(name)) in ("y", "yall") and _is_matrix(arrays[name])


def _holds_tags(arrays: Arrays, name: str, labels: str) -> bool:
    """Cross-modal sets have images in X, 0/1 tags in Y, and fewer labels in L."""
    if not _is_matrix_y(arrays, name) or key(keys.own_name(labels)) not in ("l", "lall"):
        return False
    return _is_matrix(arrays[labels]) and prod(arrays[name].shape) > prod(arrays[labels].shape)


def _has_fractions(value: Any) -> bool:
    if not _is_matrix(value):
        return False
    return bool((np.modf(value.data if sparse.issparse(value) else value)[0] > 0).any())


def _matrices(arrays: Arrays) -> list[str]:
    """What could be a view. With one sample, even that has the shape of a vector."""
    names = [n for n in arrays if not keys.mentions_labels(n)]
    names = [n for n in names if not keys.is_bookkeeping(n) or _has_fractions(arrays[n])]
    if matrices := [name for name in names if _is_matrix(arrays[name])]:
        return matrices
    return [n for n in names if keys.names_views(n) and getattr(arrays[n], "ndim", 0) == 2]


def _has_sibling(name: str, others: list[str]) -> bool:
    family = series(name)
    return name not in others and family is not None and family in map(series, others)


def _lists_classes(name: str, value: Any) -> bool:
    """A count or a list of the classes, not each sample's."""
    if not is_vector(value):
        return False
    distinct = len(np.unique(dense(value))) == prod(value.shape)
    return distinct and (is_text(value) or "class" in key(name) or prod(value.shape) == 1)


def _could_be_labels(value: Any, sizes: set[int], *, strict: bool = False) -> bool:
    """`strict` is for arrays whose name says nothing."""
    if isinstance(value, Unreadable):
        return False
    if is_vector(value):
        n_samples, distinct = prod(value.shape), np.unique(dense(value))
        if n_samples not in sizes or len(distinct) == n_samples:
            return False
        if is_text(value):
            return not strict or 2 <= len(distinct) <= n_samples / 2
        return looks_like_classes(distinct, n_samples) if strict else is_whole(distinct)
    if value.ndim != 2 or not sizes.intersection(value.shape):
        return False
    if strict and (sparse.issparse(value) or value.shape[0] == value.shape[1]):
        return False
    return is_binary(value.data if sparse.issparse(value) else value)


def _only(arrays: Arrays, names: list[str]) -> str:
    """The first of several copies of the labels."""
    copies = [read_labels(name, arrays[name]) for name in names]
    first, *rest = (y.T if y.shape[0] < y.shape[-1] else y for y in copies)
    if not all(same_labels(first, other) for other in rest):
        raise _doubt(names)
    return names[0]


def _doubt(names: list[str]) -> ValueError:
    return ValueError(
        f"It is unclear whether {listing(names)} holds the labels. "
        "Name them with labels=, or pass labels=False if there are none."
    )
