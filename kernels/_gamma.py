"""The gamma family, evaluated at z = x + shift by its asymptotic series:

lgamma(z)   = (z - 1/2) log z - z + const + sum_n B_2n / (2n (2n - 1) z^(2n - 1))
digamma(z)  = log z - 1/(2z) - sum_n B_2n / (2n z^2n)
trigamma(z) = 1/z + 1/(2 z^2) + sum_n B_2n / z^(2n + 1)
"""

import triton
import triton.language as tl

from ._math import LN2, log1p, log2, power_of_two, reciprocal


@triton.constexpr_function
def shift_for(dtype: tl.dtype) -> int:
    return 8 if dtype.is_fp64() else 4


@triton.constexpr_function
def terms_for(dtype: tl.dtype) -> int:
    return 7 if dtype.is_fp64() else 3


@triton.constexpr_function
def coefficient(function: str, n: int) -> float:
    bernoulli = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)[n - 1]
    return bernoulli / {"lgamma": 2 * n * (2 * n - 1), "digamma": 2 * n, "trigamma": 1}[function]


@triton.jit
def _series(function: tl.constexpr, inverse_z: tl.tensor) -> tl.tensor:
    """sum_n coefficient(n) / z^(2n - 1)"""
    terms: tl.constexpr = terms_for(inverse_z.dtype)
    square = inverse_z * inverse_z
    total = tl.full((), coefficient(function, terms), inverse_z.dtype)
    for i in tl.static_range(1, terms):
        total = total * square + coefficient(function, terms - i)
    return total * inverse_z


@triton.jit
def trigamma_excess(r: tl.tensor) -> tl.tensor:
    """x^2 trigamma(x) - x, from r = 1/x. It falls from 0.645 at x = 1 to 1/2."""
    shift: tl.constexpr = shift_for(r.dtype)
    ratio = reciprocal(shift * r + 1)  # x / z
    total = 1 - shift * ratio + ratio * ratio * (_series("trigamma", r * ratio) + 0.5)
    for j in tl.static_range(1, shift):
        step = reciprocal(j * r + 1)  # x / (x + j)
        total += step * step
    return total


@triton.jit
def inverse_and_belief(evidence: tl.tensor, exponent: tl.tensor, c: tl.constexpr) -> tl.tuple:
    """1/x and (x - c)/x, for x = c + evidence * 2^exponent."""
    unit = power_of_two(-exponent, evidence.dtype)
    scaled_inverse = reciprocal(evidence + c * unit)
    return unit * scaled_inverse, evidence * scaled_inverse


@triton.constexpr_function
def _inverse_product_at(c: int, shift: int) -> float:
    """prod_j (c + shift) / (c + j)"""
    product = 1.0
    for j in range(shift):
        product *= (c + shift) / (c + j)
    return product


@triton.jit
def gamma_remainder(evidence: tl.tensor, exponent: tl.tensor, c: tl.constexpr) -> tl.tensor:
    """F(x) - F(c), where F(x) = lgamma(x) - (x - c) digamma(x) + x grows only as log x."""
    shift: tl.constexpr = shift_for(evidence.dtype)
    r, belief = inverse_and_belief(evidence, exponent, c)
    ratio = reciprocal(shift * r + 1)  # x / z
    product = ratio * _inverse_product_at(c, shift)  # prod_j (x + j) / z, over its value at x = c
    steps = 1 + ratio * (_series("digamma", r * ratio) + 0.5)
    for j in tl.static_range(1, shift):
        product *= (j * r + 1) * ratio
        steps += reciprocal(j * r + 1)
    rise = evidence * (1 / (c + shift)) + (power_of_two(-exponent, evidence.dtype) - 1)
    log_rise = log1p(rise) + exponent.to(evidence.dtype) * LN2  # log(z / (c + shift))
    origin = _series("lgamma", tl.full((), 1 / (c + shift), evidence.dtype))
    tail = _series("lgamma", r * ratio) - origin
    return (c - 0.5) * log_rise - LN2 * log2(product) + belief * steps + tail
