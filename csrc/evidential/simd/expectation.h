// Gradients through p = alpha / S.
#pragma once

#include "evidential/simd/tile.h"

namespace viewfuse::evidential {
namespace {

// At most one class can exceed this probability.
constexpr Real kDominant = 0.75;

// The mean of h under p, with a dominant class held apart. For that class h - mean is tiny, and
// would be all rounding if it were taken from the whole sum.
struct Expectation {
  Vec dominant;  // h of the dominant class, or 0
  Vec rest;      // mean - dominant

  Vec mean() const { return dominant + rest; }
  VIEWFUSE_INLINE Vec centred(Vec h) const { return (h - dominant) - rest; }
};

template <class HAtStep>
VIEWFUSE_INLINE Expectation expect(const Tile& tile, const Dirichlet& opinion, HAtStep h_at) {
  const Vec* probability = opinion.probability;
  const auto [dominant, mass, weighted] =
      tile.sum([&](int64_t k) {
            const Vec h = h_at(k), p = probability[k];
            const Vec minor = p > kDominant ? kZero : p;
            return Sums<3>{p > kDominant ? h : kZero, minor, minor * h};
          })
          .value;
  return {dominant, weighted - dominant * mass};
}

// h is in tile.scratch.
VIEWFUSE_INLINE Expectation expect(const Tile& tile, const Dirichlet& opinion) {
  return expect(tile, opinion, [scratch = tile.scratch](int64_t k) { return scratch[k]; });
}

// Adds the gradient of a function of p and S, whose derivatives are weight * h by p (h is in
// tile.scratch) and weight * by_log_strength by log(S).
VIEWFUSE_INLINE void add_gradient(const Tile& tile, const Dirichlet& opinion, Expectation h,
                                  Vec weight, Vec by_log_strength = kZero) {
  h.rest -= by_log_strength;
  for (int64_t k = 0; k < tile.steps; ++k) {
    opinion.gradient[k] += weight * opinion.log_strength_slope(k) * h.centred(tile.scratch[k]);
  }
}

}  // namespace
}  // namespace viewfuse::evidential
