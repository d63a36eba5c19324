"""Splits as CSV: a line for each row of the data, and a column for each run."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

from ..datasets import Dataset
from ..evaluation import Split
from ._output import CsvColumns, as_text_cell

_KEYS = ("id", "row")


def row_columns(data: Dataset, rows: np.ndarray) -> CsvColumns:
    """The columns that tell which sample a line is about."""
    return [("row", rows), *([] if data.ids is None else [("id", data.ids[rows])])]


def splits_as_columns(splits: list[Split], data: Dataset) -> CsvColumns:
    columns = row_columns(data, np.arange(len(data)))
    for run, split in enumerate(splits):
        parts = np.full(len(data), "", dtype=object)
        for name, rows in split._asdict().items():
            parts[rows] = name
        columns.append((f"run_{run}", parts))
    return columns


def read_splits(path: Path, data: Dataset) -> list[Split]:
    """Lines are matched by id where both sides have ids, and otherwise by row number."""
    try:
        table = _read_table(path).astype(str)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path} is not a table of splits: {error}") from error
    table = table.map(str.strip).rename(columns=lambda name: name.strip().lower())
    table = table[(table != "").any(axis=1)]
    runs = table.drop(columns=list(_KEYS), errors="ignore")
    if runs.empty or not {*_KEYS} & {*table}:
        raise ValueError(f"{path} needs a column 'row' or 'id', and a column for each run.")
    rows = _match_rows(path, table, data)
    splits = []
    for name, column in runs.items():
        parts = column.str.lower().to_numpy()
        if unknown := sorted(set(parts) - {*Split._fields, ""}):
            raise ValueError(
                f"{path}: {name!r} holds {unknown[0]!r}, not train, validation, test or nothing."
            )
        splits.append(Split(*(np.sort(rows[parts == part]) for part in Split._fields)))
        if not (len(splits[-1].train) and len(splits[-1].test)):
            raise ValueError(f"{path}: {name!r} needs both train and test rows.")
    return splits


def _read_table(path: Path) -> pd.DataFrame:
    """Whatever `write_table` writes, and text with other separators."""
    if path.suffix.lower() == ".parquet":
        return pd.read_parquet(path).fillna("")
    if ".json" in map(str.lower, path.suffixes):
        return pd.read_json(path, dtype=False).fillna("")
    text = {"sep": None, "engine": "python", "encoding": "utf-8-sig"}
    return pd.read_csv(path, dtype=str, na_filter=False, **text).fillna("")


def _match_rows(path: Path, table: pd.DataFrame, data: Dataset) -> np.ndarray:
    if len(table) != len(data):
        raise ValueError(f"{path} has {len(table)} rows, but the data has {len(data)}.")
    if "id" in table and data.ids is not None and len(set(data.ids)) == len(data):
        key = "id"
        positions = {name: i for i, name in enumerate(data.ids)}
        positions |= {as_text_cell(name): i for i, name in enumerate(data.ids)}
    elif "row" in table:
        key, positions = "row", {str(i): i for i in range(len(data))}
    else:
        raise ValueError(f"{path} goes by id, but the data has no ids. Name them with --id.")
    rows = table[key].map(positions)
    if (wrong := rows.isna() | rows.duplicated()).any():
        raise ValueError(
            f"{path}: the {key} {table[key][wrong].iloc[0]!r} is not in the data, or comes twice."
            + " Rows count from 0." * (key == "row")
        )
    return rows.to_numpy(np.intp)
