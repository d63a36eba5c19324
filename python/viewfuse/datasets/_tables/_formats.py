"""Parquet, Excel, svmlight and AnnData, each through its own library."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from scipy import sparse

from ..._common.extras import needs_extra
from ..._common.messages import listing, warn
from ..._data.names import select
from ..._data.views import Matrix
from .._labels import LARGEST_EXACT
from .._limits import ANY_FILE_MAY_TAKE, TooLarge, check_columns, check_size, damage
from .._options import Options
from ._csv import read_csv
from ._rows import as_line
from ._table import Table, numbers_as_text

_SVMLIGHT_PAIR = re.compile(r"(qid|\d+):([-+\d.eE]+|nan)")
_MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
_SMALL_SHEET, _SPAN_PER_CELL = 10**6, 100  # in cells


def parse_parquet(stream: BinaryIO, options: Options, transposed: bool) -> Table:
    with needs_extra("parquet"):
        from pyarrow import parquet

    with damage("Parquet"):
        facts = parquet.read_metadata(stream)
        check_columns(facts.num_columns)
        leaves = [facts.schema.column(j) for j in range(facts.num_columns)]
        groups = map(facts.row_group, range(facts.num_row_groups))
        chunks = [(leaf, group.column(j)) for group in groups for j, leaf in enumerate(leaves)]
        check_size(
            sum(
                max(c.total_uncompressed_size, c.num_values * max(8, of.length)) for of, c in chunks
            )
        )
        # As dictionaries, texts that repeat take no room until they have been counted.
        texts = {leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"}
        deltas = [(leaf, chunk) for leaf, chunk in chunks if _DELTAS.intersection(chunk.encodings)]
        texts -= {leaf.path for leaf, _ in deltas}  # pyarrow makes no dictionaries of these
        file = parquet.ParquetFile(stream, read_dictionary=texts, page_checksum_verification=True)
        _check_shared_starts(file, [d for d in deltas if "DELTA_BYTE_ARRAY" in d[1].encodings])
        content = file.read()
        check_size(sum(_text_bytes(part) for c in content.columns for part in c.chunks), text=True)
        frame = content.to_pandas(integer_object_nulls=True)
    if frame.empty:
        raise ValueError("It has no rows of data.")
    if frame.index.name or not isinstance(frame.index, pd.RangeIndex):
        names = [name or "" for name in frame.index.names]
        frame = pd.concat([frame.index.to_frame().set_axis(names, axis=1), frame], axis=1)
    if not transposed:
        return _table_of_frame(frame, options)
    lines = frame.to_csv(index=False, lineterminator="\n").splitlines(keepends=True)
    return read_csv(lines, replace(options, sep=",", header=True), True, "Row")


def _check_shared_starts(file: Any, deltas: list[tuple[Any, Any]]) -> None:
    """Each text may start with the one before it, and so be as long as its whole chunk."""
    in_lists = [chunk for leaf, chunk in deltas if leaf.max_repetition_level]
    check_size(sum(c.num_values * c.total_uncompressed_size for c in in_lists), text=True)
    size = 0
    longest = max((chunk.total_uncompressed_size for _, chunk in deltas), default=0)
    for path in {leaf.path for leaf, _ in deltas}:
        for batch in file.iter_batches(max(1, ANY_FILE_MAY_TAKE // longest), columns=[path]):
            check_size(size := size + batch.nbytes, text=True)


def _text_bytes(array: Any) -> int:
    from pyarrow import compute

    if hasattr(array, "dictionary"):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    inner = array.flatten() if hasattr(array, "flatten") else []
    return sum(map(_text_bytes, inner if isinstance(inner, list) else [inner]))


def _table_of_frame(frame: pd.DataFrame, options: Options, **facts: Any) -> Table:
    def read_text(columns: list[int]) -> Iterator[np.ndarray]:
        for j in columns:
            yield np.array(list(map(_as_text, frame.iloc[:, j].astype(object))), dtype=object)

    names = list(map(str, frame.columns))
    is_number = np.array([dtype.kind in "biuf" for dtype in frame.dtypes], dtype=bool)
    numbers = np.full(frame.shape, np.nan, order="F")
    numbers[:, is_number] = frame.loc[:, is_number].to_numpy(float, na_value=np.nan)
    table = Table(
        names=names,
        numbers=numbers,
        read_text=read_text,
        options=options,
        has_header=names != list(map(str, range(len(names)))),
        **facts,
    )
    for j in np.flatnonzero(~is_number | (np.fmax.reduce(abs(numbers)) >= LARGEST_EXACT)).tolist():
        first = next(iter(frame.iloc[:, j].dropna()), None)
        if isinstance(first, np.ndarray | list | dict):
            table.lists.add(j)
            table.text.add(j)
        else:
            table.settle([j], typed=isinstance(first, str) or frame.dtypes.iloc[j] == "category")
    return table


def _as_text(value: Any) -> str:
    if isinstance(value, np.ndarray | list):
        return str(np.asarray(value, dtype=object).tolist())
    return "" if pd.isna(value) else str(value).strip()


def parse_excel(
    stream: BinaryIO, sheet: str | None, file_name: str, options: Options, transposed: bool
) -> Table:
    with needs_extra("excel"):
        import openpyxl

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
        grid = _sheet_cells(sheets[chosen])
    check_size(sum(map(len, grid.flat)), text=True)
    lines = map(as_line, grid[:, (grid != "").any(axis=0).argmax() :])
    return read_csv(lines, replace(options, sep=","), transposed, "Row")


def _sheet_cells(page: Any) -> np.ndarray:
    """The text of a sheet, with a merged cell's value in each of the cells that it covers."""
    from openpyxl.utils import range_boundaries

    rows, n_filled, width = {}, 0, 0
    for i, values in enumerate(page.values):
        if count := len(values) - values.count(None):
            n_filled += count
            end = next(j for j in range(len(values), 0, -1) if values[j - 1] is not None)
            width, rows[i] = max(width, end), values[:end]
            if (i + 1) * width > max(_SMALL_SHEET, _SPAN_PER_CELL * n_filled):
                raise TooLarge(
                    f"Row {i + 1} stretches the sheet to {(i + 1) * width:,} cells, past the limit "
                    f"of {_SPAN_PER_CELL} for each filled one. Delete any stray cell."
                )
    grid = np.full((max(rows) + 1, width), "", dtype=object)
    for i, values in rows.items():
        grid[i, : len(values)] = ["" if value is None else str(value).strip() for value in values]
    with page._get_source() as xml:  # a read-only sheet does not tell what is merged
        ranges = _MERGED_RANGE.findall(xml.read())
    for left, top, right, bottom in (range_boundaries(found.decode()) for found in ranges):
        covered = grid[top - 1 : bottom, left - 1 : right]
        if covered.size and (bottom > top or np.sum(grid[top - 1] != "") > 1):  # or it is a title
            covered[:] = covered[0, 0]
    return grid


