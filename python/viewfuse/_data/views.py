"""`Views`, the encoded input that the models read, and the forms that X can take."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import indexable

from .._common.sklearn import safe_indexing

Matrix: TypeAlias = Any  # a NumPy array or a SciPy CSR matrix, samples by features

FLOATS = [np.dtype(np.float64), np.dtype(np.float32)]


class Views:
    """N rows of V views. The matrices may share memory with X: never write to them.

    Attributes
    ----------
    matrices : list of (N, width) float32 or float64 matrices, dense or CSR
        A blank cell is NaN, and no cell is infinite. Dense ones may have any strides. A dense view
        is missing from the rows in which it is all NaN.
    mask : (N, V) of bool, or None
        False where a sparse view is missing; such a row stores nothing. A view that X lacks is
        sparse and missing throughout. The mask is True for every dense view, and None if it
        would be True everywhere.
    unknown : (total width,) of bool, or None if there are none
        The columns that X lacked and that count as unknown. They hold NaN, as blank cells do.
    """

    def __init__(
        self,
        matrices: list[Matrix],
        mask: np.ndarray | None = None,
        unknown: np.ndarray | None = None,
    ) -> None:
        self.matrices, self.mask, self.unknown = matrices, mask, unknown

    @classmethod
    def of(cls, matrices: Sequence[Matrix], present: Sequence[np.ndarray | None]) -> Self:
        """From each view's matrix and, if they are known, the (N,) rows that have the view."""
        matrices = list(matrices)
        mask = np.ones((matrices[0].shape[0], len(matrices)), dtype=bool)
        for i, (matrix, rows) in enumerate(zip(matrices, present, strict=True)):
            if rows is not None:
                mask[:, i] = rows
            if sparse.issparse(matrix) and may_have_nan(matrix):
                mask[:, i] &= count_nan(matrix) < matrix.shape[1]
                matrices[i] = _with_rows_emptied(matrix, ~mask[:, i])
        return cls(matrices, None if mask.all() else mask)

    @property
    def n_rows(self) -> int:
        return self.matrices[0].shape[0]

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(matrix.shape[1] for matrix in self.matrices)

    @cached_property
    def present(self) -> np.ndarray:
        """(N, V), False where a view is missing, whether it is dense or sparse."""
        present = np.ones((self.n_rows, len(self.matrices)), dtype=bool)
        for i, matrix in enumerate(self.matrices):
            if may_have_nan(matrix):
                present[:, i] = count_nan(matrix) < matrix.shape[1]
        return present if self.mask is None else present & self.mask

    def __getitem__(self, rows: np.ndarray | slice) -> "Views":
        mask = None if self.mask is None else self.mask[rows]
        return Views([matrix[rows] for matrix in self.matrices], mask, self.unknown)

    def fingerprint(self) -> str:
        """A digest of the values. Model files hold one, so it must never change."""
        digest = hashlib.sha256()
        if self.mask is not None:
            digest.update(np.ascontiguousarray(self.mask).data)
        for view in self.matrices:
            digest.update(np.ascontiguousarray(view.data if sparse.issparse(view) else view).data)
            if sparse.issparse(view):
                digest.update(view.indices.astype(np.int64))
        return digest.hexdigest()

    def with_nan_rows(self) -> list[Matrix]:
        """The matrices with NaN throughout each missing row, for code that reads no mask."""
        if self.mask is None:
            return self.matrices
        return [
            matrix if rows.all() else spread_rows(matrix[rows], np.flatnonzero(rows), len(rows))
            for matrix, rows in zip(self.matrices, self.mask.T, strict=True)
        ]


def side_by_side(matrices: Sequence[Matrix]) -> Matrix:
    if any(map(sparse.issparse, matrices)):
        return sparse.hstack(list(map(sparse.csr_array, matrices)), format="csr")
    return np.hstack(matrices)


def spans(widths: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]


