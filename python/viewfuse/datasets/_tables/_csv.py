"""Read delimited text. One pass checks and keeps the rows of data, and pandas parses those."""

import csv
import re
import weakref
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._common.messages import listing
from .._labels import LARGEST_EXACT, is_whole
from .._limits import check_columns, check_size
from .._meanings import describes_features, means_labels
from .._options import Options
from ._header import counts_columns, find_header, is_comment
from ._table import BLANKS, Table, is_number, to_number

Record = tuple[int, str, int]  # the number of a row's first line, its text, and its count of cells

_SEPARATORS = ",\t;| "
_SAMPLE_LINES, _FEWEST_LINES, _MOST_COMMENTS, _SAMPLE_CHARACTERS = 1000, 12, 10_000, 2**16
_BLOCK_CELLS, _FEWEST_BLOCK_ROWS, _TEXT_IN_MEMORY = 2**18, 64, 2**24
_DIGITS_READ = 17  # by pandas
_DECIMAL_COMMA = re.compile(r"[-\u2212]?\d+,\d+([eE][+-]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-\u2212]?\d+\.\d+([eE][+-]?\d+)?")
_MAY_MARK_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_SUMMARY = re.compile(r"(?P<total>(grand |sub)?totals?)|sum|mean|average", re.IGNORECASE)


class Layout(NamedTuple):
    sep: str
    decimal: str
    width: int
    numeric: list[int]  # the columns in which the last row of the sample has numbers


def read_csv(lines: Iterable[str], options: Options, transposed: bool, noun: str = "Line") -> Table:
    lines = iter(lines)
    head = _head(lines)
    sep = options.sep or _find_separator(head, options.usual_sep)
    records = _records(chain(head, lines), sep)
    first = list(islice(records, len(head)))
    sample = [(at, _cells(text, sep)) for at, (_, text, _) in enumerate(first)]
    sample = [(at, row) for at, row in sample if any(row)]
    rows = [row for _, row in sample]
    plain = [row for row in rows if not is_comment(row)] or rows
    if not rows:
        raise ValueError("It has no rows of data.")
    width = Counter(map(len, reversed(plain))).most_common(1)[0][0]
    check_columns(width)
    after_gap = {i for i in range(1, len(sample)) if sample[i][0] > sample[i - 1][0] + 1}
    names, n_above = find_header(rows, after_gap, width, options, transposed)
    data = [row for row in rows[n_above:] if len(row) == width]
    if names is not None:
        names = _fit_to_rows(names, data, width)
        _refuse_units(data, f"{noun} {first[sample[n_above][0]][0]}" if data else "", options)

    numeric = [j for j, cell in enumerate(plain[-1][:width]) if is_number(cell)]
    layout = Layout(sep, _find_decimal(data), len(names or ()) or width, numeric)
    start = sample[n_above - 1][0] + 1 if n_above else 0
    body = _Body(chain(first[start:], records), layout, options, noun)
    table = (_transposed_table if transposed else _table)(body, names, options)
    _refuse_totals(table)
    return table


def _head(lines: Iterator[str]) -> list[str]:
    """The first lines, however many comments and blank lines come among them."""
    head, count, size = [], 0, 0
    for line in islice(lines, _MOST_COMMENTS):
        head.append(line)
        if line.strip() and line[0] not in "#!":
            count, size = count + 1, size + len(line)
        if count == _SAMPLE_LINES or (count >= _FEWEST_LINES and size > _SAMPLE_CHARACTERS):
            break
    return head


def _find_separator(head: list[str], usual: str | None) -> str:
    """The comma also stands for a single column."""
    filled = list(filter(str.strip, head))
    sample = ([line for line in filled if line[0] not in "#!"] or filled)[:100]
    text = "".join(sample)
    usual = usual or ""
    possible = {s for s in usual + _SEPARATORS if 2 * sum(s in ln for ln in sample) > len(sample)}
    if usual in possible - {" "}:
        return usual
    if " " in possible and not any(map(is_number, text.replace('"', "").split())):
        possible.remove(" ")
    if possible <= {","} or (means_labels(sample[0]) and "\t" not in text):
        return ","
    if possible == {"\t"}:
        return "\t"

    # Its import takes longer than the reading of most files.
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    dialects = [SimpleDialect(s, '"', "") for s in _SEPARATORS if s == "," or s in text]
    scores = ConsistencyDetector().compute_consistency_scores(text, dialects)
    fit = {str(dialect.delimiter): score.Q or 0.0 for dialect, score in scores.items()}
    best, rival, *_ = sorted(fit, key=fit.__getitem__, reverse=True)
    if best not in possible:
        return ","
    if fit[rival] == fit[best] and rival in possible:
        raise ValueError(f"Either {best!r} or {rival!r} could separate its columns. Pass sep=.")
    return best


