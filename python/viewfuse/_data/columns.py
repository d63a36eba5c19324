"""One form for every table that a caller can pass: arrays, sparse matrices and data frames."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._common.messages import warn
from .views import FLOATS, Matrix, count_nan, is_view_list, side_by_side


@dataclass(frozen=True, eq=False)
class Columns:
    """A table of D columns, as it was given. Nothing in it is checked or encoded yet."""

    numbers: Matrix  # (N, D) floats, dense or CSR; 0 in the columns that `cells` holds
    names: list[str] | None = None
    cells: dict[int, np.ndarray] = field(default_factory=dict)  # text, dates and objects
    present: np.ndarray | None = None  # (N,), False in the empty rows of a missing sparse view
    labels: list[str] | None = None  # a frame's column labels, if they are no names: numbers, say

    @classmethod
    def of(cls, table: Any, *, may_be_1d: bool = False) -> "Columns":
        """Shares memory with a float array, or with a frame of one float type."""
        if isinstance(table, cls):
            return table
        if _is_a(table, "Series") and may_be_1d:
            table = table.to_frame()
        if _is_a(table, "DataFrame") and 0 not in table.shape:
            columns = cls._of_frame(table)
            return columns if columns.names else replace(columns, labels=[*map(str, table.columns)])
        if isinstance(table, list) and table and isinstance(table[0], Mapping):
            raise ValueError("X is a list of records. Pass pd.DataFrame(records) instead.")
        values = with_blanks_kept(table)
        if may_be_1d and np.ndim(values) == 1 and not sparse.issparse(values):
            values = np.asarray(values)[:, None]
        if not (type(values) is np.ndarray and values.ndim == 2 and values.size):
            values = check_array(
                values, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X"
            )
        names = _names(getattr(table, "column_names", ()))  # as in an Arrow table
        if values.dtype.kind in "biuf":
            return cls(values if values.dtype in FLOATS else values.astype(np.float64), names)
        return cls(np.zeros(values.shape), names, dict(enumerate(values.T)))

    @classmethod
    def _of_frame(cls, frame: Any) -> Self:
        names, is_pandas = _names(frame.columns), hasattr(frame, "iloc")
        if is_pandas and hasattr(frame, "sparse"):
            matrix = check_array(frame, accept_sparse="csr", dtype=FLOATS, ensure_all_finite=False)
            return cls(matrix, names)
        dtypes = list(frame.dtypes)
        if is_pandas:
            is_number = np.array([dtype.kind in "biuf" for dtype in dtypes])
        else:
            is_number = np.array([dtype.is_numeric() for dtype in dtypes])
        single = all(str(dtype).lower() == "float32" for dtype in set(dtypes))
        precision = np.float32 if single else np.float64

        def floats(part: Any) -> np.ndarray:
            if is_pandas and not all(isinstance(dtype, np.dtype) for dtype in set(part.dtypes)):
                return part.to_numpy(precision, na_value=np.nan)
            return part.to_numpy().astype(precision, copy=False)

        if is_number.all():
            return cls(floats(frame), names)
        by_position = frame.iloc if is_pandas else frame
        numbers = np.zeros(frame.shape)
        if is_number.any():
            numbers[:, is_number] = floats(by_position[:, np.flatnonzero(is_number).tolist()])
        others = np.flatnonzero(~is_number).tolist()
        return cls(numbers, names, {j: by_position[:, j].to_numpy() for j in others})

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape

    def __getitem__(self, rows: Any) -> "Columns":
        rows = rows[0] if isinstance(rows, tuple) else rows  # scikit-learn asks for [rows, ...]
        cells = {j: column[rows] for j, column in self.cells.items()}
        present = None if self.present is None else self.present[rows]
        return Columns(self.numbers[rows], self.names, cells, present, self.labels)

    def column(self, j: int) -> np.ndarray:
        if j in self.cells:
            return self.cells[j]
        is_sparse = sparse.issparse(self.numbers)
        return self.numbers[:, [j]].toarray().ravel() if is_sparse else self.numbers[:, j]

    def pick(self, positions: Sequence[int] | np.ndarray) -> "Columns":
        """These columns, without their names. A run of dense columns is not copied."""
        positions = np.asarray(positions)
        run = as_slice(positions)
        numbers = self.numbers
        if run != slice(0, self.shape[1]):
            numbers = numbers[:, positions if run is None else run]
        old = enumerate(positions.tolist() if self.cells else ())
        cells = {new: self.cells[j] for new, j in old if j in self.cells}
        return Columns(numbers, None, cells, self.present)

    def count_blanks(self) -> np.ndarray:
        """The number of blank cells in each row."""
        blank_cells = (distinct_cells(column)[0] < 0 for column in self.cells.values())
        counts = sum(blank_cells, count_nan(self.numbers))
        return counts if self.present is None else np.where(self.present, counts, self.shape[1])


def stack_views(views: Sequence[Any]) -> tuple[Matrix, tuple[int, ...]]:
    """Join views side by side, as scikit-learn's pipelines and searches need them.

    Parameters
    ----------
    views : list of (n_samples, width) arrays, sparse matrices or DataFrames

    Returns
    -------
    X : (n_samples, total width) array; CSR if any view is sparse
    view_sizes : tuple of int
        Each view's width, for the estimator's constructor.
    """
    if not is_view_list(views):
        raise ValueError("views must be a list of 2-D arrays, each samples by features.")
    checks = {"accept_sparse": "csr", "dtype": FLOATS, "ensure_all_finite": "allow-nan"}
    checked = [
        check_array(with_blanks_kept(view), input_name=f"view {i}", **checks)
        for i, view in enumerate(views)
    ]
    check_same_samples({f"view{i}": view for i, view in enumerate(views)})
    return side_by_side(checked), tuple(view.shape[1] for view in checked)


def with_blanks_kept(values: Any) -> Any:
    """A list or a masked array as an array with NaN in its blank cells. Anything else as it is.

    NumPy's own conversion drops a mask, and turns a NaN among words into the word "nan".
    """
    if isinstance(values, list | tuple):
        array = np.array(values)
        return np.array(values, dtype=object) if array.dtype.kind in "US" else array
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        is_number = values.dtype.kind in "biuf"
        blankable = values.astype(np.result_type(values, np.nan) if is_number else object)
        return np.ma.filled(blankable, np.nan)
    return values


def as_slice(positions: np.ndarray) -> slice | None:
    is_run = (np.diff(positions) == 1).all()
    return slice(int(positions[0]), int(positions[-1]) + 1) if is_run else None


def distinct_cells(cells: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Each cell's index into the distinct values, -1 for a blank; and those values."""
    import pandas as pd

    codes, values = pd.factorize(cells.astype(str) if cells.dtype.kind == "S" else cells)
    is_filled = np.array([not isinstance(v, str) or bool(v.strip()) for v in values], dtype=bool)
    renumbered = np.append(np.where(is_filled, is_filled.cumsum() - 1, -1), -1)
    return renumbered[codes], list(values[is_filled])


