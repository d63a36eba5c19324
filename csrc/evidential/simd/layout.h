// How rows and classes map onto vector lanes.
//
// With few classes each lane is a row, and an array over classes has K vectors. With many, the
// lanes are adjacent classes of one row. Formulas are written once for both: a value of the whole
// row is a vector too (equal in all lanes in the second case), and `sum` hides the difference.
#pragma once

#include "evidential/simd/storage.h"

namespace viewfuse::evidential {
namespace {

template <int kCount>
struct Sums {
  Vec value[kCount] = {};
};

template <int kValue>
using Count = std::integral_constant<int, kValue>;

class Layout {
 public:
  explicit Layout(const Batch& batch)
      : classes(batch.classes),
        lanes_are_rows(batch.classes < kFewClasses),
        rows(lanes_are_rows ? kLanes : 1),
        steps(lanes_are_rows ? classes : (classes + kLanes - 1) / kLanes) {}

  const int64_t classes;
  const bool lanes_are_rows;
  const int64_t rows;   // in a tile
  const int64_t steps;  // vectors in an array over classes

  // Lanes past the end repeat the last row, so they read and write what it does.
  void move_to(int64_t first, int64_t end) {
    for (int lane = 0; lane < kLanes; ++lane) {
      row_[lane] = !lanes_are_rows ? first : first + lane < end ? first + lane : end - 1;
    }
  }

  // The last vector of a row ends with the last class, so it may overlap the one before.
  // The repeated lanes are padding. This gives 0 for them, and 1 for the others.
  Vec is_class_in_last_step() const {
    const int64_t padding = lanes_are_rows ? 0 : steps * kLanes - classes;
    return gather<Real>([&](int lane) { return Real(lane >= padding); });
  }

  // Where an array over classes holds class k of the tile's row `lane`.
  Real& element(Vec* array, int lane, int64_t k) const {
    const int64_t overlap = k < (steps - 1) * kLanes ? 0 : steps * kLanes - classes;
    return reinterpret_cast<Real*>(array)[lanes_are_rows ? k * kLanes + lane : k + overlap];
  }

  template <class ValueOfRow>
  VIEWFUSE_INLINE Vec by_row(ValueOfRow value) const {
    if (!lanes_are_rows) return splat(Real(value(row_[0])));
    return gather<Real>([&](int lane) { return Real(value(row_[lane])); });
  }

  Vec read_rows(const void* data, int64_t stride, int64_t offset = 0) const {
    return by_row(
        [&](int64_t row) { return static_cast<const Real*>(data)[row * stride + offset]; });
  }

  int64_t first_row() const { return row_[0]; }

  Vec read_rows(const RowValues& values) const {
    return values.data ? read_rows(values.data, values.stride) : splat(Real(values.constant));
  }

  void write_rows(void* data, int64_t stride, int64_t offset, Vec x) const {
    for (int lane = 0; lane < rows; ++lane) {
      static_cast<Real*>(data)[row_[lane] * stride + offset] = x[lane];
    }
  }

  // Reads data[row * row_stride + view * view_stride + class] into `steps` vectors per view.
  // Padding gets another class's value.
  template <class Codec = Native>
  void read_views(const void* data, int64_t row_stride, int64_t view_stride, int views,
                  Vec* out) const {
    const auto* start = static_cast<const typename Codec::Element*>(data);
    if (lanes_are_rows && view_stride == classes) {
      return read_columns<Codec>(start, row_stride, views * classes, out);
    }
    for (int v = 0; v < views; ++v, start += view_stride, out += steps) {
      if (lanes_are_rows) {
        read_columns<Codec>(start, row_stride, classes, out);
        continue;
      }
      const auto* row = start + row_[0] * row_stride;
      const int64_t last = steps - 1;
      for (int64_t k = 0; k < last; ++k) out[k] = load_lanes<Codec>(row + k * kLanes);
      out[last] = load_lanes<Codec>(row + classes - kLanes);
    }
  }

  // The reverse, into a contiguous (N, views, K).
  template <class Codec = Native>
  void write_views(void* data, int views, const Vec* values) const {
    auto* start = static_cast<typename Codec::Element*>(data);
    if (lanes_are_rows) return write_columns<Codec>(start, views * classes, values);
    const int64_t last = steps - 1;
    for (int v = 0; v < views; ++v, values += steps) {
      auto* row = start + (row_[0] * views + v) * classes;
      // The last step goes first, so that its padding is overwritten.
      store_lanes<Codec>(row + classes - kLanes, values[last]);
      for (int64_t k = 0; k < last; ++k) store_lanes<Codec>(row + k * kLanes, values[k]);
    }
  }

