"""A trusted model as plain arrays: scaling, members, view checks and the rule that fuses them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from . import _core
from ._common.cached import PicklesItsFields
from ._common.threads import CALL_PRODUCTS, run_each
from ._data.views import Views
from ._evidential import cpp
from ._evidential.opinion import Opinion
from ._evidential.options import CHOICES, Activation
from ._features.samples import for_engine
from ._features.scaling import Ranks, Scaler
from ._fusion.checks import ViewCheck
from ._fusion.rule import Rule
from ._members.kinds import KINDS
from ._members.member import Member

OPINION_FIELDS = tuple(field.name for field in fields(Opinion))
_FEW_ROWS = 96  # the engine answers this many at a time


@dataclass(frozen=True, eq=False)
class Model(PicklesItsFields):
    scalers: list[Scaler]
    members: list[Member]  # one per view, and then the joint ones
    checks: list[ViewCheck]  # one per view, or none
    activation: Activation  # of the networks
    rule: Rule

    @cached_property
    def all_members(self) -> list[Member]:
        """As the rule counts them: with the parts of the joint ones, which no file need hold."""
        if self.rule.members_per_view == 1:
            return self.members
        own, joint = self.members[: len(self.scalers)], self.members[len(self.scalers) :]
        widths = [len(scaler.fill) for scaler in self.scalers]
        return [*own, *(part for m in joint if m.has_parts for part in m.parts(widths)), *joint]

    def predict(
        self, views: Views, names: Sequence[str], n_jobs: int | None = 1
    ) -> dict[str, np.ndarray]:
        """Fields of `Opinion` by name, or the other outputs that csrc/network/predictor.h lists.

        An opinion's first axis runs over the rows and, within each, over the labels.
        """
        found = [own for member in self.members if (own := member.evidence(views)) is not None]
        given = np.stack(found, axis=1) if found else None
        prediction = _core.Prediction(
            self._scorer, self.rule.engine, for_engine(views), given, names
        )
        n_rows = views.n_rows
        if n_rows <= _FEW_ROWS:
            prediction.fill(0, n_rows)
        else:
            products = 1 + sum(m.products_per_row(self.scalers, views) for m in self.all_members)
            size = _FEW_ROWS * int(np.clip(CALL_PRODUCTS / products / _FEW_ROWS, 1, 32))
            blocks = [(first, min(first + size, n_rows)) for first in range(0, n_rows, size)]
            run_each(lambda block: prediction.fill(*block), blocks, n_jobs)
        return prediction.arrays

    @cached_property
    def _scorer(self) -> _core.Scorer:
        return _core.Scorer(
            [scaler.to_engine() for scaler in self.scalers],
            self.rule.view_was_trained,
            [member.to_engine() for member in self.all_members],
            [check.to_engine() for check in self.checks],
            self.rule.n_labels,
            self.rule.n_classes,
            CHOICES["activation"].index(self.activation),
            cpp.INSTRUCTION_SET,
        )

    def to_state(self) -> dict[str, Any]:
        """For a model file. A later release that renames a field must add a migration."""
        return {
            "scalers": [vars(s) | {"ranks": s.ranks and s.ranks._asdict()} for s in self.scalers],
            "members": [{"kind": own.kind, "state": own.to_state()} for own in self.members],
            "checks": list(map(vars, self.checks)),
            "activation": self.activation,
            "rule": self.rule.to_state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        scalers = state["scalers"]
        return cls(
            scalers=[Scaler(**s | {"ranks": s["ranks"] and Ranks(**s["ranks"])}) for s in scalers],
            members=[KINDS[own["kind"]].from_state(own["state"]) for own in state["members"]],
            checks=[ViewCheck(**own) for own in state["checks"]],
            activation=state["activation"],
            rule=Rule.from_state(state["rule"]),
        )


def by_row_and_label(fields: dict[str, Any], n_labels: int) -> dict[str, Any]:
    """Give the labels an axis of their own, and keep of each probability that of "on"."""
    shaped = {name: own.reshape(-1, n_labels, *own.shape[1:]) for name, own in fields.items()}
    return {name: own[..., 1] if "probability" in name else own for name, own in shaped.items()}
