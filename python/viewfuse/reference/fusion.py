"""A trusted model but for its networks, in plain PyTorch: scaling, trees, checks and fusion.

The C++ engine is tested against these, and ONNX files run them. Nothing here branches on
data, so it exports.
"""

import torch
from torch import Tensor

LARGEST_FEATURE = 1e12
LARGEST_EXCESS, WORST_TAKEN_OUT = 2e3, 1 - 1e-5
COLUMNS_PER_SPARED = MOST_SPARED = 3
DEAD_CELL = 1e-5
FILLING_STEPS, SOLVED = 4, 1e-8
# These keep a sum over classes within float32.
LARGEST_LOG, LARGEST_LOG_ODDS = 70.0, 50.0


def scale(raw: Tensor, offset: Tensor, factor: Tensor) -> Tensor:
    """(..., D) raw values -> float32. NaN stays NaN."""
    # In the input's own precision, since float32 may not resolve a feature beside its offset.
    scaled = (raw - offset.to(raw.dtype)) * factor.to(raw.dtype)
    clamped = scaled.clamp(-LARGEST_FEATURE, LARGEST_FEATURE)
    return torch.where(torch.eq(scaled, scaled), clamped, torch.nan).float()


def rank_scores(x: Tensor, knots: Tensor, slopes: Tensor, first_score: Tensor) -> Tensor:
    """Linear between the (knots, D) knots of each column, and constant beyond them."""
    score = first_score
    for k in range(slopes.shape[0]):
        score = score + slopes[k] * (x.maximum(knots[k]).minimum(knots[k + 1]) - knots[k])
    return score


def excess(x: Tensor, knots: Tensor, tails: Tensor) -> Tensor:
    """How far a value lies beyond the knots: in the unit of the scores, and then by its root."""
    beyond = tails[1] * (x - knots[-1]).clamp(min=0) - tails[0] * (knots[0] - x).clamp(min=0)
    return beyond.sign() * ((1 + 2 * beyond.abs().clamp(max=LARGEST_EXCESS)).sqrt() - 1)


def with_a_few_spared(
    judged: Tensor, scores: Tensor, is_graded: Tensor | bool, n_spared: int
) -> Tensor:
    """The graded columns' largest excesses count only as much as the next largest."""
    beyond = torch.where(torch.eq(judged, judged) & is_graded, judged - scores, 0)
    most = beyond.abs().topk(n_spared + 1).values[:, -1:]
    return judged - beyond + beyond.minimum(most).maximum(-most)


def distance(x: Tensor, axes: Tensor, precision: Tensor) -> Tensor:
    """x P x for centred rows, under the inverse covariance P = precision * I - axes axes^T."""
    return precision * x.square().sum(1) - (x @ axes).square().sum(1)


def robust_distance(
    x: Tensor, axes: Tensor, precision: Tensor, is_graded: Tensor | bool = True
) -> Tensor:
    """The same without a row's NaN cells, and without the graded column that adds the most.

    To leave a cell out is to give it the value that makes the distance least. Conjugate gradients
    find those of the blanks, and the worst column's has a closed form.
    """

    def times_p(values: Tensor) -> Tensor:
        return precision * values - values @ axes @ axes.T

    is_blank = ~torch.eq(x, x)
    x = x.masked_fill(is_blank, 0)
    direction = residual = -times_p(x) * is_blank
    left = residual.square().sum(1, keepdim=True)
    for _ in range(FILLING_STEPS):
        product = times_p(direction) * is_blank
        curvature = (direction * product).sum(1, keepdim=True).clamp(min=1e-30)
        length = torch.where(left > SOLVED, left / curvature, 0)
        x, residual = x + length * direction, residual - length * product
        before, left = left, residual.square().sum(1, keepdim=True)
        direction = residual + left / before.clamp(min=1e-30) * direction
    slope, diagonal = times_p(x), precision - axes.square().sum(1)
    variance = torch.where((diagonal > 0) & is_graded, 1 / diagonal, 0)
    return (x * slope).sum(1) - WORST_TAKEN_OUT * (slope.square() * variance).amax(1)


