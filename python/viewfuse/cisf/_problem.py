"""The set-up: whiten each view, and express the labels and the other views in its coordinates.

None of this depends on alpha, beta, gamma, eta or kappa. docs/cisf-method.md defines the symbols.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .. import _core
from .._views import Matrix
from ._algebra import leading_eigenpairs, matmul, row_blocks
from ._features import Scaling, column_statistics, feature_scale
from ._kernel import Nystroem
from ._moments import Moments
from ._settings import Settings

_RANK_CUTOFF = 1e-12
_RIDGES = 10 ** (np.arange(-24, 5) / 4)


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
    """A view in coordinates where its covariance plus the ridge is the identity."""

    mean: np.ndarray  # (d,)
    eigenvalues: np.ndarray  # l, (r,)
    ridge: float  # epsilon
    target: np.ndarray  # T, (q, r)
    # Their product, (r, d), takes centred features to those coordinates. A view that is wider than
    # it is long has two factors, so that a sparse one is never multiplied out.
    factors: tuple[Matrix, ...]

    def to_features(self, maps: np.ndarray) -> np.ndarray:
        return reduce(matmul, self.factors, maps)


@dataclass(frozen=True)
class Problem:
    """Holds `cross` in the statistics form, and `samples` in the sample form."""

    labels: LabelSummary
    widths: tuple[int, ...]
    views: dict[int, WhitenedView]  # by position; a constant view is left out
    cross: list[np.ndarray] = field(default_factory=list)  # G_ij in the order 01, 02, 12, 03, ...
    samples: list[np.ndarray] = field(default_factory=list)  # Z_i, (r_i, n)
    nystroem: Nystroem | None = None

    @classmethod
    def from_moments(cls, moments: Moments, settings: Settings) -> Self:
        labels, spans = LabelSummary.of(moments), moments.spans
        whitened = (_whiten(moments, i, labels, settings) for i in range(len(spans) - 1))
        views = {i: view for i, view in enumerate(whitened) if view}
        cross = []
        for i, j in ((i, j) for j in views for i in views if i < j):
            half = matmul(views[i].factors[0], moments.scatter[spans[i], spans[j]])
            half /= moments.count
            cross.append(matmul(half, views[j].factors[0].T))
        return cls(labels, moments.widths[:-1], views, cross=cross)

    @classmethod
    def from_samples(cls, views: Sequence[Matrix], y: np.ndarray, settings: Settings) -> Self:
        labels = LabelSummary.of(Moments.of([], y))
        whitened, samples = {}, []
        for i, view in enumerate(views):
            whiten = _whiten_wide if view.shape[1] > len(y) else _whiten_long
            if found := whiten(view, y, labels, settings):
                whitened[i] = found[0]
                samples.append(found[1])
        return cls(labels, tuple(view.shape[1] for view in views), whitened, samples=samples)

    @classmethod
    def from_rows(
        cls, views: Sequence[Matrix], y: np.ndarray, settings: Settings, form: str
    ) -> Self:
        if settings.kernel == "linear":
            if form == "samples":
                return cls.from_samples(views, y, settings)
            return cls.from_moments(Moments.of(views, y), settings)

        nystroem = Nystroem.fit(views, settings)
        settings = replace(settings, standardize=False)  # it would undo the kernel's spectrum
        if form == "samples":
            problem = cls.from_samples(nystroem(views), y, settings)
        else:
            blocks = row_blocks(len(y), 4096)
            parts = (Moments.of(nystroem([v[rows] for v in views]), y[rows]) for rows in blocks)
            problem = cls.from_moments(reduce(add, parts), settings)
        return replace(problem, nystroem=nystroem)

    @cached_property
    def samples_or_factor(self) -> list[np.ndarray]:
        """Z_i, or the rows of an H with H H' = G, which serves the multiplier form as well."""
        if self.samples:
            return self.samples
        views = list(self.views.values())
        ends = np.cumsum([0, *(len(view.eigenvalues) for view in views)])
        gram = np.diag(np.concatenate([v.eigenvalues / (v.eigenvalues + v.ridge) for v in views]))
        pairs = ((i, j) for j in range(len(views)) for i in range(j))
        for (i, j), block in zip(pairs, self.cross, strict=True):
            gram[ends[i] : ends[i + 1], ends[j] : ends[j + 1]] = block
        # G is singular where views overlap, so the Cholesky factorisation pivots.
        factor, pivots, rank, _ = lapack.dpstrf(gram.T, lower=True, overwrite_a=True)
        return np.split(factor[np.argsort(pivots), :rank], ends[1:-1])


def _whiten(
    moments: Moments, index: int, labels: LabelSummary, settings: Settings
) -> WhitenedView | None:
    span, label_span = moments.spans[index], moments.spans[-1]
    scatter, mean = moments.scatter[span, span], moments.mean[span]
    scale = feature_scale(mean, scatter.diagonal() / moments.count, settings.standardize)
    if not scale.any():
        return None
    covariance = scatter * (scale / moments.count)
    covariance *= scale[:, None]
    eigenvalues, basis = leading_eigenpairs(covariance, _RANK_CUTOFF)
    basis *= scale
    projected = matmul(moments.scatter[span, label_span].T, basis.T) / moments.count
    ridge = _choose_ridge(eigenvalues, projected, labels, settings)
    lengths = np.sqrt(eigenvalues + ridge)
    basis /= lengths[:, None]
    return WhitenedView(mean, eigenvalues, ridge, projected / lengths, (basis,))


def _whiten_long(
    view: Matrix, y: np.ndarray, labels: LabelSummary, settings: Settings
) -> tuple[WhitenedView, np.ndarray] | None:
    moments = Moments.of([view], y)
    if not (whitened := _whiten(moments, 0, labels, settings)):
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
    n = len(y)
    rows = Scaling.near_zero(mean, variance, scale / np.sqrt(n))(view)
    eigenvalues, vectors = leading_eigenpairs(_centred_gram(rows), _RANK_CUTOFF)
    # Once these sum to zero, their products with `rows` are those with the centred rows.
    vectors -= vectors.mean(axis=1, keepdims=True)
    roots = np.sqrt(eigenvalues)
    projected = matmul((y - labels.mean).T, vectors.T) * (roots / np.sqrt(n))
    ridge = _choose_ridge(eigenvalues, projected, labels, settings)
    lengths = np.sqrt(eigenvalues + ridge)
    samples = vectors * (roots / lengths)[:, None]
    vectors /= (roots * lengths)[:, None]
    factors = vectors, rows, sparse.diags_array(scale)
    return WhitenedView(mean, eigenvalues, ridge, projected / lengths, factors), samples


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


def _choose_ridge(
    eigenvalues: np.ndarray, projected: np.ndarray, labels: LabelSummary, settings: Settings
) -> float:
    """Generalised cross-validation of a ridge regression on this view alone.

    `projected`, (q, r), is the labels' covariance with each principal component.
    """
    if settings.ridge != "auto":
        return float(settings.ridge)
    damped = eigenvalues + _RIDGES[:, None]
    energy = np.einsum("ak,ak->k", projected, projected)
    explained = np.einsum("ek,k->e", (damped + _RIDGES[:, None]) / damped**2, energy)
    freedom = labels.count - 1 - (eigenvalues / damped).sum(axis=1)
    return float(_RIDGES[np.argmin(np.maximum(labels.total_variance - explained, 0) / freedom**2)])
