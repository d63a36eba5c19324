"""A parsed CSV or ARFF file, before its columns have roles."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import TypeAlias

import numpy as np
from scipy import sparse

from ..._messages import listing
from .._dataset import Matrix, WordColumn
from .._labels import classes_from_text, is_binary, is_whole, looks_like_classes
from .._limits import check_size

BLANKS = {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"}
# Anything that a person would read as a number, whether or not we do.
NUMBER_LIKE = re.compile(r"[(+\-\u2212$€£]*[.,]?\d([ \xa0\u202f.,']?\d)*\.?([eE][+-]?\d+)?[)\-%]?")

Feature: TypeAlias = tuple[int, str | None]  # a column, and the nominal value that it indicates
AS_WRITTEN = ""  # in place of a value: the column has no indicators, and is kept only as text
_FEW_VALUES, _MOST_INDICATORS = 20, 1000


@dataclass(eq=False, kw_only=True)
class Table:
    names: list[str]  # positions as text, if the file has no header
    has_header: bool
    numbers: Matrix  # (rows, columns), dense or CSC: NaN for blanks and text, codes for nominals
    lines: np.ndarray  # each row's line in the file
    written: Callable[[int], np.ndarray]  # a column's cells as text
    text: set[int]  # the columns that hold words
    first_bad_row: dict[int, int] = field(
        default_factory=dict
    )  # a numeric column's first other cell
    nominal: dict[int, list[str]] = field(default_factory=dict)  # the declared values
    declared_labels: list[int] | None = None
    blank_rows: tuple[int, ...] = ()  # how many rows come before each blank one
    may_lack_a_column: bool = False  # rows end in a separator, and no header says why

    def __len__(self) -> int:
        return len(self.lines)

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
        return values[~np.isnan(values)]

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

    def is_unique(self, j: int) -> bool:
        if j in self.text or j in self.first_bad_row:
            return len(set(self.written(j))) == len(self)
        return len(self.distinct(j)) == len(self)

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
        values = sorted(set(self.written(j)) - BLANKS)
        repeats = 0 < len(values) <= np.clip(len(self) / 2, _FEW_VALUES, _MOST_INDICATORS)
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
        blanks = {""} if j in self.nominal else BLANKS
        return np.array([np.nan if c in blanks else c for c in self.written(j)], dtype=object)

    def feature_name(self, feature: Feature) -> str:
        j, value = feature
        return self.names[j] if value is None else f"{self.names[j]}={value}"

    def matrix(self, features: Sequence[Feature]) -> Matrix:
        """(rows, features), dense or CSR, without the columns that are kept only as text."""
        features = [(j, value) for j, value in features if value != AS_WRITTEN]
        for j, value in features:
            if value is None and (j in self.text or j in self.first_bad_row or j in self.nominal):
                row = self.first_bad_row.get(j, 0)
                raise ValueError(
                    f"{self.place(row, j)} holds {self.written(j)[row]!r}, which is not a plain "
                    "number. Correct or empty the cell, or leave the column out with views=."
                )
        is_sparse = sparse.issparse(self.numbers)
        indicators = [i for i, (_, value) in enumerate(features) if value is not None]
        check_size(8 * len(self) * len(indicators if is_sparse else features))
        matrix = self.numbers[:, [j for j, _ in features]]
        if indicators:
            block = self._indicators([features[i] for i in indicators])
            matrix = replace_columns(matrix, indicators, block)
        if np.isinf(matrix.data if is_sparse else matrix).any():
            j = next(j for j, _ in features if np.isinf(self.column(j)).any())
            raise ValueError(f"{self.place(np.isinf(self.column(j)).argmax(), j)} is infinite.")
        return matrix.tocsr() if is_sparse else np.ascontiguousarray(matrix)

    def labels(self, columns: Sequence[int]) -> np.ndarray | None:
        """(rows,) classes from one column, or 0/1 indicators from several. None if all blank."""
        if all(map(self.is_blank, columns)):
            return None
        if len(columns) > 1:
            return np.column_stack([self._flags(j) for j in columns])
        (j,) = columns
        cells = self.written(j)
        if j in self.text:  # where "None" and "NA" can be classes
            self._refuse_blanks(j, (cells == "") | (cells == "?"))
        else:
            self._refuse_blanks(j, np.array([cell in BLANKS for cell in cells]))
        return classes_from_text(cells)

    def ids(self, j: int) -> np.ndarray:
        cells = self.written(j)
        if not cells.all():
            raise ValueError(f"{self.place((cells == '').argmax(), j)} has no id.")
        return cells

    def place(self, row: int | np.integer, j: int) -> str:
        return f"Line {self.lines[row]}, column {self.names[j]!r},"

    def _indicators(self, features: Sequence[Feature]) -> np.ndarray:
        cells = {j: self._cells(j) for j in {j for j, _ in features}}
        blank = {j: column != column for j, column in cells.items()}
        return np.column_stack([np.where(blank[j], np.nan, cells[j] == v) for j, v in features])

    def _flags(self, j: int) -> np.ndarray:
        if self.is_binary(j):
            self._refuse_blanks(j, np.isnan(self.column(j)))
            return (self.column(j) == 1).astype(np.int8)
        cells = np.char.lower(self.written(j).astype(str))
        if not set(cells) <= {"yes", "no", "true", "false"}:
            raise ValueError(
                f"Each of several label columns must hold 0/1, -1/+1 or yes/no, but "
                f"{self.names[j]!r} holds {listing(np.unique(cells), 4)}. Choose with labels=."
            )
        return np.isin(cells, ["yes", "true"]).astype(np.int8)

    def _refuse_blanks(self, j: int, blank: np.ndarray) -> None:
        if blank.any():
            raise ValueError(
                f"{self.place(blank.argmax(), j)} has no label. Complete or remove the row, "
                "or pass labels=False to read the file without labels."
            )


def replace_columns(matrix: Matrix, columns: list[int], block: np.ndarray) -> Matrix:
    """In place if the matrix is dense."""
    if not sparse.issparse(matrix):
        matrix[:, columns] = block
        return matrix
    order = np.arange(matrix.shape[1])
    order[columns] = len(order) + np.arange(len(columns))
    return sparse.hstack([matrix, sparse.csc_array(block)], format="csc", dtype=float)[:, order]
