"""The files that commands write: checked before the work starts, and safe in a spreadsheet."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from .._common.extras import needs_extra
from .._model_file import replacing
from ._terminal import Report, printable

CsvColumns = list[tuple[str, np.ndarray]]

# A spreadsheet runs a cell that starts like this. Leading quotes count, so that escaping is
# one to one.
_FORMULA = re.compile(r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_BLOCK_CELLS = 2**18


def check_outputs(
    outputs: Sequence[Path | None], in_use: Sequence[Path | None], plots: Path | None = None
) -> None:
    """Refuse now what would fail after a long fit, or would overwrite a file that is in use."""
    for path in filter(None, [*outputs, *in_use]):
        if plots and path.suffix.lower() == ".png" and path.resolve().parent == plots.resolve():
            raise ValueError(f"A plot could replace {path}. Give it another name or folder.")
    taken = [path.resolve() for path in (*in_use, plots) if path]
    for path in filter(None, outputs):
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Name a file to write.")
        if path.exists() and not path.is_file():
            continue
        target = path.resolve()
        if target in taken or (path.exists() and any(_is_same(path, other) for other in taken)):
            raise ValueError(f"This command already uses {path}. Write to another file.")
        if not target.parent.is_dir():
            raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
        if not all(os.access(p, os.W_OK) for p in (target, target.parent) if p.exists()):
            raise ValueError(f"Cannot write {path}: permission denied.")
        taken.append(target)


def _is_same(path: Path, other: Path) -> bool:
    return other.exists() and path.samefile(other)


def as_text_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def prefixed(prefix: str, names: Sequence[object], matrix: np.ndarray) -> CsvColumns:
    return [(f"{prefix}_{name}", column) for name, column in zip(names, matrix.T, strict=True)]


def write_answers(args: Namespace, columns: CsvColumns, report: Report, key: str) -> Report:
    """To --output; or else under `key` in a JSON report; or else to standard output, unreported."""
    if args.json and not args.output:
        names = [name for name, _ in columns]
        lines = zip(*(values.tolist() for _, values in columns), strict=True)
        return report | {key: [dict(zip(names, line, strict=True)) for line in lines]}
    is_parquet = args.output and args.output.suffix.lower() == ".parquet"
    (_write_parquet if is_parquet else write_csv)(args.output, columns)
    return report | {"output": str(args.output)} if args.output else {}


def _write_parquet(path: Path, columns: CsvColumns) -> None:
    with needs_extra("parquet"):
        import pyarrow
        from pyarrow import parquet

    table = pyarrow.table([values for _, values in columns], names=[name for name, _ in columns])
    with replacing(path) as file:
        parquet.write_table(table, file)


def write_csv(path: Path | None, columns: CsvColumns) -> None:
    """Write UTF-8 to `path`, or to standard output."""
    if path is not None:
        with replacing(path) as file:
            file.writelines(_blocks(columns, on_terminal=False))
    else:
        sys.stdout.buffer.writelines(_blocks(columns, on_terminal=sys.stdout.isatty()))
        sys.stdout.buffer.flush()


def _blocks(columns: CsvColumns, *, on_terminal: bool) -> Iterator[bytes]:
    # Python's csv module leaves a carriage return unquoted where lines end in a line feed, and
    # cannot quote the separators of other locales.
    def quoted(text: str) -> str:
        cell = as_text_cell(printable(text) if on_terminal else text)
        return '"' + cell.replace('"', '""') + '"' if re.search(r'[,;"\t\r\n]', cell) else cell

    def cells(values: np.ndarray) -> list[str]:
        if values.dtype.kind == "b":
            return np.where(values, "true", "false").tolist()
        if values.dtype.kind in "iuf":
            return ["" if cell == "nan" else cell for cell in map(str, values)]
        return [quoted(str(value)) for value in values]

    def encoded(rows: Iterable[Sequence[str]]) -> bytes:
        return "".join(",".join(row) + "\n" for row in rows).encode(errors="backslashreplace")

    yield encoded([[quoted(name) for name, _ in columns]])
    step = max(1, _BLOCK_CELLS // len(columns))
    for start in range(0, len(columns[0][1]), step):
        block = [cells(values[start : start + step]) for _, values in columns]
        yield encoded(zip(*block, strict=True))
