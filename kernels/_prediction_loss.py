"""The loss of an opinion against the target: sums over classes, then its value or its gradient.

Each is built from q = 1 - p_y summed over the wrong classes, so that no two large terms cancel.
Below, w = 1/S and r = 1/alpha_y.
"""

import triton
import triton.language as tl

from ._evidence import Dirichlet, Strength
from ._expectation import DOMINANT
from ._gamma import coefficient, shift_for, terms_for, trigamma_excess
from ._math import LN2, log1p, power_of_two, reciprocal
from ._spec import Spec, real
from ._tile import sum_where


@triton.jit
def prediction_sums(
    opinion: Dirichlet, is_target: tl.tensor, is_wrong: tl.tensor, spec: Spec
) -> tl.tuple:
    p = opinion.probability
    if spec.loss == "mse":
        minor = tl.where(is_wrong & (p <= DOMINANT), p, 0)
        is_class = is_wrong | is_target
        dominant, right = sum_where(is_wrong & (p > DOMINANT), p, 0), sum_where(is_target, p, 0)
        return sum_where(is_class, minor, 0), sum_where(is_class, minor * minor, 0), dominant, right
    else:
        missed, evidence = sum_where(is_wrong, p, 0), sum_where(is_target, opinion.evidence, 0)
        exponent = sum_where(is_target, opinion.exponent.to(p.dtype), 0)
        return missed, evidence, exponent, tl.full(missed.shape, 0, p.dtype)


@triton.jit
def prediction_value(
    sums: tl.tuple, strength: Strength, scaled: tl.constexpr, spec: Spec
) -> tl.tensor:
    w = strength.inverse
    if spec.loss == "mse":
        q, squares = _missed_and_squares(sums)
        return (q * q + squares + 2 * q * w) * reciprocal(1 + w)
    else:
        q, r, loss = _target_share(sums, strength, scaled)
        if spec.loss == "digamma":
            shift: tl.constexpr = shift_for(real(spec))
            loss -= log1p(shift * q * r * reciprocal(shift * w + 1))  # both moved by the shift
            loss += q * r * _gamma_gaps(r, w)[0]
        return loss


@triton.jit
def prediction_gradient(
    sums: tl.tuple, opinion: Dirichlet, is_wrong: tl.tensor, scaled: tl.constexpr, spec: Spec
) -> tl.tensor:
    if spec.loss == "mse":
        return _mse_gradient(sums, opinion, is_wrong)
    else:
        for_wrong, for_target = cross_entropy_slopes(sums, opinion, scaled, spec)
        return tl.where(is_wrong, for_wrong, for_target)


@triton.jit
def cross_entropy_slopes(
    sums: tl.tuple, opinion: Dirichlet, scaled: tl.constexpr, spec: Spec
) -> tl.tuple:
    """The log or digamma loss's gradient for a wrong class, and for the target."""
    w = opinion.strength.inverse
    q, r, _ = _target_share(sums, opinion.strength, scaled)
    for_wrong, for_target = opinion.log_strength_slope, -q if scaled else -q * r
    if spec.loss == "digamma":
        for_wrong *= w * trigamma_excess(w) + 1
        for_target *= _gamma_gaps(r, w)[1]
    return for_wrong, for_target


@triton.jit
def _missed_and_squares(sums: tl.tuple) -> tl.tuple:
    """q, and Q = sum_wrong p^2. The squared error is (q^2 + Q + 2 q w) / (1 + w)."""
    minor, minor_squares, dominant, _ = sums
    return minor + dominant, minor_squares + dominant * dominant


@triton.jit
def _mse_gradient(sums: tl.tuple, opinion: Dirichlet, is_wrong: tl.tensor) -> tl.tensor:
    minor, minor_squares, dominant, right = sums
    q, squares = _missed_and_squares(sums)
    p, w = opinion.probability, opinion.strength.inverse
    damping = reciprocal(1 + w)
    by_strength = w * damping * (q - (q * q + squares) * 0.5)
    # p - Q, which for a dominant wrong class is p (1 - p) less the other squares.
    lead = tl.where(p > DOMINANT, dominant * (minor + right) - minor_squares, p - squares)
    for_wrong = ((q + w) * right - by_strength) + lead
    for_target = -(q * q + squares + q * w + by_strength)
    return 2 * damping * opinion.log_strength_slope * tl.where(is_wrong, for_wrong, for_target)


@triton.jit
def _target_share(sums: tl.tuple, strength: Strength, scaled: tl.constexpr) -> tl.tuple:
    """q, r and log(S / alpha_y)."""
    q, evidence, exponent, _ = sums
    exponent = exponent.to(tl.int32) if scaled else strength.exponent
    unit = power_of_two(-exponent, q.dtype)
    inverse = reciprocal(evidence + unit)
    # Near p_y = 1 the odds against y are q S / alpha_y. The exponents then differ by a few at most.
    gap = strength.exponent - exponent
    near_gap = tl.minimum(gap, 4)
    ratio = strength.value * inverse * power_of_two(near_gap, q.dtype)
    log_ratio = log1p(tl.where(gap == near_gap, q * ratio, ratio - 1))
    return q, unit * inverse, log_ratio + (gap - near_gap).to(q.dtype) * LN2


@triton.jit
def _gamma_gaps(r: tl.tensor, w: tl.tensor) -> tl.tuple:
    """digamma(S) - digamma(alpha_y) less its logarithm, and trigamma(alpha_y) - trigamma(S).

    Their terms are differences of powers of a = 1/(alpha_y + j) and b = 1/(S + j), so each holds
    the factor a - b = q r / ((1 + j r)(1 + j w)). Both results are in units of q r.
    """
    shift: tl.constexpr = shift_for(r.dtype)
    digammas, trigammas = tl.full(r.shape, 1, r.dtype), r + w
    for j in tl.static_range(1, shift + 1):
        own, whole = j * r + 1, j * w + 1
        gap = reciprocal(own * whole)
        a, b = r * whole * gap, w * own * gap
        if j < shift:
            digammas += gap
            trigammas += gap * (a + b)
    quotient, b_power = a + b, b  # quotient = (a^m - b^m) / (a - b), for m = 2, 3, ...
    digammas += gap * 0.5
    trigammas += gap * (quotient * 0.5 + 1)
    for n in tl.static_range(1, terms_for(r.dtype) + 1):
        digammas += gap * coefficient("digamma", n) * quotient
        b_power *= b
        quotient = quotient * a + b_power
        trigammas += gap * coefficient("trigamma", n) * quotient
        b_power *= b
        quotient = quotient * a + b_power
    return digammas, trigammas
