"""Decide from their keys which arrays of a file are the labels, the views and their parts."""

import re
from collections import defaultdict
from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._common.messages import listing
from ..._data.names import NoSuchName, Selector, key, select
from .._labels import is_binary, is_one_hot, is_whole, looks_like_classes, with_unknown
from .._meanings import means_id, means_labels, series, words
from ._parse import Arrays, Unreadable, dense, is_text, is_vector

_VIEWS = re.compile(r"(mv|multiview|all)?(x|xs|data|fea|feats?|features?|views?)(all|set|mvml)?")
_SHORT_LABELS = re.compile(r"l|lall|labs?|lbls?|annot(ations?)?")
_BOOKKEEPING = re.compile(
    r"idx|index|indices|inds?|masks?|sn|folds?|splits?|perm|order|cv|missing|names?|feanames|ids?"
)
_PARTS = {
    "train": r"(?i:train(ing)?)(?!ed)|(?<![A-Za-z]{2})trn?(?![a-z])|Trn?(?![a-z])",
    "validation": r"(?i:valid(ation)?|tune)|(?<![A-Za-z]{2})(val?|dev)(?![a-z])|Val?(?![a-z])"
    r"|(?<=^X)V(?=\d)",
    "test": r"(?i:test(ing)?)|(?<![A-Za-z]{2})(te|ts|tst)(?![a-z])|(Te|Ts|Tst)(?![a-z])",
}


def select_keys(names: Iterable[str], selector: Selector) -> list[str]:
    """Like `select`, but a cell's name picks its items and a field needs no struct's name."""
    names = list(names)
    if isinstance(selector, list | tuple):
        return [name for item in selector for name in select_keys(names, item)]
    if isinstance(selector, str):
        inside = re.compile(rf"(^|\.){re.escape(selector)}($|[{{.])")
        if found := [name for name in names if name == selector or inside.search(name)]:
            return [selector] if selector in found else found
    return [names[i] for i in select(names, selector)]


def has_keys(names: Iterable[str], selector: Selector) -> bool:
    try:
        return bool(select_keys(names, selector))
    except NoSuchName:
        return False


def split_parts(arrays: Arrays) -> dict[str, dict[str, str]]:
    """Pair keys such as ``x1_train`` and ``x1_test``: ``{"x1": {"train": ..., "test": ...}}``.

    An unmarked ``X`` is the training part of ``X_test``. A key with no test part stays alone.
    """
    shared: dict[str, str] = {}
    parts: dict[str, dict[str, str]] = defaultdict(dict)
    t_is_test = any(re.search(r"\bYt$", name) for name in arrays)  # a lone Xt may be text
    for name in arrays:
        part, rest = part_of(re.sub(r"\b([XY])t\b", r"\1_test", name) if t_is_test else name)
        parts[shared.setdefault(key(rest), rest)].setdefault(part, name)
    for found in parts.values():
        if "" in found:
            found.setdefault("train", found.pop(""))
    return {
        name: {part: found[part] for part in _PARTS if part in found}
        for name, found in parts.items()
        if "train" in found
    }


def part_of(name: str) -> tuple[str, str]:
    """Which part of a split a key says that it holds, if any, and the rest of the key."""
    for part, pattern in _PARTS.items():
        if match := re.search(pattern, name):
            rest = name[: match.start()].rstrip("_") + name[match.end() :]
            return part, rest.strip("_.") or "data"
    return "", name


def names_labels(name: str) -> bool:
    own = _own_name(name)
    return means_labels(series(own) or own) or bool(_SHORT_LABELS.fullmatch(key(own)))


def is_bookkeeping(name: str) -> bool:
    """Whether a word of the key speaks of folds, masks, indices or ids."""
    own = _own_name(name)
    return not names_labels(name) and (
        means_id(own) or any(map(_BOOKKEEPING.fullmatch, words(own)))
    )


