"""What the caller says about the files."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from .._data.names import Selector, named_selectors

Labels: TypeAlias = Selector | Literal[False] | None
Transpose: TypeAlias = bool | str | PathLike[str] | Sequence[str | PathLike[str]] | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those of `load`. None leaves a choice to the file's structure."""

    views: list[tuple[str | None, Selector]] | None = None  # each view's name, if given, and place
    labels: Labels = None
    view_sizes: tuple[int, ...] | None = None
    id_column: Sequence[str | int] = ()
    group_column: str | int | None = None
    transpose: Literal[True] | Sequence[str | PathLike[str]] = ()  # every file, or some
    label_separator: str | None = None
    sep: str | None = None
    header: bool | None = None
    encoding: str | None = None
    na_values: frozenset[str] = frozenset()
    keep_na: bool = False
    categorical: Sequence[Selector] = ()
    text: Sequence[Selector] = ()
    is_grouped: bool = False  # whether any file has `group_column`
    # From `load_matching`
    usual_sep: str | None = None
    known_columns: Sequence[str] = ()
    known_labels: Sequence[str] = ()  # only for label sets

    @classmethod
    def of(cls, **given: Any) -> Self:
        given = {name: value for name, value in given.items() if value is not None}
        if (sizes := given.get("view_sizes")) is not None:
            listed = list(sizes) if np.iterable(sizes) else []
            if not listed or not all(isinstance(n, Integral) and int(n) > 0 for n in listed):
                raise ValueError(f"view_sizes must list positive integers, got {sizes!r}.")
            given["view_sizes"] = tuple(map(int, listed))
        for name in given.keys() & {"sep", "usual_sep"}:
            sep = given[name] = "\t" if given[name] in ("\\t", "tab") else given[name]
            if len(sep) != 1 or sep in '"\r\n' or not sep.isascii():
                raise ValueError(f"Give sep= one character of ASCII, or 'tab', not {sep!r}.")
        try:
            "".encode(codecs.lookup(given.get("encoding", "utf-8")).name)
        except LookupError as error:
            raise ValueError(f"Give encoding= a name such as 'cp1252' ({error}).") from error
        if "views" in given:
            given["views"] = named_selectors(given["views"])
        for name in given.keys() & {"id_column", "categorical", "text", "na_values"}:
            given[name] = as_list(given[name])
        if given.get("transpose") is not True:
            given["transpose"] = as_list(given.get("transpose") or [])
        given["na_values"] = frozenset(str(value).strip() for value in given.get("na_values", ()))
        return cls(**given, is_grouped="group_column" in given)

    @property
    def named_labels(self) -> Selector | None:
        return None if self.labels is False else self.labels

    @cached_property
    def na_numbers(self) -> np.ndarray:
        """Those of `na_values` that are numbers, which also match in other spellings."""
        numbers = pd.to_numeric(np.array([*self.na_values], dtype=object), errors="coerce")
        return numbers[np.abs(numbers.astype(float)) >= 0].astype(float)

    def blanked(self, numbers: Any) -> Any:
        """Write NaN over `na_numbers` in an array of floats, dense or sparse."""
        if len(self.na_numbers):
            is_dense = isinstance(numbers, np.ndarray)
            if not is_dense and 0 in self.na_numbers:
                raise ValueError("It is sparse, so na_values= cannot hold 0.")
            values = numbers if is_dense else numbers.data
            values[np.isin(values, self.na_numbers.astype(values.dtype))] = np.nan
        return numbers


def as_list(value: Any) -> list[Any]:
    return list(value) if np.iterable(value) and not isinstance(value, str) else [value]
