"""Parquet, Excel, svmlight and AnnData, each through its own library."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import cache
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from scipy import sparse

from ..._common.extras import needs_extra
from ..._common.messages import listing, warn
from ..._data.names import select
from ..._data.views import Matrix
from .._hints import Hints
from .._limits import check_size, damage
from ._grid import Rows
from ._table import BLANKS, Table

_SVMLIGHT_PAIR = re.compile(r"(qid|\d+):([-+\d.eE]+|nan)")
_BYTES_PER_NAME = 256  # what a column costs before it holds anything


def read_parquet(stream: BinaryIO) -> pd.DataFrame:
    with needs_extra("parquet"):
        from pyarrow import parquet

    with damage("Parquet"):
        file = parquet.ParquetFile(stream, page_checksum_verification=True)
        facts = file.metadata
        unpacked = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
    check_size(max(unpacked, 8 * facts.num_rows * facts.num_columns))
    with damage("Parquet"):
        frame = file.read().to_pandas(integer_object_nulls=True)
    if frame.empty:
        raise ValueError("It has no rows of data.")
    if isinstance(frame.index, pd.RangeIndex) and not frame.index.name:
        return frame
    names = [name or "" for name in frame.index.names]
    return pd.concat([frame.index.to_frame().set_axis(names, axis=1), frame], axis=1)


def frame_rows(frame: pd.DataFrame) -> Rows:
    def rows() -> Iterator[tuple[int, list[str]]]:
        yield 1, list(map(str, frame.columns))
        for number, values in enumerate(frame.itertuples(index=False, name=None), 2):
            yield number, list(map(_as_text, values))

    return rows


def table_of_frame(frame: pd.DataFrame, **facts: Any) -> Table:
    @cache
    def written(j: int) -> np.ndarray:
        return np.array(list(map(_as_text, frame.iloc[:, j].astype(object))), dtype=object)

    numbers, text, lists = np.full(frame.shape, np.nan, order="F"), set(), set()
    for j, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "biuf":
            numbers[:, j] = column.to_numpy(float, na_value=np.nan)
            continue
        cells = pd.Series(written(j), dtype=object)
        values = pd.to_numeric(cells.replace({"True": "1", "False": "0"}), errors="coerce")
        if (values.notna() | cells.isin(BLANKS)).all():
            numbers[:, j] = values
        else:
            text.add(j)
            if isinstance(column.dropna().iloc[0], np.ndarray):
                lists.add(j)
    names = list(map(str, frame.columns))
    return Table(
        names=names,
        has_header=names != list(map(str, range(len(names)))),
        numbers=numbers,
        written=written,
        text=text,
        lists=lists,
        **facts,
    )


def _as_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return str(value.tolist())
    return "" if pd.isna(value) else str(value).strip()


def sheet_rows(stream: BinaryIO, sheet: str | None, file_name: str) -> Rows:
    with needs_extra("excel"):
        import openpyxl

    with zipfile.ZipFile(stream) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), text=True)
    with warnings.catch_warnings(action="ignore"), damage("Excel"):  # it warns of styles
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheets = {page.title: page for page in book.worksheets}
        for page in sheets.values():
            page.reset_dimensions()  # some programs write wrong ones
        filled = [name for name, page in sheets.items() if any(map(any, page.values))]
    if not filled:
        raise ValueError("It has no rows of data.")
    chosen = filled[0 if sheet is None else select(filled, sheet)[0]]
    if sheet is None and len(filled) > 1:
        warn(
            f"{file_name}: read the sheet {chosen!r}, and not {listing(filled[1:])}. Choose one "
            f"with a path such as '{file_name}:{chosen}'."
        )
    with warnings.catch_warnings(action="ignore"), damage("Excel"):
        lines = ["\0".join(map(_as_text, values)).rstrip("\0") for values in sheets[chosen].values]
    while not lines[-1]:
        lines.pop()
    width = 1 + max(line.count("\0") for line in lines)
    margin = min(len(line) - len(line.lstrip("\0")) for line in lines if line)
    check_size(8 * len(lines) * width)
    padded = [line + "\0" * (width - 1 - line.count("\0")) for line in lines]
    return lambda: enumerate((line.split("\0")[margin:] for line in padded), 1)


def is_svmlight(lines: list[str]) -> bool:
    """Whether most lines hold labels, if any, and then pairs such as ``3:0.5``."""
    rows = [line.partition("#")[0].split(maxsplit=50)[:50] for line in lines]
    pairs = [row[1:] if re.fullmatch(r"[-+\d.,e]+", row[0]) else row for row in rows]
    fitting = [row for row in pairs if row and all(map(_SVMLIGHT_PAIR.fullmatch, row))]
    return 2 * len(fitting) > len(rows) and max(map(len, rows)) > 1


def parse_svmlight(stream: BinaryIO, hints: Hints) -> list[Table]:
    """The features, named by their indices, and the labels."""
    from sklearn.datasets import load_svmlight_file

    with damage("svmlight"):
        X, labels = load_svmlight_file(stream, multilabel=True, zero_based=True)
    # A file need not mention the first or last of a model's features.
    known = [int(name) for name in hints.model_features if name.isdecimal()]
    first = 0 if (X.indices == 0).any() or 0 in known else 1
    sizes = first + sum(hints.view_sizes or ())
    width = max(X.shape[1], max(known, default=0) + 1, sizes)
    check_size(_BYTES_PER_NAME * width)
    X.resize(X.shape[0], width)
    if all(len(row) == 1 for row in labels):
        cells = pd.DataFrame({"label": [f"{row[0]:.15g}" for row in labels]})
    else:
        sets = [np.array([f"{label:.15g}" for label in row]) for row in labels]
        cells = pd.DataFrame({"label": pd.Series(sets, dtype=object)})
    annotations = table_of_frame(cells, holds="annotations")
    return [_matrix_table(X[:, first:], list(map(str, range(first, width)))), annotations]


def parse_anndata(file: Any, hints: Hints) -> list[Table]:
    """From an open h5ad or h5mu file: its observations, then each modality's X.

    Other matrices, such as ``layers.counts``, are read in place of X if the views name them.
    """
    with needs_extra("anndata"):
        from anndata.io import read_elem

    if file.attrs.get("axis", 0) == 1:
        raise ValueError("Its modalities hold different samples, so they are not views.")
    modalities = dict(file.get("mod", {}))
    order = file["mod"].attrs.get("mod-order", ()) if modalities else ()
    groups = {name: modalities[name] for name in [*order, *modalities]} or {"": file}
    matrices = {
        f"mod.{modality}." * bool(modality) + path.replace("/", "."): (modality, path)
        for modality, group in groups.items()
        for path in ["X", "raw/X"]
        + [f"{slot}/{name}" for slot in ("layers", "obsm") for name in group.get(slot, ())]
        if path in group
    }
    asked = [selector for _, selector in hints.views or () if isinstance(selector, str)]
    endings = tuple(f".{selector}" for selector in asked)
    named = {key for key in matrices if key in asked or (key.endswith(endings) and key != "raw.X")}
    needs_x = len(named) < max(1, len(hints.views or ()))

    tables = []
    with warnings.catch_warnings(action="ignore"), damage("AnnData"):
        observations = read_elem(file["obs"])
        for modality, group in modalities.items():
            added = read_elem(group["obs"]).add_prefix(f"{modality}:")
            absent = [c for c in added if not {c, c.partition(":")[2]} & {*observations}]
            observations = observations.join(added[absent]) if absent else observations
        for key, (modality, path) in matrices.items():
            if key in named or (path == "X" and needs_x):
                group, last = groups[modality], path.rpartition("/")[2]
                matrix = read_elem(group[path])
                names = [f"{last}_{j}" for j in range(matrix.shape[1])]
                if not path.startswith("obsm"):
                    names = list(read_elem(group["raw/var" if path == "raw/X" else "var"]).index)
                ids = read_elem(group["obs"]).index.to_numpy(object)
                table = _matrix_table(matrix, names, keys=[key, last], row_ids=ids)
                table.modality = modality if modality and path == "X" else None
                tables.append(table)
    if isinstance(hints.labels, str):  # the column may be given by its key in the file
        column = hints.labels.removeprefix("obs.")
        if (plain := column.removesuffix(".codes")) != column and plain in observations:
            codes = observations.pop(plain).astype("category").cat.codes
            observations[column] = codes.where(codes >= 0)
        observations = observations.rename(columns={column: hints.labels})
    ids = observations.index.to_numpy(object)
    return [table_of_frame(observations, holds="annotations", row_ids=ids), *tables]


def _matrix_table(matrix: Matrix, names: list[str], **facts: Any) -> Table:
    numbers: Matrix = sparse.csc_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
    if sparse.issparse(numbers):
        numbers.check_format()
    table = Table(
        names=names,
        has_header=True,
        numbers=numbers.astype(np.result_type(numbers.dtype, np.float32), copy=False),
        written=lambda j: table.numbers_as_text(j),
        text=set(),
        holds="features",
        **facts,
    )
    return table
