"""Make a Table from rows of cells, as people lay them out in a text file or a spreadsheet.

The rows are read in blocks, so that only the table itself stays in memory. They are read again
for the text of a column that the first pass did not keep.
"""

import csv
import io
import mmap
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, pairwise, takewhile
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..._common.messages import listing, warn
from .._limits import check_size
from .._meanings import means_features, means_id, means_labels
from ._table import BLANKS, Table

Row: TypeAlias = tuple[int, list[str]]  # the number of its first line, and its cells
Rows: TypeAlias = Callable[[], Iterable[Row]]  # each call starts again

# Anything that a person would read as a number, whether or not we do.
_NUMBER_LIKE = re.compile(r"[(+\-\u2212$€£]*[.,]?\d([ \xa0\u202f.,']?\d)*\.?([eE][+-]?\d+)?[)\-%]?")
_DATE = re.compile(r"\d\d?\.\d\d?\.\d{2,4}")
_MAY_MARK_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_WHOLE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.000")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)
_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS = 100, 12
_BLOCK_CELLS = 2**14
_WIDE = 32  # with this many columns, the text of two takes less memory than the numbers


def is_number(cell: str) -> bool:
    return bool(_NUMBER_LIKE.fullmatch(cell)) and not _DATE.fullmatch(cell)


def table_of_rows(rows: Rows, row_noun: str = "Line", *, is_transposed: bool = False) -> Table:
    sample, width = _sample(rows)
    header, skipped = _find_header([cells for _, cells in sample], width)
    is_numbered = is_transposed and not skipped and _numbers_features([row for _, row in sample])
    if is_numbered:
        header, skipped = sample[0][1], 1
    if skipped == len(sample):
        raise ValueError("It has a header but no rows of data.")
    width = len(header or ()) or width
    if header:
        _refuse_units(sample[skipped:], width, row_noun)
    first_line = sample[skipped - 1][0] + 1 if skipped else 1
    del sample
    body = _Body(rows, first_line, width, row_noun)
    numbers, text, first_bad_row = _read_cells(body)

    names, kept = header or [""] * width, width
    while kept > 1 and not names[kept - 1] and kept - 1 not in {*text, *first_bad_row}:
        if not np.isnan(numbers[:, kept - 1]).all():
            break
        kept -= 1  # a separator at the end of every row
    has_header = is_numbered or not all(name.isdecimal() or not name for name in names[:kept])
    return Table(
        names=names[:kept] if has_header else [str(j) for j in range(kept)],
        has_header=has_header,
        numbers=numbers[:, :kept],
        name_row=body.name_row,
        written=body.written,
        text=text,
        first_bad_row=first_bad_row,
        blank_rows=tuple(body.blank_rows),
        may_lack_a_column=header is None and kept < width,
        is_transposed=is_transposed,
    )


def transposed(rows: Rows) -> Rows:
    """Each column as a row, without the titles and comments above the table."""
    sample, width = _sample(rows)
    header, skipped = None, 0
    with suppress(ValueError):  # samples may well be named by numbers
        header, skipped = _find_header([cells for _, cells in sample], width)
    first_line, first = sample[skipped - 1 if header else skipped]
    del sample
    head = [""] * (width - len(first)) + first[:width]  # R leaves out the first name
    # The text can be several times the size of the numbers, so it waits on disk: for each block
    # of rows, one piece per column.
    bounds = []
    with tempfile.TemporaryFile() as file:
        body = _Body(rows, first_line + 1, width, "Line")
        for block in chain([np.array([head], dtype=object)], body.blocks(fewest_rows=16)):
            pieces = ["\0".join([*cells, ""]).encode() for cells in block.T]
            bounds.append(np.cumsum([file.tell(), *map(len, pieces)]))
            file.writelines(pieces)
        file.flush()
        text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    last_name = block[-1, 0].strip()
    if _TOTAL.fullmatch(last_name) and "total" in last_name.lower():  # a mean may be a feature
        raise ValueError(f"The last row is a {last_name!r} row. Remove it.")

    def column(j: int) -> list[str]:
        return b"".join(text[at[j] : at[j + 1]] for at in bounds).decode().split("\0")[:-1]

    return lambda: enumerate(map(column, range(width)), 1)


