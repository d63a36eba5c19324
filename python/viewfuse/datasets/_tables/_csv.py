"""Parse a delimited table as people save it."""

import csv
import io
import re
from collections import Counter
from functools import cache
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._meanings import means_id, means_labels
from ._table import BLANKS, NUMBER_LIKE, Table

_SAMPLE_ROWS = 100
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)


class _Row(NamedTuple):
    start: int  # the lines that it spans, from 0
    stop: int
    width: int


def parse_csv(lines: list[str]) -> Table:
    delimiter = _find_delimiter(lines)
    if delimiter == " ":
        lines = [" ".join(line.split()) + "\n" for line in lines]
    rows, sample, blank_lines = _scan(lines, delimiter)
    if not rows:
        raise ValueError("It has no rows of data.")
    width = Counter(row.width for row in reversed(rows)).most_common(1)[0][0]
    header, skipped = _find_header(sample, width)
    rows = rows[skipped:]
    if not rows:
        raise ValueError("It has a header but no rows of data.")
    width = len(header or ()) or width
    _check_rows(lines, rows, delimiter, width)

    body = "".join(line for row in rows for line in lines[row.start : row.stop]).encode()
    starts = np.array([row.start for row in rows])
    table = _read_body(body, delimiter, header, width, starts + 1)
    before = np.searchsorted(starts, blank_lines)
    table.blank_rows = tuple(before[(before > 0) & (before < len(rows))].tolist())
    return table


