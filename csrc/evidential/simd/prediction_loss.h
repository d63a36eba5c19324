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

// The log or digamma loss for one target y, and its derivative by y's own evidence or log(alpha).
struct TargetLoss {
  Vec value, slope;
};

// From log(S / alpha_y) to psi(S) - psi(alpha_y), with its slope by log(alpha_y). With r =
// 1/alpha_y, every term of the recurrence and the series is a difference of powers of a =
// 1/(alpha_y + j) and b = 1/(S + j), which holds the factor a - b = q r / ((1 + j r)(1 + j w)).
VIEWFUSE_INLINE TargetLoss digamma_loss(Vec log_ratio, Vec q, Vec r, Vec w) {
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
  // log((S + kShift) / (alpha_y + kShift))
  const Vec shifted = log_ratio - log1p(Real(kShift) * q * r / (Real(kShift) * w + 1));
  return {shifted + q * r * (gaps + gap * digamma_tail), -q * (square_gaps + gap * trigamma_tail)};
}

// The target's evidence is evidence * 2^exponent.
template <Loss kLoss>
VIEWFUSE_INLINE TargetLoss target_loss(const Dirichlet& opinion, Vec q, Vec evidence,
                                       Vec exponent) {
  const Vec unit = power_of_two(-exponent), inverse = 1 / (evidence + unit);
  // Near p_y = 1 the odds against y are q S / alpha_y. The exponents then differ by a few at most.
  const Vec gap = opinion.top_exponent - exponent, near_gap = min(gap, splat(4));
  const Vec ratio = opinion.strength * inverse * power_of_two(near_gap);
  const Vec ratio_minus_one = gap == near_gap ? q * ratio : ratio - 1;
  const Vec log_ratio = log(ratio, ratio_minus_one) + (gap - near_gap) * kLn2;
  TargetLoss loss = {log_ratio, -q};
  if (kLoss == Loss::kDigamma) {
    loss = digamma_loss(log_ratio, q, unit * inverse, opinion.inverse_strength);
  }
  if (!opinion.scaled()) loss.slope *= inverse;
  return loss;
}

// The derivative by log(S), through which alone a wrong class acts.
template <Loss kLoss>
VIEWFUSE_INLINE Vec wrong_class_factor(const Dirichlet& opinion) {
  const Vec w = opinion.inverse_strength;
  return kLoss == Loss::kDigamma ? w * trigamma_excess(w) + 1 : splat(1);
}

template <Loss kLoss>
Vec cross_entropy(const Tile& tile, const Dirichlet& opinion, const Vec* weight) {
  const auto [missed, evidence, exponent] =
      tile.sum([&](int64_t k) {
            const Vec is_target = tile.is_class[k] - tile.is_wrong[k];
            return Sums<3>{opinion.probability[k] * tile.is_wrong[k],
                           opinion.evidence[k] * is_target, opinion.exponent_at(k) * is_target};
          })
          .value;
  const TargetLoss loss = target_loss<kLoss>(opinion, missed, evidence, exponent);
  if (!weight) return loss.value;
  const Vec for_wrong = wrong_class_factor<kLoss>(opinion) * *weight;
  const Vec for_target = loss.slope * *weight;
  for (int64_t k = 0; k < tile.steps; ++k) {
    opinion.gradient[k] +=
        tile.is_wrong[k] > 0 ? for_wrong * opinion.log_strength_slope(k) : for_target;
  }
  return loss.value;
}

Vec prediction_loss(Loss loss, const Tile& tile, const Dirichlet& opinion, const Vec* weight) {
  if (loss == Loss::kMse) return mse_loss(tile, opinion, weight);
  return loss == Loss::kLog ? cross_entropy<Loss::kLog>(tile, opinion, weight)
                            : cross_entropy<Loss::kDigamma>(tile, opinion, weight);
}

}  // namespace
}  // namespace viewfuse::evidential