class _Body:
    """The rows below the header, each checked for its width."""

    def __init__(self, rows: Rows, first_line: int, width: int, row_noun: str) -> None:
        self.rows, self.first_line, self.width, self.row_noun = rows, first_line, width, row_noun
        self.blank_rows: list[int] = []  # how many filled rows come before each
        self.kept: dict[int, np.ndarray] = {}  # the text of some columns

    def filled(self) -> Iterator[Row]:
        width, count, blank_rows, empty_lines = self.width, 0, [], 0
        for line, cells in self.rows():
            if line < self.first_line:
                continue
            if not any(map(str.strip, cells)):
                if len(cells) >= width:
                    blank_rows.append(count)
                elif width == 1:  # an empty line is a blank cell, unless the file ends with it
                    empty_lines += 1
                continue
            if len(cells) < width or any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"{self.row_noun} {line} has {len(cells)} cells, but the table has {width} "
                    "columns. The file may be cut short, hold text that is not part of the table, "
                    "or need another sep=."
                )
            if empty_lines:
                blank_rows, empty_lines = blank_rows + [count] * empty_lines, 0
            count += 1
            yield line, cells if len(cells) == width else cells[:width]
        self.blank_rows = blank_rows

    def blocks(self, fewest_rows: int = 1) -> Iterator[np.ndarray]:
        rows, step = self.filled(), max(fewest_rows, _BLOCK_CELLS // self.width)
        while block := [cells for _, cells in islice(rows, step)]:
            yield np.array(block, dtype=object)

    def name_row(self, row: int) -> str:
        return f"{self.row_noun} {next(islice(self.filled(), row, None))[0]}"

    def written(self, j: int) -> np.ndarray:
        self.keep([j])
        return self.kept[j]

    def keep(self, columns: Iterable[int]) -> None:
        if new := [j for j in columns if j not in self.kept]:
            cells = np.concatenate([_text(block[:, new]) for block in self.blocks()])
            self.kept.update(zip(new, cells.T, strict=True))


def _sample(rows: Rows) -> tuple[list[Row], int]:
    """The first rows that are not blank, and the width that most of them have."""
    sample: list[Row] = []
    n_cells = 0
    for line, cells in islice((row for row in rows() if any(map(str.strip, row[1]))), _SAMPLE_ROWS):
        sample.append((line, [cell.strip() for cell in cells]))
        n_cells += len(cells)
        if n_cells > max(4 * _BLOCK_CELLS, _FEWEST_SAMPLE_ROWS * len(cells)):
            break
    if not sample:
        raise ValueError("It has no rows of data.")
    uncommented = [row for row in sample if not _is_comment(row[1])] or sample
    return sample, Counter(len(cells) for _, cells in reversed(uncommented)).most_common(1)[0][0]


def _is_comment(row: list[str]) -> bool:
    return bool(row) and row[0].startswith("#") and row[0] not in BLANKS


def _is_title(row: list[str], width: int) -> bool:
    is_alone = sum(map(bool, row)) == 1 and not any(map(is_number, row))
    return is_alone and (width > 2 or (width == 2 and bool(row[0])))


def _is_full(row: list[str], width: int) -> bool:
    return len(row) >= width - 1 and not _is_title(row, width)


def _count_comments(sample: list[list[str]], width: int) -> int:
    """The lines that start with # above the table. Its header may be one, as in ``#OTU ID``."""
    comments = list(takewhile(_is_comment, sample))
    full = [i for i, row in enumerate(comments) if len(row) == width and _is_full(row, width)]
    if len(comments) == len(sample):
        return 0
    return full[0] if full == [len(comments) - 1] and width > 1 else len(comments)


def _find_header(sample: list[list[str]], width: int) -> tuple[list[str] | None, int]:
    """The names of the columns, if any, and how many rows come before the data."""
    start = _count_comments(sample, width)
    full = [row for row in sample[start:] if len(row) == width]
    below = full[len(full) // 2 :]
    numeric = _numeric_columns(below, width)
    numeric = numeric or [j for j in range(width) if any(is_number(row[j]) for row in below)]

    def is_data(row: list[str]) -> bool:
        return len(row) == width and 2 * sum(is_number(row[j]) for j in numeric) > len(numeric)

    def is_words(row: list[str]) -> bool:
        cells = [row[j] for j in numeric if j < len(row)] or row
        n_words = sum(not is_number(cell) and cell not in BLANKS for cell in cells)
        return _is_full(row, width) and 2 * n_words >= len(cells)

    def merit(i: int) -> tuple[bool, int]:
        """Of titles, group names and units, the header is the row that tells most columns apart."""
        return not _is_comment(sample[i]), 1 + len(set(sample[i][1:]) - {"", sample[i][0]})

    places = range(start, len(sample))
    first = next((i for i in places if is_data(sample[i])), len(sample))
    above = [i for i in range(start, first) if is_words(sample[i])]
    if above and numeric:
        at = max(above, key=merit)
    elif above and not _recurs(sample[above[0]], sample[above[0] + 1 :]):
        at = above[0]
    elif first < len(sample) and _is_numeric_header(sample[first], sample[first + 1 :]):
        at = first
    elif width == 2 and len(sample[start]) == 1 and not any(is_number(row[0]) for row in full):
        at = start  # one column beside R's row names
    else:
        has_data = (i for i in places if width == 2 or not _is_title(sample[i], width))
        return None, next(has_data, 0)
    header = sample[at]
    if len(header) == width - 1 and below:
        if not any(row[-1] for row in below):
            header = [*header, ""]
        elif len({r[0] for r in below if "." not in r[0] or not is_number(r[0])}) == len(below):
            header = ["", *header]  # R leaves the column of row names out of the header
    while len(header) > width and not header[-1]:
        header = header[:-1]
    return header, at + 1


def _refuse_units(sample: list[Row], width: int, row_noun: str) -> None:
    """Unnoticed, a row of units would be a sample, and a unit could be a class."""
    (line, first), *others = sample
    below = [cells for _, cells in others if len(cells) == width]
    numeric = [j for j in _numeric_columns(below, width) if j < len(first)]
    if len(numeric) < 2 or any(is_number(first[j]) for j in numeric):
        return
    if units := [
        cell
        for j, cell in enumerate(first[:width])
        if cell not in BLANKS and all(cells[j] != cell for cells in below)
        if j in numeric or not any(cells[j] for cells in below)
    ]:
        raise ValueError(
            f"{row_noun} {line} has no numbers, but holds {listing(units, 4)}. "
            "If it is a row of units or a second header, remove it."
        )


def _numeric_columns(rows: list[list[str]], width: int) -> list[int]:
    return [j for j in range(width) if 2 * sum(is_number(row[j]) for row in rows) > len(rows)]


def _recurs(row: list[str], below: list[list[str]]) -> bool:
    """Where every cell is text, a first row whose words come again in their columns is data."""
    pairs = (zip(row, other, strict=True) for other in below if len(other) == len(row))
    return any(cell and cell == lower for cell, lower in chain.from_iterable(pairs))


def _is_numeric_header(row: list[str], below: list[list[str]]) -> bool:
    """Numbers can be names: 0, 1, 2 as pandas writes them, or any beside "id" or "class"."""
    below = [other for other in below if len(other) == len(row)]
    for j, cell in enumerate(row):
        is_role = len(cell) > 1 and (means_labels(cell) or means_id(cell))
        if is_role and all(other[j] != cell for other in below):
            return True
    columns = [j for j, cell in enumerate(row) if is_number(cell)]
    if len(columns) < 2 or not all(row[j].isdecimal() for j in columns):
        return False
    counts = [int(row[j]) for j in columns]
    restarts = [i for i, (a, b) in enumerate(pairwise(counts), 1) if b != a + 1]
    run = restarts[0] if restarts else len(counts)
    if counts[0] > 1 or run < 2 or len(restarts) > max(1, len(counts) / 3):
        return False
    if any(counts[i] != counts[0] for i in restarts):
        return False
    has_fractions = [any(re.search("[.,]", other[j]) for other in below) for j in columns]
    if run >= 5 or sum(has_fractions) >= 2 or (row[0] == "" and below):
        return True
    if run >= 3:
        raise ValueError(
            f"The first row, {','.join(row[:8])}, could be a header or data. "
            "Give the columns names that are not numbers."
        )
    return False


def _numbers_features(sample: list[list[str]]) -> bool:
    """Does the first row of a transposed table name the features, though it holds numbers?"""
    (corner, *names), *below = sample
    has_ids = all(row[0] not in BLANKS and not is_number(row[0]) for row in below)
    if means_features(corner) or (not corner and has_ids):
        return bool(below)
    if corner not in BLANKS and not is_number(corner) and len(names) > 3:
        values = pd.Index([_to_number(name, decimal_comma=False) for name in names])
        is_sorted = values.is_monotonic_increasing or values.is_monotonic_decreasing
        if values.is_unique and (is_sorted or all(map(str.isdecimal, names))):
            warn(
                f"The first column, {corner!r}, is read as a sample, but its numbers could name "
                "the features. If they do, rename it 'id'."
            )
    return False


def _read_cells(body: _Body) -> tuple[np.ndarray, set[int], dict[int, int]]:
    """The numbers, the columns of text, and the first bad row of each other column.

    A cell is odd if it is filled, but is no plain number.
    """
    parts: list[np.ndarray] = []
    kept_parts, n_rows, totals = [], 0, Counter[str]()
    n_filled, n_odd, n_words, n_decimal_commas, n_fractions = np.zeros((5, body.width), dtype=int)
    for block in body.blocks():
        check_size(8 * body.width * (n_rows := n_rows + len(block)))
        numbers = np.empty(block.shape)
        for columns in (n_odd == 0, n_odd > 0):  # apart, so that the first take the quick way
            numbers[:, columns] = _plain_numbers(block[:, columns])
        failed = np.isnan(numbers)
        kinds = np.zeros((3, *block.shape), dtype=bool)
        kinds[:, failed] = _for_each(_kind_of, block[failed]).reshape(-1, 3).T
        odd, words, decimal_commas = kinds.sum(axis=1)
        n_odd, n_words, n_filled = n_odd + odd, n_words + words, n_filled + odd + (~failed).sum(0)
        n_decimal_commas += decimal_commas
        n_fractions += (np.abs(np.modf(numbers)[0]) > 0).sum(axis=0)
        totals.update(filter(_TOTAL.fullmatch, _text(block[kinds[1]])))
        if not parts:  # words are needed as text, and so are ids and classes, often at the ends
            ends = {0, body.width - 1} if body.width >= _WIDE else set()
            kept = sorted(ends.union(np.flatnonzero(words).tolist()))
        parts.append(numbers)
        kept_parts.append(_text(block[:, kept]))
    first_cell = next(filter(None, map(str.strip, block[-1])))
    if n_rows > 2 and totals[first_cell] == 1:
        raise ValueError(f"{body.name_row(n_rows - 1)} is a {first_cell!r} row. Remove it.")
    body.kept.update(zip(kept, np.concatenate(kept_parts).T, strict=True))
    del kept_parts
    numbers = np.concatenate(parts)
    del parts

    is_text = 2 * n_words > n_filled
    numbers[:, is_text] = np.nan
    text, loose = (np.flatnonzero(flags).tolist() for flags in (is_text, (n_odd > 0) & ~is_text))
    body.keep(text)
    # Only where no number has a decimal point, and some comma cannot be one of thousands.
    decimal_comma = bool(n_decimal_commas[loose].any() and not n_fractions[n_odd == 0].any())
    first_bad_row = _read_odd_numbers(body, loose, decimal_comma, numbers) if loose else {}
    return numbers, set(text), first_bad_row


def _plain_numbers(cells: np.ndarray) -> np.ndarray:
    """NaN for any other cell. Both of pandas' ways round alike, but the first is much quicker."""
    text = "\n".join(["0", *cells.ravel().tolist(), ""])  # the 0 fixes the width
    options = {"header": None, "skip_blank_lines": False, "quoting": csv.QUOTE_NONE}
    try:
        numbers = pd.read_csv(io.StringIO(text), dtype=float, **options).to_numpy()[1:]
        numbers = numbers.reshape(cells.shape)
    except ValueError:
        numbers = pd.to_numeric(cells.ravel(), errors="coerce").reshape(cells.shape)
    if ".00000000" in text:  # pandas reads 17 digits, and counts leading zeros among them
        numbers, is_tiny = numbers.astype(float), np.abs(numbers) < 1e-8
        numbers[is_tiny] = cells[is_tiny].astype(float)
    return numbers


def _read_odd_numbers(
    body: _Body, columns: list[int], decimal_comma: bool, numbers: np.ndarray
) -> dict[int, int]:
    """Read these columns into `numbers` cell by cell, and return the first bad row of each.

    Beside decimal commas, a cell such as 32.000 is bad in any column, since it may well be 32000.
    """
    first_bad_row: dict[int, int] = {}
    start, others = 0, np.setdiff1d(np.arange(body.width), columns)
    for block in body.blocks():
        if decimal_comma and ".000" in "".join(block[:, others].ravel().tolist()):
            is_bad = _for_each(_WHOLE_THOUSANDS.fullmatch, _text(block[:, others]), bool)
            is_bad &= ~np.isnan(numbers[start : start + len(block), others])  # not among words
            for k in np.flatnonzero(is_bad.any(axis=0)):
                first_bad_row.setdefault(int(others[k]), start + int(is_bad[:, k].argmax()))
        cells = _text(block[:, columns])
        values = _for_each(lambda cell: _to_number(cell, decimal_comma), cells)
        numbers[start : start + len(block), columns] = values
        is_bad = np.isnan(values) & ~_for_each(BLANKS.__contains__, cells)
        for k in np.flatnonzero(is_bad.any(axis=0)):
            first_bad_row.setdefault(columns[k], start + int(is_bad[:, k].argmax()))
        start += len(block)
    return first_bad_row


def _for_each(function: Callable[[str], Any], cells: np.ndarray, dtype: Any = None) -> np.ndarray:
    """Call a function once per distinct cell."""
    codes, distinct = pd.factorize(cells.ravel())
    return np.array(list(map(function, distinct)), dtype=dtype)[codes.reshape(cells.shape)]


def _text(cells: np.ndarray) -> np.ndarray:
    return _for_each(str.strip, cells, object)


def _kind_of(cell: str) -> Sequence[bool]:
    """Of a cell that is no plain number: is it filled, is it a word, has it a decimal comma?"""
    if (cell := cell.strip()) in BLANKS:
        return False, False, False
    if is_number(cell):
        return True, False, "," in cell and not _MAY_MARK_THOUSANDS.fullmatch(cell)
    return True, cell.lower() not in ("true", "false"), False


def _to_number(cell: str, decimal_comma: bool) -> float:
    if cell.lower() in ("true", "false"):
        return float(cell.lower() == "true")
    if "_" in cell or (decimal_comma and "." in cell):
        return np.nan
    try:
        return float(cell.replace(",", "." if decimal_comma else ",").replace("\u2212", "-"))
    except ValueError:
        return np.nan
