// A few rows held in cache: their views' opinions on the way in, and gradients on the way out.
#pragma once

#include "evidential/simd/layout.h"

namespace viewfuse::evidential {
namespace {

// One opinion per row. Arrays run over classes.
//
// Dempster's rule outgrows Real, so its opinion is `scaled`: a class's evidence is
// evidence * 2^exponent, and the strength is strength * 2^top_exponent. The gradient of a scaled
// opinion is taken by log(alpha), and any other by the evidence.
struct Dirichlet {
  Vec *evidence = nullptr, *probability = nullptr, *gradient = nullptr, *exponent = nullptr;
  Vec strength{}, top_exponent{}, inverse_strength{};

  bool scaled() const { return exponent != nullptr; }
  VIEWFUSE_INLINE Vec exponent_at(int64_t k) const { return scaled() ? exponent[k] : kZero; }
  // The 1 of alpha = evidence + 1, in the scale of evidence[k].
  VIEWFUSE_INLINE Vec unit_at(int64_t k) const {
    return scaled() ? power_of_two(-exponent[k]) : splat(1);
  }
  // The derivative of log(strength), in this opinion's gradient convention.
  VIEWFUSE_INLINE Vec log_strength_slope(int64_t k) const {
    return scaled() ? probability[k] : inverse_strength;
  }
};

struct View : Dirichlet {
  Vec* slope = nullptr;  // of the activation
  Mask present{};
  Vec certainty{};  // 1 - u
  Vec weight{};     // of its evidence in the fusion, if the tile is `weighted`
};

class Tile : public Layout {
 public:
  static size_t workspace_bytes(const Batch& batch) {
    const int64_t arrays = kArraysPerView * batch.views + kSharedArrays;
    return sizeof(Vec) * (Layout(batch).steps * arrays + batch.views * batch.views);
  }

  // `gradient` is where store_gradients writes, or null.
  Tile(const Batch& input, void* gradient, void* workspace)
      : Layout(input), batch(input), view_count(int(input.views)), gradient_(gradient) {
    with_codec(batch.storage,
               [&](auto codec) { element_bytes_ = sizeof(typename decltype(codec)::Element); });
    Vec* next = static_cast<Vec*>(workspace);
    const auto take = [&] { return (next += steps) - steps; };
    // The views' arrays of one kind are adjacent, so that they are read and written together.
    for (int v = 0; v < view_count; ++v) views[v].evidence = take();
    for (int v = 0; v < view_count; ++v) views[v].probability = take();
    for (int v = 0; v < view_count; ++v) views[v].slope = take();
    for (int v = 0; v < view_count; ++v) views[v].gradient = take();
    fused.gradient = take(), fused.evidence = take(), fused.probability = take();
    if (batch.fusion == Fusion::kDempster) fused.exponent = take();
    index = take(), is_class = take(), is_wrong = take(), soft_target = take();
    scratch = take(), second_scratch = take();
    pairs = next;
    for (int64_t k = 0; k < steps; ++k) {
      index[k] = class_index(k);
      is_class[k] = keep(index[k] < Real(classes), splat(1));
    }
  }

  const Batch& batch;
  const int view_count;
  View views[kMaxViews];
  Dirichlet fused;
  Vec* index;     // each lane's class
  Vec* is_class;  // 1, or 0 in the padding
  Vec* is_wrong;  // 1 for the classes other than the target, or 1 - soft_target
  Vec* soft_target;
  Vec *scratch, *second_scratch;
  Vec* pairs;  // V x V
  Vec present_count;
  Vec poison;  // 1, or NaN for a row with negative, infinite or NaN evidence
  bool weighted = false;

  // Reads the views. Those that are missing, or in a row that is not `counted`, become vacuous.
  void load(Mask counted) {
    present_count = kZero;
    poison = splat(1);
    with_codec(batch.storage, [&](auto codec) {
      read_views<decltype(codec)>(batch.data, batch.row_stride, batch.view_stride, view_count,
                                  views[0].evidence);
    });
    for (int v = 0; v < view_count; ++v) {
      View& view = views[v];
      view.present = counted;
      if (batch.mask) {
        view.present &= by_row([&](int64_t row) { return batch.mask[row * view_count + v]; }) != 0;
      }
      present_count += keep(view.present, splat(1));
      activate(view);
    }
  }

  // The weight of a missing view may be anything.
  void weigh_views(const RowValues& weights) {
    weighted = true;
    for (int v = 0; v < view_count; ++v) {
      View& view = views[v];
      view.weight = keep(view.present, read_rows(weights.data, weights.stride, v));
      const Mask is_sound = (view.weight >= 0) & (view.weight * view.strength <= kMostEvidence);
      poison = is_sound ? poison : splat(kNan);
    }
  }

