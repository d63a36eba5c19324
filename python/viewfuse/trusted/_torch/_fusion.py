"""All of a fitted model but its networks, as torch modules. Nothing here branches on data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ... import ops
from ..._data.views import spans
from ..._evidential.opinion import Opinion
from ...reference import fusion
from .._model import Model
from .._scaling import Scaler

_PER_VIEW = ("conflict", "pairwise_conflict", "view_probability", "view_uncertainty")


class Inputs(nn.Module):
    """Scales the views for M models."""

    offset: Tensor  # these three are (M, 1, D)
    factor: Tensor
    fill: Tensor
    view_of_column: Tensor

    def __init__(self, models: Sequence[Sequence[Scaler]]) -> None:
        super().__init__()
        for name in ("offset", "factor", "fill"):
            values = [np.concatenate([getattr(own, name) for own in scalers]) for scalers in models]
            self.register_buffer(name, torch.from_numpy(np.stack(values)[:, None]))
        self.widths = [len(scaler.factor) for scaler in models[0]]
        views = np.repeat(np.arange(len(self.widths)), self.widths)
        self.register_buffer("view_of_column", torch.from_numpy(views), persistent=False)

    def forward(self, raw: Tensor, present: Tensor) -> Tensor:
        """(M, N, D) raw values and (M, N, V) presence -> (M, N, D) features."""
        known = present.index_select(2, self.view_of_column)
        return fusion.scale(raw, self.offset, self.factor, self.fill, known)

    def columns_of(self, views: range) -> slice:
        own = spans(self.widths)[views.start : views.stop]
        return slice(own[0].start, own[-1].stop)


class _Buffers(nn.Module):
    """A dataclass's arrays and numbers, by the same names."""

    def __init__(self, source: Any, without: Sequence[str] = ()) -> None:
        super().__init__()
        for name, value in vars(source).items():
            if name not in without:
                array = np.array(value, dtype=None if isinstance(value, np.ndarray) else np.float32)
                self.register_buffer(name, torch.from_numpy(array))

    def by_name(self) -> dict[str, Any]:
        return dict(self.named_buffers())


class Fusion(nn.Module):
    """Scaling, discounts and fusion."""

    view_was_trained: Tensor

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._activation, self._fusion = model.activation, model.fusion
        self.inputs = Inputs([model.scalers])
        self.discounts: Any = nn.ModuleList(
            _Buffers(own, ["least_factor"]) for own in model.discounts
        )
        self.agreement = model.agreement and _Buffers(model.agreement)
        self.pool = model.pool and _Buffers(model.pool, ["least_support"])
        self.register_buffer("view_was_trained", torch.tensor(model.view_was_trained))

    def scale(self, raw: Tensor, present: Tensor) -> Tensor:
        return self.inputs(raw[None], present[None])[0]

    def forward(
        self, raw: Tensor, features: Tensor, present: Tensor, logits: Tensor
    ) -> Opinion[Tensor]:
        """From (N, D) views, (N, V) presence and (N, labels, members, K) logits.

        The opinion's first axis runs over the rows and, within each, over the labels.
        """
        n_labels, n_members = logits.shape[1:3]
        evidence = ops.accumulate_evidence(
            logits.flatten(0, 2)[:, None], activation=self._activation
        ).reshape(logits.shape)
        nearness = (present & self.view_was_trained).float()
        if len(self.discounts) > 0:
            nearness = nearness * self._discount(raw, features, evidence[:, 0].argmax(2))
        # A network on all views takes a missing one for an average one, and is confidently wrong.
        worst = nearness.masked_fill(~self.view_was_trained, 1).amin(1, keepdim=True)
        factors = torch.cat([nearness, worst.expand(-1, n_members - nearness.shape[1])], dim=1)
        factors = factors[:, None].expand(-1, n_labels, -1)
        evidence = evidence.masked_fill(factors[..., None] == 0, 0)
        if self.pool:
            return self._calibrated(
                evidence, factors[..., : nearness.shape[1]], self.pool.by_name()
            )
        return self._uncalibrated(
            (evidence * factors[..., None]).flatten(0, 1), factors.flatten(0, 1) > 0
        )

    def _discount(self, raw: Tensor, features: Tensor, named_class: Tensor) -> Tensor:
        """(N, V) factors, which are 0 for a view that is stuck."""
        factors = []
        for view, (own, span) in enumerate(
            zip(self.discounts, spans(self.inputs.widths), strict=True)
        ):
            distance = fusion.distance(features[:, span], own.centre, own.axes, own.precision)
            factor = fusion.discount(distance, own.radii[named_class[:, view]], own.steepness)
            if self.pool:
                live = fusion.count_live_cells(raw[:, span], self.inputs.factor[0, 0, span])
                is_too_near = (own.least_distance > 0) & (distance < own.least_distance)
                factor = factor.masked_fill(is_too_near | (live < own.least_live_cells), 0)
            factors.append(factor)
        return torch.stack(factors, dim=1)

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
        self, evidence: Tensor, nearness: Tensor, pool: dict[str, Any]
    ) -> Opinion[Tensor]:
        for name in ("log_prior", "bias", "log_strength"):
            pool[name] = pool[name].expand(evidence.shape[0], *pool[name].shape).flatten(0, 1)
        nearness, n_classes = nearness.flatten(0, 1), evidence.shape[3]
        alpha = fusion.fuse_calibrated(evidence.flatten(0, 1).log1p(), nearness, **pool)
        strength, has_say = alpha.sum(2, keepdim=True), nearness > 0
        probability, uncertainty = alpha / strength, (n_classes / strength[..., 0]).clamp(max=1)
        # The operators take equal base rates, under which this evidence has the same probabilities.
        even = (alpha / alpha.amin(2, keepdim=True) - 1).clamp(min=0)
        views, fused = ops.opinion(even[:, :-1], mask=has_say), ops.opinion(even[:, -1:])
        own = (alpha[:, -1] - n_classes * pool["log_prior"].exp()).clamp(min=0)
        return replace(
            views,
            evidence=own,
            belief=own / strength[:, -1],
            probability=probability[:, -1],
            uncertainty=uncertainty[:, -1].masked_fill(has_say.sum(1) == 0, 1),
            entropy=fused.entropy,
            view_probability=probability[:, :-1],
            view_uncertainty=uncertainty[:, :-1].masked_fill(~has_say, 1),
        )
