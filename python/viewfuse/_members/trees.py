"""Boosted trees as plain arrays. They read the views' raw values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from .. import _core
from .._common.checks import require_array
from .._data.views import Views, side_by_side, spans
from .._features.samples import row_blocks
from .._features.scaling import Scaler
from .member import Member

_PRODUCTS_PER_FORK = 20
_BY_FORK = ("parents", "outputs", "columns", "thresholds", "blank_sides", "steps", "lower_shares")


@dataclass(frozen=True, eq=False)
class Trees(Member):
    """F forks. Branch 2f takes the values up to fork f's threshold, and branch 2f + 1 the rest.

    A row adds the step of each branch that it takes to the fork's output. At a column that the
    input lacked, it takes neither. Over the training rows, the steps of a fork have the mean 0.
    """

    kind, has_parts = "trees", True
    views: range
    offsets: np.ndarray  # (L * K,) float32: the scores before any step
    parents: np.ndarray  # (F,) int32: the earlier branch that leads here, or -1 at a root
    outputs: np.ndarray  # label * K + class
    columns: np.ndarray  # among all views, side by side
    thresholds: np.ndarray  # float64
    blank_sides: np.ndarray  # int8: a blank takes the lower branch (-1), the upper (1) or none (0)
    steps: np.ndarray  # (F, 2) float32
    lower_shares: np.ndarray  # of the training rows at the fork, those that took the lower branch

    @property
    def blank_values(self) -> np.ndarray:
        """(F,): what a blank counts as."""
        return np.array([-np.inf, np.nan, np.inf])[self.blank_sides + 1]

    def levels(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The forks at each depth, by output, and their parents' places in the branches above."""
        branches, order = np.array([-1]), np.argsort(self.outputs, kind="stable")
        while True:
            place = np.full(self.steps.size + 1, -1)
            place[branches] = np.arange(len(branches))
            if not len(forks := order[place[self.parents[order]] >= 0]):
                return
            yield forks, place[self.parents[forks]]
            branches = (2 * forks[:, None] + [0, 1]).ravel()

    def to_engine(self) -> _core.Trees:
        arrays = {name: getattr(self, name) for name in ("offsets", *_BY_FORK[:-1])}
        return _core.Trees(self.views.start, self.views.stop, **arrays)

    def products_per_row(self, scalers: Sequence[Scaler], views: Views) -> float:
        return _PRODUCTS_PER_FORK * len(self.parents)

    def parts(self, widths: Sequence[int]) -> list[Self]:
        """At another view's fork, a row goes both ways, in the shares of the training rows."""
        levels, shares = list(self.levels()), np.c_[self.lower_shares, 1 - self.lower_shares]
        parts, zeros = [], np.zeros_like(self.offsets)
        for view, span in enumerate(spans(widths)):
            is_own = (span.start <= self.columns) & (self.columns < span.stop)
            renumbered = 2 * is_own.cumsum()[:, None] + [-2, -1]
            parents, reach = np.full_like(self.parents, -1), np.zeros_like(self.lower_shares)
            # For each branch of a level: the view's last one on the way, and the share left.
            last, left = np.array([-1]), np.ones(1)
            for forks, above in levels:
                parents[forks], reach[forks], own = last[above], left[above], is_own[forks, None]
                last = np.where(own, renumbered[forks], parents[forks, None]).ravel()
                left = (np.where(own, 1, shares[forks]) * reach[forks, None]).ravel()
            every = vars(self) | {"parents": parents, "steps": self.steps * reach[:, None]}
            arrays = {name: every[name][is_own] for name in _BY_FORK}
            parts.append(replace(self, views=range(view, view + 1), offsets=zeros, **arrays))
        return parts

    def effects(self, views: Views, features: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Each step is credited to the column that decided it."""
        used, cell = np.unique(self.columns, return_inverse=True)
        own_columns = used - sum(views.widths[: self.views.start])
        raw = side_by_side(views.matrices[self.views.start : self.views.stop])[:, own_columns]
        raw = raw.toarray() if sparse.issparse(raw) else raw
        blanks, levels = self.blank_values, list(self.levels())
        if views.unknown is not None:
            blanks[views.unknown[self.columns]] = np.nan
        effects, to_columns = np.zeros(features.shape), sparse.eye_array(len(used)).tocsr()[cell]
        for block in row_blocks(len(raw), len(cell)):
            taken = np.ones((len(raw[block]), 1), bool)
            for forks, above in levels:
                x, threshold = raw[block][:, cell[forks]], self.thresholds[forks]
                x = np.where(np.isnan(x), blanks[forks], x)
                sides = np.stack([x <= threshold, x > threshold], axis=2) & taken[:, above, None]
                moves = np.einsum("nfs,fs->nf", sides, self.steps[forks])
                moves *= direction[block][:, self.outputs[forks]]
                effects[block, own_columns] += moves @ to_columns[forks]
                taken = sides.reshape(len(x), -1)
        return effects

    @classmethod
    def mean_of(cls, members: Sequence[Self]) -> Self:
        total = cls.sum_of(members)
        return replace(
            total, offsets=total.offsets / len(members), steps=total.steps / len(members)
        )

    @classmethod
    def sum_of(cls, members: Sequence[Self]) -> Self:
        arrays = {name: np.concatenate([vars(own)[name] for own in members]) for name in _BY_FORK}
        sizes = np.array([len(own.parents) for own in members])
        arrays["parents"] += 2 * np.repeat(sizes.cumsum() - sizes, sizes) * (arrays["parents"] >= 0)
        return cls(members[0].views, np.sum([own.offsets for own in members], axis=0), **arrays)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The engine checks the order and the ranges too, but `parts` comes before it."""
        shape = (len(state["parents"]),)
        require_array(state["offsets"], "offsets", (None,))
        require_array(state["parents"], "parents", shape, "i", -1, 2 * shape[0] - 1)
        require_array(state["outputs"], "outputs", shape, "i")
        require_array(state["columns"], "columns", shape, "i")
        require_array(state["thresholds"], "thresholds", shape)
        require_array(state["blank_sides"], "blank_sides", shape, "i", -1, 1)
        require_array(state["steps"], "steps", (*shape, 2))
        require_array(state["lower_shares"], "lower_shares", shape, low=0, high=1)
        return cls(**state)
