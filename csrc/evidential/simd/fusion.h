// Accumulates the views' evidence into one opinion, and hands its gradient back to them.
#pragma once

#include "evidential/simd/tile.h"

namespace viewfuse::evidential {
namespace {

// What each view's evidence counts for in a sum or a mean.
Vec view_share(const Tile& tile) {
  return tile.batch.fusion == Fusion::kMean ? 1 / max(tile.present_count, splat(1)) : splat(1);
}

template <bool kWeighted>
VIEWFUSE_INLINE Vec weigh(const View& view, Vec x) {
  return kWeighted ? x * view.weight : x;
}

// 1 + e/K = prod_v (1 + e_v/K). The product is kept as a mantissa and an exponent, which is exact
// to one rounding per view, where a sum of logarithms loses digits as it grows.
template <bool kWeighted>
void fuse_by_dempster(Tile& tile) {
  Dirichlet& fused = tile.fused;
  const Real classes = Real(tile.classes);
  for (int64_t k = 0; k < tile.steps; ++k) {
    Vec excess = kZero, exponent = kZero;  // e/K = excess * 2^exponent
    for (int v = 0; v < tile.view_count; ++v) {
      const View& view = tile.views[v];
      const Vec part = weigh<kWeighted>(view, view.evidence[k]) * (1 / classes);
      excess += part * (excess + power_of_two(-exponent));
      const auto [mantissa, growth] = split(excess, 1);
      const Mask outgrown = excess >= 2;
      excess = outgrown ? mantissa : excess;
      exponent += keep(outgrown, growth);
    }
    fused.evidence[k] = excess * classes;
    fused.exponent[k] = exponent;
  }
  const Vec top = fused.top_exponent = tile.largest([&](int64_t k) { return fused.exponent[k]; });
  fused.strength = tile.sum([&](int64_t k) {
                         const Vec alpha = fused.evidence[k] + fused.unit_at(k) * tile.is_class[k];
                         fused.probability[k] = alpha * power_of_two(fused.exponent[k] - top);
                         return Sums<1>{fused.probability[k]};
                       })
                       .value[0];
  const Vec inverse = 1 / fused.strength;
  for (int64_t k = 0; k < tile.steps; ++k) fused.probability[k] *= inverse;
  fused.inverse_strength = inverse * power_of_two(-top);
}

template <bool kWeighted>
void fuse_by_sum(Tile& tile) {
  const View *const first = tile.views, *const end = first + tile.view_count;
  const Vec share = view_share(tile);
  Vec total = kZero;
  for (const View* view = first; view < end; ++view) total += weigh<kWeighted>(*view, view->total);
  tile.set_strength(tile.fused, total * share);
  const Vec inverse = tile.fused.inverse_strength;
  Vec *const evidence = tile.fused.evidence, *const probability = tile.fused.probability;
  tile.for_each_run([&](int64_t k, auto run) {
    Vec sums[run];
    for (int j = 0; j < run; ++j) sums[j] = weigh<kWeighted>(*first, first->evidence[k + j]);
    for (const View* view = first + 1; view < end; ++view) {
      for (int j = 0; j < run; ++j) sums[j] += weigh<kWeighted>(*view, view->evidence[k + j]);
    }
    for (int j = 0; j < run; ++j) {
      evidence[k + j] = sums[j] * share;
      probability[k + j] = (sums[j] * share + 1) * inverse;
    }
  });
  probability[tile.steps - 1] *= tile.is_class[tile.steps - 1];
}

void fuse(Tile& tile) {
  if (tile.fused.scaled()) {
    tile.weighted ? fuse_by_dempster<true>(tile) : fuse_by_dempster<false>(tile);
  } else {
    tile.weighted ? fuse_by_sum<true>(tile) : fuse_by_sum<false>(tile);
  }
}

// Calls use(v, k, the derivative by that evidence as it enters the fusion, after its weight).
template <bool kWeighted, class Use>
VIEWFUSE_INLINE void for_each_fused_slope(const Tile& tile, Use use) {
  const Dirichlet& fused = tile.fused;
  const Real classes = Real(tile.classes);
  const Vec share = view_share(tile);
  for (int64_t k = 0; k < tile.steps; ++k) {
    if (!fused.scaled()) {
      const Vec gradient = fused.gradient[k] * share;
      for (int v = 0; v < tile.view_count; ++v) use(v, k, gradient);
      continue;
    }
    // d log(alpha) / d e_v = (e + K) / (alpha (e_v + K))
    const Vec unit = fused.unit_at(k);
    const Vec gradient =
        fused.gradient[k] * ((fused.evidence[k] + classes * unit) / (fused.evidence[k] + unit));
    for (int v = 0; v < tile.view_count; ++v) {
      const View& view = tile.views[v];
      use(v, k, gradient / (weigh<kWeighted>(view, view.evidence[k]) + classes));
    }
  }
}

// Adds the fused opinion's gradient to the views', and writes them.
void store_with_fused_gradient(const Tile& tile, Vec upstream) {
  if (!tile.fused.scaled()) {
    const Vec share = view_share(tile);
    return tile.store_gradients(upstream, &share);
  }
  for_each_fused_slope<false>(
      tile, [&](int v, int64_t k, Vec slope) { tile.views[v].gradient[k] += slope; });
  tile.store_gradients(upstream, nullptr);
}

// Adds it to weighted views' gradients, and sets the derivative by each view's weight.
void spread_weighted_gradient(const Tile& tile, Vec* by_weight) {
  for (int v = 0; v < tile.view_count; ++v) by_weight[v] = kZero;
  for_each_fused_slope<true>(tile, [&](int v, int64_t k, Vec slope) {
    const View& view = tile.views[v];
    view.gradient[k] += slope * view.weight;
    by_weight[v] += slope * view.evidence[k];
  });
  for (int v = 0; v < tile.view_count; ++v) by_weight[v] = tile.sum_lanes(by_weight[v]);
}

}  // namespace
}  // namespace viewfuse::evidential
