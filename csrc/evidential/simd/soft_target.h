// Prediction losses against a target of probabilities t: the mean under t of each class's loss.
// The functions add to the gradient as those of prediction_loss.h do.
#pragma once

#include "evidential/simd/prediction_loss.h"

namespace viewfuse::evidential {
namespace {

// The sum of all classes' shares but one. Taking a dominant share from the whole would cancel.
class Others {
 public:
  Others(const Tile& tile, const Vec* shares)
      : sums_(tile.sum([&](int64_t k) {
          return Sums<2>{shares[k], keep(shares[k] <= kDominant, shares[k])};
        })) {}

  Vec whole() const { return sums_.value[0]; }
  VIEWFUSE_INLINE Vec than(Vec share) const {
    return share > kDominant ? sums_.value[1] : whole() - share;
  }

 private:
  const Sums<2> sums_;
};

// Poisons the rows whose target is not probabilities.
void read_soft_target(Tile& tile, const void* data) {
  Vec* target = tile.soft_target;
  tile.read_views(data, tile.classes, tile.classes, 1, target);
  for (int64_t k = 0; k < tile.steps; ++k) {
    target[k] = keep(tile.is_class[k] > 0, target[k] < 0 ? splat(kNan) : target[k]);
  }
  const Others others(tile, target);
  for (int64_t k = 0; k < tile.steps; ++k) {
    tile.is_wrong[k] = others.than(target[k]) * tile.is_class[k];
  }
  tile.poison = abs(others.whole() - 1) <= Real(kTargetSumTolerance) ? tile.poison : splat(kNan);
}

// With w = 1/S and q = 1 - p:  L = sum_k (t q^2 + (1 - t) p^2 + 2 t q w) / (1 + w).
Vec soft_mse_loss(const Tile& tile, const Dirichlet& opinion, const Vec* weight) {
  const Others others(tile, opinion.probability);
  const Vec w = opinion.inverse_strength, damping = 1 / (w + 1);
  const auto [total, spread] =
      tile.sum([&](int64_t k) {
            const Vec p = opinion.probability[k], q = others.than(p);
            const Vec t = tile.soft_target[k], wrong = tile.is_wrong[k];
            tile.scratch[k] = wrong * p - t * (q + w);
            return Sums<2>{t * q * (q + 2 * w) + wrong * p * p, (t + wrong) * p * q};
          })
          .value;
  if (weight) {
    add_gradient(tile, opinion, expect(tile, opinion), 2 * damping * *weight,
                 -kHalf * w * damping * spread);
  }
  return total * damping;
}

template <Loss kLoss>
Vec soft_cross_entropy(const Tile& tile, const Dirichlet& opinion, const Vec* weight) {
  const Others others(tile, opinion.probability);
  const Vec by_log_strength = wrong_class_factor<kLoss>(opinion);
  return tile
      .sum([&](int64_t k) {
        const TargetLoss loss = target_loss<kLoss>(opinion, others.than(opinion.probability[k]),
                                                   opinion.evidence[k], opinion.exponent_at(k));
        if (weight) {
          const Vec as_wrong = by_log_strength * opinion.log_strength_slope(k);
          opinion.gradient[k] +=
              *weight * (tile.soft_target[k] * loss.slope + tile.is_wrong[k] * as_wrong);
        }
        return Sums<1>{tile.soft_target[k] * loss.value};
      })
      .value[0];
}

Vec soft_prediction_loss(Loss loss, const Tile& tile, const Dirichlet& opinion, const Vec* weight) {
  if (loss == Loss::kMse) return soft_mse_loss(tile, opinion, weight);
  return loss == Loss::kLog ? soft_cross_entropy<Loss::kLog>(tile, opinion, weight)
                            : soft_cross_entropy<Loss::kDigamma>(tile, opinion, weight);
}

}  // namespace
}  // namespace viewfuse::evidential
