"""Find the header among the first rows of a text file or a sheet."""

from itertools import pairwise, takewhile

import numpy as np

from .._meanings import describes_features, means_id, means_labels
from .._options import Options
from ._table import BLANKS, is_number, to_number

Row = list[str]

_ROWS_SEEN, _COLUMNS_SEEN = 50, 100  # the columns at each end of a row
_ROWS_ABOVE = 20  # how far down a header is looked for


def is_comment(row: Row) -> bool:
    return row[0].startswith(("#", "!")) and row[0] not in BLANKS


class _Sample:
    """The first rows. Their later half shows which columns hold numbers."""

    def __init__(self, rows: list[Row], width: int) -> None:
        self.rows, self.width = rows, width
        self.plain = [i for i, row in enumerate(rows) if not is_comment(row)] or [*range(len(rows))]
        self.full = [rows[i] for i in self.plain if len(rows[i]) == width]
        later = self.full[len(self.full) // 2 :][:_ROWS_SEEN]
        seen = [j for j in range(width) if not _COLUMNS_SEEN <= j < width - _COLUMNS_SEEN]
        counts = {j: sum(is_number(row[j]) for row in later) for j in seen}
        self.numeric = [j for j in seen if 2 * counts[j] > len(later)]
        self.numeric = self.numeric or [j for j in seen if counts[j]]
        self.worded = sorted(set(seen) - set(self.numeric))

    def others(self, i: int) -> list[Row]:
        return [row for row in self.full if row is not self.rows[i]]

    def is_title(self, i: int) -> bool:
        row = self.rows[i]
        is_alone = sum(map(bool, row)) == 1 and not any(map(is_number, row))
        is_one_of_two = len(row) == 2 == self.width and row[0] and any(r[1] for r in self.full)
        return is_alone and bool(self.width > 2 or is_one_of_two)

    def stands_out(self, i: int) -> bool:
        """Whether a row starts without a digit, above ids that all have one."""
        has_digit = [any(map(str.isdecimal, row[0])) for row in (self.rows[i], *self.others(i))]
        return not has_digit[0] and all(has_digit[1:])

    def is_words(self, i: int) -> bool:
        row = self.rows[i]
        cells = [row[j] for j in self.numeric if j < len(row)] or row
        if self.numeric == [0] and not row[0]:  # the corner above row numbers
            cells = row
        n_words = sum(not is_number(cell) and cell not in BLANKS for cell in cells)
        return len(row) >= self.width - 1 and not self.is_title(i) and 2 * n_words >= len(cells)

    def is_data(self, i: int) -> bool:
        row, numeric = self.rows[i], self.numeric
        return len(row) == self.width and 2 * sum(is_number(row[j]) for j in numeric) > len(numeric)

    def is_new(self, i: int) -> bool:
        """No word of a header comes again in its column."""
        row, columns = self.rows[i], self.worded if len(self.rows[i]) == self.width else []
        return not any(row[j] == other[j] != "" for other in self.others(i) for j in columns)

    def merit(self, i: int) -> tuple[bool, int, bool]:
        row = self.rows[i]
        return self.is_new(i), len(set(row[1:]) - {"", row[0]}), len(row) > 1


def find_header(
    rows: list[Row], after_gap: set[int], width: int, options: Options, transposed: bool
) -> tuple[Row | None, int]:
    """The names of the columns, if any, and how many of the rows come before the data.

    The header is a row with words where the rows below have numbers. Of titles, group names and
    units, it is the one that tells most columns apart, or else the one `after_gap`, an empty row.
    """
    sample = _Sample(rows, width)
    first = next(filter(sample.is_data, sample.plain), len(rows))
    above = [i for i in range(first) if sample.is_words(i)]
    marked = [i for i in above if i < sample.plain[0] and len(rows[i]) == width > 1]
    unmarked = [i for i in above if i >= sample.plain[0]][:_ROWS_ABOVE]
    merits: list[tuple[int, ...]]
    if sample.numeric:
        choices = unmarked or marked[-1:]
        merits = [(*sample.merit(i), _names_a_role(rows[i]), i in after_gap) for i in choices]
    else:  # where every cell is text, the first rows of data look like a header too
        new = list(takewhile(sample.is_new, unmarked))
        choices = new + marked[:1] * (len(marked) == 1 or not new)
        ends_notes = after_gap.intersection(new[-1:] if new != unmarked else ())
        merits = [(_names_a_role(rows[i]), len(rows[i]), i in ends_notes) for i in choices]
    at = choices[merits.index(max(merits))] if choices else None
    if at is not None and (sample.numeric or options.header is not False):
        return rows[at], at + 1

    start = next((i for i in sample.plain if not sample.is_title(i) or width == 2), 0)
    header = options.header
    if header is None and sample.is_title(start) and sample.stands_out(start):
        raise _doubt(rows[start])
    if header is None and start == first:
        is_known = 2 * len({*rows[start]} & {*options.known_columns}) > width
        header = is_known or _is_header_of_numbers(sample, start, transposed)
    return (rows[start], start + 1) if header else (None, start)


def counts_columns(row: Row) -> bool:
    """Whether a row is 0, 1, 2 as pandas writes it, or several such runs."""
    cells = [cell for cell in row if cell]
    if not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    restarts = [b for a, b in pairwise(map(int, cells)) if b != a + 1]
    is_run = cells[:2] in (["0", "1"], ["1", "2"]) and set(restarts) <= {int(cells[0])}
    return is_run and len(restarts) <= max(1, len(cells) / 3)


def _names_a_role(row: Row) -> bool:
    return any(len(cell) > 1 and (means_labels(cell) or means_id(cell)) for cell in row)


def _is_header_of_numbers(sample: _Sample, at: int, transposed: bool) -> bool:
    """Two signs make a header of years, wavelengths or positions. One sign leaves a doubt."""
    row, below, numeric = sample.rows[at], sample.others(at), sample.numeric
    words = [j for j, cell in enumerate(row) if not is_number(cell)]
    new = [j for j in words if all(row[j] != other[j] for other in below)]
    if _names_a_role([row[j] for j in new]) or (transposed and describes_features(row[0])):
        return True
    values = np.array([[to_number(r[j].replace(",", ".")) for j in numeric] for r in (row, *below)])
    values[np.isinf(values)] = np.nan
    own, others, steps = values[0], values[1:], np.diff(values, axis=1).round(6)
    is_even = (steps == steps[:, :1]).all(axis=1) & steps.all(axis=1) & (len(own) > 2)
    is_sorted = len(own) > 1 and ((steps[0] > 0).all() or (steps[0] < 0).all())
    low, high = (end.reduce(others, axis=0, initial=np.nan) for end in (np.fmin, np.fmax))
    is_far = (np.abs(own - (low + high) / 2) > 1.5 * (high - low)) & (len(others) > 3)
    has_fractions = 2 * np.sum(others % 1 > 0, axis=0) > len(others)
    is_count = counts_columns([row[j] for j in numeric])
    if is_count and below and (np.nanmax(own) >= 4 or has_fractions.sum() >= 2 or not row[0]):
        return True
    repeating = [j for j in sample.worded if 2 * len({other[j] for other in below}) <= len(below)]
    n_signs = sum(
        [
            any(row[j] not in BLANKS for j in new if j in repeating)
            or (0 in new and not row[0] and is_sorted),
            (is_even[0] and not is_even[1:].any()) or (is_count and len(set(own)) > 2),
            is_sorted and (is_far | (has_fractions & (own % 1 == 0))).all(),
            transposed and 0 in sample.worded and len(set(own[own % 1 == 0])) == len(own) > 1,
        ]
    )
    if n_signs != 1 or not below:
        return n_signs > 1
    raise _doubt(row)


def _doubt(row: Row) -> ValueError:
    return ValueError(
        f"Its first row, {','.join(row[:8])[:80]}, could be a header or data. "
        "Pass header=True or header=False."
    )