  void normalise_views() {
    for (int v = 0; v < view_count; ++v) normalise(views[v]);
  }

  void clear_gradients() {
    std::memset(views[0].gradient, 0, sizeof(Vec) * steps * (view_count + 1));  // and the fused one
  }

  // Takes the views' gradients back through the activation, and writes them.
  void store_gradients(Vec upstream) const {
    const Vec scale = upstream * poison;
    const bool activated = batch.activation != Activation::kNone;
    for (int v = 0; v < view_count; ++v) {
      Vec *gradient = views[v].gradient, *slope = views[v].slope;
      const Mask present = views[v].present;
      for (int64_t k = 0, all = steps; k < all; ++k) {
        gradient[k] = keep(present, (activated ? gradient[k] * slope[k] : gradient[k]) * scale);
      }
    }
    with_codec(batch.storage, [&](auto codec) {
      write_views<decltype(codec)>(gradient_, view_count, views[0].gradient);
    });
  }

  // These two complete an opinion that is not scaled, given its evidence's sum.
  void set_strength(Dirichlet& opinion, Vec total) const {
    opinion.strength = total + Real(classes);
    opinion.inverse_strength = 1 / opinion.strength;
  }
  void normalise(Dirichlet& opinion) const {
    const Vec inverse = opinion.inverse_strength;
    for (int64_t k = 0; k < steps; ++k) {
      opinion.probability[k] = (opinion.evidence[k] + is_class[k]) * inverse;
    }
  }

 private:
  static constexpr int kArraysPerView = 4, kSharedArrays = 10;
  static constexpr Real kExpLimit = 10;
  static constexpr Real kMostEvidence = kLargest / (4 * kMaxViews);  // 1 / S must stay normal

  void* const gradient_;
  int64_t element_bytes_;

  // Returns a function of the step that asks for view v's share of the next tile's input and of
  // this tile's gradient. Memory is then fetched during the arithmetic, not before and after it.
  VIEWFUSE_INLINE auto prefetcher(int64_t v) const {
    // Where views lie within a row, the tile is one run of memory, which they split evenly.
    const int64_t share = batch.view_stride * (batch.view_stride < batch.row_stride ? rows : 1);
    const int64_t input = (first_row() + rows) * batch.row_stride + v * share;
    const int64_t output = (first_row() * view_count + v * rows) * classes;
    // Addresses are integers here, since the last ones lie past their arrays.
    const uintptr_t read = uintptr_t(batch.data) + input * element_bytes_;
    const uintptr_t write = gradient_ ? uintptr_t(gradient_) + output * element_bytes_ : read;
    return [=, step = kLanes * element_bytes_](int64_t k) {
      __builtin_prefetch(reinterpret_cast<void*>(read + k * step), 0, 2);
      __builtin_prefetch(reinterpret_cast<void*>(write + k * step), 0, 2);
    };
  }

  void activate(View& view) {
    switch (batch.activation) {
      case Activation::kNone:
        return activate(view, [](Vec x, Vec&) { return x < 0 ? splat(kNan) : x; });
      case Activation::kRelu:
        return activate(view, [](Vec z, Vec& slope) {
          slope = keep(z > 0, splat(1));
          return max(z, kZero);
        });
      case Activation::kSoftplus:
        // Two short loops overlap their iterations better than one long one.
        for (int64_t k = 0; k < steps; ++k) view.slope[k] = exp(-abs(view.evidence[k]));
        return activate(view, [](Vec z, Vec& slope) {
          const Vec small = slope;
          slope = (z > 0 ? splat(1) : small) / (small + 1);
          return max(z, kZero) + log1p_up_to_one(small);
        });
      case Activation::kExp:
        return activate(view, [](Vec z, Vec& slope) {
          const Vec evidence = exp(min(z, splat(kExpLimit)));
          slope = keep(z <= kExpLimit, evidence);
          return evidence;
        });
    }
  }

  template <class Function>
  VIEWFUSE_INLINE void activate(View& view, Function function) {
    const Mask present = view.present;
    const auto prefetch = prefetcher(&view - views);
    Vec total = sum([&](int64_t k) {
                  prefetch(k);
                  const Vec evidence = function(view.evidence[k], view.slope[k]);
                  view.evidence[k] = keep(present & (is_class[k] > 0), evidence);
                  return Sums<1>{view.evidence[k]};
                }).value[0];
    poison = total <= kMostEvidence ? poison : splat(kNan);
    set_strength(view, total);
    view.certainty = total * view.inverse_strength;
  }
};

}  // namespace
}  // namespace viewfuse::evidential