def find_labels(arrays: Arrays) -> str | None:
    """The key of the labels: by its name or, failing that, as the one vector that could be."""
    matrices = _matrices(arrays)
    sizes = {size for name in matrices for size in arrays[name].shape}
    named = list(filter(names_labels, arrays))
    if usable := [name for name in named if _could_be_labels(arrays[name], sizes)]:
        return one_of_copies(
            arrays, [n for n in usable if not any(_are_tags(arrays, n, k) for k in usable)]
        )
    others = [name for name in arrays if not (is_bookkeeping(name) or _names_views(name))]
    worded = [n for n in others if _has_label_word(n) and _could_be_labels(arrays[n], sizes)]
    if worded:  # as noisy_labels is
        raise _doubt(worded)
    if unfit := [name for name in named if not _lists_classes(name, arrays[name])]:
        return unfit[0]  # reading it will say why
    found = [name for name in others if _could_be_labels(arrays[name], sizes, strict=True)]
    if vectors := [name for name in found if is_vector(arrays[name])]:
        return one_of_copies(arrays, vectors)
    # A 0/1 matrix among other matrices may as well be a view.
    rest = [name for name in matrices if name not in found]
    if rest and (alone := [name for name in found if not _has_sibling(name, rest)]):
        raise _doubt(alone)
    return None


def find_views(arrays: Arrays, labels: str | None) -> list[str]:
    """The keys of the views: a cell, a numbered series, or else every matrix."""
    for name, value in arrays.items():
        if isinstance(value, Unreadable) and _names_views(name):
            raise ValueError(f"{name!r} cannot be read ({value.what}); views= can name others.")
    found = [name for name in _matrices(arrays) if name != labels]
    shape = getattr(arrays.get(labels or ""), "shape", ())
    if labels is not None and shape:
        sizes = set(shape) - {1}
        # Beside true labels, a matrix Y is a second view, as in canonical correlation analysis.
        found += [
            name
            for name, value in arrays.items()
            if name != labels and _is_matrix_y(arrays, name)
            if not _could_be_labels(value, sizes) or _are_tags(arrays, name, labels)
        ]
        # A matrix of the wrong length is a broken view, unless others are named as the views.
        if any(map(_names_views, found)):
            found = [n for n in found if sizes & set(arrays[n].shape) or _names_views(n)]
    # Whole numbers under a key such as cv_index or partial_labels may or may not be a view.
    unsure = [n for n in found if (is_bookkeeping(n) or _has_label_word(n)) and not names_labels(n)]
    unsure = [name for name in unsure if not _has_fractions(arrays[name])]
    found = [name for name in found if name not in unsure]
    usual = list(filter(_names_views, found))
    if not usual and (unsure := [n for n in unsure if sorted(arrays[n].shape) != sorted(shape)]):
        raise ValueError(f"{listing(unsure)} may or may not be a view; name the views with views=.")

    cells = {name.partition("{")[0] for name in found if "{" in name}
    grouped = [name for name in usual if "{" in name] or list(filter(series, usual))
    if grouped:
        # A cell is complete in itself. Beside X1 and X2, any matrix but their whole may be a view.
        is_complete = "{" in grouped[0] or len(usual) == len(found)
        chosen, is_clear = grouped, len(set(map(series, grouped))) == 1 and is_complete
    elif cells:
        chosen, is_clear = found, len(cells) == 1 and all("{" in name for name in found)
    else:
        chosen, is_clear = found, len(found) == 1 or not usual or any(map(names_labels, found))
    if not is_clear or any("," in name or name.count("{") > 1 for name in chosen):
        raise ValueError(f"Any of {listing(found)} could be a view; name them with views=.")

    # A view of one feature is a vector, known by its place among the others.
    vectors = [name for name, value in arrays.items() if is_vector(value) and name != labels]
    chosen += [name for name in vectors if _has_sibling(name, chosen) and not is_text(arrays[name])]
    if all(_has_sibling(name, chosen[:1]) for name in chosen[1:]):
        return sorted(chosen, key=lambda name: (len(name), name))
    return chosen


