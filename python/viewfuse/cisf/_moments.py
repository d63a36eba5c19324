"""All that a linear fit needs to know of its rows, in memory that does not grow with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, compress
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._common.checks import require, require_array, require_finite
from .._data.views import Matrix, spans
from ..linalg import CORE
from ._algebra import matmul, row_blocks
from ._features import Scaling, column_statistics, times_rows

# Below this density, sparse products beat BLAS on rows made dense a block at a time.
_THIN = 0.05


@dataclass(frozen=True)
class Moments:
    """The count, mean and centred scatter of the stacked vectors [x_1, ..., x_V, y]."""

    widths: tuple[int, ...]  # of each view, then of the labels
    count: float  # the rows' total weight
    mean: np.ndarray
    scatter: np.ndarray  # only its upper triangle has meaning

    @classmethod
    def of(
        cls, views: Sequence[Matrix], labels: np.ndarray, weights: np.ndarray | None = None
    ) -> Self:
        parts, count = [*views, labels], len(labels) if weights is None else weights.sum()
        # Products of [rows - shift, 1]. Their last column corrects the shift to the exact mean.
        shift, products = _shifted_products(parts, None if weights is None else np.sqrt(weights))
        sums = products[:, -1:].copy()
        CORE.add_gram(sums, products, -1 / count)
        mean = shift + sums[:-1, 0] / count
        return cls(tuple(part.shape[1] for part in parts), count, mean, products[:-1, :-1])

    def __add__(self, other: Self) -> Self:
        """The moments of both sets of rows together (Chan, Golub and LeVeque)."""
        count = self.count + other.count
        gap = other.mean - self.mean
        scatter = np.add(self.scatter, other.scatter, order="C")
        CORE.add_gram(gap[:, None], scatter, self.count * other.count / count)
        return type(self)(self.widths, count, self.mean + gap * (other.count / count), scatter)

    @property
    def spans(self) -> list[slice]:
        return spans(self.widths)

    def to_state(self) -> dict[str, Any]:
        return {
            "widths": list(self.widths),
            "count": self.count,
            "mean": self.mean,
            "upper_scatter": self.scatter[_upper_triangle(len(self.mean))],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], widths: tuple[int, ...]) -> Self:
        order = sum(widths)
        require_finite(state, "moments")
        require(tuple(state["widths"]) == widths and state["count"] >= 1, "moments")
        require_array(state["mean"], "mean", (order,))
        require_array(state["upper_scatter"], "upper_scatter", (order * (order + 1) // 2,))
        scatter = np.zeros((order, order))
        scatter[_upper_triangle(order)] = state["upper_scatter"]
        require(scatter.diagonal().min() >= -1e-9 * np.abs(scatter.diagonal()).max(), "moments")
        return cls(widths, state["count"], state["mean"], scatter)


def _upper_triangle(order: int) -> np.ndarray:
    return np.tri(order, dtype=bool).T


def _shifted_products(
    parts: Sequence[Matrix], roots: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """`roots` are the square roots of the rows' weights."""
    n_rows, thin = parts[0].shape[0], [_is_thin(part) for part in parts]
    dense_parts = [part for part, is_thin in zip(parts, thin, strict=True) if not is_thin]
    if not any(thin):
        return _dense_products(dense_parts, n_rows, roots, None)[:2]

    rows = sparse.hstack([sparse.csr_array(part) for part in compress(parts, thin)], format="csr")
    scaling = Scaling.near_zero(*column_statistics(rows), np.ones(rows.shape[1]))
    rows = scaling(rows) if roots is None else times_rows(scaling(rows), roots)
    dense_shift, dense, mixed = _dense_products(dense_parts, n_rows, roots, rows)

    # Put the two kinds of column back in order. That keeps each kind's upper triangle upper.
    widths, thin = [*(part.shape[1] for part in parts), 1], [*thin, False]
    sources = {
        (False, False): dense,
        (False, True): mixed.T,
        (True, False): mixed,
        (True, True): matmul(rows.T, rows),
    }
    places = spans(widths)
    origins = {kind: spans(np.equal(thin, kind) * widths) for kind in (False, True)}
    products = np.zeros((sum(widths), sum(widths)))
    for i, j in combinations_with_replacement(range(len(widths)), 2):
        source = sources[thin[i], thin[j]]
        products[places[i], places[j]] = source[origins[thin[i]][i], origins[thin[j]][j]]
    shift, in_thin = np.empty(sum(widths) - 1), np.repeat(thin, widths)[:-1]
    shift[in_thin], shift[~in_thin] = scaling.shift, dense_shift
    return shift, products


def _is_thin(part: Matrix) -> bool:
    return sparse.issparse(part) and part.nnz < _THIN * part.shape[0] * part.shape[1]


def _dense_products(
    parts: Sequence[Matrix], n_rows: int, roots: np.ndarray | None, thin: Matrix | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A shift, and the products of [rows - shift, 1] with themselves and with `thin`.

    It takes one pass, in blocks that are converted, shifted and multiplied while in the cache.
    """
    places = spans([*(part.shape[1] for part in parts), 1])
    width = places[-1].stop
    block_rows = max(256, 2**16 // width) if width < 1024 else 1024
    buffer = np.ones((min(n_rows, block_rows), width))
    shift, products = np.zeros(width), np.zeros((width, width))
    mixed = np.zeros((0 if thin is None else thin.shape[1], width))
    for rows in row_blocks(n_rows, block_rows):
        block = buffer[: rows.stop - rows.start]
        for part, span in zip(parts, places, strict=False):
            block[:, span] = part[rows].toarray() if sparse.issparse(part) else part[rows]
        if rows.start == 0:
            shift[:-1] = block.mean(axis=0)[:-1]
        block -= shift
        if roots is not None:
            block[:, -1] = 1
            block *= roots[rows, None]
        CORE.add_gram(block.T, products)
        if thin is not None:
            mixed += thin[rows].T @ block
    return shift[:-1], products, mixed
