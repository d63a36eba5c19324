"""The evidential formulas in plain PyTorch. docs/trusted-method.md derives them.

Nothing here branches on data, so autograd, torch.func and export all see through it.
An opinion is held as log(alpha), because Dempster's rule overflows alpha itself.
"""

import math
from typing import NamedTuple

from .._common.extras import needs_extra
from .._evidential.options import TARGET_SUM_TOLERANCE, TERM_COUNT

with needs_extra("torch"):
    import torch
    from torch import Tensor

EXP_LIMIT = 10.0
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B_2, B_4, ...
SHIFT = 10  # steps of the gamma recurrence before its asymptotic series


def trusted_loss_rows(
    logits: Tensor,
    target: Tensor | None,
    mask: Tensor,
    weights: tuple[Tensor | float, ...],
    *,
    activation: str | None,
    fusion: str,
    loss: str,
    consistency: str,
    average_opinions: bool,
    ignore_index: int,
) -> Tensor:
    """(N, V, K) -> each row's loss, (N,). Without a target, only the consistency term.

    `target` is (N,) indices or (N, K) probabilities. `weights` are those of the consistency term,
    the views' losses and KL, and may end with the views' weights in the fusion.
    """
    consistency_weight, view_loss_weight, kl_weight, *view_weight = weights
    ignored = torch.zeros_like(mask[:, 0])
    if target is not None and target.dim() == 1:
        ignored = target == ignore_index
        mask = mask & ~ignored[:, None]
    evidence, poison = activate(logits, mask, activation)
    for weight in weights[:TERM_COUNT]:
        if isinstance(weight, Tensor):
            poison = poison.masked_fill(~ignored & (weight < 0), math.nan)
    present = mask.to(evidence.dtype)
    rows = 0 * evidence.sum((1, 2))  # keeps the result in the graph when every term is off

    if _is_on(consistency_weight):
        pairs = PAIRWISE[consistency](evidence, mask)
        rows = rows + consistency_weight * pairs.sum((1, 2)) / (present.sum(1) - 1).clamp(min=1)
    if target is None:
        return rows * poison

    if target.dim() == 1:
        is_target = target[:, None] == torch.arange(evidence.shape[-1], device=target.device)
        is_valid = is_target.any(1)
        safe_target = is_target | ~is_valid[:, None]  # keeps ignored rows finite
        goal: Target = HardTarget(safe_target[:, None])
    else:
        is_valid = (target >= 0).all(1) & ((target.sum(1) - 1).abs() <= TARGET_SUM_TOLERANCE)
        goal = SoftTarget(target.to(evidence.dtype)[:, None])
    poison = poison.masked_fill(~ignored & ~is_valid, math.nan)

    def opinion_loss(log_alpha: Tensor) -> Tensor:  # (N, M, K) -> (N, M)
        value = goal.loss(log_alpha, loss)
        if _is_on(kl_weight):
            weight = kl_weight.reshape(-1, 1) if isinstance(kl_weight, Tensor) else kl_weight
            value = value + weight * goal.kl(log_alpha)
        return value

    weighted = evidence
    if view_weight:
        by_view = torch.where(mask, view_weight[0], 0)
        is_sound = (by_view >= 0) & (by_view < math.inf)
        poison = poison.masked_fill(~is_sound.all(1), math.nan)
        weighted = evidence * by_view.masked_fill(~is_sound, 0)[..., None]
    prediction = opinion_loss(fuse(weighted, mask, fusion)[1][:, None])[:, 0]
    if _is_on(view_loss_weight):
        views = (opinion_loss(evidence.log1p()) * present).sum(1)
        prediction = prediction + view_loss_weight * views
    if average_opinions:
        prediction = prediction / (1 + view_loss_weight * present.sum(1))
    return (rows + prediction).masked_fill(ignored, 0) * poison


def opinion_fields(
    logits: Tensor, mask: Tensor, *, activation: str | None, fusion: str
) -> tuple[Tensor, ...]:
    """Fused evidence, belief and uncertainty; the views' belief and uncertainty; their pairs."""
    evidence, poison = activate(logits, mask, activation)
    classes = evidence.shape[-1]
    fused, log_alpha = fuse(evidence, mask, fusion)
    view_strength = evidence.sum(-1) + classes
    fields = (
        fused,
        log_alpha.softmax(-1) * -torch.expm1(-log_alpha),
        classes * torch.exp(-log_alpha.logsumexp(-1)),
        evidence / view_strength[..., None],
        classes / view_strength,
        pairwise_entropy(evidence, mask),
    )
    return tuple(field * poison.reshape(-1, *[1] * (field.dim() - 1)) for field in fields)


