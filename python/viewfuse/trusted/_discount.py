"""Less say for a view that lies far from the training data, and none for one that is stuck."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from .._data.views import Matrix
from ._samples import Samples, row_blocks
from ._scaling import Scaler

RANK = 32
_SPARSE_RANK = 8  # a sparse view's axes would otherwise outweigh its network
_RIDGE = 0.05  # of the mean variance, added to every direction's
_QUANTILE = 0.95
_HELD_OUT = 0.3
_FEWEST_ROWS = 10  # fewer cannot tell near from far
_SAMPLE_ROWS = (256, 4096)  # the least and the most, with _SAMPLE_VALUES in between
_SAMPLE_VALUES = 2**25
_ROWS_PER_CLASS = 64
# A scaled cell is 0, but for round-off, if it is no larger than this.
DEAD_CELL = 1e-5
_FEWEST_COLUMNS_TO_STICK = 3  # fewer are often all zero, or all average, by chance
_UNUSUAL = 0.01


@dataclass(frozen=True, eq=False)
class Discount:
    """One view's factor max(1, d / radius) ** -steepness.

    d is a squared Mahalanobis distance. Its covariance is a few principal axes plus one variance
    for all other directions, so the cost is linear in the view's width:

        d = precision * |x|^2 - |x @ axes|^2,   x = features - centre

    The radius is that of the class which the view names, so that a rare class far from the bulk of
    the data is not taken for noise.
    """

    centre: np.ndarray  # (width,)
    axes: np.ndarray  # (width, rank)
    precision: float
    radii: np.ndarray  # (K,)
    steepness: float = 4.0
    # A view with a smaller distance or fewer live cells is stuck. Only calibration sets these.
    least_distance: float = 0.0
    least_live_cells: float = 0.0
    least_factor: float = 0.0  # a view with a smaller factor is reported as far

    @classmethod
    def none(cls, width: int, n_classes: int) -> Self:
        zeros = np.zeros(width, np.float32)
        return cls(zeros, zeros[:, None], 0.0, np.ones(n_classes, np.float32))

    def factor(self, distance: np.ndarray, named_class: np.ndarray) -> np.ndarray:
        return (distance / self.radii[named_class]).clip(min=1) ** -self.steepness

    def distance(self, features: Matrix) -> np.ndarray:
        centred = _Centred(features, self.centre)
        return self.precision * centred.squares() - np.square(centred.times(self.axes)).sum(axis=1)


class _Centred:
    """features - centre, which is never formed for a sparse matrix."""

    def __init__(self, features: Matrix, centre: np.ndarray) -> None:
        self.shape = features.shape
        self._matrix = features if sparse.issparse(features) else features - centre
        self._shift = centre if sparse.issparse(features) else np.zeros_like(centre)

    def times(self, right: np.ndarray) -> np.ndarray:
        return self._matrix @ right - self._shift @ right

    def transposed_times(self, right: np.ndarray) -> np.ndarray:
        return self._matrix.T @ right - np.outer(self._shift, right.sum(axis=0))

    def squares(self) -> np.ndarray:
        """Each row's squared length."""
        matrix, shift = self._matrix, self._shift
        if not sparse.issparse(matrix):
            return np.einsum("ij,ij->i", matrix, matrix)
        return (matrix * matrix).sum(axis=1) - 2 * (matrix @ shift) + shift @ shift


def fit_discount(
    training: Samples, view: int, scaler: Scaler, rng: np.random.Generator
) -> Discount:
    """For a model without calibration, from a sample of the training rows.

    The radius comes from rows that had no part in the axes: a wide view's own training rows lie
    far closer than new ones will.
    """
    measure = _Measure(training, view, scaler, rng)
    none = Discount.none(len(scaler.factor), training.n_classes)
    if not measure.is_possible:
        return none
    cut = round(_HELD_OUT * len(measure.sample))
    discount = measure.fit_axes(np.arange(cut, len(measure.sample)))
    radius = np.quantile(discount.distance(measure.features[:cut]), _QUANTILE)
    if not radius > 0:
        return none
    by_class = measure.shuffled.first_of_each_class(_ROWS_PER_CLASS)
    distance = measure.distances(discount, by_class)
    return replace(
        discount, radii=_class_radii(radius, distance, by_class.classes, training.n_classes)
    )


def fit_discount_on_folds(
    training: Samples, folds: Sequence[Samples], view: int, scaler: Scaler, rng: np.random.Generator
) -> tuple[Discount, np.ndarray]:
    """For a calibrated model. Also returns the distances of the folds' rows, fold after fold.

    Each of those comes from axes that no row of its group had a part in, and they set every limit.
    Limits from known groups would raise an alarm on much of a new one.
    """
    measure = _Measure(training, view, scaler, rng)
    none = Discount.none(len(scaler.factor), training.n_classes)
    distance = [np.zeros(len(fold), np.float32) for fold in folds]
    known, classes = [], []
    for fold, own in zip(folds, distance, strict=True):
        others = np.flatnonzero(~np.isin(measure.sample.groups, fold.groups))
        if measure.is_possible and len(others) >= _FEWEST_ROWS // 2 and fold.present[:, view].any():
            rows = fold.with_view(view)
            known.append(measure.distances(measure.fit_axes(others), rows))
            own[fold.present[:, view]] = known[-1]
            classes.append(rows.classes)
    held_out = np.concatenate(known) if known else np.zeros(1)
    if not (radius := np.quantile(held_out, _QUANTILE)) > 0:
        return none, np.zeros(sum(map(len, folds)), np.float32)
    target = np.concatenate(classes)
    radii = _class_radii(radius, held_out, target, training.n_classes)
    if training.target.ndim == 2:
        radii[:] = radius
    discount = replace(measure.fit_axes(np.arange(len(measure.sample))), radii=radii, steepness=1.0)
    unusual = np.quantile(discount.factor(held_out, target), _UNUSUAL)
    discount = replace(discount, least_factor=float(np.clip(unusual, 0.1, 0.6)))
    if np.count_nonzero(scaler.factor) >= _FEWEST_COLUMNS_TO_STICK:
        live = measure.each_block(measure.sample, lambda raw: count_live_cells(raw, scaler.factor))
        low = _low_end(live, measure.sample.classes)
        margin = 2 * (np.median(live) - low) + max(2, 0.15 * low)
        discount = replace(
            discount,
            least_distance=max(0.1 * _low_end(held_out, target), 0.0),
            least_live_cells=float(max(low - margin, min(low, 1))),
        )
    return discount, np.concatenate(distance)