  // One vector from each of `count` adjacent columns. Squares are transposed, which takes a
  // fraction of the instructions that moving single elements does. The last square may overlap.
  template <class Codec = Native>
  void read_columns(const typename Codec::Element* data, int64_t stride, int64_t count,
                    Vec* out) const {
    if (count < kLanes || !lanes_are_rows) {
      for (int64_t k = 0; k < count; ++k) {
        out[k] = Codec::decode(gather<typename Codec::Element>(
            [&](int lane) { return data[row_[lane] * stride + k]; }));
      }
      return;
    }
    for (int64_t k = 0; k < count; k += kLanes) {
      const int64_t first = k + kLanes < count ? k : count - kLanes;
      Vec square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i)
        square[i] = load_lanes<Codec>(data + row_[i] * stride + first);
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) out[first + i] = square[i];
    }
  }

  // The reverse, into a contiguous (N, count).
  template <class Codec = Native>
  void write_columns(typename Codec::Element* data, int64_t count, const Vec* values) const {
    if (count < kLanes || !lanes_are_rows) {
      for (int64_t k = 0; k < count; ++k) {
        const auto stored = Codec::encode(values[k]);
        for (int lane = 0; lane < kLanes; ++lane) data[row_[lane] * count + k] = stored[lane];
      }
      return;
    }
    for (int64_t k = 0; k < count; k += kLanes) {
      const int64_t first = k + kLanes < count ? k : count - kLanes;
      Vec square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) square[i] = values[first + i];
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i)
        store_lanes<Codec>(data + row_[i] * count + first, square[i]);
    }
  }

  // Sums over classes what `terms(step)` returns. Blocks keep a long float sum accurate.
  template <class Terms>
  VIEWFUSE_INLINE auto sum(Terms terms) const {
    using Result = decltype(terms(0));
    constexpr int kCount = sizeof(Result) / sizeof(Vec), kBlock = 64;
    Result total;
    for (int64_t k = 0, all = steps; k < all;) {
      Result block;
      for (const int64_t end = k + kBlock < all ? k + kBlock : all; k < end; ++k) {
        const Result term = terms(k);
        for (int i = 0; i < kCount; ++i) block.value[i] += term.value[i];
      }
      for (int i = 0; i < kCount; ++i) total.value[i] += block.value[i];
    }
    for (Vec& x : total.value) x = sum_lanes(x);
    return total;
  }

  // Calls action(first step, Count<n>{}) on runs of steps that cover them all. Work on a run's
  // steps side by side keeps the processor busy where one long chain of operations would not.
  template <class Action>
  VIEWFUSE_INLINE void for_each_run(Action action) const {
    int64_t k = 0;
    for (const int64_t all = steps; k + kRun <= all; k += kRun) action(k, Count<kRun>{});
    if (kRun > 2 && k + 2 <= steps) action(k, Count<2>{}), k += 2;
    if (k < steps) action(k, Count<1>{});
  }

  // Completes a sum over steps.
  VIEWFUSE_INLINE Vec sum_lanes(Vec x) const {
    return lanes_are_rows ? x : fold_lanes(x, [](Vec a, Vec b) { return a + b; });
  }

  // The largest over classes, and at least 0.
  template <class ValueAtStep>
  VIEWFUSE_INLINE Vec largest(ValueAtStep value) const {
    Vec top = kZero;
    for (int64_t k = 0; k < steps; ++k) top = max(top, value(k));
    return lanes_are_rows ? top : fold_lanes(top, max);
  }

 private:
  static constexpr int64_t kFewClasses = 8 * kLanes;
  static constexpr int kRun = VIEWFUSE_VECTOR_BYTES == 64 ? 4 : 2;  // AVX-512 has 32 registers

  template <class Element, class ValueOfLane, int... kLane>
  static VIEWFUSE_INLINE Lanes<Element> gather(ValueOfLane value,
                                               std::integer_sequence<int, kLane...>) {
    return Lanes<Element>{value(kLane)...};
  }
  template <class Element, class ValueOfLane>
  static VIEWFUSE_INLINE Lanes<Element> gather(ValueOfLane value) {
    return gather<Element>(value, std::make_integer_sequence<int, kLanes>{});
  }

  int64_t row_[kLanes] = {};
};

}  // namespace
}  // namespace viewfuse::evidential
