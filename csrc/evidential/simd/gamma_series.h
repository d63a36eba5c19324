// Constants for the gamma family, which is evaluated at z = x + kShift by its asymptotic series:
//   lgamma(z)   = (z - 1/2) log z - z + const + sum_n B_2n / (2n (2n - 1) z^(2n - 1))
//   digamma(z)  = log z - 1/(2z) - sum_n B_2n / (2n z^2n)
//   trigamma(z) = 1/z + 1/(2 z^2) + sum_n B_2n / z^(2n + 1)
#pragma once

#include "evidential/simd/vector.h"

namespace viewfuse::evidential {
namespace {

constexpr int kShift = VIEWFUSE_BITS == 32 ? 4 : 8;
constexpr int kSeriesTerms = VIEWFUSE_BITS == 32 ? 3 : 7;
constexpr double kBernoulli[] = {1. / 6,  -1. / 30,     1. / 42, -1. / 30,
                                 5. / 66, -691. / 2730, 7. / 6};

// The three sums' coefficients, from n = 1.
constexpr auto kLgammaTerm = [](int i) { return kBernoulli[i] / ((2 * i + 2) * (2 * i + 1)); };
constexpr auto kDigammaTerm = [](int i) { return kBernoulli[i] / (2 * i + 2); };
constexpr auto kTrigammaTerm = [](int i) { return kBernoulli[i]; };

// x^2 trigamma(x) - x, from r = 1/x. It falls from 0.645 at x = 1 to 1/2.
VIEWFUSE_INLINE Vec trigamma_excess(Vec r) {
  Vec steps = splat(1);
  for (int j = 1; j < kShift; ++j) {
    const Vec ratio = 1 / (Real(j) * r + 1);  // x / (x + j)
    steps += ratio * ratio;
  }
  const Vec ratio = 1 / (Real(kShift) * r + 1), inverse_z = r * ratio;
  const Vec tail = inverse_z * polynomial<kSeriesTerms>(inverse_z * inverse_z, kTrigammaTerm);
  return (steps - Real(kShift) * ratio) + ratio * ratio * (tail + kHalf);
}

}  // namespace
}  // namespace viewfuse::evidential
