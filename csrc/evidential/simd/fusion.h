// Accumulates the views' evidence into one opinion, and hands its gradient back to them.
#pragma once

#include "evidential/simd/tile.h"

namespace viewfuse::evidential {
namespace {

// What each view's evidence counts for in a sum or a mean.
Vec view_share(const Tile& tile) {
  return tile.batch.fusion == Fusion::kMean ? 1 / max(tile.present_count, splat(1)) : splat(1);
}

// 1 + e/K = prod_v (1 + e_v/K). The product is kept as a mantissa and an exponent, which is exact
// to one rounding per view, where a sum of logarithms loses digits as it grows.
void fuse_by_dempster(Tile& tile) {
  Dirichlet& fused = tile.fused;
  const Real classes = Real(tile.classes);
  for (int64_t k = 0; k < tile.steps; ++k) {
    Vec excess = kZero, exponent = kZero;  // e/K = excess * 2^exponent
    for (int v = 0; v < tile.view_count; ++v) {
      const Vec part = tile.views[v].evidence[k] * (1 / classes);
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

void fuse(Tile& tile) {
  if (tile.fused.scaled()) return fuse_by_dempster(tile);
  const Vec share = view_share(tile);
  const auto [total] = tile.sum([&](int64_t k) {
                             Vec evidence = tile.views[0].evidence[k];
                             for (int v = 1; v < tile.view_count; ++v) {
                               evidence += tile.views[v].evidence[k];
                             }
                             return Sums<1>{tile.fused.evidence[k] = evidence * share};
                           })
                           .value;
  tile.set_strength(tile.fused, total);
  tile.normalise(tile.fused);
}

void spread_fused_gradient(Tile& tile) {
  const Dirichlet& fused = tile.fused;
  const Real classes = Real(tile.classes);
  const Vec share = view_share(tile);
  for (int64_t k = 0; k < tile.steps; ++k) {
    if (!fused.scaled()) {
      const Vec gradient = fused.gradient[k] * share;
      for (int v = 0; v < tile.view_count; ++v) tile.views[v].gradient[k] += gradient;
      continue;
    }
    // d log(alpha) / d e_v = (e + K) / (alpha (e_v + K))
    const Vec unit = fused.unit_at(k);
    const Vec gradient =
        fused.gradient[k] * ((fused.evidence[k] + classes * unit) / (fused.evidence[k] + unit));
    for (int v = 0; v < tile.view_count; ++v) {
      tile.views[v].gradient[k] += gradient / (tile.views[v].evidence[k] + classes);
    }
  }
}

}  // namespace
}  // namespace viewfuse::evidential
