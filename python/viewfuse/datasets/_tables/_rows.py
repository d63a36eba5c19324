"""Cut text into rows, check their widths, and keep them for pandas to parse."""

import csv
import re
import weakref
from array import array
from collections.abc import Iterable, Iterator
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._labels import LARGEST_EXACT
from .._limits import check_size
from .._options import Options
from ._header import is_comment
from ._table import BLANKS, is_number, to_number

Record = tuple[int, str, int]  # the number of a row's first line, its text, and its count of cells

_BLOCK_CELLS, _FEWEST_BLOCK_ROWS, _TEXT_IN_MEMORY = 2**18, 64, 2**24
_DIGITS_READ = 17  # by pandas


class Layout(NamedTuple):
    sep: str
    decimal: str
    width: int
    numeric: list[int]  # the columns in which the last row of the sample has numbers


def records_of(lines: Iterable[str], sep: str) -> Iterator[Record]:
    numbered = enumerate((" ".join(ln.split()) + "\n" for ln in lines) if sep == " " else lines, 1)

    def continued(taken: list[str]) -> Iterator[str]:
        yield taken[0]
        for _, line in numbered:
            taken.append(line)
            yield line
        raise csv.Error("a quote is never closed")

    for number, line in numbered:
        if line.startswith("#q2:"):  # QIIME 2's types of the columns
            continue
        if '"' not in line:
            yield number, line, line.count(sep) + 1
            continue
        try:
            cells = next(
                csv.reader(continued(taken := [line]), delimiter=sep, skipinitialspace=True)
            )
            if len(taken) > 1:
                next(csv.reader(taken, delimiter=sep, skipinitialspace=True, strict=True))
        except csv.Error as error:
            raise ValueError(f"Line {number} opens a quote that is amiss ({error}).") from error
        yield number, "".join(taken), len(cells)


def cells_of(text: str, sep: str) -> list[str]:
    rows = csv.reader([text], delimiter=sep, skipinitialspace=True)
    return [cell.strip() for cell in (next(rows) if '"' in text else text.split(sep))]