def index_of(table: Any) -> Any:
    """The index of a pandas frame or series, or None."""
    return table.index if hasattr(table, "iloc") else None


def check_same_samples(views: Mapping[str, Any]) -> None:
    """Rows pair by position, so the views' lengths and indexes must bear that out."""
    rows = [np.shape(view)[0] for view in views.values()]
    if len(set(rows)) > 1:
        raise ValueError(f"Every view needs one row per sample, but the views have {rows} rows.")
    indexes = [(name, index) for name, v in views.items() if (index := index_of(v)) is not None]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if is_reordered(first, index):
            raise ValueError(
                f"The views {first_name!r} and {name!r} have the same ids in their indexes, but in "
                "another order. Align them with .reindex() or, to pair the rows by position, call "
                ".reset_index(drop=True) on each."
            )
        if not first.equals(index):
            warn(
                f"The views {first_name!r} and {name!r} have different indexes. Their rows are "
                "paired by position."
            )


def is_reordered(first: Any, second: Any) -> bool:
    """Whether two indexes of one length put the same sample in different rows."""
    if first.equals(second) or first.nlevels != second.nlevels:
        return False
    first, second = first.to_flat_index(), second.to_flat_index()
    shared = first.isin(second)
    if first.dtype.kind in "iufM":  # row numbers and times can overlap without being ids
        return bool(shared.all() and second.isin(first).all())
    return bool(shared.any()) and not first[shared].equals(second[shared])


def _is_a(table: Any, kind: str) -> bool:
    """A library that is not loaded cannot have made the table."""
    modules = filter(None, map(sys.modules.get, ("pandas", "polars")))
    return any(isinstance(table, getattr(module, kind)) for module in modules)


def _names(labels: Any) -> list[str] | None:
    """As in scikit-learn, columns that are only numbered have no names."""
    labels = list(labels)
    has_names = any(isinstance(label, str) and label for label in labels)
    return list(map(str, labels)) if has_names else None
