"""Read delimited text. Its first lines show the layout, and pandas parses the rest."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pandas as pd

from ..._common.messages import listing
from .._labels import is_whole
from .._limits import check_columns
from .._meanings import describes_features, means_id, means_labels
from .._options import Options
from ._header import counts_columns, find_header, is_comment
from ._rows import Body, Layout, cells_of, records_of
from ._table import BLANKS, Table, is_number

_SEPARATORS = ",\t;| "
_SAMPLE_LINES, _FEWEST_LINES, _MOST_COMMENTS, _SAMPLE_CHARACTERS = 1000, 12, 10_000, 2**16
_DECIMAL_COMMA = re.compile(r"[-\u2212]?\d+,\d+([eE][+-]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-\u2212]?\d+\.\d+([eE][+-]?\d+)?")
_MAY_MARK_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_SUMMARY = re.compile(r"(?P<total>(grand |sub)?totals?)|sum|mean|average", re.IGNORECASE)


def read_csv(lines: Iterable[str], options: Options, transposed: bool, noun: str = "Line") -> Table:
    lines = iter(lines)
    head = _head(lines)
    sep = options.sep or _find_separator(head, options.usual_sep)
    records = records_of(chain(head, lines), sep)
    first = list(islice(records, len(head)))
    sample = [(at, cells_of(text, sep)) for at, (_, text, _) in enumerate(first)]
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
    body = Body(chain(first[start:], records), layout, options, noun)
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
    if possible == {" "} and _lists_ids_and_classes(sample[1:]):
        return " "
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


def _lists_ids_and_classes(lines: list[str]) -> bool:
    """Whether the first words all differ and the rest repeats, which no column of classes does."""
    ids, _, classes = zip(*(line.strip().partition(" ") for line in lines or [""]), strict=True)
    return all(classes) and len(set(ids)) == len(lines) >= max(4, len(set(classes)) + 2)


def _find_decimal(rows: list[list[str]]) -> str:
    """The commoner mark, unless every comma could be one of thousands."""
    cells = list(chain.from_iterable(rows))
    commas = [cell for cell in cells if "," in cell and _DECIMAL_COMMA.fullmatch(cell)]
    if all(map(_MAY_MARK_THOUSANDS.fullmatch, commas)):
        return "."
    return "," if len(commas) > len(list(filter(_DECIMAL_POINT.fullmatch, cells))) else "."


def _fit_to_rows(names: list[str], data: list[list[str]], width: int) -> list[str]:
    """Rows may end in a separator that the header lacks, or the reverse, or start with a name."""
    if len(names) == width - 1 and data:
        if names[-1] and not any(row[-1] for row in data):
            return [*names, ""]
        if width == 2 and means_id(names[0]) and len({row[1] for row in data}) < len(data):
            return names  # it does not name the second column, so the rows are refused
        if len({row[0] for row in data if not _DECIMAL_POINT.fullmatch(row[0])}) == len(data):
            return ["", *names]
    return names if any(names[width:]) else names[:width]


def _refuse_units(data: list[list[str]], place: str, options: Options) -> None:
    """Unnoticed, a row of units would be a sample, and a unit could be a class."""
    if not data[1:] or any(map(is_number, data[0])) or sum(map(is_number, data[-1])) < 2:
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
    for j in sorted({*table.text, *table.spoilt}) if len(table) > 2 else ():
        cells = table.written(j)
        if found := _SUMMARY.fullmatch(cells[-1].rstrip(":")):
            last, sums = table.numbers[-1], np.nansum(table.numbers[:-1], axis=0)
            is_summary = [np.isclose(last, sums / n, rtol=0.005) for n in (1, len(table) - 1)]
            is_borne_out = 2 * np.any(is_summary, axis=0).sum() > np.sum(~np.isnan(last))
            if np.sum(cells == cells[-1]) == 1 and (is_borne_out or (found["total"] and j == 0)):
                raise ValueError(
                    f"{table.name_row(len(table) - 1)} is a {cells[-1]!r} row. Remove it."
                )


def _table(body: Body, header: list[str] | None, options: Options) -> Table:
    numbers = np.empty((len(body.lines), body.layout.width), order="F")
    is_odd = body.numbers(numbers, every_cell=False).any(axis=0)
    is_odd |= body.may_have_lost_digits(numbers)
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


def _transposed_table(body: Body, header: list[str] | None, options: Options) -> Table:
    """The header becomes column 0, the ids. Columns that describe the features are left out."""
    skip, width = int(header is not None), body.layout.width
    numbers = np.full((skip + len(body.lines), width), np.nan)
    is_odd = body.numbers(numbers[skip:], every_cell=True)
    is_note = _find_notes(numbers[skip:], is_odd, header, options)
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
    positions = list(map(str, range(numbers.shape[1])))
    notes = [header[j] for j in np.flatnonzero(is_note)[1:].tolist()] if header else []
    table = Table(
        names=(header or [])[:1] + features if features else positions,
        numbers=numbers,
        read_text=read_text,
        options=options,
        has_header=features is not None,
        name_row=lambda row: f"Once transposed, row {samples[row] + 1}",
        text=set(range(skip)),
        declared_id=0 if skip else None,
        left_out=list(filter(None, notes)),
    )
    odd = is_odd[:, samples].any(axis=1) | body.may_have_lost_digits(numbers[:, skip:])
    table.settle((skip + np.flatnonzero(odd)).tolist(), body.layout.decimal)
    return table


def _find_notes(
    numbers: np.ndarray, is_odd: np.ndarray, header: list[str] | None, options: Options
) -> np.ndarray:
    """Where features are in rows, the columns that name or describe them, and are no samples."""
    has_number = ~np.isnan(numbers)
    is_empty = ~has_number.any(axis=0)
    is_note = is_empty & is_odd[has_number.any(axis=1)].any(axis=0)
    is_note[0] |= 2 * is_odd[:, 0].sum() > len(is_odd)
    if header is None:
        return is_note
    named = zip(header, is_empty, strict=True)
    is_note |= [describes_features(name) if name else empty for name, empty in named]
    is_note[0] |= header[0] in ("", *options.id_column)
    if (
        not is_note[0]
        and _could_name(numbers[:, 0])
        and not _could_name(numbers[:, 1 % len(header)])
    ):
        raise ValueError(
            f"Its first column, {header[0]!r}, could be a sample or name the features. If it "
            "names them, add it to id_column=. If not, put a column of names before it."
        )
    return is_note


def _could_name(values: np.ndarray) -> bool:
    """Whether numbers are all different, and either whole or in order."""
    index = pd.Index(values)
    is_sorted = index.is_monotonic_increasing or index.is_monotonic_decreasing
    return len(index) > 3 and index.is_unique and (is_sorted or is_whole(values))
