"""The files that commands write: checked before the work starts, and safe in a spreadsheet."""

import bz2
import gzip
import json
import lzma
import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from .._common.extras import needs_extra
from .._common.replace import replacing
from ._terminal import Report, printable

CsvColumns = list[tuple[str, np.ndarray]]

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_COMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_TABLES = {*_SEPARATORS, ".json", ".parquet"}
_NOT_FOR_MODELS = {*_TABLES - {""}, *_COMPRESSORS, ".xml", ".arff", ".xlsx", ".xls", ".mat", ".npz"}
_NOT_FOR_MODELS |= {".h5", ".h5ad", ".onnx", ".pkl", ".pickle", ".joblib", ".pt", ".png"}

# A spreadsheet runs a cell that starts like this. Leading quotes count, so that escaping is
# one to one.
_FORMULA = re.compile(r"'*(\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_BLOCK_CELLS = 2**18


def check_outputs(
    tables: Sequence[Path | None],
    in_use: Sequence[Path | None],
    plots: Path | None = None,
    *,
    model: Path | None = None,
) -> None:
    """Refuse now what would fail after a long fit, or would overwrite a file that is in use."""
    outputs = [*tables, model]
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
    for path in filter(None, tables):
        if format_of(path) == ".parquet":
            with needs_extra("parquet"):
                import pyarrow  # noqa: F401
    if model and model.suffix.lower() in _NOT_FOR_MODELS:
        raise ValueError(f"A model is no {model.suffix} file. Name it {model.stem}.vf.")


def format_of(path: Path) -> str:
    """The suffix that gives a table's format, before any that compresses it."""
    is_compressed = path.suffix.lower() in _COMPRESSORS
    suffix = Path(path.stem if is_compressed else path).suffix.lower()
    if suffix not in _TABLES or (is_compressed and suffix == ".parquet"):
        raise ValueError(
            f"{path} names no format for a table. End the name in .csv, .tsv or .json, with or "
            "without .gz, .bz2 or .xz, or in .parquet."
        )
    return suffix


def _is_same(path: Path, other: Path) -> bool:
    return other.exists() and path.samefile(other)


def as_text_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def prefixed(prefix: str, names: Sequence[object], matrix: np.ndarray) -> CsvColumns:
    return [(f"{prefix}_{name}", column) for name, column in zip(names, matrix.T, strict=True)]


def name_lists(names: Sequence[Any], chosen: np.ndarray) -> np.ndarray:
    """Each row's chosen names: a list in JSON and Parquet, and `joined` in CSV."""
    lists = ([names[j] for j in np.flatnonzero(row).tolist()] for row in chosen)
    return np.fromiter(lists, dtype=object, count=len(chosen))


def joined(names: Iterable[Any]) -> str:
    """With bars between the names, and a backslash before any bar or backslash within one."""
    return "|".join(re.sub(r"[|\\]", r"\\\g<0>", str(name)) for name in names)


def write_answers(args: Namespace, columns: CsvColumns, report: Report, key: str) -> Report:
    """To --output; or else under `key` in a JSON report; or else to standard output, unreported."""
    if args.output:
        write_table(args.output, columns)
        return report | {"output": str(args.output)}
    if args.json:
        return report | {key: _records(columns)}
    sys.stdout.buffer.writelines(_lines(columns, ",", on_terminal=sys.stdout.isatty()))
    sys.stdout.buffer.flush()
    return {}


def write_table(path: Path, columns: CsvColumns) -> None:
    """In the format that the name of `path` gives. Text is UTF-8."""
    suffix, compress = format_of(path), _COMPRESSORS.get(path.suffix.lower())
    with replacing(path) as raw, compress(raw, "wb") if compress else nullcontext(raw) as file:
        if suffix == ".parquet":
            import pyarrow
            from pyarrow import parquet

            arrays = [pyarrow.array(values, from_pandas=True) for _, values in columns]
            parquet.write_table(pyarrow.table(arrays, names=[name for name, _ in columns]), file)
        elif suffix == ".json":
            file.write(json.dumps(_records(columns), indent=2).encode() + b"\n")
        else:
            file.writelines(_lines(columns, _SEPARATORS[suffix], on_terminal=False))


def _records(columns: CsvColumns) -> list[dict[str, Any]]:
    names = [name for name, _ in columns]
    cells = ([None if cell != cell else cell for cell in values.tolist()] for _, values in columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]


def _lines(columns: CsvColumns, separator: str, *, on_terminal: bool) -> Iterator[bytes]:
    # Python's csv module leaves a carriage return unquoted where lines end in a line feed, and
    # cannot quote the separators of other locales.
    def quoted(value: Any) -> str:
        text = joined(value) if isinstance(value, list) else str(value) if value == value else ""
        cell = as_text_cell(printable(text) if on_terminal else text)
        return '"' + cell.replace('"', '""') + '"' if re.search(r'[,;"\t\r\n]', cell) else cell

    def cells(values: np.ndarray) -> list[str]:
        if values.dtype.kind == "b":
            return np.where(values, "true", "false").tolist()
        if values.dtype.kind in "iuf":
            return ["" if cell == "nan" else cell for cell in map(str, values)]
        return list(map(quoted, values))

    def encoded(rows: Iterable[Sequence[str]]) -> bytes:
        return "".join(separator.join(row) + "\n" for row in rows).encode(errors="backslashreplace")

    yield encoded([[quoted(name) for name, _ in columns]])
    step = max(1, _BLOCK_CELLS // len(columns))
    for start in range(0, len(columns[0][1]), step):
        block = [cells(values[start : start + step]) for _, values in columns]
        yield encoded(zip(*block, strict=True))
