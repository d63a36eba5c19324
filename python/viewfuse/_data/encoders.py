"""How one input column becomes numbers."""

import datetime
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cache, cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._common.checks import require, require_array, require_texts
from .._common.messages import listing, warn
from .columns import distinct_cells
from .names import key
from .views import Matrix

_MAX_WORDS = 20_000
_MAX_UNASKED_LEVELS = 1000
_MAX_DENSE_LEVELS = 100
_MANY_NUMBERS = 10  # a column with more is a measurement, whatever else it holds
_DATES = datetime.date | np.datetime64
_DURATIONS = datetime.timedelta | np.timedelta64


@dataclass(frozen=True, eq=False)
class Categories:
    """One indicator per level. A blank or unseen value is NaN in all of them.

    Attributes
    ----------
    levels : list of str
    matching : {"text", "value", "float"}
        A cell that is spelt like no level matches the only one that differs just in letter case. A
        number also matches by its exact value, since a reader may have turned "07" into 7. So does
        any cell under "value", where it was `fit` that got numbers. "float" is the rule of model
        files before version 3: case counts, and whatever converts to the same float matches.
    is_sparse : bool
        The indicators are a sparse matrix, in which a blank or unseen value stores nothing.
    """

    levels: list[str]
    matching: str = "text"
    is_sparse: bool = False

    @classmethod
    def fit(cls, cells: np.ndarray, column: str) -> Self:
        values = _distinct(cells, column)[1]
        levels = sorted({*map(_as_code, values)}, key=lambda text: (_exact_value(text) or 0, text))
        matching = "text" if any(isinstance(value, str) for value in values) else "value"
        return cls(levels, matching, len(levels) > _MAX_DENSE_LEVELS)

    def check(self) -> None:
        require_texts(self.levels, "levels", distinct=True)
        require(self.matching in ("text", "value", "float"), "matching")
        require(isinstance(self.is_sparse, bool), "is_sparse")

    @property
    def width(self) -> int:
        return max(1, len(self.levels))  # a column that was blank throughout stays a blank column

    def codes(self, cells: np.ndarray, column: str) -> np.ndarray:
        """Each cell's position in `levels`, or -1."""
        codes, values = _distinct(cells, column)
        found = list(map(self._code_of, values))
        if unseen := {_as_text(v) for v, code in zip(values, found, strict=True) if code < 0}:
            warn(
                f"The column {column} holds {listing(sorted(unseen))}, which fit did not see, so "
                f"those cells count as blank. It knows {listing(self.levels) or 'no value'}."
            )
        return np.array([*found, -1])[codes]

    def encode(self, cells: np.ndarray, column: str, dtype: np.dtype) -> Matrix:
        codes = self.codes(cells, column)
        if self.is_sparse:
            known, ends = codes[codes >= 0], np.append(0, np.cumsum(codes >= 0))
            ones = np.ones(len(known), dtype)
            return sparse.csr_array((ones, known, ends), shape=(len(codes), self.width))
        indicators = (codes[:, None] == np.arange(self.width)).astype(dtype)
        indicators[codes < 0] = np.nan
        return indicators

    def _code_of(self, value: Any) -> int:
        text = _as_text(value) if self.matching == "float" else _as_code(value)
        if text in self._by_text:
            return self._by_text[text]
        may_go_by_value = self.matching != "text" or not isinstance(value, str)
        found = [self._by_likeness.get(like) for like in self._likenesses(text, may_go_by_value)]
        return next((code for code in found if code is not None), -1)

    def _likenesses(self, text: str, with_value: bool = True) -> list[Any]:
        value = _exact_value(text) if with_value else None
        if self.matching == "float":
            return [] if value is None else [float(value)]
        return [text.casefold()] + [value] * (value is not None)

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _by_likeness(self) -> dict[Any, int]:
        """-1 for what fits several levels."""
        codes: dict[Any, int] = {}
        for code, level in enumerate(self.levels):
            codes |= {like: -1 if like in codes else code for like in self._likenesses(level)}
        return codes


