"""What a trusted model does around its networks, in plain PyTorch: scaling, discount and fusion.

The C++ engine is tested against these, and ONNX files and GPUs run them. Nothing here branches on
data, so it exports.
"""

import torch
from torch import Tensor

LARGEST_FEATURE = 1e12
LARGEST_LOG = 70.0  # keeps the sum over classes within float32


def scale(raw: Tensor, offset: Tensor, factor: Tensor, fill: Tensor, present: Tensor) -> Tensor:
    """(..., D) raw values -> float32 features: `fill` for NaN, and 0 where not `present`."""
    # In the input's own precision, since float32 may not resolve a feature beside its offset.
    scaled = (raw - offset.to(raw.dtype)) * factor.to(raw.dtype)
    features = scaled.clamp(-LARGEST_FEATURE, LARGEST_FEATURE).float()
    return torch.where(torch.eq(scaled, scaled), features, fill).masked_fill(~present, 0)


def distance(features: Tensor, centre: Tensor, axes: Tensor, precision: float | Tensor) -> Tensor:
    """The squared Mahalanobis distance under an inverse covariance of precision * I - axes axes^T."""
    centred = features - centre
    return precision * centred.square().sum(1) - (centred @ axes).square().sum(1)


def discount(distance: Tensor, radius: Tensor, steepness: float) -> Tensor:
    """The share of its evidence that a view keeps."""
    return (distance / radius).clamp(min=1) ** -steepness


def soundness(
    log_likelihood: Tensor, present: Tensor, log_prior: Tensor, outlier_odds: float | Tensor
) -> tuple[Tensor, Tensor]:
    """The chance that each view describes the same sample as the rest, (N, V), and that all do.

    `log_likelihood` is (N, V, K), and 0 for a view that is not `present`. At most one view is taken
    to be an outlier, and `outlier_odds` are the odds that there is one.
    """
    own = (log_prior + log_likelihood).log_softmax(2)
    others = (log_prior + log_likelihood.sum(1, keepdim=True) - log_likelihood).log_softmax(2)
    # How much likelier it is that view v and the rest speak of one class than by chance.
    support = (own + others - log_prior.log_softmax(0)).exp().sum(2).clamp(min=1e-30)
    seen = present.float()
    count = seen.sum(1, keepdim=True)
    odds = outlier_odds * seen * (count > 1) / (count.clamp(min=1) * support)
    all_sound = 1 / (1 + odds.sum(1, keepdim=True))
    return (1 - odds * all_sound).clamp(min=0), all_sound


def fuse_by_agreement(
    evidence: Tensor,
    mask: Tensor,
    n_views: int,
    *,
    log_prior: Tensor,
    outlier_odds: float,
    redundancy: float,
    prior_power: float,
) -> Tensor:
    """(N, members, K) evidence, 0 where `mask` is False -> the fused (N, K) evidence.

    alpha = prod_m alpha_m ** exponent_m, less the repeats of the prior. Members after the views
    read all views, and count as far as all are sound.
    """
    total = evidence.sum(2)
    certainty, log_alpha = total / (total + evidence.shape[2]), evidence.log1p()
    likelihood = log_alpha - prior_power * certainty[..., None] * log_prior
    sound, all_sound = soundness(
        likelihood[:, :n_views], mask[:, :n_views], log_prior, outlier_odds
    )
    weights = torch.cat([sound, all_sound.expand(-1, mask.shape[1] - n_views)], dim=1) * mask
    exponent = weights / weights.sum(1, keepdim=True).clamp(min=1) ** redundancy
    repeats = prior_power * ((exponent * certainty).sum(1, keepdim=True) - 1).clamp(min=0)
    fused = (exponent[..., None] * log_alpha).sum(1) - repeats * log_prior
    return torch.expm1(fused.clamp(0.0, LARGEST_LOG))
