// How far the views disagree. Each function returns a sum over ordered pairs of present views
// and, given a `weight`, starts the views' gradients with its own, times that weight.
#pragma once

#include "evidential/simd/expectation.h"

namespace viewfuse::evidential {
namespace {

// 1 / 2p, which stays finite in the padding.
VIEWFUSE_INLINE Vec half_inverse(Vec p) { return kHalf / max(p, splat(kSmallest)); }

// How many ratios (p + q) / 2p may share a logarithm. Each lies between 1/2 and S. Their product
// must not overflow, nor fall so far that its distance from 1 says too little about it.
int ratios_per_logarithm(const View& view) {
  const Real bits = fold_lanes(split(view.strength, 1).exponent, max)[0] + 1;
  const int count = int((kMaxExponent - 1) / bits);
  return count < 1 ? 1 : count > 8 ? 8 : count;
}

// Writes prod_v (p + p_v) / 2p - 1 over `count` other views. Held less 1, the product stays
// accurate when the views all but agree.
VIEWFUSE_INLINE void multiply_ratios(const Tile& tile, const View& view, const View* const* others,
                                     int count, Vec* out) {
  tile.for_each_run([&](int64_t k, auto run) {
    Vec p[run], scale[run], excess[run];  // 2p (product - 1)
    const auto gap = [&](int i, int j) {
      return keep(others[i]->present, others[i]->probability[k + j] - p[j]);
    };
    for (int j = 0; j < run; ++j) {
      p[j] = view.probability[k + j], scale[j] = half_inverse(p[j]), excess[j] = gap(0, j);
    }
    for (int i = 1; i < count; ++i) {
      for (int j = 0; j < run; ++j) excess[j] += gap(i, j) * (excess[j] * scale[j] + 1);
    }
    for (int j = 0; j < run; ++j) out[k + j] = excess[j] * scale[j];
  });
}

// Jensen-Shannon divergence in bits. Over ordered pairs it sums to sum_m <p_m, h_m> with
// h_m = -log2 prod_v (p_m + p_v) / 2 p_m, and h_m is its derivative by p_m as well. So value and
// gradient together take about one division and one logarithm for each view, not for each pair.
Vec sum_opinion_entropy(const Tile& tile, const Vec* weight) {
  Vec total = kZero;
  const int count = tile.view_count - 1;
  const int64_t steps = tile.steps;
  const View* others[kMaxViews];
  for (int i = 0; i < count; ++i) others[i] = &tile.views[i + 1];
  for (int m = 0; m <= count; ++m) {
    const View& view = tile.views[m];
    if (m) others[m - 1] = &tile.views[m - 1];
    const int group = count > 1 ? ratios_per_logarithm(view) : 1;
    Vec *const logarithms = view.gradient, *const ratios = tile.scratch;
    // Each logarithm is finished in the loop after the one that starts it.
    for (int first = 0; first < count; first += group) {
      for (int64_t k = 0; first && k < steps; ++k) logarithms[k] += finish_log(ratios[k]);
      multiply_ratios(tile, view, others + first, group < count - first ? group : count - first,
                      ratios);
      for (int64_t k = 0; k < steps; ++k) {
        const HalfLog half = start_log(ratios[k] + 1, ratios[k]);
        ratios[k] = half.ratio;
        logarithms[k] = first ? logarithms[k] + half.start : half.start;
      }
    }
    const Expectation minus_h =
        expect(tile, view, [&](int64_t k) { return logarithms[k] += finish_log(ratios[k]); });
    total -= keep(view.present, minus_h.mean());
    if (!weight) continue;
    const Vec scale = *weight * (-1 / kLn2) * view.inverse_strength;
    for (int64_t k = 0; k < steps; ++k) view.gradient[k] = scale * minus_h.centred(logarithms[k]);
  }
  return max(total / kLn2, kZero);
}

// |p_m - p_v|_1 (1 - u_m)(1 - u_v) / 2. A missing view has u = 1, and so drops out.
Vec sum_conflict(const Tile& tile, const Vec* weight) {
  if (weight) tile.clear_gradients(tile.views, tile.view_count);
  Vec total = kZero;
  for (int m = 0; m < tile.view_count; ++m) {
    const View& view = tile.views[m];
    const auto [distance] = tile.sum([&](int64_t k) {
                                  Vec gaps = kZero, signs = kZero;
                                  for (int v = 0; v < tile.view_count; ++v) {
                                    const Vec certainty = tile.views[v].certainty;
                                    const Vec gap =
                                        view.probability[k] - tile.views[v].probability[k];
                                    gaps += abs(gap) * certainty;
                                    signs += keep(gap > 0, certainty) - keep(gap < 0, certainty);
                                  }
                                  tile.scratch[k] = signs * view.certainty;
                                  return Sums<1>{gaps};
                                })
                                .value;
    total += distance * view.certainty * kHalf;
    if (!weight) continue;
    const Expectation h = expect(tile, view);
    add_gradient(tile, view, h, *weight, distance * Real(tile.classes) * view.inverse_strength);
  }
  return total;
}

}  // namespace
}  // namespace viewfuse::evidential
