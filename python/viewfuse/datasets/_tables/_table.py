"""A parsed table, before its columns have roles."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from ..._data.names import Selector, select
from ..._data.views import Matrix
from .._dataset import WordColumn
from .._labels import is_binary, is_whole, looks_like_classes
from .._limits import check_size

BLANKS = {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"}
BLANKS |= {f"[Not {word}]" for word in ("Available", "Applicable", "Evaluated", "Reported")}
BLANKS |= {"[Unknown]", "[Pending]", "[Discrepancy]"}  # these seven are TCGA's

Feature: TypeAlias = tuple[int, str | None]  # a column, and the nominal value that it indicates
AS_WRITTEN = ""  # in place of a value: the column has no indicators, and is kept only as text
_DIGITS_WITH_MARKS = re.compile(r"-?\d+([\s.,']\d+)+")
_FEW_VALUES, MOST_INDICATORS = 20, 1000


@dataclass(eq=False, kw_only=True)
class Table:
    names: list[str]  # positions as text, if the file has no header
    has_header: bool
    numbers: Matrix  # (rows, columns), dense or CSC: NaN for blanks and text, codes for nominals
    written: Callable[[int], np.ndarray]  # a column's cells as text
    text: set[int]  # the columns that hold words
    name_row: Callable[[int], str] = lambda row: f"Row {row + 1}"  # for a message
    first_bad_row: dict[int, int] = field(default_factory=dict)  # of a mostly numeric column
    nominal: dict[int, list[str]] = field(default_factory=dict)  # the declared values
    declared_labels: list[int] | None = None
    blank_rows: tuple[int, ...] = ()  # how many rows come before each blank one
    may_lack_a_column: bool = False  # rows end in a separator, and no header says why
    lists: set[int] = field(default_factory=set)  # the columns whose cells are typed as lists
    is_transposed: bool = False
    keep_na: bool = False
    # Some formats keep a matrix of features apart from the columns that describe the samples.
    holds: Literal["anything", "features", "annotations"] = "anything"
    keys: Sequence[str] = ()  # what such a matrix is called
    modality: str | None = None  # its shortest name, in a MuData file
    row_ids: np.ndarray | None = None  # ids that are not a column

    def __len__(self) -> int:
        return self.numbers.shape[0]

    def select(self, selector: Selector) -> list[int]:
        is_key = isinstance(selector, str) and selector in (*self.keys, self.modality)
        return list(range(len(self.names))) if is_key else select(self.names, selector)

    def numbers_as_text(self, j: int) -> np.ndarray:
        return np.array(["" if np.isnan(v) else f"{v:.15g}" for v in self.column(j)], dtype=object)

    def blanks(self, j: int) -> set[str]:
        """The cells that count as blank among words."""
        if j in self.nominal:
            return {""}
        return {"", "?"} if self.keep_na else BLANKS - {"None"}

    def column(self, j: int) -> np.ndarray:
        if sparse.issparse(self.numbers):
            return self.numbers[:, [j]].toarray().ravel()
        return self.numbers[:, j]

    def distinct(self, j: int) -> np.ndarray:
        """A column's sorted values, without blanks."""
        if sparse.issparse(self.numbers):
            stored = self.numbers.data[slice(*self.numbers.indptr[j : j + 2])]
            values = np.unique(np.append(stored, [0] * (len(stored) < len(self))))
        else:
            values = np.unique(self.numbers[:, j])
        return values[: values.searchsorted(np.nan)]

    def is_blank(self, j: int) -> bool:
        return j not in self.text and j not in self.first_bad_row and not len(self.distinct(j))

    def is_binary(self, j: int) -> bool:
        if j in self.nominal or j in self.text or j in self.first_bad_row:
            return False
        return is_binary(self.distinct(j))

    def is_categorical(self, j: int) -> bool:
        if j in self.text:
            return len(set(self.written(j))) < len(self)
        return j in self.nominal or looks_like_classes(self.distinct(j), len(self))

    def count_values(self, j: int) -> int:
        """How many different values a column has, without blanks."""
        if j in self.text or j in self.first_bad_row:
            return len(set(self.written(j)) - BLANKS)
        values = self.distinct(j)
        if np.abs(values).max(initial=0) >= 2**53:  # ids this long can round to the same float
            return max(len(values), len(set(self.written(j)) - BLANKS))
        return len(values)

    def is_unique(self, j: int) -> bool:
        if j in self.text or j in self.first_bad_row:
            return len(set(self.written(j))) == len(self)
        return self.count_values(j) == len(self)

    def is_whole(self, j: int) -> bool:
        return j not in self.text and is_whole(self.distinct(j))

    def features_of(self, columns: Sequence[int], words: Collection[int] = ()) -> list[Feature]:
        """A column of categories gives an indicator for each value; one if it has only two."""
        return [
            (j, value)
            for j in columns
            for values in [self._values(j, j in words)]
            for value in (values[1:] if len(values) == 2 else values)
        ]

    def _values(self, j: int, as_written: bool) -> Sequence[str | None]:
        if as_written and (j in self.text or j in self.first_bad_row):
            return [AS_WRITTEN]
        if j not in self.text:
            return self.nominal.get(j, [None])
        values = sorted(set(self.written(j)) - self.blanks(j))
        repeats = 0 < len(values) <= np.clip(len(self) / 2, _FEW_VALUES, MOST_INDICATORS)
        return values if repeats else [AS_WRITTEN]

    def word_columns(self, features: Sequence[Feature]) -> dict[int, WordColumn]:
        runs = [(j, [value for _, value in run]) for j, run in groupby(features, itemgetter(0))]
        return {
            position: WordColumn(self.names[j], self._cells(j), self._levels(j, values))
            for position, (j, values) in enumerate(runs)
            if values != [None]
        }

    def _levels(self, j: int, indicated: Sequence[str | None]) -> list[str]:
        return [] if indicated == [AS_WRITTEN] else list(filter(None, self._values(j, False)))

    def _cells(self, j: int) -> np.ndarray:
        return _with_nan(self.written(j), self.blanks(j))

    def feature_name(self, feature: Feature) -> str:
        j, value = feature
        return self.names[j] if value is None else f"{self.names[j]}={value}"

    def matrix(self, features: Sequence[Feature]) -> Matrix:
        """(rows, features), dense or CSR, without the columns that are kept only as text."""
        features = [(j, value) for j, value in features if value != AS_WRITTEN]
        for j, value in features:
            if value is None and (j in self.text or j in self.first_bad_row or j in self.nominal):
                raise self._not_a_number(j)
        is_sparse = sparse.issparse(self.numbers)
        indicators = [i for i, (_, value) in enumerate(features) if value is not None]
        check_size(8 * len(self) * len(indicators if is_sparse else features))
        columns = np.array([j for j, _ in features], dtype=np.intp)
        # Unlike [:, columns], np.ix_ gives a dense matrix in row order.
        where = np.s_[:, columns] if is_sparse else np.ix_(np.arange(len(self)), columns)
        matrix: Matrix = self.numbers[where]
        if indicators:
            block = self._indicators([features[i] for i in indicators])
            matrix = replace_columns(matrix, indicators, block)
        if np.isinf(matrix.data if is_sparse else matrix).any():
            j = next(j for j, _ in features if np.isinf(self.column(j)).any())
            raise ValueError(f"{self.place(np.isinf(self.column(j)).argmax(), j)} is infinite.")
        return matrix.tocsr() if is_sparse else matrix

    def ids(self, j: int) -> np.ndarray:
        cells = self.written(j)
        if not cells.all():
            raise ValueError(f"{self.place((cells == '').argmax(), j)} has no id.")
        return cells

    def groups(self, j: int) -> np.ndarray:
        return _with_nan(self.written(j), {"", "?"})

    def place(self, row: int | np.integer, j: int) -> str:
        return f"{self.name_row(int(row))}, column {self.names[j]!r},"

    def _not_a_number(self, j: int) -> ValueError:
        row = self.first_bad_row.get(j, 0)
        cell = self.written(j)[row]
        problem = f"{self.place(row, j)} holds {cell!r}, which is not a plain number."
        if _DIGITS_WITH_MARKS.fullmatch(cell):
            return ValueError(
                f"{problem} Save the file with one kind of decimal mark, and without thousands "
                "separators. If the column holds codes, name it in categorical=."
            )
        return ValueError(
            f"{problem} Correct or empty the cell, name the column in categorical=, or leave it "
            "out with views=."
        )

    def _indicators(self, features: Sequence[Feature]) -> np.ndarray:
        cells = {j: self._cells(j) for j in {j for j, _ in features}}
        blank = {j: column != column for j, column in cells.items()}
        return np.column_stack([np.where(blank[j], np.nan, cells[j] == v) for j, v in features])


def _with_nan(cells: np.ndarray, blanks: set[str]) -> np.ndarray:
    return np.array([np.nan if cell in blanks else cell for cell in cells], dtype=object)


def replace_columns(matrix: Matrix, columns: list[int], block: np.ndarray) -> Matrix:
    """In place if the matrix is dense."""
    if not sparse.issparse(matrix):
        matrix[:, columns] = block
        return matrix
    order = np.arange(matrix.shape[1])
    order[columns] = len(order) + np.arange(len(columns))
    return sparse.hstack([matrix, sparse.csc_array(block)], format="csc", dtype=float)[:, order]
