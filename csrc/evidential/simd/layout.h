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

  // The last vector of a row ends with the last class, so it may overlap the one before.
  // The repeated lanes are padding, and get an index past the classes.
  Vec class_index(int64_t step) const {
    if (lanes_are_rows) return splat(Real(step));
    const int64_t first = step + 1 < steps ? step * kLanes : classes - kLanes;
    return gather<Real>(
        [&](int lane) { return Real(first + lane < step * kLanes ? classes : first + lane); });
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

  // Reads data[row * stride + offset + class]. Padding gets another class's value.
  template <class Codec = Native>
  void read_classes(const void* data, int64_t stride, int64_t offset, Vec* out) const {
    using Element = typename Codec::Element;
    const auto start = [&, base = static_cast<const Element*>(data) + offset](int lane) {
      return base + row_[lane] * stride;
    };
    const int64_t last = steps - 1;
    if (lanes_are_rows) {
      for (int64_t k = 0; k <= last; ++k) {
        out[k] = Codec::decode(gather<Element>([&](int lane) { return start(lane)[k]; }));
      }
      return;
    }
    const auto read = [row = start(0)](int64_t first) {
      Lanes<Element> stored;
      std::memcpy(&stored, row + first, sizeof stored);
      return Codec::decode(stored);
    };
    for (int64_t k = 0; k < last; ++k) out[k] = read(k * kLanes);
    out[last] = read(classes - kLanes);
  }

  template <class Codec = Native, class ValueAtStep>
  VIEWFUSE_INLINE void write_classes(void* data, int64_t stride, int64_t offset,
                                     ValueAtStep value) const {
    using Element = typename Codec::Element;
    const auto start = [&, base = static_cast<Element*>(data) + offset](int lane) {
      return base + row_[lane] * stride;
    };
    const int64_t last = steps - 1;
    if (lanes_are_rows) {
      for (int64_t k = 0; k <= last; ++k) {
        const Lanes<Element> stored = Codec::encode(value(k));
        for (int lane = 0; lane < kLanes; ++lane) start(lane)[k] = stored[lane];
      }
      return;
    }
    const auto write = [&, row = start(0)](int64_t k, int64_t first) {
      const Lanes<Element> stored = Codec::encode(value(k));
      std::memcpy(row + first, &stored, sizeof stored);
    };
    write(last, classes - kLanes);  // first, so that its padding is overwritten
    for (int64_t k = 0; k < last; ++k) write(k, k * kLanes);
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
