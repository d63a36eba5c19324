"""From logits to the views' opinions and the fused one, and from their gradients back to logits.

Dempster's rule outgrows floating point, so its opinion is *scaled*: each class's evidence, and the
strength, carry an integer exponent. The gradient of a scaled opinion is taken by log(alpha), and
any other by the evidence. For any other the exponents are the constant 0, and compile to nothing.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ._math import LN2, at_least, at_most, exp2, exponent_of, log1p, log2, power_of_two, reciprocal
from ._spec import Spec, real
from ._tile import (
    Block,
    class_index,
    load_evidence,
    max_lanes,
    pick_view,
    sum_lanes,
    sum_views,
    sum_where,
    zeros,
)

EXP_LIMIT = tl.constexpr(10.0)


class Chunk(NamedTuple):
    """One tile of classes."""

    index: tl.tensor
    is_class: tl.tensor  # false in the padding
    evidence: tl.tensor  # 0 in missing views, and in the padding
    slope: tl.tensor  # of the activation
    fused: tl.tensor
    fused_exponent: tl.tensor


class Strength(NamedTuple):
    """S = value * 2^exponent"""

    value: tl.tensor
    exponent: tl.tensor
    wrong_exponent: tl.tensor  # the largest among the classes other than the target
    inverse: tl.tensor  # 1 / S


class Totals(NamedTuple):
    """What is known of a row once all its classes have been read."""

    views: Strength
    fused: Strength
    certainty: tl.tensor  # 1 - u of each view
    poison: tl.tensor  # 1, or NaN for a row with negative, infinite or NaN evidence


class Dirichlet(NamedTuple):
    """One chunk of the fused opinion, or of every view's."""

    evidence: tl.tensor
    exponent: tl.tensor
    probability: tl.tensor
    log_strength_slope: tl.tensor  # the derivative of log(S), by evidence or by log(alpha)
    strength: Strength


@triton.jit
def read_chunk(chunk: tl.tensor, block: Block, spec: Spec) -> Chunk:
    index = class_index(chunk, spec)
    is_class = index < spec.classes
    logits = load_evidence(chunk, block, spec).to(real(spec))
    evidence, slope = _activate(logits, spec)
    evidence = tl.where(block.present & is_class, evidence, 0)
    weighted = weigh(evidence, block, spec)
    if spec.fusion == "dempster":
        fused, exponent = _fuse_by_dempster(weighted, spec)
    else:
        fused, exponent = sum_views(weighted, spec) * _view_share(block, spec), _no_exponent()
    return Chunk(index, is_class, evidence, slope, fused, exponent)


@triton.jit
def revisit(chunk: tl.tensor, first: Chunk, block: Block, spec: Spec) -> Chunk:
    """A row of one chunk stays in registers. A longer one is read again on each pass."""
    return first if spec.chunks == 1 else read_chunk(chunk, block, spec)


@triton.jit
def _activate(z: tl.tensor, spec: Spec) -> tl.tuple:
    """Return the evidence and its slope."""
    if spec.activation == "relu":
        return at_least(z, 0), (z > 0).to(z.dtype)
    elif spec.activation == "softplus":
        small = exp2(tl.abs(z) * (-1 / LN2))
        bits = log2(1 + small)
        # The losses add 1 to the evidence, which rounds off what log1p would have saved.
        is_loss: tl.constexpr = spec.loss is not None or spec.consistency is not None
        bend = LN2 * bits if is_loss else log1p(small)
        return at_least(z, 0) + bend, exp2(at_most(z, 0) * (1 / LN2) - bits)
    elif spec.activation == "exp":
        evidence = exp2(at_most(z, EXP_LIMIT) * (1 / LN2))
        return evidence, tl.where(z <= EXP_LIMIT, evidence, 0)
    else:
        return tl.where(z < 0, float("nan"), z), tl.full((), 1, z.dtype)


@triton.jit
def weigh(by_view: tl.tensor, block: Block, spec: Spec) -> tl.tensor:
    return by_view * block.weight if spec.weighted else by_view


@triton.jit
def _no_exponent() -> tl.tensor:
    return tl.full((), 0, tl.int32)


@triton.jit
def _view_share(block: Block, spec: Spec) -> tl.tensor:
    """What each view's evidence counts for in a sum or a mean."""
    if spec.fusion == "mean":
        return 1 / at_least(block.present_count, 1)
    else:
        return tl.full((), 1, real(spec))


@triton.jit
def _fuse_by_dempster(evidence: tl.tensor, spec: Spec) -> tl.tuple:
    """1 + e/K = prod_v (1 + e_v/K), exact to one rounding per view. Returns e and its exponent."""
    parts = evidence * (1 / spec.classes)
    excess = tl.full((spec.steps, 1, spec.rows * spec.lanes), 0, real(spec))
    exponent = excess.to(tl.int32)  # e/K = excess * 2^exponent
    # Unrolled, a long chain of views takes Triton many seconds to lay out.
    unrolled: tl.constexpr = spec.views if spec.views <= 16 else 1
    for view in tl.range(spec.views, loop_unroll_factor=unrolled):
        excess += pick_view(parts, view) * (excess + power_of_two(-exponent, real(spec)))
        growth = tl.maximum(exponent_of(excess), 0)
        excess *= power_of_two(-growth, real(spec))
        exponent += growth
    return excess * spec.classes, exponent