def without_largest(x: Tensor) -> Tensor:
    """A sparse view leaves out its blanks and its largest cell by making them 0."""
    x = torch.where(torch.eq(x, x), x, 0)
    columns = torch.arange(x.shape[1], device=x.device)
    return x.masked_fill(columns == x.abs().argmax(1, keepdim=True), 0)


def tree_level(
    raw: Tensor,
    taken: Tensor,
    *,
    parents: Tensor,
    columns: Tensor,
    thresholds: Tensor,
    blanks: Tensor,
    steps: Tensor,
    ends: Tensor,
) -> tuple[Tensor, Tensor]:
    """Which branches of one depth's forks each row takes, and the (N, outputs) sums of their steps.

    `taken` marks the branches of the depth above. The forks of output k end at `ends[k + 1]`.
    """
    x, is_reached = raw[:, columns].double(), taken[:, parents]
    x = torch.where(torch.eq(x, x), x, blanks)
    under, over = is_reached & (x <= thresholds), is_reached & (x > thresholds)
    moves = under.double() * steps[0] + over.double() * steps[1]
    totals = torch.nn.functional.pad(moves.cumsum(1), (1, 0))[:, ends]
    return torch.stack([under, over], dim=2).flatten(1), totals[:, 1:] - totals[:, :-1]


def tree_evidence(scores: Tensor) -> Tensor:
    """Its log(1 + evidence) is each class's score less the lowest."""
    return (scores - scores.amin(-1, keepdim=True)).clamp(max=LARGEST_LOG_ODDS).exp() - 1


def familiarity_of(distance: Tensor, radius: Tensor, steepness: float | Tensor) -> Tensor:
    """A view's familiarity. It is never 0, which stands for a view that is missing or stuck."""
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
    agreement = (own + others - log_prior.log_softmax(-1)).exp().sum(2).clamp(min=1e-30)
    seen = present.float()
    count = seen.sum(1, keepdim=True)
    odds = outlier_odds * seen * (count > 1) / (count.clamp(min=1) * agreement)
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
    familiarity: Tensor,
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

    `log_alpha` is (N, members, K), and `familiarity` (N, V): 0 for a view that is missing or stuck.
    `log_prior`, `bias` and `log_strength` have a row per sample, or one for all.
    """
    n_views = familiarity.shape[1]
    scaled, first_joint = scale[:, None] * log_alpha, len(scale) - len(joint_exponent)
    by_view = scaled[:, :first_joint].unflatten(1, (-1, n_views)).sum(1)
    likelihood = torch.cat([by_view, scaled[:, first_joint:]], dim=1) + bias
    each = familiarity[..., None] * likelihood[:, :n_views]
    sound, all_sound = soundness(each, familiarity > 0, log_prior[:, None], outlier_odds)
    least_familiarity = familiarity.masked_fill(~view_was_trained, 1).amin(1, keepdim=True)
    weight, joint_weight = familiarity * sound, least_familiarity * all_sound
    redundancy = 1 + weight @ overlap.T + joint_overlap * joint_weight
    exponent = torch.cat([weight / redundancy, joint_exponent * joint_weight], dim=1)
    log_odds = torch.cat([each, (exponent[..., None] * likelihood).sum(1, keepdim=True)], dim=1)
    floor = log_odds.amin(2, keepdim=True).maximum(
        log_odds.amax(2, keepdim=True) - LARGEST_LOG_ODDS
    )
    strength = log_strength * torch.cat([familiarity, least_familiarity], dim=1)
    logs = (log_odds - floor).clamp(min=0) + strength[..., None] + log_prior[:, None]
    return log_alpha.shape[2] * logs.exp()


def root_shares(view: Tensor) -> Tensor:
    """The square roots of each row's shares of its sum. A negative cell counts as blank."""
    total = torch.where(view >= 0, view, 0).sum(1, keepdim=True)
    return (view / torch.where(total > 0, total, 1)).sqrt()
