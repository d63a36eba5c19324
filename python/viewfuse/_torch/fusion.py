"""All of a fitted model but its members, as a torch module. Nothing here branches on data.

The names of its buffers are keys of the `state_dict`s that users keep of `CalibratedFusion`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .. import ops
from .._data.views import spans
from .._evidential.opinion import Opinion
from .._model import Model
from ..reference import fusion
from .inputs import Inputs

_PER_VIEW = ("conflict", "pairwise_conflict", "view_probability", "view_uncertainty")


class Buffers(nn.Module):
    """Arrays and numbers, by their names."""

    def __init__(self, without: Sequence[str] = (), **fields: Any) -> None:
        super().__init__()
        for name, value in fields.items():
            if name not in without and value is not None:
                array = np.array(value, dtype=None if isinstance(value, np.ndarray) else np.float32)
                self.register_buffer(name, torch.from_numpy(array))

    def by_name(self) -> dict[str, Any]:
        return dict(self.named_buffers())


class Fusion(nn.Module):
    """Scaling, checks and fusion."""

    view_was_trained: Tensor

    def __init__(self, model: Model) -> None:
        super().__init__()
        rule = model.rule
        self._fusion, self._is_sparse = rule.fusion, [own.is_sparse for own in model.scalers]
        self._members_per_view = rule.members_per_view
        self.is_robust = all(check.is_robust for check in model.checks)
        self.inputs = Inputs(model.scalers)
        n_graded = [
            int(s.ranks.is_graded.sum()) if s.ranks and not s.is_sparse else 0
            for s in model.scalers
        ]
        self._n_spared = [min(n // fusion.COLUMNS_PER_SPARED, fusion.MOST_SPARED) for n in n_graded]
        self.discounts: Any = nn.ModuleList(
            Buffers(["least_familiarity", "is_robust"], **vars(own)) for own in model.checks
        )
        self.agreement = rule.agreement and Buffers(**vars(rule.agreement))
        self.pool = rule.pool and Buffers(["least_agreement"], **vars(rule.pool))
        self.register_buffer("view_was_trained", torch.from_numpy(rule.view_was_trained.copy()))

    def scale(self, raw: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """What the members read, and what the checks do."""
        features, judged = (own[0] for own in self.inputs(raw[None], present[None], self.is_robust))
        parts = list(judged.split(self.inputs.widths, dim=1))
        for view, span in enumerate(spans(self.inputs.widths)):
            if (n_spared := self._n_spared[view]) > 1:
                parts[view] = fusion.with_a_few_spared(
                    parts[view], features[:, span], self.inputs.is_graded(span), n_spared
                )
        return features, torch.cat(parts, dim=1)

    def forward(
        self, raw: Tensor, judged: Tensor, present: Tensor, evidence: Tensor
    ) -> Opinion[Tensor]:
        """From (N, D) views, (N, V) presence and (N, labels, members, K) evidence.

        The opinion's first axis runs over the rows and, within each, over the labels.
        """
        n_labels, n_members = evidence.shape[1:3]
        familiarity = (present & self.view_was_trained).float()
        if len(self.discounts) > 0:
            familiarity = familiarity * self._check(raw, judged, evidence[:, 0].argmax(2))
        # A joint member is as doubtful as the worst of its views.
        worst = familiarity.masked_fill(~self.view_was_trained, 1).amin(1, keepdim=True)
        of_views = familiarity.repeat(1, self._members_per_view)
        factors = torch.cat([of_views, worst.expand(-1, n_members - of_views.shape[1])], dim=1)
        factors = factors[:, None].expand(-1, n_labels, -1)
        evidence = evidence.masked_fill(factors[..., None] == 0, 0)
        if self.pool:
            return self._calibrated(
                evidence, factors[..., : familiarity.shape[1]], self.pool.by_name()
            )
        return self._uncalibrated(
            (evidence * factors[..., None]).flatten(0, 1), factors.flatten(0, 1) > 0
        )

    def _check(self, raw: Tensor, judged: Tensor, named_class: Tensor) -> Tensor:
        """(N, V) familiarity, which is 0 for a view that is stuck."""
        found = []
        for view, (own, span) in enumerate(
            zip(self.discounts, spans(self.inputs.widths), strict=True)
        ):
            x = judged[:, span]
            measure: Callable[..., Tensor] = fusion.distance
            if self.is_robust and self._is_sparse[view]:
                x = fusion.without_largest(x)
            elif self.is_robust:
                measure = partial(fusion.robust_distance, is_graded=self.inputs.is_graded(span))
            distance = measure(x - own.centre, own.axes, own.precision)
            familiarity = fusion.familiarity_of(
                distance, own.radii[named_class[:, view]], own.steepness
            )
            live = fusion.count_live_cells(raw[:, span], self.inputs.factor[0, 0, span])
            if hasattr(own, "idle"):
                distance = distance.minimum(own.precision * (x - own.idle).square().sum(1))
            is_whole = (~torch.eq(x, x)).sum(1) == 0
            is_too_near = (own.least_distance > 0) & (distance < own.least_distance) & is_whole
            found.append(familiarity.masked_fill(is_too_near | (live < own.least_live_cells), 0))
        return torch.stack(found, dim=1)

    def _uncalibrated(self, evidence: Tensor, mask: Tensor) -> Opinion[Tensor]:
        n_views = len(self.inputs.widths)
        if self.agreement:
            pooled = fusion.fuse_by_agreement(evidence, mask, n_views, **self.agreement.by_name())
            fused = ops.opinion(pooled[:, None])
        else:
            fused = ops.opinion(evidence, fusion=self._fusion, mask=mask)
        own = ops.opinion(evidence[:, :n_views], mask=mask[:, :n_views])
        return replace(fused, **{name: getattr(own, name) for name in _PER_VIEW})

    def _calibrated(
        self, evidence: Tensor, familiarity: Tensor, pool: dict[str, Any]
    ) -> Opinion[Tensor]:
        for name in ("log_prior", "bias", "log_strength"):
            pool[name] = pool[name].expand(evidence.shape[0], *pool[name].shape).flatten(0, 1)
        familiarity, n_classes = familiarity.flatten(0, 1), evidence.shape[3]
        alpha = fusion.fuse_calibrated(evidence.flatten(0, 1).log1p(), familiarity, **pool)
        strength, is_used = alpha.sum(2, keepdim=True), familiarity > 0
        probability, uncertainty = alpha / strength, (n_classes / strength[..., 0]).clamp(max=1)
        # The operators take equal base rates, under which this evidence has the same probabilities.
        even = (alpha / alpha.amin(2, keepdim=True) - 1).clamp(min=0)
        views, fused = ops.opinion(even[:, :-1], mask=is_used), ops.opinion(even[:, -1:])
        own = (alpha[:, -1] - n_classes * pool["log_prior"].exp()).clamp(min=0)
        return replace(
            views,
            evidence=own,
            belief=own / strength[:, -1],
            probability=probability[:, -1],
            uncertainty=uncertainty[:, -1].masked_fill(is_used.sum(1) == 0, 1),
            entropy=fused.entropy,
            view_probability=probability[:, :-1],
            view_uncertainty=uncertainty[:, :-1].masked_fill(~is_used, 1),
        )
