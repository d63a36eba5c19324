"""Coordinates in which a view's covariance plus its ridge is the identity.

In a basis U the covariance is tridiagonal, and with the ridge it is L L'. The whitened view is
Z = L^-1 U' X / sqrt(n). A tridiagonal matrix is a (2, r) band: its diagonal, then the one below.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal, lapack

from .. import _core
from .._data.views import Matrix
from ._algebra import matmul, row_blocks
from ._features import Scaling, column_statistics, feature_scale, times_rows
from ._moments import Moments
from ._settings import Settings

_RANK_CUTOFF = 1e-12
_SAFE_RIDGE = 1e-6  # from here up, a direction without variance gets a coefficient of 0 by itself


@dataclass(frozen=True)
class LabelSummary:
    count: int
    mean: np.ndarray
    total_variance: float  # v
    top_variance: float  # nu

    @classmethod
    def of(cls, moments: Moments) -> Self:
        if (count := round(moments.count)) < 2:
            raise ValueError("CISF needs at least 2 samples, but got 1 sample.")
        span = moments.spans[-1]
        variances = _core.eigh_in_place(moments.scatter[span, span] / moments.count)
        return cls(count, moments.mean[span], variances.sum(), variances[-1])


@dataclass(frozen=True)
class WhitenedView:
    mean: np.ndarray  # (d,)
    ridge: float  # epsilon
    variance: np.ndarray  # the band of L'L
    target: np.ndarray  # T, (q, r)
    # Their product, (r, d), whitens centred features. A view that is wider than it is long keeps
    # its rows as a factor, so that a sparse one is never multiplied out.
    factors: tuple[Matrix, ...]

    def to_features(self, maps: np.ndarray) -> np.ndarray:
        return reduce(matmul, self.factors, maps)

    def widened(self, columns: np.ndarray, width: int) -> Self:
        """As a view of `width` features, of which it was fitted on `columns` alone."""
        if len(columns) == width:
            return self
        placing = _placing(columns, width)
        return replace(self, mean=self.mean @ placing, factors=(*self.factors, placing))

    def top_eigenvalue(self) -> float:
        """Of the scaled view's covariance."""
        return eigvalsh_tridiagonal(self.variance[0], self.variance[1, :-1])[-1] - self.ridge

    def own_gram(self) -> np.ndarray:
        """G_ii = Z Z' = I - epsilon (L'L)^-1."""
        identity = np.eye(self.variance.shape[1])
        return identity - self.ridge * lapack.dpbsv(self.variance, identity, lower=True)[1]


def whiten_moments(
    moments: Moments, index: int, labels: LabelSummary, settings: Settings
) -> WhitenedView | None:
    """None for a constant view."""
    span, label_span = moments.spans[index], moments.spans[-1]
    scatter, mean = moments.scatter[span, span], moments.mean[span]
    scale = feature_scale(mean, scatter.diagonal() / moments.count, settings.standardizes)
    if not scale.any():
        return None
    varying = np.flatnonzero(scale)
    if len(varying) < len(scale):
        scatter, scale = scatter[np.ix_(varying, varying)], scale[varying]
    covariance = np.multiply(scatter, scale / moments.count, order="C")
    covariance *= scale[:, None]
    # Choosing the ridge needs the rank only of a view that could span the samples.
    may_be_singular = len(scale) < labels.count - 1 and (
        settings.ridge == "auto" or float(settings.ridge) >= _SAFE_RIDGE
    )
    band, basis = _tridiagonal_form(covariance, may_be_singular)
    basis *= scale
    if len(varying) < len(mean):
        basis = matmul(basis, _placing(varying, len(mean)))
    projected = matmul(basis, moments.scatter[span, label_span]) / moments.count
    return _add_ridge(mean, band, projected, (np.ascontiguousarray(basis),), labels, settings)


def whiten_samples(
    view: Matrix,
    y: np.ndarray,
    weights: np.ndarray | None,
    labels: LabelSummary,
    settings: Settings,
) -> tuple[WhitenedView, np.ndarray] | None:
    """The view and its Z, (r, n). None for a constant view."""
    if view.shape[1] > len(y):
        return _whiten_wide(view, y, weights, labels, settings)
    moments = Moments.of([view], y, weights)
    if not (whitened := whiten_moments(moments, 0, labels, settings)):
        return None
    variance = moments.scatter.diagonal()[: view.shape[1]] / moments.count
    scaling = Scaling.near_zero(whitened.mean, variance, np.ones(len(variance)))
    roots = _root_shares(weights, len(y))
    samples = matmul(whitened.factors[0], times_rows(scaling(view), roots).T)
    return whitened, _centred(samples, roots)


