// The loss of one opinion against the target. Each function returns the loss and, given a
// `weight`, adds its gradient times that weight to the opinion.
//
// All are built from q = 1 - p_y summed over the wrong classes, so that no two large terms cancel.
#pragma once

#include "evidential/simd/expectation.h"
#include "evidential/simd/gamma_series.h"

namespace viewfuse::evidential {
namespace {

// With w = 1/S and Q = sum_wrong p^2:  L = (q^2 + Q + 2 q w) / (1 + w).
Vec mse_loss(const Tile& tile, const Dirichlet& opinion, const Vec* weight) {
  const auto [minor, minor_squares, dominant, right] =
      tile.sum([&](int64_t k) {
            const Vec p = opinion.probability[k], wrong = p * tile.is_wrong[k];
            const Vec large = keep(wrong > kDominant, wrong), small = wrong - large;
            return Sums<4>{small, small * small, large, p - wrong};
          })
          .value;
  const Vec w = opinion.inverse_strength, damping = 1 / (w + 1);
  const Vec q = minor + dominant, squares = minor_squares + dominant * dominant;
  const Vec loss = (q * q + squares + 2 * q * w) * damping;
  if (!weight) return loss;

  const Vec scale = 2 * damping * *weight;
  const Vec by_strength = w * damping * (q - (q * q + squares) * kHalf);
  const Vec shared = (q + w) * right - by_strength;
  const Vec for_target = -(q * q + squares + q * w + by_strength);
  // p - Q for a dominant wrong class, as p (1 - p) less the other squares.
  const Vec for_dominant = shared + (dominant * (minor + right) - minor_squares);
  for (int64_t k = 0; k < tile.steps; ++k) {
    const Vec p = opinion.probability[k];
    const Vec for_wrong = p > kDominant ? for_dominant : shared + (p - squares);
    opinion.gradient[k] +=
        scale * opinion.log_strength_slope(k) * (tile.is_wrong[k] > 0 ? for_wrong : for_target);
  }
  return loss;
}

// What the log and digamma losses need to know of the target.
struct TargetShare {
  Vec missed;         // q
  Vec inverse_alpha;  // 1 / alpha_y
  Vec log_ratio;      // log(S / alpha_y)
};

TargetShare target_share(const Tile& tile, const Dirichlet& opinion) {
  const auto [missed, evidence, exponent] =
      tile.sum([&](int64_t k) {
            const Vec is_target = tile.is_class[k] - tile.is_wrong[k];
            return Sums<3>{opinion.probability[k] * tile.is_wrong[k],
                           opinion.evidence[k] * is_target, opinion.exponent_at(k) * is_target};
          })
          .value;
  const Vec unit = power_of_two(-exponent), inverse = 1 / (evidence + unit);
  // Near p_y = 1 the odds against y are q S / alpha_y. The exponents then differ by a few at most.
  const Vec gap = opinion.top_exponent - exponent, near_gap = min(gap, splat(4));
  const Vec ratio = opinion.strength * inverse * power_of_two(near_gap);
  const Vec ratio_minus_one = gap == near_gap ? missed * ratio : ratio - 1;
  return {missed, unit * inverse, log(ratio, ratio_minus_one) + (gap - near_gap) * kLn2};
}

// The derivatives are `by_log_strength` through S for a wrong class, and `by_log_alpha` for y.
void add_target_gradient(const Tile& tile, const Dirichlet& opinion, const TargetShare& target,
                         Vec by_log_strength, Vec by_log_alpha) {
  const Vec for_target = opinion.scaled() ? by_log_alpha : by_log_alpha * target.inverse_alpha;
  for (int64_t k = 0; k < tile.steps; ++k) {
    opinion.gradient[k] +=
        tile.is_wrong[k] > 0 ? by_log_strength * opinion.log_strength_slope(k) : for_target;
  }
}

Vec log_loss(const Tile& tile, const Dirichlet& opinion, const Vec* weight) {
  const TargetShare target = target_share(tile, opinion);
  if (weight) add_target_gradient(tile, opinion, target, *weight, -target.missed * *weight);
  return target.log_ratio;
}

// psi(S) - psi(alpha_y). Every term of the recurrence and the series is a difference of powers of
// a = 1/(alpha_y + j) and b = 1/(S + j), which holds the factor a - b = q r / ((1 + j r)(1 + j w)).
Vec digamma_loss(const Tile& tile, const Dirichlet& opinion, const Vec* weight) {
  const TargetShare target = target_share(tile, opinion);
  const Vec q = target.missed, r = target.inverse_alpha, w = opinion.inverse_strength;
  Vec gaps = kZero, square_gaps = kZero;  // of a - b and a^2 - b^2, in units of q r
  Vec a, b, gap;
  for (int j = 0;; ++j) {
    const Vec own = Real(j) * r + 1, whole = Real(j) * w + 1;
    gap = 1 / (own * whole), a = r * whole * gap, b = w * own * gap;
    if (j == kShift) break;
    gaps += gap;
    square_gaps += gap * (a + b);
  }
  // quotient = (a^n - b^n) / (a - b), for n = 2, 3, ...
  Vec quotient = a + b, b_power = b;
  Vec digamma_tail = splat(kHalf), trigamma_tail = quotient * kHalf + 1;
  for (int i = 0; i < kSeriesTerms; ++i) {
    digamma_tail += Real(kDigammaTerm(i)) * quotient;
    b_power *= b, quotient = quotient * a + b_power;
    trigamma_tail += Real(kTrigammaTerm(i)) * quotient;
    b_power *= b, quotient = quotient * a + b_power;
  }
  if (weight) {
    add_target_gradient(tile, opinion, target, (w * trigamma_excess(w) + 1) * *weight,
                        -q * (square_gaps + gap * trigamma_tail) * *weight);
  }
  // log((S + kShift) / (alpha_y + kShift))
  const Vec shifted = target.log_ratio - log1p(Real(kShift) * q * r / (Real(kShift) * w + 1));
  return shifted + q * r * (gaps + gap * digamma_tail);
}

Vec prediction_loss(Loss loss, const Tile& tile, const Dirichlet& opinion, const Vec* weight) {
  if (loss == Loss::kMse) return mse_loss(tile, opinion, weight);
  return loss == Loss::kLog ? log_loss(tile, opinion, weight) : digamma_loss(tile, opinion, weight);
}

}  // namespace
}  // namespace viewfuse::evidential
