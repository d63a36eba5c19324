// The Jensen-Shannon divergence of each two views, (N, V, V) in bits, and its gradient.
#pragma once

#include "evidential/simd/consistency.h"

namespace viewfuse::evidential {
namespace {

VIEWFUSE_INLINE void set_half_inverse(const Tile& tile, const View& view) {
  for (int64_t k = 0; k < tile.steps; ++k) {
    tile.second_scratch[k] = half_inverse(view.probability[k]);
  }
}

// log((p_m + p_v) / 2 p_m), after set_half_inverse for view m. Minus its mean under p_m is that
// view's half of their divergence, in nats.
VIEWFUSE_INLINE Vec log_ratio(const Tile& tile, int m, int v, int64_t k) {
  const Vec gap = tile.views[v].probability[k] - tile.views[m].probability[k];
  return log1p(gap * tile.second_scratch[k]);
}

void write_pairs(const Tile& tile, void* out) {
  const int views = tile.view_count;
  Vec* const pairs = tile.pairs;
  for (int m = 0; m < views; ++m) {
    set_half_inverse(tile, tile.views[m]);
    pairs[m * views + m] = tile.poison - 1;
    for (int v = 0; v < views; ++v) {
      if (v == m) continue;
      const auto [half] =
          tile.sum([&](int64_t k) {
                return Sums<1>{tile.views[m].probability[k] * log_ratio(tile, m, v, k)};
              })
              .value;
      pairs[m * views + v] = half;
      if (v > m) continue;
      const Vec bits = (half + pairs[v * views + m]) * (-kHalf / kLn2);
      const Mask both = tile.views[m].present & tile.views[v].present;
      const Vec clamped = keep(both & (bits != 0), min(max(bits, kZero), splat(1)));  // never -0
      pairs[m * views + v] = pairs[v * views + m] = clamped * tile.poison;
    }
  }
  tile.write_columns(static_cast<Real*>(out), views * views, pairs);
}

// Reads the pairs' upstream gradient. Returns whether each row's is the same for all its pairs, as
// that of their mean is.
bool read_pair_weights(const Tile& tile, const void* upstream) {
  const int views = tile.view_count;
  tile.read_columns(static_cast<const Real*>(upstream), views * views, views * views, tile.pairs);
  Mask is_even = ~Mask{};
  for (int i = 1; i < views * views; ++i) is_even &= tile.pairs[i] == tile.pairs[0];
  return views > 1 && all_of(is_even);
}

// The derivative by p_m is minus the log ratio, so a view's pairs add up to one h.
void add_pairs_gradient(const Tile& tile) {
  const int views = tile.view_count;
  for (int m = 0; m < views; ++m) {
    set_half_inverse(tile, tile.views[m]);
    std::memset(tile.scratch, 0, sizeof(Vec) * tile.steps);
    for (int v = 0; v < views; ++v) {
      if (v == m) continue;
      const Vec weight =
          keep(tile.views[v].present, tile.pairs[m * views + v] + tile.pairs[v * views + m]);
      for (int64_t k = 0; k < tile.steps; ++k) {
        tile.scratch[k] -= weight * log_ratio(tile, m, v, k);
      }
    }
    add_gradient(tile, tile.views[m], expect(tile, tile.views[m]), splat(kHalf / kLn2));
  }
}

}  // namespace
}  // namespace viewfuse::evidential
