// The vector type of one build, and elementary functions on it.
//
// All of simd/ is in an unnamed namespace and calls no inline library function, so the linker
// cannot hand code for one instruction set to a processor that lacks it.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

namespace viewfuse::evidential {
namespace {

#define VIEWFUSE_INLINE inline __attribute__((always_inline))

#if VIEWFUSE_BITS == 32
using Real = float;
using Word = uint32_t;
constexpr int kMantissaBits = 23, kMaxExponent = 127;
constexpr int kExpTerms = 8, kLogTerms = 4, kLogTermsUpToTwo = 7;
constexpr Real kSmallest = __FLT_MIN__, kLargest = __FLT_MAX__;
#else
using Real = double;
using Word = uint64_t;
constexpr int kMantissaBits = 52, kMaxExponent = 1023;
constexpr int kExpTerms = 14, kLogTerms = 10, kLogTermsUpToTwo = 16;
constexpr Real kSmallest = __DBL_MIN__, kLargest = __DBL_MAX__;
#endif

constexpr int kLanes = VIEWFUSE_VECTOR_BYTES / sizeof(Real);
constexpr Real kLn2 = 0.6931471805599453, kHalf = 0.5;
constexpr Real kNan = __builtin_nan(""), kInfinity = __builtin_inf();

template <class Element>
struct LanesOf {
  typedef Element type __attribute__((vector_size(kLanes * sizeof(Element))));
};
template <class Element>
using Lanes = typename LanesOf<Element>::type;
using Vec = Lanes<Real>;
using Bits = Lanes<Word>;
using Mask = decltype(Vec{} < Vec{});

constexpr Vec kZero{};
VIEWFUSE_INLINE Vec splat(Real x) { return x - kZero; }

// A NaN in `a` passes through both.
VIEWFUSE_INLINE Vec min(Vec a, Vec b) { return b < a ? b : a; }
VIEWFUSE_INLINE Vec max(Vec a, Vec b) { return b > a ? b : a; }
VIEWFUSE_INLINE Vec abs(Vec x) { return Vec(Bits(x) & (~Word{0} >> 1)); }
VIEWFUSE_INLINE Vec keep(Mask mask, Vec x) { return Vec(Bits(mask) & Bits(x)); }

template <int kDistance, int... kLane>
VIEWFUSE_INLINE Vec swap_lanes(Vec x, std::integer_sequence<int, kLane...>) {
  return Vec{x[kLane ^ kDistance]...};
}

// Combines all lanes, and leaves the result in each.
template <int kDistance = kLanes / 2, class Combine>
VIEWFUSE_INLINE Vec fold_lanes(Vec x, Combine combine) {
  x = combine(x, swap_lanes<kDistance>(x, std::make_integer_sequence<int, kLanes>{}));
  if constexpr (kDistance > 1) x = fold_lanes<kDistance / 2>(x, combine);
  return x;
}

VIEWFUSE_INLINE bool all_of(Mask mask) { return fold_lanes(keep(~mask, splat(1)), max)[0] == 0; }

// Of each two neighbouring runs of kRun lanes, the first (kSide 0) or second from `a`, then `b`.
template <int kRun, int kSide, int... kLane>
VIEWFUSE_INLINE Vec interleave(Vec a, Vec b, std::integer_sequence<int, kLane...>) {
  return Vec{(kLane & kRun ? b : a)[(kLane & ~kRun) + kSide * kRun]...};
}

template <int kRun = kLanes / 2>
VIEWFUSE_INLINE void transpose(Vec (&square)[kLanes]) {
  constexpr auto lanes = std::make_integer_sequence<int, kLanes>{};
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    if (i & kRun) continue;
    const Vec a = square[i], b = square[i + kRun];
    square[i] = interleave<kRun, 0>(a, b, lanes);
    square[i + kRun] = interleave<kRun, 1>(a, b, lanes);
  }
  if constexpr (kRun > 1) transpose<kRun / 2>(square);
}

// sum_n coefficient(n) x^n for n < kTerms. The compiler computes the coefficients. Even and odd
// terms run side by side: these kernels wait on the length of a chain more than on its operations.
template <int kTerms, int kFirst = 0, int kStride = 1, class Coefficient>
VIEWFUSE_INLINE Vec polynomial(Vec x, Coefficient coefficient) {
  if constexpr (kFirst + kStride >= kTerms) {
    constexpr Real only = coefficient(kFirst);
    return splat(only);
  } else {
    return polynomial<kTerms, kFirst + kStride, 2 * kStride>(x * x, coefficient) * x +
           polynomial<kTerms, kFirst, 2 * kStride>(x * x, coefficient);
  }
}

// Adding this rounds a Real to a whole number, which then sits in the sum's low bits.
constexpr Real kRounder = Real(1.5) * Real(Word{1} << kMantissaBits);

// 2^n for whole n up to kMaxExponent; 0 below the normal range.
VIEWFUSE_INLINE Vec power_of_two(Vec n) {
  return Vec(Bits(max(n, splat(-kMaxExponent)) + (kRounder + kMaxExponent)) << kMantissaBits);
}

struct Split {
  Vec mantissa, exponent;
};

// Positive normal x as mantissa * 2^exponent, with the mantissa in [lowest, 2 lowest).
VIEWFUSE_INLINE Split split(Vec x, Real lowest) {
  const Bits start = Bits(splat(lowest));
  const Bits moved = Bits(x) + (Bits(splat(1)) - start);
  const Bits fraction = moved & ((Word{1} << kMantissaBits) - 1);
  const Vec biased = Vec((moved >> kMantissaBits) | Bits(splat(kRounder)));
  return {Vec(fraction + start), biased - (kRounder + kMaxExponent)};
}

// For x up to 80. NaN stays NaN.
VIEWFUSE_INLINE Vec exp(Vec x) {
  constexpr Real kLn2High = 0.693359375, kLn2Low = -2.1219444005469058e-4;
  x = max(x, splat(-kMaxExponent * kLn2));
  const Vec n = (x * (1 / kLn2) + kRounder) - kRounder;
  const Vec rest = (x - n * kLn2High) - n * kLn2Low;
  const auto inverse_factorial = [](int degree) {
    double value = 1;
    for (int i = 2; i <= degree; ++i) value /= i;
    return value;
  };
  return polynomial<kExpTerms>(rest, inverse_factorial) * power_of_two(n);
}

// log(1 + x) = 2 atanh(x / (x + 2)), by a series whose length suits the range of x.
template <int kTerms>
VIEWFUSE_INLINE Vec twice_atanh(Vec s) {
  return s * polynomial<kTerms>(s * s, [](int n) { return 2.0 / (2 * n + 1); });
}
VIEWFUSE_INLINE Vec log1p_up_to_one(Vec x) { return twice_atanh<kLogTermsUpToTwo>(x / (x + 2)); }

// log(x) for positive normal x, in two halves that a hot loop can put in two loops: one long chain
// of operations would leave the processor idle. Near 1 it uses `x_minus_one`, which the caller
// knows better.
struct HalfLog {
  Vec start, ratio;  // log(x) = start + finish_log(ratio)
};
VIEWFUSE_INLINE HalfLog start_log(Vec x, Vec x_minus_one) {
  const auto [mantissa, exponent] = split(x, Real(0.7071067811865476));
  const Vec excess = exponent == 0 ? x_minus_one : mantissa - 1;
  return {exponent * kLn2, excess / (excess + 2)};
}
VIEWFUSE_INLINE Vec finish_log(Vec ratio) { return twice_atanh<kLogTerms>(ratio); }
VIEWFUSE_INLINE Vec log(Vec x, Vec x_minus_one) {
  const HalfLog half = start_log(x, x_minus_one);
  return finish_log(half.ratio) + half.start;
}
VIEWFUSE_INLINE Vec log(Vec x) { return log(x, x - 1); }
VIEWFUSE_INLINE Vec log1p(Vec x) { return log(x + 1, x); }

}  // namespace
}  // namespace viewfuse::evidential
