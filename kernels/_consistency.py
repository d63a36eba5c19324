"""How far the views disagree, class by class.

Over ordered pairs, the Jensen-Shannon divergence sums to sum_m <p_m, h_m> with
h_m = -log2 prod_v (p_m + p_v) / (2 p_m), and h_m is its derivative by p_m as well. So a few pairs
share each logarithm, and none needs a division of its own.
"""

import triton
import triton.language as tl

from ._evidence import Totals
from ._math import LN2, log2, reciprocal, weighted_log1p
from ._spec import Spec
from ._tile import Block, other_view, sum_where


@triton.constexpr_function
def _group_size(views: int) -> int:
    """Pairs that share a logarithm. Each can halve the product, and so cost one bit of it."""
    groups = -(-(views - 1) // 6)
    return -(-(views - 1) // groups)


@triton.jit
def products_fit(totals: Totals, spec: Spec) -> tl.tensor:
    """Whether no group's product can overflow. Each of its factors is less than S."""
    if spec.views == 2:
        return True
    else:
        limit: tl.constexpr = 2.0 ** ((spec.dtype.exponent_bias - 1) // _group_size(spec.views))
        return tl.max(tl.max(totals.views.value, 1)) <= limit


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
    return weighted_log1p(p + p, excess * reciprocal(p + p), excess)


@triton.jit
def _unless_missing(
    x: tl.tensor, neutral: tl.constexpr, turn: tl.tensor, block: Block, spec: Spec
) -> tl.tensor:
    if spec.masked:
        x = tl.where(other_view(block.present.to(spec.dtype), turn) != 0, x, neutral)
    return x


@triton.jit
def _entropy_of_group(
    p: tl.tensor, start: tl.tensor, size: tl.constexpr, slope: tl.constexpr, block: Block, spec: Spec
) -> tl.tensor:
    """log2 of the product over `size` turns if `slope` is set, and else 2p times its logarithm."""
    if slope:
        product = _unless_missing(_ratio(p, other_view(p, start)), 1, start, block, spec)
        for i in tl.static_range(1, size):
            product *= _unless_missing(_ratio(p, other_view(p, start + i)), 1, start + i, block, spec)
        return log2(product)
    else:
        # The value is of second order in the gaps, so it follows excess = 2p (product - 1).
        inverse = reciprocal(p + p)
        excess = _unless_missing(other_view(p, start) - p, 0, start, block, spec)
        for i in tl.static_range(1, size):
            gap = _unless_missing(other_view(p, start + i) - p, 0, start + i, block, spec)
            excess = excess * (gap * inverse + 1) + gap
        return _weighted_log_ratio(p, excess)


@triton.jit
def _entropy_of_all(
    p: tl.tensor, fits: tl.tensor, slope: tl.constexpr, block: Block, spec: Spec
) -> tl.tensor:
    others: tl.constexpr = spec.views - 1
    size: tl.constexpr = _group_size(spec.views)
    if fits:
        total = _entropy_of_group(p, 0, size, slope, block, spec)
        for start in tl.static_range(size, others, size):
            total += _entropy_of_group(p, start, min(size, others - start), slope, block, spec)
    else:
        total = tl.full(p.shape, 0, spec.dtype)
        for turn in range(others):
            total += _entropy_of_group(p, turn, 1, slope, block, spec)
    return total


@triton.jit
def _conflict(p: tl.tensor, certainty: tl.tensor, spec: Spec) -> tl.tuple:
    """sum_v |p - p_v| (1 - u_v), and its derivative by p. A missing view has u = 1."""
    distance, signs = tl.full(p.shape, 0, spec.dtype), tl.full(p.shape, 0, spec.dtype)
    for turn in tl.static_range(spec.views - 1):
        q, weight = other_view(p, turn), other_view(certainty, turn)
        distance += tl.abs(p - q) * weight
        signs += tl.where(p == q, 0, tl.where(p > q, weight, -weight))
    return distance, signs


@triton.jit
def disagreement(
    p: tl.tensor, fits: tl.tensor, totals: Totals, block: Block, spec: Spec
) -> tl.tensor:
    """Each class's part in the sum over ordered pairs of present views."""
    if spec.consistency == "entropy":
        parts = _entropy_of_all(p, fits, False, block, spec)
        return sum_where(block.present, parts, 1) * (-0.5 / LN2)
    else:
        parts = _conflict(p, totals.certainty, spec)[0] * totals.certainty
        return sum_where(block.present, parts, 1) * 0.5


@triton.jit
def disagreement_slopes(
    p: tl.tensor, fits: tl.tensor, totals: Totals, block: Block, spec: Spec
) -> tl.tuple:
    """That sum's derivative by p, and each class's part in its derivative by 1 - u."""
    if spec.consistency == "entropy":
        by_probability = _entropy_of_all(p, fits, True, block, spec) * -1
        return by_probability, tl.full(p.shape, 0, spec.dtype)
    else:
        distance, signs = _conflict(p, totals.certainty, spec)
        return signs * totals.certainty, distance