class Body:
    """The rows of data as text, in memory or in a temporary file."""

    def __init__(self, records: Iterable[Record], layout: Layout, options: Options, noun: str):
        self.layout, self.options, self.noun = layout, options, noun
        self.lines, self.blank_rows = array("i"), array("i")  # blank: the count of rows before it
        self.longest_padded, self.has_tiny = 0, False
        self.file = SpooledTemporaryFile(_TEXT_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        sep, mark, rows = re.escape(layout.sep), re.escape(layout.decimal), self._checked(records)
        # Each pattern starts with fixed text, which makes its search quick.
        padded = [rf'{at}[ "+-]*0\d[\d{mark}]*(?=[ "]*[{sep}\n])' for at in (sep, "\n")]
        tiny = rf"0{mark}000000000*[1-9]"
        while text := "".join(islice(rows, max(1, _BLOCK_CELLS // 4 // layout.width))):
            check_size(8 * layout.width * len(self.lines))
            found = (cell for pattern in padded for cell in re.findall(pattern, f"\n{text}\n"))
            self.longest_padded = max(self.longest_padded, max(map(len, found), default=0))
            self.has_tiny = self.has_tiny or bool(re.search(tiny, text))
            self.file.write(text.encode())
        if not self.lines:
            raise ValueError("It has a header but no rows of data.")

    def _checked(self, records: Iterable[Record]) -> Iterator[str]:
        sep, _, width, numeric = self.layout
        filler, n_empty_lines = f'{sep}" \t\n\xa0', 0
        # A sheet has no quotes. Without numbers to tell by, lines of prose can look like rows.
        has_prose = bool(self.options.text or self.options.known_columns) and sep in ", "
        may_have_stray_quotes = self.noun == "Line" and (bool(numeric) or not has_prose)
        for line, text, n_cells in records:
            if not text.lstrip(filler):
                if width == 1:  # an empty line is a blank cell, unless the file ends with it
                    n_empty_lines += 1
                elif n_cells >= width:
                    self.blank_rows.append(len(self.lines))
                continue
            if n_cells != width:
                cells = cells_of(text, sep)
                if is_comment(cells):
                    continue
                if n_cells < width or any(cells[width:]):
                    raise ValueError(
                        f"{self.noun} {line} has {n_cells} cells, but the table has {width} "
                        "columns. The file may be cut short, hold text that is not part of the "
                        "table, or need another sep=."
                    )
                text = as_line(cells[:width], sep)
            elif '"' in text and "\n" in text[:-1] and may_have_stray_quotes:
                self._refuse_swallowed_rows(line, text)
            if n_empty_lines:
                self.blank_rows.extend([len(self.lines)] * n_empty_lines)
                n_empty_lines = 0
            self.lines.append(line)
            yield text

    def _refuse_swallowed_rows(self, line: int, text: str) -> None:
        sep, _, width, numeric = self.layout
        rows = [row.replace('"', "").split(sep) for row in text.splitlines() if row.strip()]
        if len(rows) > 1 and all(len(row) == width for row in rows):
            cells = [row[j].strip() for row in rows for j in numeric]
            if width > 1 and all(is_number(cell) or cell in BLANKS for cell in cells):
                raise ValueError(
                    f"Line {line} opens a quote that swallows {len(rows) - 1} rows. Remove the "
                    "stray quotes." + " If the cell is prose, name it in text=." * (not numeric)
                )

    def _parse(self, **options: Any) -> Any:
        self.file.seek(0)
        n_rows = max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // self.layout.width)
        shape = {"header": None, "skipinitialspace": True, "skip_blank_lines": False}
        with pd.read_csv(
            self.file, sep=self.layout.sep, chunksize=n_rows, low_memory=False, **shape, **options
        ) as blocks:
            yield from blocks

    def numbers(self, out: np.ndarray, *, every_cell: bool) -> np.ndarray:
        """Fill `out`, and flag the cells that need a look at their text.

        Without `every_cell`, a word leaves the whole block of its column flagged.
        """
        is_odd, start, decimal = np.zeros(out.shape, dtype=bool), 0, self.layout.decimal
        for block in self._parse(
            na_values=[*BLANKS, *(v for v in self.options.na_values if not is_number(v))],
            keep_default_na=False,
            decimal=decimal,
        ):
            rows = slice(start, start := start + len(block))
            is_read = np.array([dtype.kind in "biuf" for dtype in block.dtypes])
            out[rows, is_read] = block.loc[:, is_read].to_numpy(float)
            out[rows, ~is_read], is_odd[rows, ~is_read] = np.nan, True
            if every_cell and not is_read.all():
                codes, distinct = pd.factorize(block.loc[:, ~is_read].to_numpy(object).ravel())
                values = np.array([*(to_number(str(c), decimal) for c in distinct), np.nan])
                out[rows, ~is_read] = values = values[codes].reshape(len(block), -1)
                is_odd[rows, ~is_read] = np.isnan(values) & (codes >= 0).reshape(values.shape)
        return is_odd

    def text(self, **which: Any) -> np.ndarray:
        """The cells of some `usecols`, or of the rows that `skiprows` leaves."""
        blocks = []
        for block in self._parse(dtype=object, na_filter=False, **which):
            codes, distinct = pd.factorize(block.to_numpy(object).ravel())
            stripped = np.array(list(map(str.strip, distinct)), dtype=object)
            blocks.append(stripped[codes].reshape(block.shape))
        return np.concatenate(blocks)

    def may_have_lost_digits(self, numbers: np.ndarray) -> np.ndarray:
        """By column. 042 and 42 merge, as long integers do, and pandas counts leading zeros."""
        largest = np.fmax(np.fmax.reduce(numbers), -np.fmin.reduce(numbers))
        is_suspect = (largest >= LARGEST_EXACT) | (self.longest_padded > _DIGITS_READ)
        if self.longest_padded:
            is_suspect |= ~(np.modf(numbers[:100])[0] > 0).any(axis=0)
        if self.has_tiny:
            is_suspect |= np.fmin.reduce(np.abs(numbers)) < 1e-8
        return is_suspect


def as_line(cells: Iterable[str], sep: str = ",") -> str:
    quoted = (
        '"{}"'.format(c.replace('"', '""')) if sep in c or '"' in c or "\n" in c or "\r" in c else c
        for c in cells
    )
    return sep.join(quoted) + "\n"
