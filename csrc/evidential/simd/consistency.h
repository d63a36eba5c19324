// How far the views disagree. Each function returns a sum over ordered pairs of present views
// and, given a `weight`, adds its gradient times that weight to the views.
#pragma once

#include "evidential/simd/expectation.h"

namespace viewfuse::evidential {
namespace {

// A product of ratios 2p / (p + q). Its distance from 1 is tracked beside it, so that the
// logarithm keeps its relative accuracy when the views all but agree.
struct RatioProduct {
  Vec value = splat(1), minus_one = kZero;

  VIEWFUSE_INLINE void times(Vec p, Vec q) {
    const Vec inverse = 1 / (p + q), ratio = (p + p) * inverse;
    value *= ratio;
    minus_one = minus_one * ratio + (p - q) * inverse;
  }
  VIEWFUSE_INLINE Vec logarithm() const { return log(value, minus_one); }
};

// A view's probability, with 1 in the padding so that ratios stay finite there.
VIEWFUSE_INLINE Vec padded_probability(const Tile& tile, const View& view, int64_t k) {
  return view.probability[k] + (1 - tile.is_class[k]);
}

// How many ratios may share a logarithm. Each is at least 1/S, and their product must stay normal.
// Past 8, rounding in `minus_one` could grow too far.
int ratios_per_logarithm(const View& view) {
  const Real bits = fold_lanes(split(view.strength, 1).exponent, max)[0] + 1;
  const int count = int((kMaxExponent - 1) / bits);
  return count < 1 ? 1 : count > 8 ? 8 : count;
}

// Jensen-Shannon divergence in bits. Over ordered pairs it sums to sum_m <p_m, h_m> with
// h_m = log2 prod_v 2 p_m / (p_m + p_v), and h_m is its derivative by p_m as well. So value and
// gradient together take about one logarithm for each view, not one for each pair.
Vec sum_opinion_entropy(Tile& tile, const Vec* weight) {
  Vec total = kZero;
  const int others = tile.view_count - 1;
  for (int m = 0; m < tile.view_count; ++m) {
    const View& view = tile.views[m];
    const Vec* other_probability[kMaxViews];
    Mask other_present[kMaxViews];
    for (int i = 0; i < others; ++i) {
      other_probability[i] = tile.views[i + (i >= m)].probability;
      other_present[i] = tile.views[i + (i >= m)].present;
    }
    const int group = others > 1 ? ratios_per_logarithm(view) : 1;
    const Expectation h = expect(tile, view, [&](int64_t k) {
      const Vec p = padded_probability(tile, view, k);
      Vec logarithms = kZero;
      for (int i = 0; i < others;) {
        RatioProduct product;
        for (const int end = i + group < others ? i + group : others; i < end; ++i) {
          product.times(p, other_present[i] ? other_probability[i][k] : p);
        }
        logarithms += product.logarithm();
      }
      return logarithms;
    });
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
    const Expectation h = expect(tile, view, [&](int64_t k) { return tile.scratch[k]; });
    add_gradient(tile, view, h, *weight, distance * Real(tile.classes) * view.inverse_strength);
  }
  return total;
}

}  // namespace
}  // namespace viewfuse::evidential
