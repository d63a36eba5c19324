"""The members' scores on held-out rows, which can be fused again with any views hidden."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from .._common.cached import PicklesItsFields
from .._features.samples import spread_out
from .rule import Rule

_STORED_ROWS, _STORED_VALUES = (200, 2000), 2**19
_FEWEST_ALIKE = 50


@dataclass(frozen=True, eq=False)
class StoredScores(PicklesItsFields):
    rule: Rule
    evidence: np.ndarray  # (N, L, M, K)
    familiarity: np.ndarray  # (N, V)
    codes: np.ndarray  # (N, L)
    is_independent: np.ndarray  # (N,): True for one row of each group

    def __getitem__(self, rows: np.ndarray) -> Self:
        arrays = (self.evidence, self.familiarity, self.codes, self.is_independent)
        return type(self)(self.rule, *(array[rows] for array in arrays))

    def to_state(self) -> dict[str, Any]:
        """The rule may be another model's, if that answered the rows."""
        return self.__getstate__() | {"rule": self.rule.to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return replace(cls(**state), rule=Rule.from_state(state["rule"]))

    def rows_to_keep(self) -> np.ndarray:
        """As many as a model may hold."""
        most = np.clip(_STORED_VALUES / self.evidence[0].size, *_STORED_ROWS)
        return spread_out(len(self.codes), most)

    def of_views(self, views: np.ndarray) -> Self:
        """With the members of these views alone, and the joint ones. Its rule is not calibrated."""
        n_views, n_sets = self.familiarity.shape[1], self.rule.members_per_view
        own = np.add.outer(n_views * np.arange(n_sets), views).ravel()
        members = np.r_[own, n_views * n_sets : self.rule.n_members]
        trained = self.rule.view_was_trained[views]
        rule = replace(self.rule, view_was_trained=trained, n_members=len(members), pool=None)
        evidence, familiarity = self.evidence[:, :, members], self.familiarity[:, views]
        return replace(self, rule=rule, evidence=evidence, familiarity=familiarity)

    def answers(self, shown: np.ndarray, field: str) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of some rows, and that field of their opinions from the (V,) shown views.

        They are the rows that have all those views, or every row if few do.
        """
        return self._answers(shown.tobytes(), field)

    @cached_property
    def _answers(self) -> Callable[[bytes, str], tuple[np.ndarray, np.ndarray]]:
        rule, evidence, familiarity = self.rule, self.evidence, self.familiarity

        @lru_cache(128)
        def answers(pattern: bytes, field: str) -> tuple[np.ndarray, np.ndarray]:
            shown = np.frombuffer(pattern, bool)
            rows = np.flatnonzero((familiarity[:, shown] > 0).all(axis=1))
            if len(rows) < _FEWEST_ALIKE:
                rows = np.arange(len(evidence))
            return rows, rule.fuse(evidence[rows], familiarity[rows] * shown, [field])[0]

        return answers


def patterns(shown: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each different row of an (N, V) boolean array, with the numbers of the rows that equal it."""
    keys = shown @ (1 << np.arange(shown.shape[1]))
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield shown[rows[0]], rows