def _find_decimal(rows: list[list[str]]) -> str:
    """The commoner mark, unless every comma could be one of thousands."""
    cells = list(chain.from_iterable(rows))
    commas = [cell for cell in cells if "," in cell and _DECIMAL_COMMA.fullmatch(cell)]
    if all(map(_MAY_MARK_THOUSANDS.fullmatch, commas)):
        return "."
    return "," if len(commas) > len(list(filter(_DECIMAL_POINT.fullmatch, cells))) else "."


def _records(lines: Iterable[str], sep: str) -> Iterator[Record]:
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


def _cells(text: str, sep: str) -> list[str]:
    rows = csv.reader([text], delimiter=sep, skipinitialspace=True)
    return [cell.strip() for cell in (next(rows) if '"' in text else text.split(sep))]


def _fit_to_rows(names: list[str], data: list[list[str]], width: int) -> list[str]:
    """Rows may end in a separator that the header lacks, or the reverse, or start with a name."""
    if len(names) == width - 1 and data:
        if names[-1] and not any(row[-1] for row in data):
            return [*names, ""]
        if len({row[0] for row in data if not _DECIMAL_POINT.fullmatch(row[0])}) == len(data):
            return ["", *names]
    return names if any(names[width:]) else names[:width]


def _refuse_units(data: list[list[str]], place: str, options: Options) -> None:
    """Unnoticed, a row of units would be a sample, and a unit could be a class."""
    if len(data) < 2 or any(map(is_number, data[0])) or sum(map(is_number, data[-1])) < 2:
        return
    blanks = BLANKS | options.na_values
    words = {j: cell for j, cell in enumerate(data[0]) if cell not in blanks}
    units = [w for j, w in words.items() if all(is_number(row[j] or "0") for row in data[1:])]
    if units:
        raise ValueError(
            f"{place} has no numbers, but holds {listing(units, 4)}. If it is a row of units or a "
            "second header, remove it. If those mark blanks, name them in na_values=."
        )


def _refuse_totals(table: Table) -> None:
    """A row that is called a sum or a mean may be a sample, unless its numbers bear that out."""
    for j in {0, *table.text, *table.spoilt} - set(table.nominal) if len(table) > 2 else ():
        cells = () if table.is_numeric(j) else table.written(j)
        if len(cells) and (found := _SUMMARY.fullmatch(cells[-1].rstrip(":"))):
            last, sums = table.numbers[-1], np.nansum(table.numbers[:-1], axis=0)
            is_summary = [np.isclose(last, sums / n, rtol=0.005) for n in (1, len(table) - 1)]
            is_borne_out = 2 * np.any(is_summary, axis=0).sum() > np.sum(~np.isnan(last))
            if np.sum(cells == cells[-1]) == 1 and (is_borne_out or (found["total"] and j == 0)):
                raise ValueError(
                    f"{table.name_row(len(table) - 1)} is a {cells[-1]!r} row. Remove it."
                )


