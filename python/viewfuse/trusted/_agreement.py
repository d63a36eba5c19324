"""Fusion that gives less say to a view which the others contradict."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .. import ops
from .._opinion import Opinion

_LARGEST_LOG = 70.0  # keeps the sum over classes within float32


@dataclass(frozen=True)
class Agreement:
    """A weighted product of opinions: alpha = prod_v alpha_v ** exponent_v."""

    prior_odds: float = 0.5  # that one of a sample's views is unrelated to its class
    redundancy: float = 2 / 3  # n opinions count as n ** (1 - redundancy) independent ones

    def weights(self, view_probability: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """The chance that each view is sound, (N, V), and that all are, (N, 1)."""
        log_own = view_probability.log()
        log_others = (log_own.sum(1, keepdim=True) - log_own).log_softmax(2)
        # How much likelier it is that view v and the rest speak of one class than by chance.
        support = (log_own + log_others + math.log(log_own.shape[2])).exp().sum(2)
        seen = present.float()
        count = seen.sum(1, keepdim=True)
        odds = self.prior_odds * seen * (count > 1) / (count.clamp(min=1) * support)
        all_sound = 1 / (1 + odds.sum(1, keepdim=True))
        return (1 - odds * all_sound).clamp(min=0), all_sound

    def fuse(self, evidence: Tensor, weights: Tensor, mask: Tensor) -> Opinion[Tensor]:
        """Fuse (N, V, K) evidence, each opinion counted `weights` (N, V) times before tempering."""
        weights = weights * mask
        exponent = weights / weights.sum(1, keepdim=True).clamp(min=1) ** self.redundancy
        log_alpha = (exponent[..., None] * evidence.log1p()).sum(1, keepdim=True)
        return ops.opinion(log_alpha.clamp(max=_LARGEST_LOG).expm1())
