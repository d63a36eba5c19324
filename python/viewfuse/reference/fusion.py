"""What a trusted model does around its networks, in plain PyTorch: scaling, discount and fusion.

The C++ engine is tested against these, and ONNX files and GPUs run them. Nothing here branches on
data, so it exports.
"""

import torch
from torch import Tensor

LARGEST_FEATURE = 1e12
DEAD_CELL = 1e-5
# These keep a sum over classes within float32.
LARGEST_LOG, LARGEST_LOG_ODDS = 70.0, 50.0


def scale(raw: Tensor, offset: Tensor, factor: Tensor, fill: Tensor, present: Tensor) -> Tensor:
    """(..., D) raw values -> float32 features: `fill` for NaN, and 0 where not `present`."""
    # In the input's own precision, since float32 may not resolve a feature beside its offset.
    scaled = (raw - offset.to(raw.dtype)) * factor.to(raw.dtype)
    features = scaled.clamp(-LARGEST_FEATURE, LARGEST_FEATURE).float()
    return torch.where(torch.eq(scaled, scaled), features, fill).masked_fill(~present, 0)


def distance(features: Tensor, centre: Tensor, axes: Tensor, precision: float | Tensor) -> Tensor:
    """Squared Mahalanobis distance, under the inverse covariance precision * I - axes axes^T."""
    centred = features - centre
    return precision * centred.square().sum(1) - (centred @ axes).square().sum(1)


def discount(distance: Tensor, radius: Tensor, steepness: float | Tensor) -> Tensor:
    """A view's factor. It is never 0, which stands for a view that is missing or stuck."""
    ratio = (distance / radius).nan_to_num(nan=1e30)  # a distance that overflowed
    return (ratio.clamp(min=1) ** -steepness).clamp(min=1e-30)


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
    support = (own + others - log_prior.log_softmax(-1)).exp().sum(2).clamp(min=1e-30)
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
    outlier_odds: float | Tensor,
    redundancy: float | Tensor,
    prior_power: float | Tensor,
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


def count_live_cells(raw: Tensor, factor: Tensor) -> Tensor:
    """Each row's cells that are blank or not 0, or none if all have one value."""
    is_dead = (raw * factor.to(raw.dtype)).abs() <= DEAD_CELL
    differing = (~torch.eq(raw, raw[:, :1])).sum(1)
    return torch.where(differing > 0, (~is_dead).sum(1), 0)


def fuse_calibrated(
    log_alpha: Tensor,
    nearness: Tensor,
    *,
    log_prior: Tensor,
    view_was_trained: Tensor,
    scale: Tensor,
    bias: Tensor,
    overlap: Tensor,
    joint_overlap: Tensor,
    joint_exponent: Tensor,
    outlier_odds: float | Tensor,
    log_strength: Tensor,
) -> Tensor:
    """The alpha of each view's opinion and then of the fused one, (N, V + 1, K).

    `log_alpha` is (N, members, K), and `nearness` (N, V): 0 for a view that is missing or stuck.
    `log_prior`, `bias` and `log_strength` have a row per sample, or one for all.
    """
    n_views = nearness.shape[1]
    likelihood = scale[:, None] * log_alpha + bias
    each = nearness[..., None] * likelihood[:, :n_views]
    sound, all_sound = soundness(each, nearness > 0, log_prior[:, None], outlier_odds)
    familiarity = nearness.masked_fill(~view_was_trained, 1).amin(1, keepdim=True)
    say, joint_say = nearness * sound, familiarity * all_sound
    crowding = 1 + say @ overlap.T + joint_overlap * joint_say
    exponent = torch.cat([say / crowding, joint_exponent * joint_say], dim=1)
    log_odds = torch.cat([each, (exponent[..., None] * likelihood).sum(1, keepdim=True)], dim=1)
    floor = log_odds.amin(2, keepdim=True).maximum(
        log_odds.amax(2, keepdim=True) - LARGEST_LOG_ODDS
    )
    strength = log_strength * torch.cat([nearness, familiarity], dim=1)
    logs = (log_odds - floor).clamp(min=0) + strength[..., None] + log_prior[:, None]
    return log_alpha.shape[2] * logs.exp()


def root_shares(view: Tensor) -> Tensor:
    """The square roots of each row's shares of its sum. A negative cell counts as blank."""
    total = torch.where(view >= 0, view, 0).sum(1, keepdim=True)
    return (view / torch.where(total > 0, total, 1)).sqrt()