def is_svmlight(lines: list[str]) -> bool:
    """Whether most lines hold labels, if any, and then pairs such as ``3:0.5``."""
    rows = [line.partition("#")[0].split(maxsplit=50)[:50] for line in lines]
    pairs = [row[1:] if re.fullmatch(r"[-+\d.,e]+", row[0]) else row for row in rows]
    fitting = [row for row in pairs if row and all(map(_SVMLIGHT_PAIR.fullmatch, row))]
    return 2 * len(fitting) > len(rows) and max(map(len, rows)) > 1


def parse_svmlight(stream: BinaryIO, options: Options) -> list[Table]:
    """The features, named by their indices, and the labels."""
    from sklearn.datasets import load_svmlight_file

    with damage("svmlight"):
        X, labels = load_svmlight_file(stream, multilabel=True, zero_based=True)
    # A file need not mention the first or last of a model's features.
    known = [int(name) for name in options.known_columns if name.isdecimal()]
    first = 0 if (X.indices == 0).any() or 0 in known else 1
    width = max(X.shape[1], max(known, default=0) + 1, first + sum(options.view_sizes or ()))
    check_columns(width - first)
    X.resize(X.shape[0], width)
    if any(abs(label) >= LARGEST_EXACT for row in labels for label in row):
        raise ValueError("Its labels have more digits than svmlight's numbers keep apart.")
    if all(len(row) == 1 for row in labels):
        column = pd.Series([row[0] for row in labels])
    else:
        column = pd.Series([[f"{label:.16g}" for label in row] for row in labels])
    features = _matrix_table(X[:, first:], list(map(str, range(first, width))), options)
    return [features, _table_of_frame(column.to_frame("label"), options, holds="annotations")]


def parse_anndata(file: Any, options: Options) -> list[Table]:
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
    asked = [selector for _, selector in options.views or () if isinstance(selector, str)]
    endings = tuple(f".{selector}" for selector in asked)
    named = {key for key in matrices if key in asked or (key.endswith(endings) and key != "raw.X")}
    needs_x = len(named) < max(1, len(options.views or ()))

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
                check_columns(matrix.shape[1])
                check_size(64 * matrix.shape[0])
                names = [f"{last}_{j}" for j in range(matrix.shape[1])]
                if not path.startswith("obsm"):
                    names = list(read_elem(group["raw/var" if path == "raw/X" else "var"]).index)
                ids = read_elem(group["obs"]).index.to_numpy(object)
                keys = [modality * (path == "X"), key, last]
                tables.append(_matrix_table(matrix, names, options, keys=keys, row_ids=ids))
    ids = observations.index.to_numpy(object)
    return [_table_of_frame(observations, options, holds="annotations", row_ids=ids), *tables]


def _matrix_table(matrix: Matrix, names: list[str], options: Options, **facts: Any) -> Table:
    numbers: Matrix = sparse.csc_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
    if sparse.issparse(numbers):
        numbers.check_format()
    table = Table(
        names=names,
        numbers=numbers.astype(np.result_type(numbers.dtype, np.float32), copy=False),
        read_text=lambda columns: [numbers_as_text(table.column(j)) for j in columns],
        options=options,
        holds="features",
        **facts,
    )
    return table