@triton.jit
def find_totals(first: Chunk, label: tl.tensor, block: Block, spec: Spec) -> Totals:
    total = zeros(spec.padded_views, spec)
    top = zeros(1, spec).to(tl.int32)
    wrong_top = top
    for chunk in range(spec.chunks):
        tile = revisit(chunk, first, block, spec)
        total += sum_where(tile.is_class, tile.evidence, 0)
        if spec.fusion == "dempster":
            wrong_exponent = tl.where(tile.index == label, 0, tile.fused_exponent)
            top = tl.maximum(top, tl.max(tile.fused_exponent, 0, keep_dims=True))
            wrong_top = tl.maximum(wrong_top, tl.max(wrong_exponent, 0, keep_dims=True))
    total = sum_lanes(total, spec)
    views = _plain_strength(total, spec)

    if spec.fusion == "dempster":
        fused = _scaled_strength(first, top, wrong_top, block, spec)
    else:
        fused_total = sum_views(weigh(total, block, spec), spec)
        fused = _plain_strength(fused_total * _view_share(block, spec), spec)
    # 1/S must stay a normal number, also for the sum of 32 views.
    most: tl.constexpr = 2.0 ** (real(spec).exponent_bias - 6)
    is_sound = total <= most
    if spec.weighted:
        is_sound &= views.value * block.weight <= most
    poison = 1 + sum_views(tl.where(is_sound, 0, total * float("nan")), spec)
    return Totals(views, fused, total * views.inverse, poison)


@triton.jit
def _plain_strength(total: tl.tensor, spec: Spec) -> Strength:
    strength = total + spec.classes
    return Strength(strength, _no_exponent(), _no_exponent(), reciprocal(strength))


@triton.jit
def _scaled_strength(
    first: Chunk, top: tl.tensor, wrong_top: tl.tensor, block: Block, spec: Spec
) -> Strength:
    """`top` and `wrong_top` are each lane's largest exponents."""
    top, wrong_top = max_lanes(top, spec), max_lanes(wrong_top, spec)
    strength = zeros(1, spec)
    for chunk in range(spec.chunks):
        tile = revisit(chunk, first, block, spec)
        strength += sum_where(tile.is_class, _rescaled_alpha(tile, top), 0)
    strength = sum_lanes(strength, spec)
    return Strength(strength, top, wrong_top, reciprocal(strength) * power_of_two(-top, real(spec)))


@triton.jit
def _rescaled_alpha(tile: Chunk, top: tl.tensor) -> tl.tensor:
    """The fused alpha / 2^top."""
    alpha = tile.fused + power_of_two(-tile.fused_exponent, tile.fused.dtype)
    return alpha * power_of_two(tile.fused_exponent - top, tile.fused.dtype)


@triton.jit
def _plain_opinion(evidence: tl.tensor, strength: Strength) -> Dirichlet:
    # Were p a product, the compiler could fuse it into p - q unrounded. Then q - p would not be
    # the exact opposite, which the entropy of views that nearly agree depends on.
    probability = tl.fma(evidence, strength.inverse, strength.inverse)
    return Dirichlet(evidence, _no_exponent(), probability, strength.inverse, strength)


@triton.jit
def view_opinions(tile: Chunk, totals: Totals) -> Dirichlet:
    return _plain_opinion(tile.evidence, totals.views)


@triton.jit
def fused_opinion(tile: Chunk, totals: Totals, spec: Spec) -> Dirichlet:
    if spec.fusion == "dempster":
        probability = _rescaled_alpha(tile, totals.fused.exponent) * reciprocal(totals.fused.value)
        return Dirichlet(tile.fused, tile.fused_exponent, probability, probability, totals.fused)
    else:
        return _plain_opinion(tile.fused, totals.fused)


@triton.jit
def opinion_of(views: tl.constexpr, tile: Chunk, totals: Totals, spec: Spec) -> Dirichlet:
    return view_opinions(tile, totals) if views else fused_opinion(tile, totals, spec)


@triton.jit
def spread_to_views(gradient: tl.tensor, tile: Chunk, block: Block, spec: Spec) -> tl.tensor:
    """Turn the fused opinion's gradient into one by each view's evidence, after its weight."""
    if spec.fusion == "dempster":
        # d log(alpha) / d e_v = (e + K) / (alpha (e_v + K))
        unit = power_of_two(-tile.fused_exponent, real(spec))
        gradient *= (tile.fused + spec.classes * unit) * reciprocal(tile.fused + unit)
        return gradient * reciprocal(weigh(tile.evidence, block, spec) + spec.classes)
    else:
        return gradient * _view_share(block, spec)
