"""The fitted model: from a raw matrix to an opinion."""

from collections.abc import Sequence
from dataclasses import fields, replace

import torch
from torch import Tensor, nn

from .. import ops
from .._opinion import Opinion
from .._options import Activation, Fusion
from ._agreement import Agreement
from ._discount import Discount
from ._networks import Networks
from ._scaling import Scaler

FIELDS = tuple(field.name for field in fields(Opinion))


class TrustedModel(nn.Module):
    """Scaling, networks, discounts and fusion. Nothing in it branches on data, so it exports.

    A network beyond the last view's is the joined one, which reads all features.
    """

    learned: Tensor  # (V,): False for a view that no training row had

    def __init__(
        self,
        *,
        view_sizes: Sequence[int],
        scaler: Scaler,
        networks: Networks,
        discounts: Sequence[Discount],
        learned: Tensor,
        activation: Activation,
        fusion: Fusion,
        agreement: Agreement | None,
    ) -> None:
        super().__init__()
        self.view_sizes = list(view_sizes)
        self.scaler = scaler
        self.networks = networks
        self.discounts = nn.ModuleList(discounts)
        self.register_buffer("learned", learned)
        self.activation: Activation = activation
        self.fusion: Fusion = fusion
        self.agreement = agreement
        self.has_joined_view = len(networks.first) > len(view_sizes)
        units = sum(bias.numel() for bias in networks.biases)
        self.values_per_row = sum(view_sizes) + units

    def forward(self, X: Tensor, may_have_nan: bool = True) -> dict[str, Tensor]:
        """(N, total width) raw floats, NaN where unknown -> the fields of `Opinion`, by name."""
        opinion = self.opinion(*self.scaler(X, may_have_nan))
        return {name: getattr(opinion, name) for name in FIELDS}

    def network_inputs(self, features: Tensor, present: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each network's share of (M, N, D) features, and an (M * N, networks) mask."""
        inputs = list(features.split(self.view_sizes, dim=2))
        if not self.has_joined_view:
            return inputs, present
        return [*inputs, features], torch.cat([present, present.any(1, keepdim=True)], dim=1)

    def evidence(self, features: Tensor, present: Tensor) -> Tensor:
        """Each network's evidence before any discount, (N, networks, K)."""
        inputs, mask = self.network_inputs(features[None], present)
        logits = self.networks(inputs)
        alone = ops.accumulate_evidence(
            logits.flatten(0, 1)[:, None], activation=self.activation, mask=mask.reshape(-1, 1)
        )
        return alone.reshape(logits.shape)

    def opinion(self, features: Tensor, present: Tensor) -> Opinion[Tensor]:
        """The opinion on the scaler's output."""
        views = len(self.view_sizes)
        mask = present = present & self.learned
        evidence = self.evidence(features, present)
        if self.has_joined_view:
            # It takes a missing view for an average one, and is then confidently wrong.
            complete = (present == self.learned).all(1, keepdim=True)
            mask = torch.cat([present, complete], dim=1)
        if len(self.discounts) > 0:
            evidence = evidence * self._discount(features, evidence.argmax(2))[..., None]

        own = ops.opinion(evidence[:, :views], fusion=self.fusion, mask=present)
        if self.agreement is not None:
            weights, all_sound = self.agreement.weights(own, present)
            if self.has_joined_view:
                weights = torch.cat([weights, all_sound], dim=1)
            fused = self.agreement.fuse(evidence, weights, mask)
        elif self.has_joined_view:
            fused = ops.opinion(evidence, fusion=self.fusion, mask=mask)
        else:
            return own
        return replace(
            fused,
            conflict=own.conflict,
            pairwise_conflict=own.pairwise_conflict,
            view_probability=own.view_probability,
            view_uncertainty=own.view_uncertainty,
        )

    def _discount(self, features: Tensor, answers: Tensor) -> Tensor:
        """(N, networks) factors. The joined network is as doubtful as its worst view."""
        views = enumerate(zip(self.discounts, features.split(self.view_sizes, dim=1), strict=True))
        factors = torch.stack([discount(x, answers[:, v]) for v, (discount, x) in views], dim=1)
        if not self.has_joined_view:
            return factors
        return torch.cat([factors, factors.amin(1, keepdim=True)], dim=1)
