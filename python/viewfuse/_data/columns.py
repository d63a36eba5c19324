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

ABSENT = -1  # the position of a column that a table lacks
_LARGEST_EXACT = 2**53  # a float cannot tell whole numbers apart from here on


@dataclass(frozen=True, eq=False)
class Columns:
    """A table of D columns, as it was given. Nothing in it is checked or encoded yet."""

    numbers: Matrix  # (N, D) floats, dense or CSR; unused in the columns that `cells` holds
    names: list[str] | None = None
    cells: dict[int, np.ndarray] = field(default_factory=dict)  # whatever a float would change
    present: np.ndarray | None = None  # (N,), False in the empty rows of a missing sparse view
    labels: list[str] | None = None  # a frame's column labels, if they are no names: numbers, say
    given: Any = None  # the caller's frame or matrix, which `pick` does not cut
    places: np.ndarray | None = None  # after `pick`, each column's position in `given`, or ABSENT

    @classmethod
    def of(cls, table: Any, *, may_be_1d: bool = False) -> "Columns":
        """Shares memory with a float array, or with a frame of one float type."""
        if isinstance(table, cls):
            return table
        if hasattr(table, "__dask_graph__"):
            table = table.compute()
        if _is_a(table, "Series") and may_be_1d:
            table = table.to_frame()
        if _is_a(table, "DataFrame") and 0 not in table.shape:
            columns = cls._of_frame(table)
            labels = None if columns.names else [*map(str, table.columns)]
            return replace(columns, labels=labels, given=table)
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
        if values.dtype.kind not in "biuf":
            return cls(np.zeros(values.shape), names, dict(enumerate(values.T)), given=values)
        if values.dtype in FLOATS:
            return cls(values, names, given=values)
        numbers = values.astype(np.float64)
        long = _long_columns(numbers) if values.dtype.kind in "iu" else []
        return cls(numbers, names, {j: values[:, j] for j in long}, given=values)

    @classmethod
    def _of_frame(cls, frame: Any) -> Self:
        is_pandas, dtypes = hasattr(frame, "iloc"), list(frame.dtypes)
        by_position = frame.iloc if is_pandas else frame
        numeric = {t for t in set(dtypes) if (t.kind in "biuf" if is_pandas else t.is_numeric())}
        is_number = np.array([dtype in numeric for dtype in dtypes])
        at = np.flatnonzero(is_number).tolist()
        if is_number.all():
            numbers = _as_floats(frame)
        elif is_number.any():
            places = np.where(is_number, is_number.cumsum() - 1, ABSENT)
            floats = _as_floats(by_position[:, at]).astype(np.float64, copy=False)
            numbers = _columns_at(floats, places)
        else:
            numbers = np.zeros(frame.shape)
        others = np.flatnonzero(~is_number).tolist()
        if any("int" in str(dtype).lower() for dtype in numeric):
            others += [j for j in _long_columns(numbers) if "int" in str(dtypes[j]).lower()]
        return cls(numbers, _names(frame.columns), {j: _cells(by_position[:, j]) for j in others})

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape

    @property
    def is_absent(self) -> np.ndarray:
        """(D,), True for a column that `pick` did not find."""
        return np.zeros(self.shape[1], dtype=bool) if self.places is None else self.places == ABSENT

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
        """These columns, without their names. One that is ABSENT holds zeros."""
        positions = np.asarray(positions)
        old = enumerate(positions.tolist() if self.cells else ())
        cells = {new: self.cells[j] for new, j in old if j in self.cells}
        places = positions if self.places is None else np.append(self.places, ABSENT)[positions]
        numbers = _columns_at(self.numbers, positions)
        return Columns(numbers, None, cells, self.present, None, self.given, places)

    def renamed(self, names: list[str]) -> "Columns":
        """The caller's frame gets the names too, in a copy."""
        given = self.given
        if hasattr(given, "iloc"):
            given = given.set_axis(names, axis=1)
        elif _is_a(given, "DataFrame"):
            given = given.rename(dict(zip(given.columns, names, strict=True)))
        return replace(self, names=names, given=given)

    def blanked(self, is_blank: np.ndarray) -> "Columns":
        """With NaN in some of the absent columns."""
        return replace(self, numbers=_with_nan(self.numbers, is_blank))

    def as_given(self, names: Any, is_blank: np.ndarray) -> Any:
        """The caller's own columns. An absent one gets its entry of `names`, and NaN or zeros."""
        given = self.numbers if self.given is None else self.given
        if self.places is None or self.given is None:
            return given
        if not _is_a(given, "DataFrame"):
            return _with_nan(_columns_at(given, self.places), is_blank)
        found, is_pandas = self.places[~self.is_absent].tolist(), hasattr(given, "iloc")
        frame = (given.iloc if is_pandas else given)[:, found]
        if not self.is_absent.any():
            return frame
        fills = np.where(is_blank, np.nan, 0)
        added = {names[j]: np.full(len(frame), fills[j]) for j in np.flatnonzero(self.is_absent)}
        if is_pandas:
            import pandas as pd

            return pd.concat([frame, pd.DataFrame(added, frame.index)], axis=1)[names]
        return frame.hstack(type(frame)(added))[names]

    def as_given_column(self, values: np.ndarray) -> Any:
        """New values for the first column: a series if the caller gave a pandas frame."""
        if not hasattr(self.given, "iloc"):
            return values
        column = self.given.iloc[:, 0 if self.places is None else self.places[0]]
        return type(column)(values, column.index, name=column.name)

    def is_declared_category(self, j: int) -> bool:
        """Whether the caller's frame has the column as a Categorical."""
        dtype = self.given.iloc[:, j].dtype if hasattr(self.given, "iloc") else None
        return str(dtype) == "category"

    def count_blanks(self) -> np.ndarray:
        """The number of blank cells in each row."""
        blank_cells = (distinct_cells(column)[0] < 0 for column in self.cells.values())
        counts = sum(blank_cells, count_nan(self.numbers))
        return counts if self.present is None else np.where(self.present, counts, self.shape[1])


