// The whole loss of each row, with its gradient from the same pass.
#pragma once

#include "evidential/simd/consistency.h"
#include "evidential/simd/fusion.h"
#include "evidential/simd/kl.h"
#include "evidential/simd/soft_target.h"

namespace viewfuse::evidential {
namespace {

void loss_kernel(const LossJob& job, int64_t begin, int64_t end, void* workspace) {
  Tile tile(job.batch, job.gradient, workspace);
  const KlTerm kl_term(tile, job.soft_target);
  const auto loss_against_target = job.soft_target ? soft_prediction_loss : prediction_loss;
  const bool has_target = job.target || job.soft_target;
  const bool differentiates = job.gradient || (job.view_weight.data && job.weight_gradient);
  const int weight_count = kWeightCount + (job.view_weight.data ? tile.view_count : 0);
  const auto is_on = [&](Weight weight) {
    return job.weights[weight].data || job.weights[weight].constant != 0;
  };
  const bool has_pairs = is_on(kConsistencyWeight) && tile.view_count > 1;

  for (int64_t first = begin; first < end; first += tile.rows) {
    tile.move_to(first, end);
    const Vec target = !job.target ? kZero : tile.by_row([&](int64_t row) {
      return job.target[row] == job.ignore_index ? -1 : int(job.target[row]);
    });
    const Mask counted = target >= 0;
    tile.load(counted);
    if (job.view_weight.data) tile.weigh_views(job.view_weight);
    if (is_on(kConsistencyWeight) || is_on(kViewLossWeight)) tile.normalise_views();
    if (differentiates && !has_pairs) tile.clear_gradients(tile.views, tile.view_count);
    const auto for_gradient = [&](const Vec& weight) { return differentiates ? &weight : nullptr; };

    Vec weights[kWeightCount], by_weight[kWeightCount + kMaxViews];
    for (int i = 0; i < kWeightCount; ++i) {
      weights[i] = tile.read_rows(job.weights[i]), by_weight[i] = kZero;
      tile.poison = weights[i] < 0 ? splat(kNan) : tile.poison;
    }

    if (has_pairs) {
      const Vec per_pair = 1 / max(tile.present_count - 1, splat(1));
      const Vec weight = weights[kConsistencyWeight] * per_pair;
      const auto sum_pairs =
          job.consistency == Consistency::kEntropy ? sum_opinion_entropy : sum_conflict;
      by_weight[kConsistencyWeight] = per_pair * sum_pairs(tile, for_gradient(weight));
    }
    Vec loss = weights[kConsistencyWeight] * by_weight[kConsistencyWeight];

    if (has_target) {
      if (job.soft_target) read_soft_target(tile, job.soft_target);
      if (job.target) tile.set_target(max(target, kZero));
      const Vec averaged_views = job.average_opinions ? tile.present_count : kZero;
      const Vec scale = 1 / (weights[kViewLossWeight] * averaged_views + 1);
      const auto opinion_loss = [&](const Dirichlet& opinion, Vec weight) {
        const Vec value = loss_against_target(job.loss, tile, opinion, for_gradient(weight));
        if (!is_on(kKlWeight)) return value;
        const Vec kl_weight = weight * weights[kKlWeight];
        const Vec kl = kl_term(opinion, for_gradient(kl_weight));
        by_weight[kKlWeight] += weight * kl;
        return value + weights[kKlWeight] * kl;
      };

      fuse(tile);
      if (differentiates) tile.clear_gradients(&tile.fused, 1);
      const Vec fused_loss = opinion_loss(tile.fused, scale);
      Vec view_losses = kZero;
      for (int v = 0; is_on(kViewLossWeight) && v < tile.view_count; ++v) {
        const Mask present = tile.views[v].present;
        const Vec weight = keep(present, scale * weights[kViewLossWeight]);
        view_losses += keep(present, opinion_loss(tile.views[v], weight));
      }
      const Vec prediction = scale * (fused_loss + weights[kViewLossWeight] * view_losses);
      by_weight[kViewLossWeight] = scale * (view_losses - averaged_views * prediction);
      loss += prediction;
      if (differentiates && tile.weighted) spread_weighted_gradient(tile, by_weight + kWeightCount);
    }

    tile.write_rows(job.losses, 1, 0, keep(counted, loss * tile.poison));
    for (int i = 0; job.weight_gradient && i < weight_count; ++i) {
      tile.write_rows(job.weight_gradient, weight_count, i,
                      keep(counted, by_weight[i] * tile.poison));
    }
    if (!job.gradient) continue;
    const Vec upstream = tile.read_rows(job.upstream);
    if (has_target && !tile.weighted) {
      store_with_fused_gradient(tile, upstream);
    } else {
      tile.store_gradients(upstream, nullptr);
    }
  }
}

}  // namespace
}  // namespace viewfuse::evidential
