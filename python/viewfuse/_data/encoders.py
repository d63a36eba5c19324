"""How one input column becomes numbers."""

import datetime
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._common.messages import listing, warn
from .columns import distinct_cells
from .views import Matrix

_MAX_WORDS = 20_000
_MAX_UNASKED_LEVELS = 1000
_MANY_NUMBERS = 10  # a column with more is a measurement, whatever else it holds
_DATES = datetime.date | np.datetime64
_DURATIONS = datetime.timedelta | np.timedelta64


@dataclass(frozen=True, eq=False)
class Categories:
    """One indicator per level. A blank or unseen value is NaN in all of them."""

    levels: list[str]

    @classmethod
    def fit(cls, cells: np.ndarray, column: str) -> Self:
        levels = set(map(_as_level, _distinct(cells, column)[1]))
        return cls(sorted(levels, key=lambda level: (_level_number(level) or 0, level)))

    @property
    def width(self) -> int:
        return max(1, len(self.levels))  # a column that was blank throughout stays a blank column

    def codes(self, cells: np.ndarray, column: str) -> np.ndarray:
        """Each cell's position in `levels`, or -1."""
        codes, values = _distinct(cells, column)
        given = list(map(_as_level, values))
        found = [self._codes.get(v, self._codes.get(_level_number(v), -1)) for v in given]
        if unseen := sorted({level for level, code in zip(given, found, strict=True) if code < 0}):
            warn(
                f"The column {column} holds {listing(unseen)}, which fit did not see, so those "
                f"cells count as blank. It knows {listing(self.levels) or 'no value'}."
            )
        return np.array([*found, -1])[codes]

    def encode(self, cells: np.ndarray, column: str, dtype: np.dtype) -> np.ndarray:
        codes = self.codes(cells, column)
        indicators = (codes[:, None] == np.arange(self.width)).astype(dtype)
        indicators[codes < 0] = np.nan
        return indicators

    @cached_property
    def _codes(self) -> dict[Any, int]:
        """By text, and by value too: one reader gives "07" or "true" where another gives 7 or 1."""
        by_value: dict[float, int] = {}
        for code, level in enumerate(self.levels):
            if (number := _level_number(level)) is not None:
                by_value[number] = -1 if number in by_value else code
        return {level: code for code, level in enumerate(self.levels)} | by_value


@dataclass(frozen=True, eq=False)
class Text:
    """TF-IDF weights of words. Empty text is a missing view."""

    words: list[str]
    idf: np.ndarray

    @classmethod
    def fit(cls, cells: np.ndarray, column: str) -> Self:
        documents = [text for text in _documents(cells, column) if text]
        try:
            fitted = _new_vectorizer(max_features=_MAX_WORDS).fit(documents)
        except ValueError as error:
            raise ValueError(f"The text column {column} holds no words.") from error
        return cls(fitted.get_feature_names_out().tolist(), fitted.idf_)

    @property
    def width(self) -> int:
        return len(self.words)

    def encode(self, cells: np.ndarray, column: str) -> tuple[Matrix, np.ndarray]:
        """The (N, words) weights, and the rows that have text."""
        documents = _documents(cells, column)
        return sparse.csr_array(self._vectorizer.transform(documents)), documents != ""

    @cached_property
    def _vectorizer(self) -> Any:
        vectorizer = _new_vectorizer(vocabulary=self.words)
        vectorizer.idf_ = self.idf
        return vectorizer


def _new_vectorizer(**options: Any) -> Any:
    """Saved models rely on these settings."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(sublinear_tf=True, token_pattern=r"(?u)\b\w+\b", **options)


def as_numbers(cells: np.ndarray, column: str) -> np.ndarray:
    """Floats, with NaN for a blank. Dates are seconds since 1970, and durations seconds."""
    codes, values = _distinct(cells, column)
    numbers = list(map(_as_number, values))
    if None in numbers:
        first = numbers.index(None)
        raise ValueError(
            f"The column {column} holds {str(values[first])[:80]!r} in row "
            f"{np.argmax(codes == first)}, which is not a number. Correct or empty the cell, or "
            "fit with the column in categorical=."
        )
    return np.array([*numbers, np.nan])[codes]


def holds_categories(cells: np.ndarray, column: str) -> bool:
    """Whether a column that nobody named holds words. A few words among numbers do not count."""
    values = _distinct(cells, column)[1]
    n_numbers = sum(_as_number(value) is not None for value in values)
    if n_numbers == len(values) or n_numbers > max(_MANY_NUMBERS, len(values) / 2):
        return False
    if len(values) > _MAX_UNASKED_LEVELS:
        raise ValueError(
            f"The column {column} holds {len(values):,} different values, such as "
            f"{listing(values[:2])}. Name it in text= or categorical=, or leave it out."
        )
    return True


def holds_dates(cells: np.ndarray) -> bool:
    """Dates, or text in their ISO form."""
    values = distinct_cells(cells[:100])[1]
    return bool(values) and all(map(_is_date, values))


def _is_date(value: Any) -> bool:
    if isinstance(value, str) and "-" in value:
        with suppress(ValueError):
            value = datetime.datetime.fromisoformat(value)
    return isinstance(value, _DATES)


def _distinct(cells: np.ndarray, column: str) -> tuple[np.ndarray, list[Any]]:
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but the column {column} holds some.")
    try:
        return distinct_cells(cells)
    except TypeError as error:
        raise TypeError(
            f"The column {column} cannot be read ({error}). Each cell of the argument must be a "
            "string or a number."
        ) from error


def _documents(cells: np.ndarray, column: str) -> np.ndarray:
    codes, values = _distinct(cells, column)
    return np.array([*map(_as_level, values), ""], dtype=object)[codes]


def _as_number(value: Any) -> float | None:
    if isinstance(value, _DATES | _DURATIONS):
        import pandas as pd

        if isinstance(value, _DATES):
            return pd.Timestamp(value).timestamp()
        return pd.Timedelta(value).total_seconds()
    if isinstance(value, str) and "_" in value:  # Python would read the code "1_2" as 12
        return None
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def _as_level(value: Any) -> str:
    """3, 3.0 and " 3" are one level."""
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    return str(value).strip()


def _level_number(level: str) -> float | None:
    number = {"false": 0.0, "true": 1.0}.get(level.lower(), _as_number(level))
    return number if number == number else None
