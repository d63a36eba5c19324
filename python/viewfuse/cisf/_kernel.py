"""Gaussian kernels against landmark rows, and the Nystroem features made from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular
from sklearn.utils import check_random_state
from sklearn.utils.extmath import row_norms

from .._common.checks import require, require_array
from .._data.views import Matrix, Views
from ._algebra import matmul
from ._features import Scaling, column_statistics, feature_scale
from ._settings import Settings

BLOCK_ROWS = 4096  # how many rows' Nystroem features are computed at once
# A landmark is dropped within this squared distance of the others' span. Its own length is 1.
_RANK_CUTOFF = 1e-10


@dataclass(frozen=True)
class Kernel:
    """exp(-|x - landmark|^2) for each view scaled to a total variance of 1, then for all joined."""

    scalings: list[Scaling]
    landmarks: list[Matrix]  # the same training rows in every view, scaled
    shares: np.ndarray  # each view's part in the variance of the joined view

    @classmethod
    def fit(cls, views: Views, weights: np.ndarray, chosen: np.ndarray, settings: Settings) -> Self:
        """A landmark holds zeros in a view that its row lacks, and gets no coefficient there."""
        scalings, sizes, landmarks = [], [], []
        for view, has_view in zip(views.matrices, views.present.T, strict=True):
            mean = variance = np.zeros(view.shape[1])
            if has_view.any():
                rows = slice(None) if has_view.all() else np.flatnonzero(has_view)
                mean, variance = column_statistics(view[rows], weights[rows])
            scale = feature_scale(mean, variance, settings.standardizes)
            scalings.append(Scaling.near_zero(mean, variance, scale))
            sizes.append(np.sum(1.0 * (scale > 0) if settings.standardizes else variance))
            scaled = scalings[-1](view[chosen])
            landmarks.append(scaled if sparse.issparse(scaled) else np.nan_to_num(scaled))
        return cls(scalings, landmarks, np.array(sizes) / (sum(sizes) or 1))

    def __call__(self, views: Sequence[Matrix]) -> list[np.ndarray]:
        """(n_rows, n_landmarks) for each view and, if there are several, for the joined view."""
        return self._evaluate([scale(v) for scale, v in zip(self.scalings, views, strict=True)])

    @property
    def widths(self) -> list[int]:
        """Of what it returns."""
        return [self.landmarks[0].shape[0]] * (len(self.shares) + (len(self.shares) > 1))

    def among_landmarks(self) -> list[np.ndarray]:
        return self._evaluate(self.landmarks)

    def _evaluate(self, scaled: Sequence[Matrix]) -> list[np.ndarray]:
        exponents = []
        for rows, landmarks in zip(scaled, self.landmarks, strict=True):
            exponent = matmul(rows, 2 * landmarks.T)
            exponent -= row_norms(rows, squared=True)[:, None]
            exponent -= row_norms(landmarks, squared=True)
            exponents.append(np.minimum(exponent, 0, out=exponent))
        if len(exponents) > 1:  # the joined view's squared distance is a mean of the views'
            exponents.append(sum(s * e for s, e in zip(self.shares, exponents, strict=True)))
        return [np.exp(exponent, out=exponent) for exponent in exponents]

    def to_state(self) -> dict[str, Any]:
        return {
            "shifts": [scaling.shift for scaling in self.scalings],
            "scales": [scaling.scale for scaling in self.scalings],
            "landmarks": [_matrix_to_state(landmarks) for landmarks in self.landmarks],
            "shares": self.shares,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], widths: Sequence[int]) -> Self:
        scalings = list(map(Scaling, state["shifts"], state["scales"]))
        landmarks = list(map(_matrix_from_state, state["landmarks"]))
        for scaling, own, width in zip(scalings, landmarks, widths, strict=True):
            require_array(scaling.shift, "shifts", (width,))
            require_array(scaling.scale, "scales", (width,), low=0)
            require(own.shape == (landmarks[0].shape[0], width) and own.dtype == float, "landmarks")
        require_array(state["shares"], "shares", (len(widths),), low=0, high=1)
        return cls(scalings, landmarks, state["shares"])


@dataclass(frozen=True)
class LandmarkBasis:
    """An orthonormal basis of the landmarks' span in one kernel's feature space."""

    n_landmarks: int
    kept: np.ndarray  # (r,) the landmarks that span it
    factor: np.ndarray  # (r, r): its lower triangle is the Cholesky factor of their kernel matrix

    @classmethod
    def of(cls, kernel_matrix: np.ndarray, usable: np.ndarray) -> Self:
        """Repeated rows make the matrix singular, so the factorisation pivots."""
        factor, pivots, rank, _ = lapack.dpstrf(
            kernel_matrix[np.ix_(usable, usable)].T, tol=_RANK_CUTOFF, lower=True, overwrite_a=True
        )
        kept = usable[pivots[:rank] - 1]
        return cls(len(kernel_matrix), kept, np.asfortranarray(factor[:rank, :rank]))

    def features(self, kernel_values: np.ndarray) -> np.ndarray:
        """(n_rows, n_landmarks) to (n_rows, r)."""
        kept = kernel_values.take(self.kept, axis=1)
        return solve_triangular(
            self.factor, kept.T, lower=True, overwrite_b=True, check_finite=False
        ).T

    def to_landmarks(self, maps: np.ndarray) -> np.ndarray:
        """Maps on the features, (k, r), as maps on the kernel's values, (k, n_landmarks)."""
        folded = np.zeros((len(maps), self.n_landmarks))
        folded[:, self.kept] = solve_triangular(
            self.factor, maps.T, trans="T", lower=True, check_finite=False
        ).T
        return folded


