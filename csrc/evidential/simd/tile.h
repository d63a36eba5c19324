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
  Vec total{};      // of its evidence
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
    is_class = take(), is_wrong = take(), soft_target = take();
    scratch = take(), second_scratch = take();
    pairs = next;
    for (int64_t k = 0; k < steps - 1; ++k) is_wrong[k] = is_class[k] = splat(1);
    is_wrong[steps - 1] = is_class[steps - 1] = is_class_in_last_step();
  }

  const Batch& batch;
  const int view_count;
  View views[kMaxViews];
  Dirichlet fused;
  Vec* is_class;  // 1, or 0 in the padding
  Vec* is_wrong;  // 1 for the classes other than the target, or 1 - soft_target
  Vec* soft_target;
  Vec *scratch, *second_scratch;
  Vec* pairs;  // V x V
  Vec present_count;
  Vec poison;  // 1, or NaN for a row with negative, infinite or NaN evidence
  bool weighted = false;

  // Reads the views. Those that are missing, or in a row that is not `counted`, become vacuous.
  // A caller that needs only the slopes and the poison can do without `exact` evidence.
  void load(Mask counted, bool exact = true) {
    present_count = kZero;
    poison = splat(1);
    const bool all_count = all_of(counted);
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
      if (batch.mask || !all_count) void_lanes(view.evidence, steps, ~view.present);
      if (!lanes_are_rows) void_lanes(view.evidence + steps - 1, 1, is_class[steps - 1] == 0);
      activate(view, exact);
    }
  }

  // Sets is_wrong from each row's class. Only the places of the old and new targets change.
  void set_target(Vec target) {
    for (int lane = 0; lane < rows; ++lane) element(is_wrong, lane, int(target_[lane])) = 1;
    for (int lane = 0; lane < rows; ++lane) element(is_wrong, lane, int(target[lane])) = 0;
    target_ = target;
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

  // Of the fused opinion, or of the views.
  void clear_gradients(const Dirichlet* first, int count) const {
    std::memset(first->gradient, 0, sizeof(Vec) * steps * count);
  }

  // Takes the views' gradients back through the activation, and writes them. Given a `share`, each
  // view also gets that much of the fused opinion's gradient.
  void store_gradients(Vec upstream, const Vec* share) const {
    const Vec scale = upstream * poison;
    const bool activated = batch.activation != Activation::kNone;
    for (int v = 0; v < view_count; ++v) {
      Vec *gradient = views[v].gradient, *slope = views[v].slope;
      const Mask present = views[v].present;
      for (int64_t k = 0, all = steps; k < all; ++k) {
        const Vec total = share ? gradient[k] + fused.gradient[k] * *share : gradient[k];
        gradient[k] = keep(present, (activated ? total * slope[k] : total) * scale);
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
    Vec *const evidence = opinion.evidence, *const probability = opinion.probability;
    for (int64_t k = 0, all = steps; k < all; ++k) probability[k] = (evidence[k] + 1) * inverse;
    probability[steps - 1] *= is_class[steps - 1];
  }

 private:
  static constexpr int kArraysPerView = 4, kSharedArrays = 9;
  static constexpr Real kExpLimit = 10;
  static constexpr Real kMostEvidence = kLargest / (4 * kMaxViews);  // 1 / S must stay normal

  void* const gradient_;
  int64_t element_bytes_;
  Vec target_{};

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

  // Gives these lanes an input that makes no evidence, so that the activation needs no masks.
  void void_lanes(Vec* input, int64_t count, Mask lanes) const {
    const Vec nothing = batch.activation == Activation::kNone ? kZero : splat(-kInfinity);
    for (int64_t k = 0; k < count; ++k) input[k] = lanes ? nothing : input[k];
  }

  void activate(View& view, bool exact) {
    Vec *const values = view.evidence, *const slopes = view.slope;
    const auto prefetch = prefetcher(&view - views);
    switch (batch.activation) {
      case Activation::kNone:
        return add_up(view, [&](int64_t k) {
          prefetch(k);
          return values[k] < 0 ? splat(kNan) : values[k];
        });
      case Activation::kRelu:
        return add_up(view, [&](int64_t k) {
          prefetch(k);
          slopes[k] = keep(values[k] > 0, splat(1));
          return values[k] = max(values[k], kZero);
        });
      case Activation::kSoftplus:
        // Two short loops overlap their iterations better than one long one.
        for (int64_t k = 0; k < steps; ++k) prefetch(k), slopes[k] = exp(-abs(values[k]));
        return add_up(view, [&](int64_t k) {
          const Vec z = values[k], small = slopes[k];
          if (gradient_) slopes[k] = (z > 0 ? splat(1) : small) / (small + 1);
          return values[k] = exact ? max(z, kZero) + log1p_up_to_one(small) : max(z, kZero);
        });
      case Activation::kExp:
        return add_up(view, [&](int64_t k) {
          prefetch(k);
          const Vec z = values[k], evidence = exp(min(z, splat(kExpLimit)));
          slopes[k] = keep(z <= kExpLimit, evidence);
          return values[k] = evidence;
        });
    }
  }

  template <class EvidenceAtStep>
  VIEWFUSE_INLINE void add_up(View& view, EvidenceAtStep evidence) {
    const Vec total = sum([&](int64_t k) { return Sums<1>{evidence(k)}; }).value[0];
    poison = total <= kMostEvidence ? poison : splat(kNan);
    set_strength(view, view.total = total);
    view.certainty = total * view.inverse_strength;
  }
};

}  // namespace
}  // namespace viewfuse::evidential
