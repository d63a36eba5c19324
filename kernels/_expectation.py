"""Gradients through p = alpha / S, for a function whose derivative by p is h."""

import triton
import triton.language as tl

from ._evidence import Dirichlet
from ._tile import sum_where

DOMINANT = tl.constexpr(0.75)  # at most one class can exceed this probability


@triton.jit
def expectation_sums(
    h: tl.tensor, opinion: Dirichlet, is_class: tl.tensor, careful: tl.constexpr
) -> tl.tuple:
    """Three sums over steps that give the mean of h under p.

    For a dominant class h - mean is tiny, and all rounding unless that class is held apart, which
    `careful` does. It matters where the gradient is multiplied by that class's large evidence.
    """
    p = opinion.probability
    if careful:
        is_minor = is_class & (p <= DOMINANT)
        dominant = sum_where(is_class & (p > DOMINANT), h, 0)
        return dominant, sum_where(is_minor, p, 0), sum_where(is_minor, p * h, 0)
    else:
        mean = sum_where(is_class, p * h, 0)
        return mean * 0, mean * 0, mean


@triton.jit
def gradient_through_probability(
    h: tl.tensor,
    by_log_strength: tl.tensor,
    weight: tl.tensor,
    sums: tl.tuple,
    opinion: Dirichlet,
    careful: tl.constexpr,
) -> tl.tensor:
    """`sums` starts with those of `expectation_sums`, over all classes."""
    rest = sums[2] - by_log_strength
    if careful:
        h -= sums[0]
        rest -= sums[0] * sums[1]
    return weight * opinion.log_strength_slope * (h - rest)
