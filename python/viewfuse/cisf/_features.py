"""The two steps that scale a view, dense or sparse: each row by itself, then the columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms
from sklearn.utils.sparsefuncs import mean_variance_axis

from .._data.views import Matrix, canonical, root_shares
from ._algebra import row_blocks

# A feature is constant if its deviation is below this share of its mean.
_CONSTANT = 1e-12


def scale_rows(views: Sequence[Matrix], row_scaling: str | None) -> list[Matrix]:
    """Either scaling gives each row the length 1, except that rows of zeros or of NaN stay."""
    if row_scaling == "sqrt":
        return [
            root_shares(view.astype(np.float64), f"view {i + 1} of {len(views)}")
            for i, view in enumerate(views)
        ]
    views = list(map(canonical, views))
    return [_to_unit_length(view) for view in views] if row_scaling else views


def _to_unit_length(view: Matrix) -> Matrix:
    rows = view.astype(np.float64)
    lengths = row_norms(rows)
    if np.isinf(lengths).any():
        raise ValueError("A feature is too large: a row's length overflows float64. Rescale it.")
    return times_rows(rows, 1 / np.where(lengths == 0, 1, lengths))


def times_rows(view: Matrix, factors: np.ndarray) -> Matrix:
    """Multiplies each row of a float64 view by its factor, in place."""
    if sparse.issparse(view):
        view.data *= np.repeat(factors, np.diff(view.indptr))
    else:
        view *= factors[:, None]
    return view


def column_statistics(
    view: Matrix, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean and variance."""
    if sparse.issparse(view):
        return mean_variance_axis(view.astype(np.float64), axis=0, weights=weights)
    n_rows, width = view.shape
    shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    guess = np.einsum("i,ij->j", shares, view)
    error, squares = np.zeros(width), np.zeros(width)
    with np.errstate(over="ignore", invalid="ignore"):  # feature_scale names the cause
        for rows in row_blocks(n_rows, 16 if width > 1024 else 128):
            block = view[rows] - guess
            error += np.einsum("i,ij->j", shares[rows], block)
            squares += np.einsum("i,ij->j", shares[rows], np.square(block, out=block))
        return guess + error, squares - error * error


def feature_scale(mean: np.ndarray, variance: np.ndarray, standardize: bool) -> np.ndarray:
    """Factors that give a view a total variance of 1. A constant feature's is 0."""
    if not np.isfinite(variance).all():
        raise ValueError("A feature is too large: its variance overflows float64. Rescale it.")
    deviation = np.sqrt(np.maximum(variance, 0))
    varies = deviation > _CONSTANT * np.abs(mean)
    n_varying = np.count_nonzero(varies)
    spread = deviation * n_varying**0.5 if standardize else np.sqrt(variance[varies].sum())
    return np.divide(1, spread, out=np.zeros(len(mean)), where=varies)


@dataclass(frozen=True)
class VaryingColumns:
    """The columns of a view that the solver sees. The arrays have one entry for each."""

    numbers: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, mean: np.ndarray, variance: np.ndarray, standardize: bool) -> Self:
        scale = feature_scale(mean, variance, standardize)
        (kept,) = scale.nonzero()
        return cls(kept, mean[kept], variance[kept], scale[kept])

    def taken_from(self, view: Matrix) -> Matrix:
        if len(self.numbers) == view.shape[1]:
            return view
        if sparse.issparse(view):
            return view[:, self.numbers]
        taken = np.empty((len(view), len(self.numbers)), view.dtype)
        for rows in row_blocks(len(view), 16):  # `take` first copies all of a strided view
            taken[rows] = view[rows].take(self.numbers, axis=1)
        return taken


@dataclass(frozen=True)
class Scaling:
    """(x - shift) * scale, where only features that lie far from zero are shifted.

    The others lose no digits if products are centred afterwards. A shifted feature is non-zero in
    most rows, so a sparse view stays sparse.
    """

    shift: np.ndarray
    scale: np.ndarray

    @classmethod
    def near_zero(cls, mean: np.ndarray, variance: np.ndarray, scale: np.ndarray) -> Self:
        return cls(np.where(np.abs(mean) > np.sqrt(np.maximum(variance, 0)), mean, 0), scale)

    def __call__(self, view: Matrix) -> Matrix:
        if not sparse.issparse(view):
            rows = view - self.shift
            rows *= self.scale
            return rows
        ones = sparse.csr_array(np.ones((view.shape[0], 1)))
        rows = sparse.csr_array(view) - ones @ sparse.csr_array(self.shift[None])
        rows.data *= self.scale[rows.indices]
        return rows