def read_labels(name: str, value: Any, blanks: Iterable[Any] = ()) -> np.ndarray:
    """(n,) classes, or 0/1 indicators in the file's orientation. NaN where a label is unknown."""
    if isinstance(value, Unreadable):
        problem = f"cannot be read ({value.what})"
    elif is_text(value):
        return np.where(pd.Index(value).isin(["", *blanks]), np.nan, value)
    else:
        numbers = [blank for blank in blanks if not isinstance(blank, str)]
        known = ~(np.isnan(value := dense(value)) | np.isin(value, numbers))
        if not known.any():
            problem = "holds only NaN"
        elif is_vector(value):
            if is_whole(value[known]) and value[known].max() < 2**63:
                return with_unknown(value[known].astype(np.int64), known.ravel())
            problem = "holds fractions, not classes"
        elif value.ndim == 2 and is_binary(value[known]):
            return (
                (value == 1).astype(np.int8) if known.all() else np.where(known, value == 1, np.nan)
            )
        else:
            problem = "is not a matrix of only 0/1 or only -1/+1"
    raise ValueError(f"{name!r} {problem}. Name the labels with labels=, or pass labels=False.")


def _own_name(name: str) -> str:
    """``s.train_data{2}`` gives ``data``."""
    return part_of(re.sub(r"\{.*?\}", "", name).rpartition(".")[2])[1]


def _names_views(name: str) -> bool:
    """``X``, ``fea{2}``, ``view3`` and the fields of ``data``, but not ``gist``."""
    own = _own_name(name)
    return bool(_VIEWS.fullmatch(series(own) or key(own)))


def _has_label_word(name: str) -> bool:
    return any(map(means_labels, words(_own_name(name))))


def _is_matrix(value: Any) -> bool:
    return not isinstance(value, Unreadable) and not is_vector(value)


def _is_matrix_y(arrays: Arrays, name: str) -> bool:
    return key(_own_name(name)) in ("y", "yall") and _is_matrix(arrays[name])


def _are_tags(arrays: Arrays, name: str, labels: str) -> bool:
    """Cross-modal sets have images in X, 0/1 tags in Y, and fewer labels in L."""
    if not _is_matrix_y(arrays, name) or key(_own_name(labels)) not in ("l", "lall"):
        return False
    return _is_matrix(arrays[labels]) and prod(arrays[name].shape) > prod(arrays[labels].shape)


def _has_fractions(value: Any) -> bool:
    return bool((np.abs(np.modf(value.data if sparse.issparse(value) else value)[0]) > 0).any())


def _matrices(arrays: Arrays) -> list[str]:
    """What could be a view. With one sample, even that has the shape of a vector."""
    listed = {
        n for n in arrays if _BOOKKEEPING.fullmatch(series(_own_name(n)) or key(_own_name(n)))
    }
    names = [name for name in arrays if not names_labels(name) and name not in listed]
    matrices = [name for name in names if _is_matrix(arrays[name])]
    return matrices or [n for n in names if _names_views(n) and getattr(arrays[n], "ndim", 0) == 2]


def _has_sibling(name: str, others: list[str]) -> bool:
    family = series(name)
    return name not in others and family is not None and family in map(series, others)


def _lists_classes(name: str, value: Any) -> bool:
    """A count or a list of the classes, or nothing, and not each sample's class."""
    if isinstance(value, Unreadable):
        return value.what == "empty"
    is_distinct = is_vector(value) and len(np.unique(dense(value))) == prod(value.shape)
    return is_distinct and (is_text(value) or "class" in key(name) or prod(value.shape) == 1)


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


def one_of_copies(arrays: Arrays, names: list[str]) -> str:
    """The first of several copies of the labels, which may be names, numbers or one-hot."""

    def plain(name: str) -> np.ndarray:
        y = read_labels(name, arrays[name])
        y = y.T if y.shape[0] < y.shape[-1] else y
        if y.ndim == 2 and not is_one_hot(y):
            return y
        return pd.factorize(y.argmax(axis=1) if y.ndim == 2 else y)[0]

    if not all(np.array_equal(plain(names[0]), plain(other)) for other in names[1:]):
        raise _doubt(names)
    return names[0]


def _doubt(names: list[str]) -> ValueError:
    return ValueError(
        f"It is unclear whether {listing(names)} holds the labels. "
        "Name them with labels=, or pass labels=False if there are none."
    )
