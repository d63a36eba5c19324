// How far the views disagree. Each function returns a sum over ordered pairs of present views
// and, given a `weight`, adds its gradient times that weight to the views.
#pragma once

#include "evidential/simd/expectation.h"

namespace viewfuse::evidential {
namespace {

// A view's probability, with 1 in the padding so that ratios stay finite there.
VIEWFUSE_INLINE Vec padded_probability(const Tile& tile, const View& view, int64_t k) {
  return view.probability[k] + (1 - tile.is_class[k]);
}

// How many ratios (p + q) / 2p may share a logarithm. Each lies between 1/2 and S. Their product
// must not overflow, nor fall so far that its distance from 1 says too little about it.
int ratios_per_logarithm(const View& view) {
  const Real bits = fold_lanes(split(view.strength, 1).exponent, max)[0] + 1;
  const int count = int((kMaxExponent - 1) / bits);
  return count < 1 ? 1 : count > 8 ? 8 : count;
}

// Jensen-Shannon divergence in bits. Over ordered pairs it sums to sum_m <p_m, h_m> with
// h_m = -log2 prod_v (p_m + p_v) / 2 p_m, and h_m is its derivative by p_m as well. So value and
// gradient together take about one division and one logarithm for each view, not for each pair.
// The product is held less 1, which keeps it accurate when the views all but agree.
Vec sum_opinion_entropy(Tile& tile, const Vec* weight) {
  Vec total = kZero;
  const int others = tile.view_count - 1;
  const int64_t steps = tile.steps;
  for (int m = 0; m < tile.view_count; ++m) {
    const View& view = tile.views[m];
    const Vec* other_probability[kMaxViews];
    Mask other_present[kMaxViews];
    for (int i = 0; i < others; ++i) {
      other_probability[i] = tile.views[i + (i >= m)].probability;
      other_present[i] = tile.views[i + (i >= m)].present;
    }
    const int group = others > 1 ? ratios_per_logarithm(view) : 1;
    Vec* const products = tile.second_scratch;
    Vec* const logarithms = tile.scratch;
    for (int first = 0; first < others; first += group) {
      const int end = first + group < others ? first + group : others;
      for (int64_t k = 0; k < steps; ++k) {
        const Vec p = padded_probability(tile, view, k), scale = kHalf / p;
        const auto excess = [&](int i) {
          return keep(other_present[i], (other_probability[i][k] - p) * scale);
        };
        Vec product = excess(first);
        for (int i = first + 1; i < end; ++i) product = product * (excess(i) + 1) + excess(i);
        products[k] = product;
      }
      for (int64_t k = 0; k < steps; ++k) {
        logarithms[k] = (first ? logarithms[k] : kZero) - log1p(products[k]);
      }
    }
    const Expectation h = expect(tile, view);
    total += keep(view.present, h.mean());
    if (weight) add_gradient(tile, view, h, *weight / kLn2);
  }
  return max(total / kLn2, kZero);
}

// |p_m - p_v|_1 (1 - u_m)(1 - u_v) / 2. A missing view has u = 1, and so drops out.
Vec sum_conflict(Tile& tile, const Vec* weight) {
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
