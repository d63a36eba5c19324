"""Coordinates in which a view's covariance plus its ridge is the identity.

In a basis U the covariance is tridiagonal, and with the ridge it is L L'. The whitened view is
Z = L^-1 U' X / sqrt(n). A tridiagonal matrix is a (2, r) band: its diagonal, then the one below.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal, lapack

from .. import _core
from .._views import Matrix
from ._algebra import leading_eigenpairs, matmul
from ._features import Scaling, column_statistics, feature_scale
from ._moments import Moments
from ._settings import Settings

_RANK_CUTOFF = 1e-12


@dataclass(frozen=True)
class LabelSummary:
    count: int
    mean: np.ndarray
    total_variance: float  # v
    top_variance: float  # nu

    @classmethod
    def of(cls, moments: Moments) -> Self:
        if moments.count < 2:
            raise ValueError("CISF needs at least 2 samples, but got 1 sample.")
        span = moments.spans[-1]
        variances = _core.eigh_in_place(moments.scatter[span, span] / moments.count)
        return cls(moments.count, moments.mean[span], variances.sum(), variances[-1])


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
    scale = feature_scale(mean, scatter.diagonal() / moments.count, settings.standardize)
    if not scale.any():
        return None
    covariance = np.multiply(scatter, scale / moments.count, order="C")
    covariance *= scale[:, None]
    band, basis = _tridiagonal_form(covariance)
    basis *= scale
    projected = matmul(basis, moments.scatter[span, label_span]) / moments.count
    return _add_ridge(mean, band, projected, (basis,), labels, settings)


def whiten_samples(
    view: Matrix, y: np.ndarray, labels: LabelSummary, settings: Settings
) -> tuple[WhitenedView, np.ndarray] | None:
    """The view and its Z, (r, n). None for a constant view."""
    if view.shape[1] > len(y):
        return _whiten_wide(view, y, labels, settings)
    moments = Moments.of([view], y)
    if not (whitened := whiten_moments(moments, 0, labels, settings)):
        return None
    variance = moments.scatter.diagonal()[: view.shape[1]] / len(y)
    scaling = Scaling.near_zero(whitened.mean, variance, np.full(len(variance), len(y) ** -0.5))
    samples = matmul(whitened.factors[0], scaling(view).T)
    samples -= samples.mean(axis=1, keepdims=True)
    return whitened, samples


def _whiten_wide(
    view: Matrix, y: np.ndarray, labels: LabelSummary, settings: Settings
) -> tuple[WhitenedView, np.ndarray] | None:
    """The n x n Gram matrix has the eigenvalues of the covariance, and is the smaller here."""
    mean, variance = column_statistics(view)
    scale = feature_scale(mean, variance, settings.standardize)
    if not scale.any():
        return None
    rows = Scaling.near_zero(mean, variance, scale / np.sqrt(len(y)))(view)
    values, basis = leading_eigenpairs(_centred_gram(rows), _RANK_CUTOFF)
    # Once these sum to zero, their products with `rows` are those with the centred rows.
    basis -= basis.mean(axis=1, keepdims=True)
    basis /= np.sqrt(values)[:, None]
    projected = matmul(basis, y - labels.mean) * (values / np.sqrt(len(y)))[:, None]
    factors = basis, rows, sparse.diags_array(scale)
    whitened = _add_ridge(mean, _diagonal_band(values), projected, factors, labels, settings)
    return whitened, basis * values[:, None]


def _tridiagonal_form(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The band of U' C U, and U', (r, d). Overwrites C, whose trace must be 1.

    Eigenvectors cost three times as much, and are found only to drop directions without variance.
    """
    band = _core.tridiagonalize_in_place(covariance)
    _, singular = lapack.dpbtrf(band - [[_RANK_CUTOFF], [0]], lower=True)
    if not singular:
        return band, covariance
    values, vectors = eigh_tridiagonal(band[0], band[1, :-1])
    first = np.searchsorted(values, _RANK_CUTOFF * values[-1], side="right")
    return _diagonal_band(values[first:]), matmul(vectors[:, first:].T, covariance)


def _diagonal_band(values: np.ndarray) -> np.ndarray:
    return np.stack([values, np.zeros_like(values)])


def _centred_gram(rows: Matrix) -> np.ndarray:
    """Its upper triangle. Dense rows are centred in place."""
    if not sparse.issparse(rows):
        rows -= rows.mean(axis=0)
        gram = np.zeros((len(rows), len(rows)))
        _core.add_gram(rows, gram)
        return gram
    gram = matmul(rows, rows.T)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    return gram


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
