"""What the keys of MATLAB and .npz files say about the arrays under them."""

import re
from collections import defaultdict
from collections.abc import Iterable

from ..._data.names import NoSuchName, Selector, key, select
from .._meanings import means_id, means_labels, series, words
from ._parse import Arrays

_VIEWS = re.compile(r"(mv|multiview|all)?(x|xs|data|fea|feats?|features?|views?)(all|set|mvml)?")
_SHORT_LABELS = re.compile(r"l|lall|labs?|lbls?|annot(ations?)?")
_LABEL_WORD = re.compile(r"label|target|truth|gnd|^(gt|y|class|classes|lbls?)$")
_BOOKKEEPING = re.compile(
    r"idx|index|indices|inds?|masks?|sn|folds?|splits?|perm|order|cv|missing|names?|feanames|ids?"
)
_PARTS = {
    "train": r"(?i:train(ing)?)|(?<![A-Za-z]{2})trn?(?![a-z])|Trn?(?![a-z])",
    "validation": r"(?i:valid(ation)?|tune)|(?<![A-Za-z]{2})(val?|dev)(?![a-z])|Val?(?![a-z])"
    r"|(?<=^X)V(?=\d)",
    "test": r"(?i:test(ing)?)|(?<![A-Za-z]{2})(te|ts|tst)(?![a-z])|(Te|Ts|Tst)(?![a-z])",
}


def cell_of(name: str) -> str | None:
    return name.partition("{")[0] if "{" in name else None


def own_name(name: str) -> str:
    """``s.train_data{2}`` gives ``data``."""
    return _without_part(re.sub(r"\{.*?\}", "", name).rpartition(".")[2])[1]


def names_views(name: str) -> bool:
    """``X``, ``fea{2}``, ``view3`` and the fields of ``data``, but not ``gist``."""
    own = own_name(name)
    return bool(_VIEWS.fullmatch(series(own) or key(own)))


def names_labels(name: str) -> bool:
    return means_labels(own_name(name)) or bool(_SHORT_LABELS.fullmatch(key(own_name(name))))


def mentions_labels(name: str) -> bool:
    """Also ``Y2``, ``partial_labels`` and the like, which are never views."""
    return names_labels(name) or any(map(_LABEL_WORD.search, words(own_name(name))))


def is_bookkeeping(name: str) -> bool:
    """Folds, masks, indices and ids."""
    if names_labels(name):
        return False
    own = own_name(name)
    return means_id(own) or any(map(_BOOKKEEPING.fullmatch, words(own)))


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
        spelled = re.sub(r"\b([XY])t\b", r"\1_test", name) if t_is_test else name
        part, rest = _without_part(spelled)
        parts[shared.setdefault(key(rest), rest)].setdefault(part, name)
    for found in parts.values():
        if "" in found:
            found.setdefault("train", found.pop(""))
    return {
        name: {part: found[part] for part in _PARTS if part in found}
        for name, found in parts.items()
        if "train" in found
    }


def is_marked(name: str) -> bool:
    """Whether a key says which part of a split it holds."""
    return bool(_without_part(name)[0])


def _without_part(name: str) -> tuple[str, str]:
    for part, pattern in _PARTS.items():
        if match := re.search(pattern, name):
            rest = name[: match.start()].rstrip("_") + name[match.end() :]
            return part, rest.strip("_.") or "data"
    return "", name
