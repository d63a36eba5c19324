"""From a view's raw values to the features that networks and checks read."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from .. import _core
from .._data.views import Matrix, Views
from .._evidential import cpp
from .ranks import Knots, dense_knots, sparse_knots
from .samples import for_engine, row_blocks, spread_out, stored_per_row

SCALINGS = ("rank", "capped", "sqrt", "standard", "minmax", None)
# Far beyond any sane input, and far below where a sum of squares overflows float32.
LARGEST_FEATURE = 1e12
# Under "rank" and "capped" scaling, no training value lies further from its mean than this.
_CAP = 6.0
# A range this small, beside the values themselves, is round-off.
_ROUND_OFF = {np.dtype(np.float32): 5e-7, np.dtype(np.float64): 1e-13}
# A view counts as sparse from this width on, if at most this share of its cells are not zero.
_SPARSE_WIDTH, _SPARSE_SHARE = 1024, 0.05
_VALUES_FOR_A_MEAN = 2**20


class Ranks(NamedTuple):
    """A monotone map of each column, in float32. In a sparse view it maps sizes and keeps signs."""

    knots: np.ndarray  # (knots, width)
    scores: np.ndarray  # (knots, width)
    # The checks also see how far a value lies beyond the knots, at these (2, width) slopes.
    tails: np.ndarray
    # (width,). False for a flag of 0 and 1. They see only its excess, so a rare one is no fault.
    is_graded: np.ndarray


@dataclass(frozen=True, eq=False)
class Scaler:
    """(x - offset) * factor and then `ranks`, with `fill` for a blank and 0 for a missing view."""

    offset: np.ndarray  # (width,) float64, since float32 may not resolve a feature beside it
    factor: np.ndarray  # float64
    fill: np.ndarray  # float32
    # A sparse view has no offset, so its zeros stay zeros and the engine passes over them. That
    # depends on the training values, and not on how a matrix stores them.
    is_sparse: bool = False
    total_variance: float = 0.0  # of the scaled training features
    ranks: Ranks | None = None

    @classmethod
    def identity(cls, width: int, is_sparse: bool = False, total_variance: float = 0.0) -> Self:
        zeros = np.zeros(width)
        return cls(zeros, zeros + 1, zeros.astype(np.float32), is_sparse, total_variance)

    def to_engine(self) -> _core.Scaling:
        ranks = self.ranks and _core.Ranks(*self.ranks)
        return _core.Scaling(self.offset, self.factor, self.fill, self.is_sparse, ranks)

    def transform(self, matrix: Matrix, rows: np.ndarray, *, for_checks: bool = False) -> Matrix:
        """float32 features: CSR if `is_sparse`, and otherwise dense, where the checks keep NaN."""
        view = for_engine(Views([matrix]))
        found = self.to_engine().scale(view, rows, for_checks, cpp.INSTRUCTION_SET)
        return sparse.csr_array(found, (len(rows), len(self.fill))) if self.is_sparse else found

    def entries_per_row(self, matrix: Matrix) -> float:
        """About how many inputs a network multiplies."""
        if not self.is_sparse:
            return len(self.factor)
        return min(stored_per_row(matrix), _SPARSE_SHARE * len(self.factor))


class _Statistics(NamedTuple):
    """Of each feature, over the rows where it is known. All are 0 if there is no such row."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray


def counts_as_sparse(matrix: Matrix, rows: np.ndarray) -> bool:
    return matrix.shape[1] >= _SPARSE_WIDTH and nonzero_share(matrix, rows) <= _SPARSE_SHARE


def nonzero_share(matrix: Matrix, rows: np.ndarray) -> float:
    """Of all cells, blank ones included."""
    blocks = row_blocks(len(rows), stored_per_row(matrix))
    count = sum(int((matrix[rows[block]] != 0).sum()) for block in blocks)
    return count / max(1, len(rows) * matrix.shape[1])


def column_means(matrix: Matrix, rows: np.ndarray) -> np.ndarray:
    return _statistics(matrix, rows).mean


def fit_scaler(matrix: Matrix, rows: np.ndarray, scaling: str | None, is_sparse: bool) -> Scaler:
    """A feature that never varies gets the factor 0, since no member has learnt what it means."""
    if scaling == "rank" and len(rows) > 0:
        return (_sparse_rank_scaler if is_sparse else _rank_scaler)(matrix, rows)
    low, high, mean, deviation = _statistics(matrix, rows)
    if scaling is None:
        offset, spread = np.zeros_like(mean), np.ones_like(mean)
    elif is_sparse:
        offset, spread = np.zeros_like(mean), np.maximum(np.abs(low), np.abs(high))
    elif scaling == "minmax":
        offset, spread = low, high - low
    elif scaling == "standard":
        offset, spread = mean, deviation
    else:
        offset, spread = mean, _capped_spread(_Statistics(low, high, mean, deviation))
    factor = _inverse(spread, _varies(low, high, matrix.dtype))
    fill = ((mean - offset) * factor).astype(np.float32)
    variance = np.square(np.fmin(deviation * factor, LARGEST_FEATURE)[factor > 0]).sum()
    return Scaler(offset, factor, fill, is_sparse, float(variance))


