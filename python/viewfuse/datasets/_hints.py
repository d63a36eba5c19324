"""What the caller says about a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, Self, TypeAlias

import numpy as np

from .._names import Selector, ViewSelectors, named_selectors

Labels: TypeAlias = Selector | Literal[False] | None


@dataclass(frozen=True, kw_only=True)
class Hints:
    """The options of `load`. None leaves a choice to the file's structure."""

    views: list[tuple[str | None, Selector]] | None = None  # each view's name, if given, and place
    labels: Labels = None
    view_sizes: tuple[int, ...] | None = None
    id_column: str | int | None = None
    words: Sequence[str] = ()  # the columns to keep as written, if they are not all numbers

    @classmethod
    def from_options(
        cls,
        views: ViewSelectors,
        labels: Labels,
        view_sizes: Sequence[int] | None,
        id_column: str | int | None,
    ) -> Self:
        sizes = None
        if view_sizes is not None:
            given = list(view_sizes) if np.iterable(view_sizes) else []
            if not given or not all(isinstance(n, Integral) and int(n) > 0 for n in given):
                raise ValueError(f"view_sizes must list positive integers, got {view_sizes!r}.")
            sizes = tuple(map(int, given))
        places = None if views is None else named_selectors(views)
        return cls(views=places, labels=labels, view_sizes=sizes, id_column=id_column)