def activate(logits: Tensor, mask: Tensor, activation: str | None) -> tuple[Tensor, Tensor]:
    """Return evidence, 0 in missing views, and a factor per row: NaN for bad evidence, else 1."""
    evidence = logits.masked_fill(~mask[..., None], 0)
    if activation == "relu":
        evidence = evidence.relu()
    elif activation == "softplus":
        evidence = _softplus(evidence)
    elif activation == "exp":
        # Not clamp, whose gradient at the limit itself depends on the version of torch.
        evidence = evidence.masked_fill(evidence > EXP_LIMIT, EXP_LIMIT).exp()
    valid = (evidence >= 0) & (evidence < math.inf)
    poison = torch.ones_like(evidence[:, 0, 0]).masked_fill(~valid.all(2).all(1), math.nan)
    return evidence.masked_fill(~(valid & mask[..., None]), 0), poison


def fuse(evidence: Tensor, mask: Tensor, fusion: str) -> tuple[Tensor, Tensor]:
    """(N, V, K) -> the fused evidence and its log(alpha), each (N, K)."""
    if fusion != "dempster":
        fused = evidence.sum(1)
        if fusion == "mean":
            fused = fused / mask.sum(1, keepdim=True).clamp(min=1)
        return fused, fused.log1p()
    classes = evidence.shape[-1]
    growth = (evidence / classes).log1p().sum(1)  # 1 + e/K = prod_v (1 + e_v/K)
    log_alpha = growth + torch.log1p(-(classes - 1) * torch.expm1(-growth))
    fits = growth < math.log(torch.finfo(growth.dtype).max / classes)
    fused = classes * torch.expm1(growth.masked_fill(~fits, 0))
    return fused.masked_fill(~fits, math.inf), log_alpha


class HardTarget(NamedTuple):
    """One class for each row. Both methods turn (N, M, K) values of log(alpha) into (N, M)."""

    is_target: Tensor  # (N, 1, K)

    def loss(self, log_alpha: Tensor, name: str) -> Tensor:
        if name == "mse":
            wrong = log_alpha.softmax(-1).masked_fill(self.is_target, 0)
            return mse_loss(wrong.sum(-1), wrong.square().sum(-1), log_alpha.logsumexp(-1))
        own = log_alpha.masked_fill(~self.is_target, 0).sum(-1)
        return CROSS_ENTROPIES[name](own, _log_sum_without(self.is_target, log_alpha))

    def kl(self, log_alpha: Tensor) -> Tensor:
        """KL(Dir(alpha) || Dir(1, ..., 1)), once the target's alpha is set to 1."""
        log_alpha, classes = log_alpha.masked_fill(self.is_target, 0), log_alpha.shape[-1]
        whole = _gamma_remainder(log_alpha.logsumexp(-1), classes)
        return whole - _gamma_remainder(log_alpha, 1).sum(-1) - math.lgamma(classes)


class SoftTarget(NamedTuple):
    """The mean, under these probabilities, of what `HardTarget` gives for each class."""

    probability: Tensor  # (N, 1, K)

    def loss(self, log_alpha: Tensor, name: str) -> Tensor:
        if name == "mse":
            log_strength = log_alpha.logsumexp(-1, keepdim=True)
            log_p = log_alpha - log_strength
            missed, squares = _log_sum_of_others(log_p), _log_sum_of_others(2 * log_p)
            by_class = mse_loss(missed.exp(), squares.exp(), log_strength)
        else:
            by_class = CROSS_ENTROPIES[name](log_alpha, _log_sum_of_others(log_alpha))
        return (self.probability * by_class).sum(-1)

    def kl(self, log_alpha: Tensor) -> Tensor:
        classes = log_alpha.shape[-1]
        whole = _gamma_remainder(_softplus(_log_sum_of_others(log_alpha)), classes)
        parts = _gamma_remainder(log_alpha, 1)
        others = parts.sum(-1, keepdim=True) - parts + 1  # the remainder is 1 at alpha = 1
        return (self.probability * (whole - others - math.lgamma(classes))).sum(-1)


Target = HardTarget | SoftTarget


def mse_loss(missed: Tensor, squares: Tensor, log_strength: Tensor) -> Tensor:
    """E |onehot - p|^2 under the Dirichlet, from the wrong classes' sums of p and of p^2."""
    inverse_strength = torch.exp(-log_strength)
    return (missed**2 + squares + 2 * missed * inverse_strength) / (1 + inverse_strength)


def log_loss(log_own: Tensor, log_others: Tensor) -> Tensor:
    """log S - log alpha_y, from the logarithms of alpha_y and of the other classes' sum."""
    return _softplus(log_others - log_own)


