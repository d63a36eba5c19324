"""All that a linear fit needs to know of its rows, in memory that does not grow with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from .. import _core
from .._views import Matrix
from ._algebra import matmul, row_blocks
from ._features import Scaling, column_statistics

# Below this density, sparse products beat BLAS on rows made dense a block at a time.
_THIN = 0.05


@dataclass(frozen=True)
class Moments:
    """The count, mean and centred scatter of the stacked vectors [x_1, ..., x_V, y]."""

    widths: tuple[int, ...]  # of each view, then of the labels
    count: int
    mean: np.ndarray
    scatter: np.ndarray  # only its upper triangle has meaning

    @classmethod
    def of(cls, views: Sequence[Matrix], labels: np.ndarray) -> Self:
        parts = [*views, labels]
        thin = any(sparse.issparse(v) and v.nnz < _THIN * v.shape[0] * v.shape[1] for v in views)
        # Products of [rows - shift, 1]. Their last column corrects the shift to the exact mean.
        shift, products = _products_by_pairs(parts) if thin else _products_by_blocks(parts)
        sums = products[:, -1:].copy()
        _core.add_gram(sums, products, -1 / len(labels))
        mean = shift + sums[:-1, 0] / len(labels)
        return cls(tuple(part.shape[1] for part in parts), len(labels), mean, products[:-1, :-1])

    def __add__(self, other: Self) -> Self:
        """The moments of both sets of rows together (Chan, Golub and LeVeque)."""
        count = self.count + other.count
        gap = other.mean - self.mean
        scatter = np.add(self.scatter, other.scatter, order="C")
        _core.add_gram(gap[:, None], scatter, self.count * other.count / count)
        return type(self)(self.widths, count, self.mean + gap * (other.count / count), scatter)

    @property
    def spans(self) -> list[slice]:
        return _spans(self.widths)

    def to_state(self) -> dict[str, Any]:
        return {
            "widths": list(self.widths),
            "count": self.count,
            "mean": self.mean,
            "upper_scatter": self.scatter[_upper_triangle(len(self.mean))],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        order = len(state["mean"])
        scatter = np.zeros((order, order))
        scatter[_upper_triangle(order)] = state["upper_scatter"]
        return cls(tuple(state["widths"]), state["count"], state["mean"], scatter)


def _spans(widths: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]


def _upper_triangle(order: int) -> np.ndarray:
    return np.tri(order, dtype=bool).T


def _products_by_blocks(parts: Sequence[Matrix]) -> tuple[np.ndarray, np.ndarray]:
    """One pass, in blocks that are converted, shifted and multiplied while in the cache."""
    spans = _spans([part.shape[1] for part in parts])
    n_rows, width = parts[0].shape[0], spans[-1].stop + 1
    block_rows = max(256, 2**16 // width) if width < 1024 else 1024
    buffer = np.ones((min(n_rows, block_rows), width))
    shift, products = np.zeros(width), np.zeros((width, width))
    for rows in row_blocks(n_rows, block_rows):
        block = buffer[: rows.stop - rows.start]
        for part, span in zip(parts, spans, strict=True):
            block[:, span] = part[rows].toarray() if sparse.issparse(part) else part[rows]
        if rows.start == 0:
            shift[:-1] = block.mean(axis=0)[:-1]
        block -= shift
        _core.add_gram(block.T, products)
    return shift[:-1], products


def _products_by_pairs(parts: Sequence[Matrix]) -> tuple[np.ndarray, np.ndarray]:
    """One product for each pair of views, in which a sparse view stays sparse."""
    shifts = [Scaling.near_zero(*column_statistics(p), np.ones(p.shape[1])) for p in parts]
    spans = _spans([*(part.shape[1] for part in parts), 1])
    products = np.zeros((spans[-1].stop, spans[-1].stop))
    for rows in row_blocks(parts[0].shape[0], 4096):
        blocks = [shift(part[rows]) for shift, part in zip(shifts, parts, strict=True)]
        blocks.append(np.ones((rows.stop - rows.start, 1)))
        for i, j in combinations_with_replacement(range(len(blocks)), 2):
            total = products[spans[i], spans[j]]
            if sparse.issparse(blocks[i]) and sparse.issparse(blocks[j]):
                product = (blocks[i].T @ blocks[j]).tocoo()
                total[product.coords] += product.data
            else:
                total += matmul(blocks[i].T, blocks[j])
    return np.concatenate([shift.shift for shift in shifts]), products
