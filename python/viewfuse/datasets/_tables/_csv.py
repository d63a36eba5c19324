"""Split delimited text into rows of cells. CleverCSV says which separator fits best."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeAlias

from ..._common.messages import warn
from .._meanings import means_labels
from ._grid import Rows, is_number

Lines: TypeAlias = Callable[[], Iterable[str]]  # each call reads the file anew

_SEPARATORS = ",\t;| "
_SAMPLE_LINES, _FEWEST_LINES, _SAMPLE_CHARACTERS = 100, 5, 2**15


def csv_rows(lines: Lines, sep: str | None, file_name: str) -> Rows:
    separator = sep or _find_separator(lines(), file_name)

    def rows() -> Iterator[tuple[int, list[str]]]:
        text = (" ".join(line.split()) + "\n" for line in lines()) if separator == " " else lines()
        # The added line comes out as an empty row, unless an open quote swallows it.
        reader = csv.reader(chain(text, "\n"), delimiter=separator, skipinitialspace=True)
        start, previous = 1, None
        try:
            for cells in reader:
                if previous:
                    yield previous
                previous, start = (start, cells), reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"Line {start} is not a row of a table ({error}).") from error
        if previous and previous[1]:
            raise ValueError(f"Line {previous[0]} opens a quote that is never closed.")

    return rows


def _find_separator(lines: Iterable[str], file_name: str) -> str:
    """The comma also stands for a single column."""
    sample = _sample(lines)
    text = "".join(sample)
    possible = {s for s in _SEPARATORS if 2 * sum(s in line for line in sample) > len(sample)}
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
    if fit[rival] == fit[best] and rival in text:
        warn(f"{file_name}: split at {best!r}, but {rival!r} fits as well. Settle it with sep=.")
    return best


def _sample(lines: Iterable[str]) -> list[str]:
    sample: list[str] = []
    size = 0
    for line in islice(filter(str.strip, lines), _SAMPLE_LINES):
        sample.append(line)
        if (size := size + len(line)) > _SAMPLE_CHARACTERS and len(sample) >= _FEWEST_LINES:
            break
    return [line for line in sample if line[0] != "#"] or sample
