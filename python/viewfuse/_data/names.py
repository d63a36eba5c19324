"""How names compare, and how a caller picks columns or keys among them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

from .._common.messages import listing, warn

Selector: TypeAlias = str | int | slice | Sequence[str | int]
ViewSelectors: TypeAlias = str | Sequence[Selector] | Mapping[str, Selector] | None

# A column with such a name is no feature, unless the user names it. docs/input.md lists them.
ID_NAMES = (
    *("id", "uuid", "mrn", "sample_id", "record_id", "subject", "subject_id", "patient"),
    *("patient_id", "participant", "participant_id", "person_id", "donor_id", "user_id"),
)
_ID_PATTERN = re.compile(rf"[\W_]*({'|'.join(ID_NAMES).replace('_', '[-_. ]?')})[\W_]*", re.I)


class NoSuchName(ValueError):
    """A selector matches nothing."""


def key(name: str) -> str:
    """The form in which names compare: without case, spaces or underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_id_name(name: str | None) -> bool:
    """Whether the whole name is one of `ID_NAMES`, whatever its case and punctuation."""
    return name is not None and _ID_PATTERN.fullmatch(name) is not None


def positions_by_name(names: Iterable[Any]) -> dict[Any, list[int]]:
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[name].append(position)
    return dict(positions)


def find_known(known: Iterable[str], names: Sequence[str]) -> dict[str, list[int]]:
    """The positions among `names` of each column that a model knows, which may be none.

    A name that is not there matches by its `key`, unless that would fit two known names. An
    indicator of a version 1 model, such as ``sky=sunny``, matches the column ``sky``.
    """
    exact = positions_by_name(names)
    found = {name: exact.get(name, []) for name in known}
    if absent := [name for name, at in found.items() if not at]:
        loose = positions_by_name(None if name in found else key(name) for name in names)
        spellings = Counter(map(key, absent))
        for name in absent:
            alike = loose.get(key(name), []) if spellings[key(name)] == 1 else []
            indicated = loose.get(key(name.partition("=")[0]), []) if "=" in name else []
            found[name] = list(alike or indicated)
    return found


def is_indicator_of(known: str, name: str) -> bool:
    """For a pair that `find_known` has matched."""
    return "=" in known and key(known) != key(name)


def made_distinct(names: Iterable[str]) -> list[str]:
    """Number the repeats of a name: a, a_2, a_3."""
    taken: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in taken:
            candidate = f"{name}_{(number := number + 1)}"
        taken[candidate] = None
    return list(taken)


def warn_of_spellings(classes: Iterable[object], what: str = "classes") -> None:
    first: dict[str, str] = {}
    names = sorted({str(name) for name in classes if isinstance(name, str)})
    pairs = [(first.setdefault(key(name).rstrip("."), name), name) for name in names]
    if alike := [f"{one!r} and {other!r}" for one, other in pairs if one != other]:
        warn(f"Some {what} differ only in spelling, and stay apart: {'; '.join(alike[:3])}.")


def named_selectors(views: Any) -> list[tuple[str | None, Selector]]:
    """Each view's name, if `views` gives one, and its selector."""
    if isinstance(views, Mapping):
        return list(views.items())
    return [(None, item) for item in ([views] if isinstance(views, str | slice | int) else views)]


def view_name(position: int, given: str | None, selector: Selector) -> str:
    return given or (selector if isinstance(selector, str) else f"view{position}")


def select(names: Sequence[str], selector: Selector) -> list[int]:
    """The positions of the names that a selector picks. A name wins over any other reading."""
    return _Lookup(names).select(selector)


class _Lookup:
    def __init__(self, names: Sequence[str]) -> None:
        self.names, self.exact = names, positions_by_name(names)

    @cached_property
    def loose(self) -> dict[str, list[int]]:
        return positions_by_name(map(key, self.names))

    def select(self, selector: Selector) -> list[int]:
        count = len(self.names)
        if isinstance(selector, str):
            found = self.exact.get(selector) or self.loose.get(key(selector))
            found = found or self._interpret(selector)
        elif isinstance(selector, slice):
            found = list(range(count)[selector])
        elif isinstance(selector, bool) or not isinstance(selector, Integral | Iterable):
            raise ValueError(f"Expected a name, a position or a list of them, got {selector!r}.")
        elif isinstance(selector, Iterable):
            found = list(dict.fromkeys(i for item in selector for i in self.select(item)))
        else:
            found = [int(selector) % count] if -count <= selector < count else []
        if not found:
            raise NoSuchName(f"Nothing matches {selector!r} among {listing(self.names)}.")
        return found

    def _interpret(self, text: str) -> list[int]:
        """Text that is no name is a position, a slice or a pattern."""
        if re.fullmatch(r"-?\d+", text):
            return self.select(int(text))
        if ends := re.fullmatch(r"(-?\d+)?:(-?\d+)?", text):
            return self.select(slice(*(int(end) if end else None for end in ends.groups())))
        pattern = text.casefold()
        return [i for i, name in enumerate(self.names) if fnmatchcase(name.casefold(), pattern)]
