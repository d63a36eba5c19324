"""The rivals: the papers' losses as a careful user writes them in plain PyTorch."""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import combinations
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# What `ops.trusted_loss` is given to compute each paper's loss.
PAPERS: dict[str, dict[str, Any]] = {
    "tmdl-oa": {"activation": "softplus", "consistency_weight": 0.5},
    "tmc": {
        "activation": "softplus",
        "fusion": "dempster",
        "loss": "digamma",
        "view_loss_weight": 1.0,
        "kl_weight": 0.5,
        "consistency_weight": 0.0,
    },
    "ecml": {
        "activation": "softplus",
        "fusion": "mean",
        "loss": "digamma",
        "view_loss_weight": 1.0,
        "kl_weight": 0.5,
        "average_opinions": True,
        "consistency": "conflict",
        "consistency_weight": 1.0,
    },
}


def entropy(p: Tensor) -> Tensor:
    return -(p * p.log2()).sum(-1)


def probability(evidence: Tensor) -> Tensor:
    alpha = evidence + 1
    return alpha / alpha.sum(-1, keepdim=True)


def mse(evidence: Tensor, target: Tensor) -> Tensor:
    alpha = evidence + 1
    strength = alpha.sum(-1, keepdim=True)
    p = alpha / strength
    if target.dim() == 2:  # the mean under the target of each class's loss
        return 1 + (p * (p - 2 * target) + p * (1 - p) / (strength + 1)).sum(-1)
    is_target = target[:, None] == torch.arange(p.shape[-1], device=p.device)
    return ((is_target.to(p.dtype) - p) ** 2 + p * (1 - p) / (strength + 1)).sum(-1)


def pairwise_entropy(evidence: Tensor) -> Tensor:
    p = probability(evidence)
    own = entropy(p)
    return entropy((p[:, :, None] + p[:, None]) / 2) - (own[:, :, None] + own[:, None]) / 2


def consistency_broadcast(evidence: Tensor) -> Tensor:
    return pairwise_entropy(evidence).sum((1, 2)) / (evidence.shape[1] - 1)


def consistency_loop(evidence: Tensor) -> Tensor:
    p = probability(evidence)
    mixed = sum(entropy((a + b) / 2) for a, b in combinations(p.unbind(1), 2))
    return 2 * mixed / (evidence.shape[1] - 1) - entropy(p).sum(1)


def opinion_summary(evidence: Tensor) -> Tensor:
    """Uncertainty, entropy and conflict, (3, N)."""
    fused, (_, views, classes) = evidence.sum(1), evidence.shape
    uncertainty = classes / (fused.sum(-1) + classes)
    return torch.stack(
        [uncertainty, entropy(probability(fused)), consistency_loop(evidence) / views]
    )


def tmdl_oa(
    logits: Tensor, target: Tensor, consistency: Callable, activation: Callable = F.softplus
) -> Tensor:
    evidence = activation(logits)
    return (mse(evidence.sum(1), target) + 0.5 * consistency(evidence)).mean()


def digamma_and_kl(evidence: Tensor, target: Tensor) -> Tensor:
    """(N, M, K) -> (N, M)"""
    alpha, classes = evidence + 1, evidence.shape[-1]
    index = target[:, None, None].expand(-1, alpha.shape[1], 1)
    loss = alpha.sum(-1).digamma() - alpha.gather(-1, index)[..., 0].digamma()
    wrong = alpha.scatter(-1, index, 1.0)
    total = wrong.sum(-1)
    kl = total.lgamma() - math.lgamma(classes) - (total - classes) * total.digamma()
    return loss + 0.5 * (kl + ((wrong - 1) * wrong.digamma() - wrong.lgamma()).sum(-1))


def tmc(logits: Tensor, target: Tensor) -> Tensor:
    evidence, classes = F.softplus(logits), logits.shape[-1]
    fused, *others = evidence.unbind(1)
    for other in others:
        fused = fused + other + fused * other / classes
    return digamma_and_kl(torch.cat([fused[:, None], evidence], 1), target).sum(1).mean()


def ecml(logits: Tensor, target: Tensor, in_pairs: bool = False) -> Tensor:
    """`in_pairs` averages the views one after the other, as the published code does."""
    evidence, (_, views, classes) = F.softplus(logits), logits.shape
    fused = reduce(lambda a, b: (a + b) / 2, evidence.unbind(1)) if in_pairs else evidence.mean(1)
    losses = digamma_and_kl(torch.cat([fused[:, None], evidence], 1), target)
    certainty = 1 - classes / (evidence.sum(-1) + classes)
    opinions = zip(probability(evidence).unbind(1), certainty.unbind(1), strict=True)
    conflict = sum((p - q).abs().sum(-1) * a * b for (p, a), (q, b) in combinations(opinions, 2))
    return (losses.mean(1) + conflict / (views - 1)).mean()


RIVALS: dict[str, dict[str, Callable[..., Tensor]]] = {
    "tmdl-oa": {
        "loop": partial(tmdl_oa, consistency=consistency_loop),
        "broadcast": partial(tmdl_oa, consistency=consistency_broadcast),
    },
    "tmc": {"loop": tmc},
    "ecml": {"loop": ecml},
}
