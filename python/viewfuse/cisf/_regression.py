"""The ridge regression of the labels on one view, which is all that the solver knows of a view.

docs/cisf-method.md defines the symbols. Samples are multiplied by the roots of their shares of the
weight, so that a product of two centred matrices is a covariance.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import blas, cho_solve

from .._data.views import Matrix
from ..linalg import CORE
from ._algebra import gram, matmul
from ._features import Scaling, VaryingColumns, times_rows
from ._rows import as_counts
from ._settings import Settings

_LEAST_RIDGE = 1e-12  # a singular matrix of trace 1 needs as much to be factorised

# Cross-validating a kernel's ridge on every row would take longer than all the rest of the fit. The
# best ridge times the number of rows changes slowly, so it is found on evenly spaced rows.
_FEWEST_TRIAL_ROWS, _LONGEST_STRIDE = 128, 4
_LEAST_KERNEL_RIDGE = 0.1  # times the rows. On validation rows, less lost more than it gained


@dataclass(frozen=True)
class Samples:
    """The rows that have one view."""

    numbers: np.ndarray  # among all the rows
    counts: np.ndarray  # how many samples each stands for
    roots: np.ndarray  # of their shares in the weight of all the rows
    y: np.ndarray  # (n, q), not centred

    @classmethod
    def of(cls, numbers: np.ndarray, shares: np.ndarray, y: np.ndarray, counts: np.ndarray) -> Self:
        return cls(numbers, as_counts(counts[numbers]), np.sqrt(shares[numbers]), y[numbers])

    def __getitem__(self, part: slice) -> Self:
        return type(self)(self.numbers[part], self.counts[part], self.roots[part], self.y[part])

    @property
    def labels(self) -> np.ndarray:
        """Y, (q, n)."""
        return self.centred(self.y.T * self.roots)

    def centred(self, a: np.ndarray) -> np.ndarray:
        """Of an (any, n) matrix whose columns have been multiplied by the roots."""
        along = np.einsum("kn,n->k", a, self.roots) / np.square(self.roots).sum()
        return a - np.outer(along, self.roots)

    def centre_products(self, products: np.ndarray) -> tuple[np.ndarray, float]:
        """Turns the upper triangle of the rows' inner products into X'X with the trace 1, in place.

        Returns the products' mean row, and the trace that it divided by, or 0 if that is noise.
        """
        weights = np.square(self.roots)
        shares, size = weights / weights.sum(), np.einsum("i,ii->", weights, products)
        mean = blas.dsymv(1, products.T, shares, lower=True)
        offset = mean - np.einsum("i,i->", mean, shares) / 2
        blas.dsyr2(-1, offset, np.ones(len(mean)), a=products.T, lower=True, overwrite_a=True)
        if (trace := np.einsum("i,ii->", weights, products)) <= 1e-12 * size:
            return mean, 0
        products *= self.roots / trace
        products *= self.roots[:, None]
        return mean, trace


@dataclass(frozen=True)
class Regression:
    """The core reads the fields up to `features`, and csrc/cisf/problem.h explains them.

    A dual view has one coefficient for each of its rows. That is fewer if it is wider than it is
    long, and is the only way for a kernel.
    """

    dual: bool
    matrix: np.ndarray
    factor: np.ndarray
    target: np.ndarray
    ridge: float
    rows: np.ndarray | None
    features: np.ndarray | None
    columns: VaryingColumns
    samples: Samples | None = None
    basis: Matrix | None = None  # (n, columns): what the coefficients of a dual view multiply

    @classmethod
    def of_covariance(
        cls,
        matrix: np.ndarray,
        target: np.ndarray,
        columns: VaryingColumns,
        label_variance: float,
        count: float,
        settings: Settings,
    ) -> Self:
        ridge = _ridge(False, matrix, target, label_variance, count, settings)
        factor = CORE.ridged_factor(matrix, ridge)
        return cls(False, matrix, factor, target, ridge, None, None, columns)

    @classmethod
    def of_rows(
        cls, view: Matrix, columns: VaryingColumns, samples: Samples, settings: Settings
    ) -> Self:
        """`view` holds only `columns` of the rows of `samples`."""
        count, labels = samples.counts.sum(), samples.labels
        if view.shape[1] > view.shape[0]:
            rows = Scaling.near_zero(columns.mean, columns.variance, columns.scale)(view)
            matrix = gram(rows)
            trace = samples.centre_products(matrix)[1]
            ridge = _ridge(True, matrix, labels, 0, count, settings)
            return cls._dual(
                matrix, ridge, columns, samples, times_rows(rows, samples.roots / trace)
            )
        # A view that some rows lack has the trace 1 all the same.
        columns = replace(columns, scale=columns.scale / np.linalg.norm(samples.roots))
        dense = view.toarray() if sparse.issparse(view) else view
        features = times_rows(Scaling(columns.mean, columns.scale)(dense), samples.roots)
        target, variance = matmul(labels, features), np.square(labels).sum()
        own = cls.of_covariance(gram(features.T), target, columns, variance, count, settings)
        return replace(own, rows=samples.numbers, features=features, samples=samples)

    @classmethod
    def of_kernel(cls, values: np.ndarray, samples: Samples, settings: Settings) -> Self | None:
        """Overwrites `values`, the kernel among the rows of `samples`. None if it is constant."""
        stride = min(max(len(values) // _FEWEST_TRIAL_ROWS, 1), _LONGEST_STRIDE)
        trial, trial_values = samples[::stride], values[::stride, ::stride].copy()
        mean, trace = samples.centre_products(values)
        if not trace:
            return None
        trial.centre_products(trial_values)
        count, trial_count = samples.counts.sum(), trial.counts.sum()
        ridge = _ridge(True, trial_values, trial.labels, 0, trial_count, settings)
        if settings.ridge == "auto":
            ridge = max(ridge * trial_count, _LEAST_KERNEL_RIDGE) / count
        columns = VaryingColumns(samples.numbers, mean, np.zeros(len(mean)), samples.roots / trace)
        return cls._dual(values, ridge, columns, samples, None)

    @classmethod
    def _dual(
        cls,
        matrix: np.ndarray,
        ridge: float,
        columns: VaryingColumns,
        samples: Samples,
        basis: Matrix | None,
    ) -> Self:
        factor, rows = CORE.ridged_factor(matrix, ridge), samples.numbers
        return cls(True, matrix, factor, samples.labels, ridge, rows, None, columns, samples, basis)

    def with_labels(self, y: np.ndarray) -> Self:
        """For other labels of all the rows, with the same ridge. It needs the sample form."""
        assert self.samples
        samples = replace(self.samples, y=y[self.rows])
        target = samples.labels if self.dual else matmul(samples.labels, self.features)
        return replace(self, target=target, samples=samples)

    def fitted_labels(self) -> np.ndarray:
        """(n, q): this regression's answers for its own rows. It needs the sample form."""
        assert self.samples
        solved = cho_solve((self.factor.T, True), self.target.T, check_finite=False)
        scores = self.target.T - self.ridge * solved if self.dual else matmul(self.features, solved)
        mean = np.average(self.samples.y, axis=0, weights=self.samples.counts)
        return mean + scores / self.samples.roots[:, None]

    def to_features(self, maps: np.ndarray) -> np.ndarray:
        """From the solver's coefficients to those of the varying columns, in their own units."""
        if self.dual and self.samples:
            maps = self.samples.centred(maps)
        return (maps if self.basis is None else matmul(maps, self.basis)) * self.columns.scale


def _ridge(
    dual: bool,
    matrix: np.ndarray,
    target: np.ndarray,
    label_variance: float,
    count: float,
    settings: Settings,
) -> float:
    """A dual view needs no `label_variance`, since its target is the labels."""
    if settings.ridge == "auto":
        return CORE.cross_validated_ridge(dual, matrix, target, label_variance, count)
    return max(float(settings.ridge), _LEAST_RIDGE)