def _rank_scaler(matrix: Matrix, rows: np.ndarray) -> Scaler:
    """The scores are standardised as "capped" scaling does with values."""
    knots = dense_knots(matrix, rows)
    # The linear map only brings the knots into the range of float32, whatever the extremes are.
    middle = knots.values[len(knots.values) // 2]
    gaps = np.sort(np.abs(knots.values / 2 - middle / 2), axis=0)
    typical = np.take_along_axis(gaps, ((gaps == 0).sum(axis=0)[None] + len(gaps) - 1) // 2, 0)[0]
    factor = _inverse(typical, _varies(knots.values[0], knots.values[-1], matrix.dtype))
    scaler, found = _with_knots(matrix, rows, middle, factor, knots, is_sparse=False)
    assert scaler.ranks is not None
    gain = _inverse(
        _capped_spread(found._replace(low=knots.scores[0], high=knots.scores[-1])), factor > 0
    )
    scores = ((knots.scores - found.mean) * gain).astype(np.float32)
    tails = _tail_slopes(scaler.ranks.knots, scores)
    # A flag may be a count that has not yet passed 1. At half a score per step, it can reach 3.
    tails[1] = np.where(knots.is_graded, tails[1], _inverse(2 * factor, factor > 0))
    return replace(
        scaler,
        fill=np.zeros(len(gain), np.float32),
        total_variance=float(np.square(found.deviation * gain).sum()),
        ranks=scaler.ranks._replace(scores=scores, tails=tails),
    )


def _sparse_rank_scaler(matrix: Matrix, rows: np.ndarray) -> Scaler:
    knots = sparse_knots(matrix, rows)
    factor = _inverse(knots.values[-1], knots.values[-1] > 0)
    scaler, found = _with_knots(matrix, rows, np.zeros_like(factor), factor, knots, is_sparse=True)
    variance = float(np.square(found.deviation).sum())
    return replace(scaler, fill=found.mean.astype(np.float32), total_variance=variance)


def _with_knots(
    matrix: Matrix,
    rows: np.ndarray,
    offset: np.ndarray,
    factor: np.ndarray,
    knots: Knots,
    is_sparse: bool,
) -> tuple[Scaler, _Statistics]:
    """A scaler that leaves blanks blank, and the statistics of its scores."""
    with np.errstate(over="ignore", invalid="ignore"):
        places = np.nan_to_num((knots.values - offset) * factor)
    arrays = (
        places.clip(-LARGEST_FEATURE, LARGEST_FEATURE),
        knots.scores,
        np.zeros((2, len(factor))),
    )
    ranks = Ranks(*(own.astype(np.float32) for own in (*arrays, knots.is_graded)))
    scaler = Scaler(offset, factor, np.full(len(factor), np.nan, np.float32), is_sparse, 0, ranks)
    most_rows = max(4096, _VALUES_FOR_A_MEAN / max(scaler.entries_per_row(matrix), 1))
    scores = scaler.transform(matrix, rows[spread_out(len(rows), most_rows)])
    return scaler, _statistics(scores, np.arange(scores.shape[0]))


def _tail_slopes(knots: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Those of the chords from the middle knot to each end, or else from end to end."""

    def chord(first: int, last: int) -> np.ndarray:
        run = knots[last] - knots[first]
        return (scores[last] - scores[first]) * _inverse(run, run > 1e-30)

    middle = len(knots) // 2
    halves = np.stack([chord(0, middle), chord(middle, -1)])
    return np.where(halves > 0, halves, chord(0, -1))


def _capped_spread(found: _Statistics) -> np.ndarray:
    reach = np.maximum(found.high - found.mean, found.mean - found.low)
    return np.maximum(found.deviation, reach / _CAP)


def _varies(low: np.ndarray, high: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return high / 2 - low / 2 > _ROUND_OFF[dtype] / 2 * np.maximum(np.abs(low), np.abs(high))


def _inverse(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros_like(values), where=where & (values > 1e-300))


def _statistics(matrix: Matrix, rows: np.ndarray) -> _Statistics:
    return (_sparse_statistics if sparse.issparse(matrix) else _dense_statistics)(matrix, rows)


def _dense_statistics(matrix: np.ndarray, rows: np.ndarray) -> _Statistics:
    width = matrix.shape[1]
    low, high = np.full((2, width), np.nan)
    count, mean, squares = np.zeros((3, width))
    for block in row_blocks(len(rows), 16 * width):  # small enough for the cache
        values = matrix[rows[block]]
        low, high = np.fmin(low, np.fmin.reduce(values)), np.fmax(high, np.fmax.reduce(values))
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
    return _Statistics(np.nan_to_num(low), np.nan_to_num(high), mean, deviation)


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
    return _Statistics(np.nan_to_num(low), np.nan_to_num(high), mean, np.sqrt(squares / count))