def digamma_loss(log_own: Tensor, log_others: Tensor) -> Tensor:
    """psi(S) - psi(alpha_y), with each term's difference taken before it can cancel."""
    log_ratio = log_loss(log_own, log_others)
    inverse = torch.exp(-log_own)  # 1 / alpha_y
    inverse_strength = inverse * torch.exp(-log_ratio)
    gap = inverse * -torch.expm1(-log_ratio)  # 1 / alpha_y - 1 / S
    steps = sum(gap / ((1 + j * inverse) * (1 + j * inverse_strength)) for j in range(SHIFT))
    # z = alpha_y + SHIFT, and shifted = log((S + SHIFT) / z)
    shifted = log_ratio - torch.log1p(SHIFT * gap / (1 + SHIFT * inverse_strength))
    inverse_z = inverse / (1 + SHIFT * inverse)
    tail = inverse_z * torch.expm1(-shifted) / 2
    for n, bernoulli in enumerate(BERNOULLI, start=1):
        tail = tail + bernoulli / (2 * n) * inverse_z ** (2 * n) * torch.expm1(-2 * n * shifted)
    return steps + shifted - tail


def pairwise_entropy(evidence: Tensor, mask: Tensor) -> Tensor:
    """Jensen-Shannon divergence in bits, (N, V, V)."""
    probability = _probability(evidence)
    halves = torch.stack(
        [
            (own * torch.log2(2 * own / (own + probability))).sum(-1) / 2
            for own in probability[:, :, None].unbind(1)
        ],
        dim=1,
    )
    pairs = halves + halves.transpose(1, 2)
    pairs = pairs - pairs.detach().clamp(max=0)  # lifts rounding to 0, and keeps the curvature
    return pairs * (mask[:, :, None] & mask[:, None])


def pairwise_conflict(evidence: Tensor, mask: Tensor) -> Tensor:
    """Total variation times both views' certainty 1 - u, (N, V, V). A missing view has none."""
    probability = _probability(evidence)
    distance = torch.stack(
        [(own - probability).abs().sum(-1) / 2 for own in probability[:, :, None].unbind(1)], dim=1
    )
    certainty = evidence.sum(-1) / (evidence + 1).sum(-1)
    return distance * certainty[:, :, None] * certainty[:, None]


CROSS_ENTROPIES = {"digamma": digamma_loss, "log": log_loss}
PAIRWISE = {"entropy": pairwise_entropy, "conflict": pairwise_conflict}


def _gamma_remainder(log_x: Tensor, offset: int) -> Tensor:
    """lgamma(x) - (x - offset) psi(x) + x: what is left once the terms in x log x cancel."""
    switch = math.log(SHIFT)
    is_small = log_x < switch
    x = torch.where(is_small, log_x, switch).exp()
    direct = x.lgamma() - (x - offset) * x.digamma() + x
    inverse = torch.exp(-torch.where(is_small, switch, log_x))
    series = (offset - 0.5) * log_x + math.log(2 * math.pi) / 2 + (1 - offset * inverse) / 2
    for n, bernoulli in enumerate(BERNOULLI, start=1):
        factor = 1 / (2 * n - 1) + 1 - offset * inverse
        series = series + bernoulli / (2 * n) * inverse ** (2 * n - 1) * factor
    return torch.where(is_small, direct, series)


def _softplus(z: Tensor) -> Tensor:
    """Written out, since onnxruntime has no float64 Softplus."""
    return z.masked_fill(z <= 0, 0) + torch.where(z > 0, -z, z).exp().log1p()


def _probability(evidence: Tensor) -> Tensor:
    return (evidence + 1) / (evidence + 1).sum(-1, keepdim=True)


def _log_sum_without(is_left_out: Tensor, log_x: Tensor) -> Tensor:
    return log_x.masked_fill(is_left_out, torch.finfo(log_x.dtype).min).logsumexp(-1)


def _log_sum_of_others(log_x: Tensor) -> Tensor:
    """For each class, log(sum(x) - x). That would cancel for the largest, which is summed apart."""
    is_top = log_x.argmax(-1, keepdim=True) == torch.arange(log_x.shape[-1], device=log_x.device)
    shares = log_x.softmax(-1).masked_fill(is_top, 0)
    by_difference = log_x.logsumexp(-1, keepdim=True) + torch.log1p(-shares)
    return torch.where(is_top, _log_sum_without(is_top, log_x)[..., None], by_difference)


def _is_on(weight: Tensor | float) -> bool:
    return isinstance(weight, Tensor) or weight != 0
