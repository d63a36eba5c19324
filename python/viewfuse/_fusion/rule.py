"""How a model fuses its members' evidence. `reference/fusion.py` has the formulas."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .. import _core
from .._common.cached import PicklesItsFields
from .._common.checks import require
from .._evidential import cpp
from .._evidential.options import CHOICES, Fusion
from .._features.samples import Samples
from .pool import OUTLIER_ODDS, Pool


@dataclass(frozen=True, eq=False)
class Agreement:
    """A weighted product of opinions, in which a view that the others contradict counts less.

    Every member has learnt how common each class is. That prior is divided out of its opinion, as
    far as it holds one (1 - u). Otherwise views that know nothing would outvote a rare class.
    """

    # (K,) log(K * class frequency), so 0 for balanced classes.
    log_prior: np.ndarray
    outlier_odds: float = OUTLIER_ODDS
    # n opinions count as n ** (1 - redundancy) independent ones.
    redundancy: float = 2 / 3
    # How many times over an opinion holds the prior. A network that fits its training rows closely
    # favours the common classes by more than their frequency.
    prior_power: float = 2.0

    @classmethod
    def of(cls, samples: Samples) -> Self:
        (prior,) = samples.prior()
        return cls(np.log(len(prior) * prior).astype(np.float32))

    def to_engine(self) -> _core.Agreement:
        return _core.Agreement(self.log_prior, self.outlier_odds, self.redundancy, self.prior_power)


@dataclass(frozen=True, eq=False)
class Rule(PicklesItsFields):
    """The members come in `members_per_view` sets of one per view. Any after those are joint.

    They are fused by `pool` if there is one, or else by `agreement`, or else by `fusion`.
    """

    view_was_trained: np.ndarray  # (V,) bool. Prediction takes any other view for missing
    n_members: int
    n_labels: int  # each has an opinion of its own
    n_classes: int
    fusion: Fusion = "sum"
    agreement: Agreement | None = None
    pool: Pool | None = None
    members_per_view: int = 1  # only a pool can fuse more

    @cached_property
    def engine(self) -> _core.Fusion:
        return _core.Fusion(
            self.view_was_trained,
            self.n_members,
            self.members_per_view,
            self.n_labels,
            self.n_classes,
            CHOICES["fusion"].index(self.fusion),
            self.agreement.to_engine() if self.agreement else None,
            self.pool.to_engine() if self.pool else None,
            cpp.INSTRUCTION_SET,
        )

    def to_state(self) -> dict[str, Any]:
        own = self.__getstate__()
        return own | {name: own[name] and vars(own[name]) for name in ("agreement", "pool")}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        agreement = state["agreement"] and Agreement(**state["agreement"])
        pool = state["pool"] and Pool(**state["pool"])
        require(isinstance(pool, Pool | None), "pool")
        return replace(cls(**state), agreement=agreement, pool=pool)

    def fuse(
        self, evidence: np.ndarray, familiarity: np.ndarray, names: Sequence[str]
    ) -> list[np.ndarray]:
        """Fields of `Opinion`, by row and label, from (N, L, M, K) and (N, V) arrays."""
        found = self.engine.fuse(evidence, familiarity, names).values()
        return [own.reshape(len(evidence), self.n_labels, *own.shape[1:]) for own in found]