def split_views(matrix: Matrix, view_sizes: Sequence[int]) -> list[Matrix]:
    """Cut a matrix's columns into views."""
    return [matrix[:, span] for span in spans(view_sizes)]


def is_view_dict(X: Any) -> bool:
    return isinstance(X, Mapping) and not sparse.issparse(X)  # SciPy's DOK format is a dict


def is_view_list(X: Any) -> bool:
    """Tell a list of views from a list of rows."""
    if not isinstance(X, list | tuple) or not X:
        return False
    has_matrix = any(len(getattr(item, "shape", ())) == 2 for item in X[:64])
    return has_matrix or np.ndim(next((item for item in X if item is not None), 0)) == 2


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """Some rows of X, in the form that the caller gave it."""
    if is_view_dict(X):
        return {name: _take(view, rows) for name, view in X.items()}
    return [_take(view, rows) for view in X] if is_view_list(X) else _take(X, rows)


def _take(table: Any, rows: np.ndarray) -> Any:
    return None if table is None else safe_indexing(indexable(table)[0], rows)


def may_have_nan(view: Matrix) -> bool:
    """A sum is the quickest pass over a view, and einsum's the quickest sum."""
    return bool(np.isnan(np.einsum("ij->", view.data[None] if sparse.issparse(view) else view)))


def count_nan(view: Matrix) -> np.ndarray:
    """Count each row's NaNs. A view is missing from a row where this equals its width."""
    if not sparse.issparse(view):
        return np.isnan(view).sum(axis=1)
    running = np.concatenate([[0], np.isnan(view.data).cumsum()])
    return np.diff(running[view.indptr])


def spread_rows(view: Matrix, rows: np.ndarray, n_samples: int) -> Matrix:
    """Move a view's rows to their places, with NaN in the others."""
    if np.array_equal(rows, np.arange(n_samples)):
        return view
    absent = np.setdiff1d(np.arange(n_samples), rows)
    blank = np.full((len(absent), *view.shape[1:]), np.nan, dtype=view.dtype)
    order = np.argsort(np.concatenate([rows, absent]))
    if sparse.issparse(view):
        return sparse.vstack([view, sparse.csr_array(blank)], format="csr")[order]
    return np.concatenate([view, blank])[order]


def _with_rows_emptied(matrix: Matrix, rows: np.ndarray) -> Matrix:
    lengths = np.diff(matrix.indptr)
    kept = np.repeat(~rows, lengths)
    ends = np.concatenate([[0], np.cumsum(lengths * ~rows)]).astype(matrix.indptr.dtype)
    return sparse.csr_array((matrix.data[kept], matrix.indices[kept], ends), shape=matrix.shape)


def root_shares(view: Matrix, described: str) -> Matrix:
    """The square roots of each row's shares of its sum. A blank cell stays blank."""
    view = canonical(view)
    values = view.data if sparse.issparse(view) else view
    if (values < 0).any():
        raise ValueError(
            f"scaling='sqrt' is for counts or shares, but {described} holds {np.nanmin(values):g}."
        )
    if not sparse.issparse(view):
        totals = np.nansum(view, axis=1, keepdims=True)
        return np.sqrt(view / np.where(totals > 0, totals, 1))
    rows = np.repeat(np.arange(view.shape[0]), np.diff(view.indptr))
    totals = np.bincount(rows, np.nan_to_num(values), view.shape[0]).astype(view.dtype)[rows]
    roots = np.sqrt(values / np.where(totals > 0, totals, 1))
    return sparse.csr_array((roots, view.indices, view.indptr), shape=view.shape)


def canonical(matrix: Matrix) -> Matrix:
    """A CSR matrix may store one cell in several parts, whose squares or roots would not add up."""
    if type(matrix) is np.ndarray or not sparse.issparse(matrix) or matrix.has_canonical_format:
        return matrix
    matrix = matrix.copy()
    matrix.sum_duplicates()
    return matrix