class _Body:
    """The rows of data as text, in memory or in a temporary file."""

    def __init__(self, records: Iterable[Record], layout: Layout, options: Options, noun: str):
        self.layout, self.options, self.noun = layout, options, noun
        self.lines, self.blank_rows = array("i"), array("i")  # blank: the count of rows before it
        self.longest_padded, self.has_tiny = 0, False
        self.file = SpooledTemporaryFile(_TEXT_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        sep, mark, rows = re.escape(layout.sep), re.escape(layout.decimal), self._checked(records)
        # Each pattern starts with fixed text, which makes its search quick.
        padded = [rf'{at}[ "-]*0\d[\d{mark}]*[ "]*[{sep}\n]' for at in (sep, "\n")]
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
        sep, _, width, _ = self.layout
        filler, n_empty_lines = f'{sep}" \t\n\xa0', 0
        may_have_stray_quotes = self.noun == "Line" and not self.options.text  # a sheet has none
        for line, text, n_cells in records:
            if not text.lstrip(filler):
                if width == 1:  # an empty line is a blank cell, unless the file ends with it
                    n_empty_lines += 1
                elif n_cells >= width:
                    self.blank_rows.append(len(self.lines))
                continue
            if n_cells != width:
                cells = _cells(text, sep)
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
                    "stray quotes. If the cell does hold those lines, name its column in text=."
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


def _table(body: _Body, header: list[str] | None, options: Options) -> Table:
    numbers = np.empty((len(body.lines), body.layout.width), order="F")
    is_odd = body.numbers(numbers, every_cell=False).any(axis=0) | body.may_have_lost_digits(
        numbers
    )
    names = header or [""] * body.layout.width
    width = len(names)
    while width > 1 and not names[width - 1] and np.isnan(numbers[:, width - 1]).all():
        if any(body.text(usecols=[width - 1]).flat):
            break
        width -= 1  # a separator at the end of every row
    has_header = header is not None and not counts_columns(header)
    table = Table(
        names=names[:width] if has_header else list(map(str, range(width))),
        numbers=numbers[:, :width],
        read_text=lambda columns: body.text(usecols=columns).T,
        options=options,
        has_header=has_header,
        name_row=lambda row: f"{body.noun} {body.lines[row]}",
        blank_rows=body.blank_rows,
        may_lack_a_column=header is None and width < len(names),
    )
    odd = np.flatnonzero(is_odd[:width]).tolist()
    # Ids and classes are needed as text too, and are usually at the ends.
    table.fetch(odd + [j for j in (0, width - 1) if odd and is_whole(numbers[:100, j])])
    table.settle(odd, body.layout.decimal)
    return table


def _transposed_table(body: _Body, header: list[str] | None, options: Options) -> Table:
    """The header becomes column 0, the ids. Columns that describe the features are left out."""
    skip, width = int(header is not None), body.layout.width
    numbers = np.full((skip + len(body.lines), width), np.nan)
    is_odd = body.numbers(numbers[skip:], every_cell=True)
    has_number = ~np.isnan(numbers[skip:])
    is_note = ~has_number.any(axis=0) & is_odd[has_number.any(axis=1)].any(axis=0)
    is_note[0] |= 2 * is_odd[:, 0].sum() > len(is_odd)
    if header is not None:
        is_note |= [
            describes_features(name) and bool(name or not j) for j, name in enumerate(header)
        ]
        is_note[0] |= header[0] in options.id_column
        is_note |= (np.array(header) == "") & ~has_number.any(axis=0)
        if not is_note[0] and [_could_name(numbers[1:, j]) for j in (0, 1 % width)] == [
            True,
            False,
        ]:
            raise ValueError(
                f"Its first column, {header[0]!r}, could be a sample or name the features. If it "
                "names them, add it to id_column=. If not, put a column of names before it."
            )
    samples = np.flatnonzero(~is_note)
    if not len(samples):
        raise ValueError("None of its columns holds a sample, so leave it out of transpose=.")
    features = body.text(usecols=[0])[:, 0].tolist() if is_note[0] else None
    if features and (found := _SUMMARY.fullmatch(features[-1].rstrip(":"))) and found["total"]:
        raise ValueError(f"{body.noun} {body.lines[-1]} is a {features[-1]!r} row. Remove it.")

    def read_text(columns: list[int]) -> Iterator[np.ndarray]:
        if header is not None and 0 in columns:
            yield np.array(header, dtype=object)[samples]
        if rows := {j - skip for j in columns if j >= skip}:
            yield from body.text(skiprows=lambda row: row not in rows)[:, samples]

    numbers = numbers.take(samples, axis=1).T
    table = Table(
        names=(header or [])[:1] + features
        if features
        else list(map(str, range(numbers.shape[1]))),
        numbers=numbers,
        read_text=read_text,
        options=options,
        has_header=features is not None,
        name_row=lambda row: f"Once transposed, row {samples[row] + 1}",
        text=set(range(skip)),
        declared_id=0 if skip else None,
        left_out=[name for name in np.compress(is_note, header)[1:].tolist() if name]
        if header
        else (),
    )
    odd = is_odd[:, samples].any(axis=1) | body.may_have_lost_digits(numbers[:, skip:])
    table.settle((skip + np.flatnonzero(odd)).tolist(), body.layout.decimal)
    return table


def _could_name(values: np.ndarray) -> bool:
    """Whether numbers are all different, and either whole or in order."""
    index = pd.Index(values)
    is_sorted = index.is_monotonic_increasing or index.is_monotonic_decreasing
    return len(index) > 3 and index.is_unique and (is_sorted or is_whole(values))
