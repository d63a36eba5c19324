"""Fusion that gives less say to a view which the others contradict."""

import torch
from torch import Tensor, nn

from .. import ops
from .._opinion import Opinion

_LARGEST_LOG = 70.0  # keeps the sum over classes within float32


class Agreement(nn.Module):
    """A weighted product of opinions: alpha = prod_v alpha_v ** exponent_v.

    Every network has learnt how common each class is. That prior is divided out of its opinion, as
    far as it holds one (1 - u). Otherwise views that know nothing would outvote a rare class.

    Parameters
    ----------
    log_prior : (K,)
        log(K * class frequency), so 0 for balanced classes.
    outlier_odds : float
        The odds, before a look at the views, that one of them is unrelated to the sample's class.
    redundancy : float
        n opinions count as n ** (1 - redundancy) independent ones.
    prior_power : float
        How many times over an opinion holds the prior. A network that fits its training rows
        closely favours the common classes by more than their frequency.
    """

    log_prior: Tensor

    def __init__(
        self,
        log_prior: Tensor,
        outlier_odds: float = 0.5,
        redundancy: float = 2 / 3,
        prior_power: float = 2.0,
    ) -> None:
        super().__init__()
        self.register_buffer("log_prior", log_prior)
        self.outlier_odds = outlier_odds
        self.redundancy = redundancy
        self.prior_power = prior_power

    def weights(self, views: Opinion[Tensor], present: Tensor) -> tuple[Tensor, Tensor]:
        """The chance that each view is sound, (N, V), and that all are, (N, 1)."""
        prior = self.log_prior
        held = self.prior_power * (1 - views.view_uncertainty)
        likelihood = views.view_probability.log() - held[..., None] * prior
        own = (prior + likelihood).log_softmax(2)
        others = (prior + likelihood.sum(1, keepdim=True) - likelihood).log_softmax(2)
        # How much likelier it is that view v and the rest speak of one class than by chance.
        support = (own + others - prior.log_softmax(0)).exp().sum(2)
        seen = present.float()
        count = seen.sum(1, keepdim=True)
        odds = self.outlier_odds * seen * (count > 1) / (count.clamp(min=1) * support)
        all_sound = 1 / (1 + odds.sum(1, keepdim=True))
        return (1 - odds * all_sound).clamp(min=0), all_sound

    def fuse(self, evidence: Tensor, weights: Tensor, mask: Tensor) -> Opinion[Tensor]:
        """Fuse (N, V, K) evidence, by (N, V) weights from 0 to 1."""
        weights = weights * mask
        exponent = weights / weights.sum(1, keepdim=True).clamp(min=1) ** self.redundancy
        total = evidence.sum(2)
        priors_held = (exponent * total / (total + evidence.shape[2])).sum(1, keepdim=True)
        log_alpha = (exponent[..., None] * evidence.log1p()).sum(1)
        log_alpha = log_alpha - self.prior_power * (priors_held - 1).clamp(min=0) * self.log_prior
        return ops.opinion(torch.expm1(log_alpha.clamp(0.0, _LARGEST_LOG))[:, None])
