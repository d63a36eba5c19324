"""Elementary functions in float32 and float64.

In float32 on NVIDIA, three of them are one approximate instruction each, which flushes denormals:

    reciprocal   1 ulp, for arguments up to 2^126
    exp2         2 ulp
    log2         2^-22: absolute for arguments in (1/2, 2), and relative outside

So a logarithm that may be small, and must keep its digits, is taken by `log1p`.
"""

import triton
import triton.language as tl
from triton.language import target_info

LN2 = tl.constexpr(0.6931471805599453)


@triton.constexpr_function
def _has_instruction(dtype: tl.dtype) -> bool:
    return dtype.is_fp32() and not triton.knobs.runtime.interpret and target_info.is_cuda()


@triton.jit
def _instruction(text: tl.constexpr, x: tl.tensor) -> tl.tensor:
    return tl.inline_asm_elementwise(text, "=f,f", [x], tl.float32, is_pure=True, pack=1)


@triton.jit
def reciprocal(x: tl.tensor) -> tl.tensor:
    return _instruction("rcp.approx.ftz.f32 $0, $1;", x) if _has_instruction(x.dtype) else 1 / x


@triton.jit
def exp2(x: tl.tensor) -> tl.tensor:
    if _has_instruction(x.dtype):
        return _instruction("ex2.approx.ftz.f32 $0, $1;", x)
    else:
        return tl.exp2(x)


@triton.jit
def log2(x: tl.tensor) -> tl.tensor:
    if _has_instruction(x.dtype):
        return _instruction("lg2.approx.ftz.f32 $0, $1;", x)
    else:
        return tl.log2(x)


@triton.jit
def weighted_log1p(
    weight: tl.tensor, x: tl.tensor, product: tl.tensor, rough_log2: tl.tensor
) -> tl.tensor:
    """weight * log(1 + x), from `product` = weight * x if x is small, else from log2(1 + x)."""
    terms: tl.constexpr = 10 if x.dtype == tl.float64 else 6
    reach: tl.constexpr = 1 / 32 if x.dtype == tl.float64 else 1 / 8
    series = tl.full((), -1 / terms, x.dtype)
    for n in tl.static_range(1, terms - 1):
        series = series * x + (-1) ** (n + 1) / (terms - n)
    return tl.where(tl.abs(x) < reach, product + product * x * series, weight * LN2 * rough_log2)


@triton.jit
def log1p(x: tl.tensor) -> tl.tensor:
    return weighted_log1p(1.0, x, x, log2(1 + x))


@triton.jit
def at_least(x: tl.tensor, bound: tl.constexpr) -> tl.tensor:
    """NaN stays NaN. A plain maximum keeps it in the interpreter, but not on a GPU."""
    return tl.maximum(x, bound, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def at_most(x: tl.tensor, bound: tl.constexpr) -> tl.tensor:
    return tl.minimum(x, bound, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def power_of_two(n: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    """2^n exactly, for int32 n up to the largest exponent. It is 0 below the normal range."""
    biased = tl.maximum(n + dtype.exponent_bias, 0)
    if dtype == tl.float64:
        biased = biased.to(tl.int64)
    return (biased << dtype.fp_mantissa_width).to(dtype, bitcast=True)


@triton.jit
def exponent_of(x: tl.tensor) -> tl.tensor:
    """floor(log2(x)) as int32, for positive normal x."""
    bits = x.to(tl.int64 if x.dtype == tl.float64 else tl.int32, bitcast=True)
    return (bits >> x.dtype.fp_mantissa_width).to(tl.int32) - x.dtype.exponent_bias