@dataclass(frozen=True)
class Nystroem:
    """Features whose inner products approximate the kernel. Only a fit needs them.

    They equal those of scikit-learn's `Nystroem` up to a rotation, which CISF ignores.
    """

    kernel: Kernel
    bases: list[LandmarkBasis]

    @classmethod
    def fit(cls, views: Views, weights: np.ndarray, n_landmarks: int, settings: Settings) -> Self:
        """In one random order of the rows, each view's landmarks are the first that have it."""
        order = check_random_state(settings.random_state).permutation(views.n_rows)
        present = with_joined_view(views.present)[order]
        is_landmark = present & (present.cumsum(axis=0) <= n_landmarks)
        is_landmark[0] |= ~present.any(axis=0)  # a basis needs one, even if no row will use it
        is_landmark = is_landmark[np.argsort(order)]
        chosen = np.flatnonzero(is_landmark.any(axis=1))
        kernel = Kernel.fit(views, weights, chosen, settings)
        usable = map(np.flatnonzero, is_landmark[chosen].T)
        return cls(kernel, list(map(LandmarkBasis.of, kernel.among_landmarks(), usable)))

    def __call__(self, views: Views) -> list[np.ndarray]:
        """The features of each view, the joined one included, in only the rows that have it."""
        present = with_joined_view(views.present).T
        parts = zip(self.bases, self.kernel(views.matrices), present, strict=True)
        return [basis.features(values[has_view]) for basis, values, has_view in parts]


def with_joined_view(present: np.ndarray) -> np.ndarray:
    """The joined view, which needs several, is present where they all are."""
    return np.column_stack([present, present.all(axis=1)]) if present.shape[1] > 1 else present


def _matrix_to_state(matrix: Matrix) -> Any:
    if not sparse.issparse(matrix):
        return matrix
    parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr")}
    return parts | {"shape": [int(size) for size in matrix.shape]}


def _matrix_from_state(state: Any) -> Matrix:
    if not isinstance(state, dict):
        return state
    parts = state["data"], state["indices"], state["indptr"]
    matrix = sparse.csr_array(parts, shape=tuple(state["shape"]))
    matrix.check_format(full_check=True)  # SciPy's products trust the indices
    return matrix
