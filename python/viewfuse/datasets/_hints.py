"""What the caller says about a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from .._data.names import Selector, ViewSelectors, named_selectors

Labels: TypeAlias = Selector | Literal[False] | None
Transpose: TypeAlias = bool | str | PathLike[str] | Sequence[str | PathLike[str]] | None


@dataclass(frozen=True, kw_only=True)
class Hints:
    """The options of `load`. None leaves a choice to the file's structure."""

    views: list[tuple[str | None, Selector]] | None = None  # each view's name, if given, and place
    labels: Labels = None
    view_sizes: tuple[int, ...] | None = None
    id_column: str | int | None = None
    group_column: str | int | None = None
    transpose: Literal[True] | Sequence[str | PathLike[str]] = ()  # every file, or some
    label_separator: str | None = None
    sep: str | None = None
    keep_na: bool = False
    words: Sequence[str | int] = ()  # the columns to keep as written, if they are not all numbers
    not_features: Sequence[str] = ()  # the names of label columns in another file
    is_one_of_several: bool = False
    model_features: Sequence[str] = ()
    model_labels: Sequence[str] = ()  # those of a model for label sets

    @classmethod
    def from_options(
        cls,
        *,
        views: ViewSelectors = None,
        view_sizes: Sequence[int] | None = None,
        sep: str | None = None,
        transpose: Transpose = None,
        **others: Any,
    ) -> Self:
        sizes = None
        if view_sizes is not None:
            given = list(view_sizes) if np.iterable(view_sizes) else []
            if not given or not all(isinstance(n, Integral) and int(n) > 0 for n in given):
                raise ValueError(f"view_sizes must list positive integers, got {view_sizes!r}.")
            sizes = tuple(map(int, given))
        sep = "\t" if sep in ("\\t", "tab") else sep
        if sep is not None and (len(sep) != 1 or sep in '"\r\n'):
            raise ValueError(f"Give sep= one character, or 'tab', not {sep!r}.")
        places = None if views is None else named_selectors(views)
        files = [transpose] if isinstance(transpose, str | PathLike) else transpose or ()
        return cls(views=places, view_sizes=sizes, sep=sep, transpose=files, **others)

    @property
    def named_labels(self) -> Selector | None:
        return None if self.labels is False else self.labels
