"""From a view's raw features to what the networks read."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data.views import Matrix
from ._samples import Samples, row_blocks, stored_per_row

# Far beyond any sane input, and far below where a sum of squares overflows float32.
LARGEST_FEATURE = 1e12
# Under "capped" scaling, no training value lies further from its feature's mean than this.
_CAP = 6.0
# A range this small, beside the values themselves, is round-off.
_ROUND_OFF = {np.dtype(np.float32): 5e-7, np.dtype(np.float64): 1e-13}
# A view counts as sparse from this width on, if at most this share of its cells are not zero.
_SPARSE_WIDTH, _SPARSE_SHARE = 1024, 0.05


@dataclass(frozen=True, eq=False)
class Scaler:
    """(x - offset) * factor, with `fill` for a blank cell and 0 throughout a missing view."""

    offset: np.ndarray  # (width,) float64, since float32 may not resolve a feature beside it
    factor: np.ndarray  # float64
    fill: np.ndarray  # float32
    # A sparse view has no offset, so its zeros stay zeros and the engine passes over them. That
    # depends on the training values, and not on how a matrix stores them.
    is_sparse: bool = False
    total_variance: float = 0.0  # of the scaled training features

    def transform(self, matrix: Matrix) -> Matrix:
        """Rows that have the view -> float32 features: CSR if `is_sparse`, and otherwise dense."""
        if not self.is_sparse:
            return self._scale(matrix.toarray() if sparse.issparse(matrix) else matrix, slice(None))
        raw = sparse.csr_array(matrix)
        return sparse.csr_array(
            (self._scale(raw.data, raw.indices), raw.indices, raw.indptr), shape=raw.shape
        )

    def entries_per_row(self, matrix: Matrix) -> float:
        """About how many inputs a network multiplies."""
        if not self.is_sparse:
            return len(self.factor)
        return min(stored_per_row(matrix), _SPARSE_SHARE * len(self.factor))

    def _scale(self, raw: np.ndarray, columns: np.ndarray | slice) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = raw - self.offset[columns]
            scaled *= self.factor[columns]
        features = scaled.clip(-LARGEST_FEATURE, LARGEST_FEATURE, out=scaled).astype(np.float32)
        np.copyto(features, self.fill[columns], where=np.isnan(features))
        return features


class _Statistics(NamedTuple):
    """Of each feature, over the rows where it is known. All are 0 if there is no such row."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    nonzero_share: float  # of all cells, blank ones included


def fit_scaler(samples: Samples, view: int, scaling: str | None, may_be_sparse: bool) -> Scaler:
    """A feature that never varies gets the factor 0, since no network has learnt what it means."""
    matrix, rows = samples.views.matrices[view], samples.with_view(view).rows
    measure = _sparse_statistics if sparse.issparse(matrix) else _dense_statistics
    low, high, mean, deviation, nonzero_share = measure(matrix, rows)
    largest = np.maximum(np.abs(low), np.abs(high))
    is_sparse = may_be_sparse and len(mean) >= _SPARSE_WIDTH and nonzero_share <= _SPARSE_SHARE
    if scaling is None:
        offset, spread = np.zeros_like(mean), np.ones_like(mean)
    elif is_sparse:
        offset, spread = np.zeros_like(mean), largest
    elif scaling == "minmax":
        offset, spread = low, high - low
    elif scaling in ("capped", "sqrt"):
        offset, spread = mean, np.maximum(deviation, np.maximum(high - mean, mean - low) / _CAP)
    else:
        offset, spread = mean, deviation
    varies = (high - low > _ROUND_OFF[matrix.dtype] * largest) & (spread > 1e-300)
    factor = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
    fill = ((mean - offset) * factor).astype(np.float32)
    variance = np.square(np.fmin(deviation * factor, LARGEST_FEATURE)[varies]).sum()
    return Scaler(offset, factor, fill, bool(is_sparse), float(variance))


def _dense_statistics(matrix: np.ndarray, rows: np.ndarray) -> _Statistics:
    width = matrix.shape[1]
    low, high = np.full((2, width), np.nan)
    count, mean, squares = np.zeros((3, width))
    nonzero = 0
    for block in row_blocks(len(rows), 16 * width):  # small enough for the cache
        values = matrix[rows[block]]
        low, high = np.fmin(low, np.fmin.reduce(values)), np.fmax(high, np.fmax.reduce(values))
        nonzero += int(np.count_nonzero(values != 0))
        # Each block moves the mean, and adds its squares around the old one less the move's.
        mean = np.where(count > 0, mean, np.nan_to_num(low))
        gaps = values - mean
        blank = np.isnan(gaps)
        count += len(gaps)
        if blank.any():
            gaps[blank] = 0
            count -= blank.sum(axis=0)
        move = gaps.sum(axis=0) / np.maximum(count, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            squares += np.einsum("ij,ij->j", gaps, gaps) - count * move**2
        mean += move
    deviation = np.sqrt(squares.clip(min=0) / np.maximum(count, 1))
    share = nonzero / max(1, len(rows) * width)
    return _Statistics(np.nan_to_num(low), np.nan_to_num(high), mean, deviation, share)


def _sparse_statistics(matrix: Matrix, rows: np.ndarray) -> _Statistics:
    chosen, width = matrix[rows], matrix.shape[1]
    known = ~np.isnan(chosen.data)
    values, columns = chosen.data[known].astype(np.float64), chosen.indices[known]
    zeros = len(rows) - np.bincount(chosen.indices, minlength=width)
    count = np.maximum(zeros + np.bincount(columns, minlength=width), 1)
    low, high = np.tile(np.where(zeros > 0, 0, np.nan), (2, 1))
    np.fmin.at(low, columns, values)
    np.fmax.at(high, columns, values)
    mean = np.bincount(columns, values, width) / count
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.bincount(columns, (values - mean[columns]) ** 2, width) + zeros * mean**2
    share = np.count_nonzero(chosen.data) / max(1, len(rows) * width)
    return _Statistics(
        np.nan_to_num(low), np.nan_to_num(high), mean, np.sqrt(squares / count), share
    )
