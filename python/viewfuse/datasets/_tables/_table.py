"""A parsed table, before its columns have roles."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from ..._data.columns import Columns
from ..._data.names import Selector, select
from ..._data.views import Matrix
from .._dataset import View
from .._labels import LARGEST_EXACT, is_binary, is_whole, looks_like_classes
from .._options import Options

BLANKS = {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"}
BLANKS |= {f"[Not {word}]" for word in ("Available", "Applicable", "Evaluated", "Reported")}
BLANKS |= {"[Unknown]", "[Pending]", "[Discrepancy]"}  # these seven are TCGA's
MOST_LEVELS = 1000

_SHEET_ERRORS = {"#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
_FEW_LEVELS = 20
# Anything that a person would read as a number, whether or not we do. 25.01.2024 is a date.
_NUMBER_LIKE = re.compile(
    r"(?!\d\d?\.\d\d?\.\d{2,4}$)[(+\-\u2212$€£]*[.,]?\d(?:[ \xa0\u202f.,']?\d)*+\.?"
    r"(?:[eE][+-]?\d+)?[)\-%]?"
)
_NUMBER_OR_TRUTH = re.compile(f"{_NUMBER_LIKE.pattern}|(?i:true|false)")
_SPELLINGS = {
    ".": str.maketrans({"\u2212": "-", "_": "!"}),
    ",": str.maketrans({"\u2212": "-", "_": "!", ",": ".", ".": "!"}),
}


def is_number(cell: str) -> bool:
    return _NUMBER_LIKE.fullmatch(cell) is not None


def to_number(cell: str, decimal: str = ".") -> float:
    """NaN for anything but a plain number, true or false."""
    try:
        return float(cell.translate(_SPELLINGS[decimal]))
    except ValueError:
        return {"true": 1.0, "false": 0.0}.get(cell.lower(), np.nan)


@dataclass(eq=False, kw_only=True)
class Table:
    names: list[str]  # positions as text, if the file has no header
    numbers: Matrix  # (rows, columns), dense or CSC: NaN for blanks and text, codes for nominals
    read_text: Callable[[list[int]], Iterable[np.ndarray]]  # these columns' cells as written
    options: Options
    has_header: bool = True
    name_row: Callable[[int], str] = lambda row: f"Row {row + 1}"  # for a message
    text: set[int] = field(default_factory=set)  # the columns that hold words or codes
    spoilt: dict[int, int] = field(default_factory=dict)  # a column of numbers: its first bad row
    nominal: dict[int, list[str]] = field(default_factory=dict)  # the declared values
    lists: set[int] = field(default_factory=set)  # the columns whose cells are typed as lists
    declared_id: int | None = None
    declared_labels: list[int] | None = None
    blank_rows: Sequence[int] = ()  # how many rows come before each blank one
    may_lack_a_column: bool = False  # rows end in a separator, and no header says why
    left_out: Sequence[str] = ()  # what described the features of a transposed table
    # Some formats keep a matrix of features apart from the columns that describe the samples.
    holds: Literal["anything", "features", "annotations"] = "anything"
    keys: Sequence[str] = ()  # what such a matrix is called; first, the name for its view
    row_ids: np.ndarray | None = None  # ids that are not a column
    _written: dict[int, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.numbers.shape[0]

    def select(self, selector: Selector) -> list[int]:
        is_key = isinstance(selector, str) and selector in self.keys
        return list(range(len(self.names))) if is_key else select(self.names, selector)

    def fetch(self, columns: Iterable[int]) -> None:
        """Read the text of many columns in one pass."""
        if new := sorted(set(columns) - self._written.keys()):
            self._written.update(zip(new, self.read_text(new), strict=True))

    def written(self, j: int) -> np.ndarray:
        self.fetch([j])
        return self._written[j]

    def settle(self, columns: Collection[int], decimal: str = ".", *, typed: bool = False) -> None:
        """Tell from their text which of these columns hold words, numbers, or spoilt numbers.

        Digits are codes if the format has `typed` them as text, or if floats would merge them.
        """
        self.fetch(columns)
        blanks = BLANKS | self.options.na_values
        for j in columns:
            codes, distinct = pd.factorize(self.written(j))
            is_filled = np.array([cell not in blanks for cell in distinct])
            is_numeric = is_filled & np.array(list(map(_NUMBER_OR_TRUTH.fullmatch, distinct)), bool)
            values = np.full(len(distinct), np.nan)
            values[is_numeric] = [to_number(cell, decimal) for cell in distinct[is_numeric]]
            digits = [cell for cell in distinct[is_numeric] if cell.lstrip("-").isdecimal()]
            are_codes = len(set(map(to_number, digits))) < len(set(digits) - {"-0"})
            are_codes |= typed and 0 < len(digits) == is_numeric.sum()
            # Many words are still gaps among measurements if they are few in kind, as "<LOD" is.
            are_measured = is_numeric.sum() > 2 or (np.modf(values)[0] > 0).any()
            are_gaps = are_measured and 2 * is_numeric.sum() >= is_filled.sum()
            is_mostly_words = 2 * is_numeric[codes].sum() < is_filled[codes].sum()
            if are_codes or (is_mostly_words and not are_gaps):
                self.text.add(j)
                values[:] = np.nan
            elif (is_bad := is_filled & np.isnan(values)).any():
                self.spoilt[j] = int(is_bad[codes].argmax())
            self.numbers[:, j] = values[codes]

    def column(self, j: int) -> np.ndarray:
        is_sparse = sparse.issparse(self.numbers)
        values = self.numbers[:, [j]].toarray().ravel() if is_sparse else self.numbers[:, j].copy()
        return self.options.blanked(values)

    def cells(self, j: int) -> np.ndarray:
        """The column as written, with NaN for its blanks."""
        blanks = {"", "?"} if self.options.keep_na or j in self.nominal else BLANKS - {"None"}
        blanks = blanks | self.options.na_values
        if self.is_numeric(j) and not self.options.keep_na:
            return np.where(np.isnan(self.column(j)), np.nan, self.written(j))
        codes, distinct = pd.factorize(self.written(j))
        for error in _SHEET_ERRORS.intersection(distinct) - blanks:
            raise self.not_a_number(j, int(np.argmax(self.written(j) == error)))
        is_blank = np.array([cell in blanks for cell in distinct])
        if len(self.options.na_numbers):
            is_blank |= np.isin(list(map(to_number, distinct)), self.options.na_numbers)
        return np.where(is_blank, np.nan, distinct)[codes]

    def distinct(self, j: int) -> np.ndarray:
        """A column's values, without blanks. Numbers are sorted."""
        if j in self.text or j in self.spoilt:
            values = pd.unique(self.cells(j))
        elif sparse.issparse(self.numbers):
            stored = self.numbers.data[slice(*self.numbers.indptr[j : j + 2])]
            values = np.unique(np.append(stored, [0] * (len(stored) < len(self))))
        else:
            values = np.unique(self.column(j))
        return values[values == values]

    def is_numeric(self, j: int) -> bool:
        return j not in self.text and j not in self.spoilt and j not in self.nominal

    def is_binary(self, j: int) -> bool:
        return self.is_numeric(j) and is_binary(self.distinct(j))

    def is_whole(self, j: int) -> bool:
        return self.is_numeric(j) and is_whole(self.distinct(j))

    def is_unique(self, j: int) -> bool:
        is_exact = self.is_numeric(j) and not len(self.options.na_numbers)
        if is_exact and np.abs(values := self.distinct(j)).max(initial=0) < LARGEST_EXACT:
            return len(values) == len(self)
        return len(set(self.written(j)) - {""}) == len(self)

    def could_be_classes(self, j: int) -> bool:
        if j in self.text:
            return len(self.distinct(j)) < np.sum(pd.notna(self.cells(j)))
        return j in self.nominal or (
            j not in self.spoilt and looks_like_classes(self.distinct(j), len(self))
        )

    def view(self, name: str, columns: Sequence[int], words: Collection[int] = ()) -> View:
        """`words` are kept as written, and have no indicators."""
        for j in sorted(self.spoilt.keys() & set(columns) - set(words)):
            raise self.not_a_number(j, self.spoilt[j])
        for j in sorted(self.lists.intersection(columns)):
            raise ValueError(
                f"The column {self.names[j]!r} holds lists. Give each item a column of its own, "
                "name it in labels=, or leave it out with views=."
            )
        kinds = {*self.text, *self.nominal, *words}
        others = {at: j for at, j in enumerate(columns) if j in kinds}
        self.fetch(others.values())
        if sparse.issparse(self.numbers):
            numbers = self.numbers[:, columns]
            numbers.data[np.repeat([j in kinds for j in columns], np.diff(numbers.indptr))] = 0
            numbers = self.options.blanked(numbers.tocsr())
        else:
            numbers = self.options.blanked(self.numbers[np.ix_(range(len(self)), columns)])
            numbers[:, list(others)] = 0
        if np.isinf(numbers.data if sparse.issparse(numbers) else numbers).any():
            rows, places = (abs(numbers) == np.inf).nonzero()
            raise self.not_a_number(columns[places[0]], rows[0])

        cells = {at: self.cells(j) for at, j in others.items()}
        levels = {
            at: self.nominal.get(j) or ([] if j in words else self._levels(j))
            for at, j in others.items()
            if not self.is_numeric(j)
        }
        names = [self.names[j] for j in columns] if self.has_header else None
        return View(name, Columns(numbers, names, cells), levels)

    def _levels(self, j: int) -> list[str]:
        values = sorted(self.distinct(j))
        return values if len(values) <= np.clip(len(self) / 2, _FEW_LEVELS, MOST_LEVELS) else []

    def place(self, row: int, j: int) -> str:
        return f"{self.name_row(int(row))}, column {self.names[j]!r},"

    def not_a_number(self, j: int, row: int) -> ValueError:
        cell = self.written(j)[row][:80]
        problem = "a spreadsheet's error" if cell in _SHEET_ERRORS else "not a plain number"
        advice = f"If it marks a blank, pass na_values={cell!r}. Or correct it"
        if re.fullmatch(r"-?\d+([\s.,']\d+)+", cell):
            advice = "Save the file with one kind of decimal mark and no thousands separators"
        return ValueError(
            f"{self.place(row, j)} holds {cell!r}, which is {problem}. {advice}, name the column "
            "in categorical=, or leave it out with views=."
        )


def numbers_as_text(values: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return np.array([*(str(v).removesuffix(".0") for v in distinct.tolist()), ""], object)[codes]
