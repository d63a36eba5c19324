"""Names of keys and columns: what they say, and how a caller picks among them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from numbers import Integral
from typing import TypeAlias

Selector: TypeAlias = str | int | slice | Sequence[str | int]

_LABEL = re.compile(
    r"(true|real|all|class|data|gt)?(labels?|class(es)?|targets?|(ground|gnd)?truth|gt|gnd|y)"
    r"(true|ids?|s|all)?"
)


class NoSuchName(ValueError):
    """A selector matches nothing."""


def key(name: str) -> str:
    """The form in which names compare: without case, spaces or underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def words(name: str) -> list[str]:
    """``trainLabel_2`` gives train, label, 2."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def series(name: str) -> str | None:
    """What ``X1`` and ``X2``, or ``X{1}`` and ``X{2}``, share. None without a final number."""
    match = re.fullmatch(r"(.*\D)\d+\}?", key(name))
    return match[1].rstrip("{.-") if match else None


def means_labels(name: str) -> bool:
    return bool(_LABEL.fullmatch(key(name)))


def means_id(name: str) -> bool:
    """``id``, ``SampleID``, and what pandas and R call a column of row names."""
    if means_labels(name):
        return False
    plain = {"", "unnamed:0", "ids", "index", "idx", "uuid", "rownames", "sampleid"}
    return key(name) in plain or words(name)[-1:] == ["id"]


def listing(names: Iterable[object], limit: int = 8) -> str:
    """Quote names for a message, leaving out the middle of a long list."""
    quoted = [repr(str(name)[:80]) for name in names]
    if len(quoted) > limit:
        quoted[limit // 2 : -limit // 2] = [f"({len(quoted) - limit} more)"]
    return ", ".join(quoted)


def select(names: Sequence[str], selector: Selector) -> list[int]:
    """The positions of the names that a selector picks. A name wins over any other reading."""
    if isinstance(selector, str):
        found = _select_by_text(names, selector)
    elif isinstance(selector, slice):
        found = list(range(len(names))[selector])
    elif isinstance(selector, bool) or not isinstance(selector, Integral | Iterable):
        raise ValueError(f"Expected a name, a position or a list of them, got {selector!r}.")
    elif isinstance(selector, Iterable):
        found = list(dict.fromkeys(i for item in selector for i in select(names, item)))
    else:
        found = [int(selector) % len(names)] if -len(names) <= selector < len(names) else []
    if not found:
        raise NoSuchName(f"Nothing matches {selector!r} among {listing(names)}.")
    return found


def _select_by_text(names: Sequence[str], text: str) -> list[int]:
    if exact := [i for i, name in enumerate(names) if name == text]:
        return exact
    if alike := [i for i, name in enumerate(names) if key(name) == key(text)]:
        return alike
    if re.fullmatch(r"-?\d+", text):
        return select(names, int(text))
    if ends := re.fullmatch(r"(-?\d+)?:(-?\d+)?", text):
        return select(names, slice(*(int(end) if end else None for end in ends.groups())))
    return [i for i, name in enumerate(names) if fnmatchcase(name.casefold(), text.casefold())]