@dataclass(frozen=True, eq=False)
class Text:
    """TF-IDF weights of words. Empty text is a missing view."""

    words: list[str]
    idf: np.ndarray
    keeps_marks: bool = True  # before model files of version 3, a vowel sign ended a word

    @classmethod
    def fit(cls, cells: np.ndarray, column: str) -> Self:
        documents = [text for text in cls.documents(cells, column) if text]
        try:
            fitted = _new_vectorizer(True, max_features=_MAX_WORDS).fit(documents)
        except ValueError as error:
            raise ValueError(f"The text column {column} holds no words.") from error
        return cls(fitted.get_feature_names_out().tolist(), fitted.idf_)

    def check(self) -> None:
        require_texts(self.words, "words", distinct=True)
        require_array(self.idf, "idf", (len(self.words),), "f", 1, 100)
        require(self.words and isinstance(self.keeps_marks, bool), "text")

    @property
    def width(self) -> int:
        return len(self.words)

    @staticmethod
    def documents(cells: np.ndarray, column: str) -> np.ndarray:
        """Each cell as a string, which is empty for a blank."""
        codes, values = _distinct(cells, column)
        return np.array([*map(_as_text, values), ""], dtype=object)[codes]

    def encode(self, cells: np.ndarray, column: str) -> tuple[Matrix, np.ndarray]:
        """The (N, words) weights, and the rows that have text."""
        documents = self.documents(cells, column)
        return sparse.csr_array(self._vectorizer.transform(documents)), documents != ""

    @cached_property
    def _vectorizer(self) -> Any:
        vectorizer = _new_vectorizer(self.keeps_marks, vocabulary=self.words)
        vectorizer.idf_ = self.idf
        return vectorizer


def _new_vectorizer(keeps_marks: bool, **options: Any) -> Any:
    """Saved models rely on these settings."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    pattern = rf"\w[\w{_marks()}]*" if keeps_marks else r"\w+"
    return TfidfVectorizer(sublinear_tf=True, token_pattern=pattern, **options)


@cache
def _marks() -> str:
    """The accents and vowel signs that join a letter. Python's patterns have no class for them."""
    return "".join(c for c in map(chr, range(2**16)) if unicodedata.category(c)[0] == "M")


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


def as_indicator(cells: np.ndarray, level: str, levels: set[str], column: str) -> np.ndarray:
    """0, 1 or NaN, for a version 1 model. It has one of `levels` for a category of two values."""
    codes, values = _distinct(cells, column)
    texts = list(map(_as_text, values))
    unseen = set(texts) - levels
    if len(unseen) > (len(levels) == 1) or {*map(key, unseen)} & {*map(key, levels)}:
        raise ValueError(
            f"The column {column} holds {listing(sorted(unseen))}, but the model knows it by "
            f"{listing(sorted(levels))}."
        )
    return np.array([*(text == level for text in texts), np.nan])[codes]


def holds_categories(cells: np.ndarray, column: str) -> bool:
    """Whether a column that nobody named holds words, or codes that would merge as numbers.

    A few words among numbers do not count.
    """
    values = _distinct(cells, column)[1]
    n_numbers = sum(_as_number(value) is not None for value in values)
    digits = {text for v in values if isinstance(v, str) and (text := v.strip()).isdecimal()}
    would_merge = len({*map(float, digits)}) < len(digits)
    is_numeric = n_numbers == len(values) or n_numbers > max(_MANY_NUMBERS, len(values) / 2)
    if is_numeric and not would_merge:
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


def _as_text(value: Any) -> str:
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    return str(value).strip()


def _as_code(value: Any) -> str:
    """3, 3.0, " 3" and "3.0" are one level, and "03" is another."""
    text = _as_text(value)
    return text[:-2] if text.endswith(".0") and re.fullmatch(r"-?(0|[1-9]\d*)\.0", text) else text


def _exact_value(text: str) -> Decimal | None:
    text = {"false": "0", "true": "1"}.get(text.lower(), text)
    with suppress(InvalidOperation):
        if "_" not in text and not (value := Decimal(text)).is_nan():
            return value
    return None