def _whiten_wide(
    view: Matrix,
    y: np.ndarray,
    weights: np.ndarray | None,
    labels: LabelSummary,
    settings: Settings,
) -> tuple[WhitenedView, np.ndarray] | None:
    """The Gram matrix of the rows has the spectrum of the covariance, and is the smaller here.

    If it is Q R R' Q' with R bidiagonal, then U' = R^-1 Q' X' is orthonormal, and U' X X' U = R'R.
    """
    mean, variance = column_statistics(view, weights)
    scale = feature_scale(mean, variance, settings.standardizes)
    if not scale.any():
        return None
    roots = _root_shares(weights, len(y))
    rows = times_rows(Scaling.near_zero(mean, variance, scale)(view), roots)
    # Centred rows have n - 1 degrees of freedom. A reflection deals the last out among the others.
    mirror = -roots[:-1] / (1 + roots[-1])
    band, basis = _tridiagonal_form(_reflected(_centred_gram(rows, roots), mirror), False)
    band = _core.whiten_in_place(band, 0, basis)
    basis = np.column_stack([basis, np.einsum("kn,n->k", basis, mirror)])
    # Once the basis is centred, its products with `rows` are those with the centred rows.
    basis = _centred(basis, roots)
    samples = _band_matrix(band) @ basis  # U' X
    projected = matmul(samples, (y - labels.mean) * roots[:, None])
    factors = basis, rows, sparse.diags_array(scale)
    whitened = _add_ridge(mean, band, projected, factors, labels, settings)
    _core.whiten_in_place(band, whitened.ridge, samples)
    return whitened, samples


def _root_shares(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Each sample is multiplied by the root of its share of the weight: a vector of length 1."""
    return np.full(n_rows, n_rows**-0.5) if weights is None else np.sqrt(weights / weights.sum())


def _centred(samples: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Centres, in place, columns that have been multiplied by `roots`."""
    along = np.einsum("kn,n->k", samples, roots)
    for rows in row_blocks(len(samples), 256):
        samples[rows] -= np.outer(along[rows], roots)
    return samples


def _placing(columns: np.ndarray, width: int) -> Matrix:
    """(len(columns), width): multiplying by it moves features to those columns."""
    return sparse.eye_array(width, format="csr")[columns]


def _tridiagonal_form(
    covariance: np.ndarray, may_be_singular: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The band of U' C U, and U', (r, d). Overwrites C, whose trace must be 1.

    Eigenvectors cost three times as much, and are found only to drop directions without variance.
    """
    band = _core.tridiagonalize_in_place(covariance)
    if may_be_singular or not lapack.dpbtrf(band - [[_RANK_CUTOFF], [0]], lower=True)[1]:
        return band, covariance
    values, vectors = eigh_tridiagonal(band[0], band[1, :-1])
    first = np.searchsorted(values, _RANK_CUTOFF * values[-1], side="right")
    return _diagonal_band(values[first:]), matmul(vectors[:, first:].T, covariance)


def _band_matrix(band: np.ndarray) -> Matrix:
    return sparse.dia_array(
        ([band[1], band[0], np.roll(band[1], 1)], [-1, 0, 1]), shape=(band.shape[1],) * 2
    )


def _diagonal_band(values: np.ndarray) -> np.ndarray:
    return np.stack([values, np.zeros_like(values)])


def _centred_gram(rows: Matrix, roots: np.ndarray) -> np.ndarray:
    """Its upper triangle. Dense rows are centred in place."""
    if not sparse.issparse(rows):
        gram = np.zeros((len(rows), len(rows)))
        _core.add_gram(_centred(rows.T, roots).T, gram)
        return gram
    return _centred(_centred(matmul(rows, rows.T), roots).T, roots)


def _reflected(gram: np.ndarray, mirror: np.ndarray) -> np.ndarray:
    """The Gram matrix of all rows but the last, after row k has gained mirror[k] times the last."""
    last = gram[:-1, -1] + gram[-1, -1] / 2 * mirror
    reflected = matmul(np.column_stack([mirror, last]), np.stack([last, mirror]))
    reflected += gram[:-1, :-1]
    return reflected


def _add_ridge(
    mean: np.ndarray,
    band: np.ndarray,
    projected: np.ndarray,
    factors: tuple[Matrix, ...],
    labels: LabelSummary,
    settings: Settings,
) -> WhitenedView:
    """Divides the first factor and `projected`, U' X Y' / n, by L in place."""
    if settings.ridge == "auto":
        ridge = _core.cross_validated_ridge(band, projected.T, labels.total_variance, labels.count)
    else:
        ridge = float(settings.ridge)
    _core.whiten_in_place(band, ridge, factors[0])
    variance = _core.whiten_in_place(band, ridge, projected)
    return WhitenedView(mean, ridge, variance, projected.T, factors)
