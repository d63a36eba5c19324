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

  Vec class_index(int64_t step) const {
    Vec index;
    for (int lane = 0; lane < kLanes; ++lane) {
      index[lane] = Real(lanes_are_rows ? step : step * kLanes + lane);
    }
    return index;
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

  Vec read_rows(const RowValues& values) const {
    return values.data ? read_rows(values.data, values.stride) : splat(Real(values.constant));
  }

  void write_rows(void* data, int64_t stride, int64_t offset, Vec x) const {
    for (int lane = 0; lane < rows; ++lane) {
      static_cast<Real*>(data)[row_[lane] * stride + offset] = x[lane];
    }
  }

  // Reads data[row * stride + offset + class]. Lanes past the last class get 0.
  template <class Codec = Native>
  void read_classes(const void* data, int64_t stride, int64_t offset, Vec* out) const {
    using Element = typename Codec::Element;
    const Element* start[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      start[lane] = static_cast<const Element*>(data) + row_[lane] * stride + offset;
    }
    if (lanes_are_rows) {
      for (int64_t k = 0; k < steps; ++k) {
        out[k] = Codec::decode(gather<Element>([&](int lane) { return start[lane][k]; }));
      }
      return;
    }
    const int64_t whole = classes / kLanes, tail = classes % kLanes;
    for (int64_t k = 0; k < whole; ++k) {
      Lanes<Element> stored;
      std::memcpy(&stored, start[0] + k * kLanes, sizeof stored);
      out[k] = Codec::decode(stored);
    }
    if (tail == 0) return;
    const Element* last = start[0] + whole * kLanes;
    out[whole] = Codec::decode(
        gather<Element>([&](int lane) { return lane < tail ? last[lane] : Element{}; }));
  }

  template <class Codec = Native, class ValueAtStep>
  VIEWFUSE_INLINE void write_classes(void* data, int64_t stride, int64_t offset,
                                     ValueAtStep value) const {
    using Element = typename Codec::Element;
    Element* start[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      start[lane] = static_cast<Element*>(data) + row_[lane] * stride + offset;
    }
    const int64_t whole = lanes_are_rows ? 0 : classes / kLanes, tail = classes % kLanes;
    for (int64_t k = 0, end = steps; k < end; ++k) {
      const Lanes<Element> stored = Codec::encode(value(k));
      if (k < whole) {
        std::memcpy(start[0] + k * kLanes, &stored, sizeof stored);
      } else if (lanes_are_rows) {
        for (int lane = 0; lane < kLanes; ++lane) start[lane][k] = stored[lane];
      } else {
        for (int lane = 0; lane < kLanes; ++lane) {
          if (lane < tail) start[0][k * kLanes + lane] = stored[lane];
        }
      }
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
    if (!lanes_are_rows) {
      for (Vec& x : total.value) x = fold_lanes(x, [](Vec a, Vec b) { return a + b; });
    }
    return total;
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
