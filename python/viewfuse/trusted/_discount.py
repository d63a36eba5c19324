"""Less evidence from a view that lies far from the training data."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._views import Matrix
from ._samples import Samples, row_blocks
from ._scaling import Scaler

_RANK = 32
_SPARSE_RANK = 8  # a sparse view's axes would otherwise outweigh its network
_RIDGE = 0.05  # of the mean variance, added to every direction's
_QUANTILE = 0.95
_HELD_OUT = 0.3
_FEWEST_ROWS = 10  # fewer cannot tell near from far
_SAMPLE_ROWS = (256, 4096)  # the least and the most, with _SAMPLE_VALUES in between
_SAMPLE_VALUES = 2**25
_ROWS_PER_CLASS = 64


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
    training: Samples, view: int, scaler: Scaler, n_classes: int, rng: np.random.Generator
) -> Discount:
    """From a sample of the training rows that have the view.

    The radius comes from rows that had no part in the axes: a wide view's own training rows lie
    far closer than new ones will.
    """
    matrix, known = training.views.matrices[view], training.with_view(view)
    shuffled, width = known[rng.permutation(len(known))], scaler.entries_per_row(matrix)
    size = int(np.clip(_SAMPLE_VALUES / max(width, 1), *_SAMPLE_ROWS))
    radii, zeros = np.ones(n_classes, np.float32), np.zeros(matrix.shape[1], np.float32)
    if len(known) < _FEWEST_ROWS or not scaler.factor.any():
        return Discount(zeros, zeros[:, None], 0.0, radii)
    features = scaler.transform(matrix[shuffled.rows[:size]])
    cut = round(_HELD_OUT * features.shape[0])
    centre = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    rank = _SPARSE_RANK if scaler.is_sparse else _RANK
    discount = Discount(
        centre, *_inverse_covariance(_Centred(features[cut:], centre), rank, rng), radii
    )
    radius = np.quantile(discount.distance(features[:cut]), _QUANTILE)
    if not radius > 0:
        return Discount(zeros, zeros[:, None], 0.0, radii)

    by_class = shuffled.first_of_each_class(_ROWS_PER_CLASS)
    blocks = (matrix[by_class.rows[block]] for block in row_blocks(len(by_class), width))
    distance = np.concatenate([discount.distance(scaler.transform(block)) for block in blocks])
    return replace(discount, radii=_class_radii(radius, distance, by_class.target, n_classes))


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