def _as_floats(frame: Any) -> Matrix:
    """A frame of numbers. It is sparse if most of its columns are, and leave out their zeros."""
    dtypes = list(frame.dtypes)
    kinds = set(dtypes)
    precision = np.float32 if all("float32" in str(t).lower() for t in kinds) else np.float64
    if not hasattr(frame, "iloc") or all(isinstance(dtype, np.dtype) for dtype in kinds):
        return frame.to_numpy().astype(precision, copy=False)
    is_sparse = np.array([getattr(dtype, "fill_value", None) in (0,) for dtype in dtypes])
    if is_sparse.mean() <= 0.5:
        return frame.to_numpy(precision, na_value=np.nan)
    values, rows = [], []
    for (_, column), is_stored_sparse in zip(frame.items(), is_sparse, strict=True):
        if is_stored_sparse:
            values.append(column.array.sp_values)
            rows.append(column.array.sp_index.to_int_index().indices)
        else:
            dense = column.to_numpy(precision, na_value=np.nan)
            rows.append(np.flatnonzero(dense))
            values.append(dense[rows[-1]])
    parts = np.concatenate(values, dtype=precision), np.concatenate(rows)
    return sparse.csc_array((*parts, np.cumsum([0, *map(len, rows)])), frame.shape).tocsr()


def _cells(column: Any) -> np.ndarray:
    """A series' values. Its own conversion would make floats of whole numbers beside a blank."""
    if (values := column.to_numpy()).dtype.kind != "f":
        return values
    return np.array(column.astype(object) if hasattr(column, "iloc") else column.to_list(), object)


def _long_columns(numbers: Matrix) -> list[int]:
    """The columns in which whole numbers may have lost digits."""
    if sparse.issparse(numbers):
        return []
    extreme = np.fmax(np.fmax.reduce(numbers, axis=0), -np.fmin.reduce(numbers, axis=0))
    return np.flatnonzero(extreme >= _LARGEST_EXACT).tolist()


def _columns_at(matrix: Matrix, positions: np.ndarray) -> Matrix:
    """With zeros for ABSENT. A run of dense columns is not copied."""
    if (is_found := positions != ABSENT).all():
        run = as_slice(positions)
        return matrix if run == slice(0, matrix.shape[1]) else matrix[:, run or positions]
    if sparse.issparse(matrix):
        zeros = np.zeros((matrix.shape[0], 1), matrix.dtype)
        return side_by_side([matrix, zeros])[:, positions % (matrix.shape[1] + 1)]
    picked = np.zeros_like(matrix, shape=(len(matrix), len(positions)))
    if is_found.any():
        picked[:, is_found] = _columns_at(matrix, positions[is_found])
    return picked


def _with_nan(matrix: Matrix, is_nan: np.ndarray) -> Matrix:
    """NaN in the (D,) columns, which hold zeros."""
    if not is_nan.any():
        return matrix
    if not sparse.issparse(matrix):
        blankable = matrix.astype(object) if matrix.dtype.kind in "US" else matrix
        return np.where(is_nan, np.nan, blankable)
    row = sparse.csr_array(np.where(is_nan, np.float32(np.nan), 0)[None])
    return matrix + row[np.zeros(matrix.shape[0], dtype=np.intp)]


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
