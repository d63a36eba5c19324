"""How far the views disagree, class by class.

Over ordered pairs, the Jensen-Shannon divergence sums to sum_m <p_m, h_m> with
h_m = -log2 prod_v (p_m + p_v) / (2 p_m), and h_m is its derivative by p_m as well. So a few pairs
share each logarithm, and none needs a division of its own.
"""

import triton
import triton.language as tl

from ._evidence import Totals
from ._math import LN2, log2, reciprocal, weighted_log1p
from ._spec import Spec, real
from ._tile import Block, negative_zeros, other_view, pick_view, sum_where, view_index


@triton.jit
def products_fit(totals: Totals, spec: Spec) -> tl.tensor:
    """Whether no product in this program's rows can overflow. Each factor is less than S."""
    limit: tl.constexpr = 2.0 ** ((real(spec).exponent_bias - 1) // spec.pairs_per_log)
    # A maximum of integers is one instruction, whose result is known to be the same across a warp.
    return tl.max(tl.max((totals.views.value > limit).to(tl.int32), 1)) == 0


@triton.jit
def pair_entropy(p: tl.tensor, q: tl.tensor) -> tl.tensor:
    """Each class's part in the divergence of two views, in bits."""
    return (_weighted_log_ratio(p, q - p) + _weighted_log_ratio(q, p - q)) * (-0.25 / LN2)


@triton.jit
def pair_entropy_slope(p: tl.tensor, q: tl.tensor) -> tl.tensor:
    """The derivative of `pair_entropy` by p."""
    return log2(_ratio(p, q)) * -0.5


@triton.jit
def _ratio(p: tl.tensor, q: tl.tensor) -> tl.tensor:
    """(p + q) / 2p"""
    return q * reciprocal(p + p) + 0.5


@triton.jit
def _weighted_log_ratio(p: tl.tensor, excess: tl.tensor) -> tl.tensor:
    """2p log(1 + excess / 2p). Between views that agree, the leading terms cancel exactly."""
    x = excess * reciprocal(p + p)
    return weighted_log1p(p + p, x, excess, log2(1 + x))


@triton.jit
def _unless_missing(
    x: tl.tensor, neutral: tl.constexpr, turn: tl.tensor, block: Block, spec: Spec
) -> tl.tensor:
    if spec.masked:
        x = tl.where(other_view(block.present.to(real(spec)), turn) != 0, x, neutral)
    return x


@triton.jit
def _gap(p: tl.tensor, turn: tl.tensor, block: Block, spec: Spec) -> tl.tensor:
    if spec.views > 16:
        gap = other_view(p, turn) - p
    else:  # the same, but a pair's two views share one subtraction, which waits in a register
        is_later = view_index(spec.padded_views) > turn
        gap = tl.where(is_later, (p - pick_view(p, turn)) * -1, pick_view(p, turn + 1) - p)
    return _unless_missing(gap, 0, turn, block, spec)


@triton.jit
def _factor(p: tl.tensor, turn: tl.tensor, block: Block, spec: Spec) -> tl.tensor:
    return _unless_missing(_ratio(p, other_view(p, turn)), 1, turn, block, spec)


@triton.jit
def _log_product(p: tl.tensor, block: Block, spec: Spec) -> tl.tensor:
    """-h, accurate in absolute terms, which is all that the rounding of p leaves to a gradient."""
    size: tl.constexpr = spec.pairs_per_log
    total = negative_zeros(p)
    if size == 1:
        for turn in range(spec.views - 1):
            total += log2(_factor(p, turn, block, spec))
    else:
        for start in tl.static_range(0, spec.views - 1, size):
            product = _factor(p, start, block, spec)
            for turn in tl.static_range(start + 1, min(start + size, spec.views - 1)):
                product *= _factor(p, turn, block, spec)
            total += log2(product)
    return total


@triton.jit
def _weighted_log_product(p: tl.tensor, block: Block, spec: Spec) -> tl.tensor:
    """2p log(product). These cancel to second order, so it follows excess = 2p (product - 1)."""
    size: tl.constexpr = spec.pairs_per_log
    total = negative_zeros(p)
    if size == 1:
        for turn in range(spec.views - 1):
            total += _weighted_log_ratio(p, _gap(p, turn, block, spec))
        return total
    else:
        inverse = reciprocal(p + p)
        for start in tl.static_range(0, spec.views - 1, size):
            part = _gap(p, start, block, spec)
            for turn in tl.static_range(start + 1, min(start + size, spec.views - 1)):
                gap = _gap(p, turn, block, spec)
                part = part * (gap * inverse + 1) + gap
            product = part * inverse + 1
            total += log2(product)
            if start == 0:  # noqa: SIM108
                excess = part
            else:  # may overflow, and is then not used
                excess = excess * product + part
        return weighted_log1p(p + p, excess * inverse, excess, total)


@triton.jit
def _conflict(p: tl.tensor, certainty: tl.tensor, spec: Spec) -> tl.tuple:
    """sum_v |p - p_v| (1 - u_v), and its derivative by p. A missing view has u = 1."""
    distance, signs = negative_zeros(p), negative_zeros(p)
    for turn in tl.static_range(spec.views - 1):
        q, weight = other_view(p, turn), other_view(certainty, turn)
        distance += tl.abs(p - q) * weight
        signs += tl.where(p == q, 0, tl.where(p > q, weight, -weight))
    return distance, signs


@triton.jit
def disagreement(p: tl.tensor, totals: Totals, block: Block, spec: Spec) -> tl.tensor:
    """Each class's part in the sum over ordered pairs of present views."""
    if spec.consistency == "entropy":
        parts = _weighted_log_product(p, block, spec)
        return sum_where(block.present, parts, 1) * (-0.5 / LN2)
    else:
        parts = _conflict(p, totals.certainty, spec)[0] * totals.certainty
        return sum_where(block.present, parts, 1) * 0.5


@triton.jit
def disagreement_slopes(p: tl.tensor, totals: Totals, block: Block, spec: Spec) -> tl.tuple:
    """That sum's derivative by p, and each class's part in its derivative by 1 - u."""
    if spec.consistency == "entropy":
        return _log_product(p, block, spec) * -1, tl.full(p.shape, 0, real(spec))
    else:
        distance, signs = _conflict(p, totals.certainty, spec)
        return signs * totals.certainty, distance
