"""Boosted trees as plain arrays. They read the raw values of all views."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from .. import _core
from .._data.views import Views, side_by_side
from .._features.samples import row_blocks
from .._features.scaling import Scaler
from .member import Member

_PRODUCTS_PER_TREE = 300


@dataclass(frozen=True, eq=False)
class Trees(Member):
    """A row moves from each root until its next node is the one that it is at.

    That node's value is added to the tree's output. A row also stops at a column that the input
    lacked, where the value is the mean of what lies below.
    """

    kind = "trees"
    views: range
    roots: np.ndarray  # (trees,) int32
    outputs: np.ndarray  # (trees,): label * K + class
    columns: np.ndarray  # (nodes,), among the views side by side
    thresholds: np.ndarray  # (nodes,) float64
    children: (
        np.ndarray
    )  # (nodes, 3): at or under the threshold, over it, and blank. None leads back
    values: np.ndarray  # (nodes,) float32

    def to_engine(self) -> _core.Trees:
        return _core.Trees(**{name: own for name, own in vars(self).items() if name != "views"})

    def products_per_row(self, scalers: Sequence[Scaler], views: Views) -> float:
        return _PRODUCTS_PER_TREE * len(self.roots)

    def effects(self, views: Views, features: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Each step's change of value is credited to the column that decided it."""
        used, cell = np.unique(self.columns, return_inverse=True)
        raw = side_by_side(views.matrices)[:, used]
        raw = raw.toarray() if sparse.issparse(raw) else raw
        is_known = np.ones(len(used), bool) if views.unknown is None else ~views.unknown[used]
        effects = np.zeros(features.shape)
        for block in row_blocks(len(raw), len(self.roots)):
            rows, pull = np.arange(len(raw[block]))[:, None], direction[block][:, self.outputs]
            at, shape = np.tile(self.roots, (len(rows), 1)), (len(rows), len(used))
            while True:
                x = raw[block][rows, cell[at]]
                child = self.children[at, (x > self.thresholds[at]) + 2 * np.isnan(x)]
                if ((following := np.where(is_known[cell[at]], child, at)) == at).all():
                    break
                steps = (self.values[following] - self.values[at]) * pull
                places = (rows * len(used) + cell[at]).ravel()
                effects[block, used] += np.bincount(places, steps.ravel(), np.prod(shape)).reshape(
                    shape
                )
                at = following
        return effects

    @classmethod
    def mean_of(cls, members: Sequence[Self]) -> Self:
        firsts = np.cumsum([0, *(len(own.values) for own in members[:-1])], dtype=np.int32)
        return cls(
            views=members[0].views,
            roots=np.concatenate([own.roots + at for own, at in zip(members, firsts, strict=True)]),
            outputs=np.concatenate([own.outputs for own in members]),
            columns=np.concatenate([own.columns for own in members]),
            thresholds=np.concatenate([own.thresholds for own in members]),
            children=np.vstack(
                [own.children + at for own, at in zip(members, firsts, strict=True)]
            ),
            values=np.concatenate([own.values for own in members]) / len(members),
        )