def _reader(lines: Any, delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _is_number(cell: str) -> bool:
    return bool(NUMBER_LIKE.fullmatch(cell))


def _find_delimiter(lines: list[str]) -> str:
    """The one that leaves the largest share of cells as numbers."""
    sample = list(islice(filter(str.strip, lines), _SAMPLE_ROWS))[-10:]

    def share(delimiter: str) -> float:
        rows = [line.split(None if delimiter == " " else delimiter) for line in sample]
        cells = [cell.strip().strip('"') for row in rows for cell in row[:200]]
        if sum(len(row) > 1 for row in rows) <= len(rows) / 2:
            return -1
        found = sum(map(_is_number, cells)) / max(1, sum(map(bool, cells)))
        return found if found or delimiter != " " else -1

    best = max("\t;,| ", key=share)
    return best if share(best) >= 0 else ","


def _scan(lines: list[str], delimiter: str) -> tuple[list[_Row], list[list[str]], list[int]]:
    """Every row that is not blank, the cells of the first few, and the blank lines.

    pandas pads a short row without a word, so the widths are counted here.
    """
    rows, sample, blank_lines, start = [], [], [], 0
    reader = _reader(lines, delimiter)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                rows.append(_Row(start, reader.line_num, len(cells)))
                if len(rows) <= _SAMPLE_ROWS:
                    sample.append([cell.strip() for cell in cells])
            else:
                blank_lines.append(start)
            start = reader.line_num
    except csv.Error as error:
        raise ValueError(f"Line {start + 1} is not a row of a table ({error}).") from error
    return rows, sample, blank_lines


def _find_header(sample: list[list[str]], width: int) -> tuple[list[str] | None, int]:
    """The names of the columns, if any, and how many rows come before the data."""
    full = [row for row in sample if len(row) == width]
    below = full[len(full) // 2 :]
    numeric = [j for j in range(width) if 2 * sum(_is_number(r[j]) for r in below) > len(below)]
    numeric = numeric or [j for j in range(width) if any(_is_number(row[j]) for row in below)]

    def is_data(row: list[str]) -> bool:
        return len(row) == width and 2 * sum(_is_number(row[j]) for j in numeric) > len(numeric)

    def is_title(row: list[str]) -> bool:
        return width > 2 and sum(map(bool, row)) == 1 and not any(map(_is_number, row))

    def is_words(row: list[str]) -> bool:
        if len(row) < width - 1 or is_title(row) or (len(row) == 1 and width > 1):
            return False
        cells = [row[j] for j in numeric if j < len(row)] or row
        return 2 * sum(not _is_number(cell) and cell not in BLANKS for cell in cells) >= len(cells)

    first = next((i for i, row in enumerate(sample) if is_data(row)), len(sample))
    # Of titles, group names and units, the header is the row that tells most columns apart.
    if above := [i for i in range(first) if is_words(sample[i])]:
        at = max(above, key=lambda i: len(set(sample[i]) - {""}))
    elif first < len(sample) and _is_numeric_header(sample[first], sample[first + 1 :]):
        at = first
    else:
        return None, next((i for i, row in enumerate(sample) if not is_title(row)), 0)
    header = sample[at]
    if len(header) == width - 1 and below:
        if not any(row[-1] for row in below):
            header = [*header, ""]
        elif len({row[0] for row in below}) == len(below) and not any("." in r[0] for r in below):
            header = ["", *header]  # R leaves the column of row names out of the header
    while len(header) > width and not header[-1]:
        header = header[:-1]
    return header, at + 1


def _is_numeric_header(row: list[str], below: list[list[str]]) -> bool:
    """Numbers can be names: 0, 1, 2 as pandas writes them, or any beside "id" or "class"."""
    below = [other for other in below if len(other) == len(row)]
    for j, cell in enumerate(row):
        is_role = len(cell) > 1 and (means_labels(cell) or means_id(cell))
        if is_role and all(other[j] != cell for other in below):
            return True
    columns = [j for j, cell in enumerate(row) if _is_number(cell)]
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


def _check_rows(lines: list[str], rows: list[_Row], delimiter: str, width: int) -> None:
    def cells(row: _Row) -> list[str]:
        return next(_reader(lines[row.start : row.stop], delimiter))

    for row in rows:
        if row.width < width or (row.width > width and any(map(str.strip, cells(row)[width:]))):
            raise ValueError(
                f"Line {row.start + 1} has {row.width} cells, but the table has {width} columns. "
                "The file may be cut short, or hold text that is not part of the table."
            )
    first_cell = next(filter(None, map(str.strip, cells(rows[-1]))))
    is_last_only = not any(first_cell in lines[row.start] for row in rows[:-1])
    if len(rows) > 2 and _TOTAL.fullmatch(first_cell) and is_last_only:
        raise ValueError(f"Line {rows[-1].start + 1} is a {first_cell!r} row. Remove it.")


def _read_body(
    body: bytes, delimiter: str, header: list[str] | None, width: int, lines: np.ndarray
) -> Table:
    def read(columns: Any, **options: Any) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(body),
            sep=delimiter,
            header=None,
            usecols=columns,
            skipinitialspace=True,
            keep_default_na=False,
            low_memory=False,
            **options,
        )

    def read_text(columns: list[int]) -> dict[int, np.ndarray]:
        frame = read(columns, dtype=object, na_filter=False)
        return {j: np.array([cell.strip() for cell in frame[j]], dtype=object) for j in columns}

    frame = read(range(width), na_values=BLANKS)
    numbers = np.full(frame.shape, np.nan, order="F")
    parsed = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind in "biuf"]
    numbers[:, parsed] = frame[parsed].to_numpy(float)
    others = sorted(set(range(width)) - set(parsed))
    cells = read_text(others) if others else {}
    text = {j for j in others if _holds_words(cells[j])}
    rest = {j: cells[j] for j in others if j not in text}
    decimal_comma = _has_decimal_commas(rest, numbers)
    first_bad_row = {}
    for j, column in rest.items():
        numbers[:, j] = [_to_number(cell, decimal_comma) for cell in column]
        failed = np.flatnonzero(np.isnan(numbers[:, j]))
        if (row := next((i for i in failed if column[i] not in BLANKS), None)) is not None:
            first_bad_row[j] = int(row)

    @cache
    def written(j: int) -> np.ndarray:
        return cells[j] if j in cells else read_text([j])[j]

    names = header or [""] * width
    is_blank = np.isnan(numbers).sum(axis=0) == len(numbers)
    while width > 1 and is_blank[width - 1] and not names[width - 1] and width - 1 not in cells:
        width -= 1  # a separator at the end of every row
    names = names[:width]
    has_header = not all(name.isdecimal() or not name for name in names)
    return Table(
        names=names if has_header else [str(j) for j in range(width)],
        has_header=has_header,
        numbers=numbers[:, :width],
        lines=lines,
        written=written,
        text=text,
        first_bad_row=first_bad_row,
        may_lack_a_column=header is None and width < len(is_blank),
    )


def _holds_words(cells: np.ndarray) -> bool:
    filled = [cell for cell in cells if cell not in BLANKS]
    numbers = sum(_is_number(cell) or cell.lower() in ("true", "false") for cell in filled)
    return 2 * numbers < len(filled)


def _has_decimal_commas(columns: dict[int, np.ndarray], numbers: np.ndarray) -> bool:
    """Only where no number has a decimal point, and some comma cannot be one of thousands."""
    if (np.nan_to_num(numbers) % 1).any():
        return False
    with_comma = (c for cells in columns.values() for c in cells if "," in c and _is_number(c))
    return any(not re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", cell) for cell in with_comma)


def _to_number(cell: str, decimal_comma: bool) -> float:
    if cell.lower() in ("true", "false"):
        return float(cell.lower() == "true")
    if "_" in cell or (decimal_comma and "." in cell):
        return np.nan
    try:
        return float(cell.replace(",", "." if decimal_comma else ",").replace("\u2212", "-"))
    except ValueError:
        return np.nan
