"""The loss of an opinion against probabilities t: the mean under t of its loss for each class.

Sums over classes come first, and then the value or the gradient. Many terms need a sum over all
classes but one. Taking a dominant class from the whole would cancel, so the rest are summed apart.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ._evidence import Chunk, Dirichlet, Totals, opinion_of, revisit
from ._expectation import DOMINANT, expectation_sums, gradient_through_probability
from ._gamma import gamma_remainder, inverse_and_belief, trigamma_excess
from ._math import at_least, power_of_two, reciprocal
from ._prediction_loss import cross_entropy_slopes, prediction_value
from ._spec import Spec, real
from ._tile import Block, add_each, load_classes, max_lanes, sum_lanes, sum_where, zeros

SUM_TOLERANCE = tl.constexpr(0.01)


class Apart(NamedTuple):
    """A sum over classes, and the same without a dominant class."""

    whole: tl.tensor
    minor: tl.tensor


class SoftTarget(NamedTuple):
    address: tl.tensor
    sums: Apart


class Scales(NamedTuple):
    """What the terms of each class need to know of the whole opinion."""

    probability: Apart
    evidence: Apart  # in units of 2^(the strength's exponent), and of 2^minor_exponent
    minor_exponent: tl.tensor


class SoftSums(NamedTuple):
    scales: Scales
    prediction: tl.tuple  # the value; for the squared error also 1 - |p|^2 and `expectation_sums`
    kl: tl.tuple  # the value, then `_kl_pulls` of the minor classes and of a dominant one


@triton.jit
def read_soft_target(address: tl.tensor, block: Block, spec: Spec) -> tl.tuple:
    """The target, and whether it is probabilities."""
    whole, minor = zeros(1, spec), zeros(1, spec)
    for chunk in range(spec.chunks):
        t = load_classes(address, 1, chunk, block, spec)
        whole += tl.sum(tl.where(t < 0, float("nan"), t), 0, keep_dims=True)
        minor += sum_where(t <= DOMINANT, t, 0)
    sums = Apart(sum_lanes(whole, spec), sum_lanes(minor, spec))
    return SoftTarget(address, sums), tl.abs(sums.whole - 1) <= SUM_TOLERANCE


@triton.jit
def _others(share: tl.tensor, sums: Apart) -> tl.tensor:
    return tl.where(share > DOMINANT, sums.minor, sums.whole - share)


@triton.jit
def _read_shares(target: SoftTarget, chunk: tl.tensor, block: Block, spec: Spec) -> tl.tuple:
    """t and 1 - t"""
    t = load_classes(target.address, 1, chunk, block, spec)
    return t, _others(t, target.sums)


@triton.jit
def _in_units(opinion: Dirichlet, exponent: tl.tensor) -> tl.tensor:
    return opinion.evidence * power_of_two(opinion.exponent - exponent, opinion.evidence.dtype)


@triton.jit
def _find_scales(
    of_views: tl.constexpr, first: Chunk, totals: Totals, block: Block, spec: Spec
) -> Scales:
    zero = zeros(spec.padded_views if of_views else 1, spec)
    if spec.kl and spec.fusion == "dempster" and not of_views:
        top = zero.to(tl.int32)
        for chunk in range(spec.chunks):
            opinion = opinion_of(False, revisit(chunk, first, block, spec), totals, spec)
            exponent = tl.where(opinion.probability <= DOMINANT, opinion.exponent, 0)
            top = tl.maximum(top, tl.max(exponent, 0, keep_dims=True))
        top = max_lanes(top, spec)
    else:
        top = tl.full((), 0, tl.int32)
    sums = (zero, zero, zero, zero)
    for chunk in range(spec.chunks):
        tile = revisit(chunk, first, block, spec)
        opinion = opinion_of(of_views, tile, totals, spec)
        is_minor = tile.is_class & (opinion.probability <= DOMINANT)
        terms = (
            sum_where(tile.is_class, opinion.probability, 0),
            sum_where(is_minor, opinion.probability, 0),
            sum_where(tile.is_class, _in_units(opinion, opinion.strength.exponent), 0),
            sum_where(is_minor, _in_units(opinion, top), 0),
        )
        sums = add_each(sums, terms)
    rows = [sum_lanes(x, spec) for x in sums]
    return Scales(Apart(rows[0], rows[1]), Apart(rows[2], rows[3]), top)


@triton.jit
def soft_sums(
    of_views: tl.constexpr,
    first: Chunk,
    totals: Totals,
    target: SoftTarget,
    block: Block,
    spec: Spec,
) -> SoftSums:
    scaled: tl.constexpr = spec.fusion == "dempster" and not of_views
    scales = _find_scales(of_views, first, totals, block, spec)
    zero = zeros(spec.padded_views if of_views else 1, spec)
    prediction, kl = (zero, zero, zero, zero, zero), (zero, zero, zero, zero, zero, zero, zero)
    for chunk in range(spec.chunks):
        tile = revisit(chunk, first, block, spec)
        opinion = opinion_of(of_views, tile, totals, spec)
        t, wrong = _read_shares(target, chunk, block, spec)
        terms = _prediction_terms(opinion, scales, t, wrong, tile.is_class, scaled, spec)
        prediction = add_each(prediction, terms)
        if spec.kl:
            kl = add_each(kl, _kl_terms(opinion, scales, t, wrong, tile.is_class, spec))
    return SoftSums(
        scales, [sum_lanes(x, spec) for x in prediction], [sum_lanes(x, spec) for x in kl]
    )


@triton.jit
def soft_values(sums: SoftSums) -> tl.tuple:
    """The prediction loss and KL."""
    return sums.prediction[0], at_least(sums.kl[0], 0)


@triton.jit
def soft_gradient(
    sums: SoftSums,
    opinion: Dirichlet,
    scaled: tl.constexpr,
    kl_weight: tl.tensor,
    target: SoftTarget,
    chunk: tl.tensor,
    block: Block,
    spec: Spec,
) -> tl.tensor:
    t, wrong = _read_shares(target, chunk, block, spec)
    p, w = opinion.probability, opinion.strength.inverse
    q = _others(p, sums.scales.probability)
    if spec.loss == "mse":
        damping = reciprocal(1 + w)
        _, spread, dominant, mass, weighted = sums.prediction
        gradient = gradient_through_probability(
            wrong * p - t * (q + w),
            -0.5 * w * damping * spread,
            2 * damping,
            (dominant, mass, weighted),
            opinion,
            True,
        )
    else:
        as_wrong, as_target = cross_entropy_slopes(_as_target(opinion, q), opinion, scaled, spec)
        gradient = t * as_target + wrong * as_wrong
    if spec.kl:
        gradient += kl_weight * _kl_gradient(sums, opinion, t, wrong, scaled, spec)
    return gradient


@triton.jit
def _as_target(opinion: Dirichlet, q: tl.tensor) -> tl.tuple:
    """For every class, the `prediction_sums` of a cross-entropy with that class as the target."""
    return q, opinion.evidence, opinion.exponent.to(q.dtype), q


@triton.jit
def _prediction_terms(
    opinion: Dirichlet,
    scales: Scales,
    t: tl.tensor,
    wrong: tl.tensor,
    is_class: tl.tensor,
    scaled: tl.constexpr,
    spec: Spec,
) -> tl.tuple:
    p, w = opinion.probability, opinion.strength.inverse
    q = _others(p, scales.probability)
    if spec.loss == "mse":
        value = sum_where(is_class, t * q * (q + 2 * w) + wrong * p * p, 0) * reciprocal(1 + w)
        spread = sum_where(is_class, (t + wrong) * p * q, 0)
        mean = expectation_sums(wrong * p - t * (q + w), opinion, is_class, True)
        return value, spread, mean[0], mean[1], mean[2]
    else:
        by_class = prediction_value(_as_target(opinion, q), opinion.strength, scaled, spec)
        value = sum_where(is_class, t * by_class, 0)
        zero = tl.full(value.shape, 0, real(spec))
        return value, zero, zero, zero, zero


@triton.jit
def _evidence_of_others(opinion: Dirichlet, scales: Scales) -> tl.tuple:
    """For each class, the sum of the others' evidence, and that sum's exponent."""
    is_minor, top = opinion.probability <= DOMINANT, opinion.strength.exponent
    rest = at_least(scales.evidence.whole - _in_units(opinion, top), 0)
    rest = tl.where(is_minor, rest, scales.evidence.minor)
    return rest, tl.where(is_minor, top, scales.minor_exponent)


@triton.jit
def _kl_pulls(opinion: Dirichlet, scales: Scales, t: tl.tensor, spec: Spec) -> tl.tuple:
    """The three factors by which a class, as the target, acts on every other: see `_pull`."""
    rest, exponent = _evidence_of_others(opinion, scales)
    inverse, belief = inverse_and_belief(rest, exponent, spec.classes)
    share = t * reciprocal(rest + spec.classes * power_of_two(-exponent, real(spec)))
    return share, share * belief * trigamma_excess(inverse), t * belief


@triton.jit
def _pull(opinion: Dirichlet, exponent: tl.tensor, factors: tl.tuple, spec: Spec) -> tl.tensor:
    """What targets with these factors add to KL's derivative by each class's log(alpha)."""
    evidence = _in_units(opinion, exponent)
    alpha = evidence + power_of_two(-exponent, real(spec))
    return spec.classes * evidence * factors[0] - alpha * factors[1] - factors[2]


@triton.jit
def _kl_terms(
    opinion: Dirichlet,
    scales: Scales,
    t: tl.tensor,
    wrong: tl.tensor,
    is_class: tl.tensor,
    spec: Spec,
) -> tl.tuple:
    """KL = sum_k t_k f(sum_{j != k} e_j, K) - (1 - t_k) f(e_k, 1), with f as in `_kl`."""
    rest, exponent = _evidence_of_others(opinion, scales)
    value = t * gamma_remainder(rest, exponent, spec.classes)
    value -= wrong * gamma_remainder(opinion.evidence, opinion.exponent, 1)
    pulls, is_minor = _kl_pulls(opinion, scales, t, spec), opinion.probability <= DOMINANT
    terms: tl.tuple = (sum_where(is_class, value, 0),)
    for i in tl.static_range(3):
        terms += (sum_where(is_class & is_minor, pulls[i], 0),)
    for i in tl.static_range(3):
        terms += (sum_where(is_class & ~is_minor, pulls[i], 0),)
    return terms


@triton.jit
def _kl_gradient(
    sums: SoftSums,
    opinion: Dirichlet,
    t: tl.tensor,
    wrong: tl.tensor,
    scaled: tl.constexpr,
    spec: Spec,
) -> tl.tensor:
    kl, is_minor = sums.kl, opinion.probability <= DOMINANT
    own = _kl_pulls(opinion, sums.scales, t, spec)
    of_minor: tl.tuple = ()
    for i in tl.static_range(3):
        of_minor += (kl[1 + i] - tl.where(is_minor, own[i], 0),)
    of_dominant = _pull(opinion, sums.scales.minor_exponent, (kl[4], kl[5], kl[6]), spec)
    inverse, belief = inverse_and_belief(opinion.evidence, opinion.exponent, 1)
    by_log_alpha = _pull(opinion, opinion.strength.exponent, of_minor, spec)
    by_log_alpha += tl.where(is_minor, of_dominant, 0) + wrong * belief * trigamma_excess(inverse)
    return by_log_alpha if scaled else by_log_alpha * inverse