def count_live_cells(raw: Matrix, factor: np.ndarray) -> np.ndarray:
    """Each row's cells that are blank or not 0, or none if all have one value."""
    with np.errstate(over="ignore", invalid="ignore"):
        if not sparse.issparse(raw):
            live = (~(np.abs(raw * factor) <= DEAD_CELL)).sum(axis=1)
            return np.where((raw == raw[:, :1]).all(axis=1), 0, live)
        is_live = ~(np.abs(raw.data * factor[raw.indices]) <= DEAD_CELL)
    live = np.diff(np.r_[0, is_live.cumsum()][raw.indptr])
    full = np.flatnonzero(np.diff(raw.indptr) == raw.shape[1])
    live[full] = count_live_cells(raw[full].toarray(), factor)
    return live


def _low_end(values: np.ndarray, classes: np.ndarray) -> float:
    """A value that hardly any row is under, and no class typically is."""
    order = np.lexsort((values, classes))
    _, starts, counts = np.unique(classes[order], return_index=True, return_counts=True)
    medians = values[order][starts + (counts - 1) // 2]
    return float(min(np.quantile(values, _UNUSUAL, method="lower"), medians.min()))


class _Measure:
    """One view's training rows, with a random sample of them scaled."""

    def __init__(
        self, training: Samples, view: int, scaler: Scaler, rng: np.random.Generator
    ) -> None:
        self._matrix, self._scaler, self._rng = training.views.matrices[view], scaler, rng
        self._width = max(scaler.entries_per_row(self._matrix), 1)
        known = training.with_view(view)
        self.shuffled = known[rng.permutation(len(known))]
        self.sample = self.shuffled[: int(np.clip(_SAMPLE_VALUES / self._width, *_SAMPLE_ROWS))]
        self.features = scaler.transform(self._matrix[self.sample.rows])
        self.is_possible = len(known) >= _FEWEST_ROWS and scaler.factor.any()

    def fit_axes(self, rows: np.ndarray) -> Discount:
        """From some rows of the sample. Its radii are still to be set."""
        features = self.features[rows]
        centre = features.mean(axis=0, dtype=np.float64).astype(np.float32)
        rank = _SPARSE_RANK if self._scaler.is_sparse else RANK
        axes, precision = _inverse_covariance(_Centred(features, centre), rank, self._rng)
        return Discount(centre, axes, precision, np.ones(self.sample.n_classes, np.float32))

    def distances(self, discount: Discount, samples: Samples) -> np.ndarray:
        return self.each_block(samples, lambda raw: discount.distance(self._scaler.transform(raw)))

    def each_block(self, samples: Samples, function: Callable[[Matrix], np.ndarray]) -> np.ndarray:
        blocks = row_blocks(len(samples), self._width)
        return np.concatenate([function(self._matrix[samples.rows[block]]) for block in blocks])


def _class_radii(
    radius: float, distance: np.ndarray, target: np.ndarray, n_classes: int
) -> np.ndarray:
    """A class with over a quarter of its rows beyond the common radius gets its own."""
    radii = np.full(n_classes, radius, np.float32)
    beyond = np.bincount(target, distance > radius, n_classes)
    for outlying in np.flatnonzero(beyond > np.bincount(target, minlength=n_classes) / 4):
        radii[outlying] = np.quantile(distance[target == outlying], _QUANTILE)
    return radii


def _inverse_covariance(
    centred: _Centred, rank: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Return (axes, precision), for an inverse of precision * I - axes @ axes.T."""
    rows, width = centred.shape
    rank = min(rank, width, rows // 4)
    total = float(centred.squares().sum(dtype=np.float64)) / rows
    if not total > 1e-30:
        return np.zeros((width, 1), np.float32), 0.0
    basis = rng.standard_normal((width, rank), dtype=np.float32)
    for _ in range(2):  # subspace iteration
        basis = np.linalg.qr(centred.transposed_times(centred.times(basis))).Q
    scores = centred.times(basis).astype(np.float64)
    variances, rotation = np.linalg.eigh(scores.T @ scores / rows)
    rest = max(total - variances.sum(), 0) / max(1, width - rank)
    ridge = _RIDGE * total / width
    precision = 1 / (rest + ridge)
    lengths = np.sqrt((precision - 1 / (variances + ridge)).clip(min=0))
    return basis @ (rotation * lengths).astype(np.float32), float(precision)
