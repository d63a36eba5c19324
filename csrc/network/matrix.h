// The engine's two kinds of matrix: a batch's values, and a layer's weights.
#pragma once

#include <algorithm>
#include <memory>
#include <new>
#include <stdexcept>

#include "network/kernel_table.h"

namespace viewfuse::network {

inline void require(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(what);
}

inline int64_t panels_for(int64_t columns) { return (columns + kPanel - 1) / kPanel; }

inline int64_t pairs_for(int64_t count) { return (count + 1) / 2; }

inline int64_t whole_panels(int64_t count) { return panels_for(count) * kPanel; }

// Zeros that start on a cache line.
class Floats {
 public:
  explicit Floats(int64_t count = 0)
      : data_(static_cast<float*>(::operator new(count * sizeof(float), kAlignment))) {
    std::fill_n(data(), count, 0.0f);
  }

  float* data() const { return data_.get(); }

 private:
  static constexpr std::align_val_t kAlignment{kPanel * sizeof(float)};
  struct Delete {
    void operator()(float* data) const { ::operator delete(data, kAlignment); }
  };
  std::unique_ptr<float, Delete> data_;
};

// One row per sample. A row takes an odd number of cache lines, so that a column is spread over
// all sets of the cache.
class RowBuffer {
 public:
  RowBuffer(int64_t rows, int64_t columns)
      : stride_((panels_for(columns) | 1) * kPanel), values_(rows * stride_) {}

  operator Rows() const { return {values_.data(), stride_}; }
  float* operator[](int64_t row) const { return values_.data() + row * stride_; }

 private:
  int64_t stride_;
  Floats values_;
};

// Weights that map inputs to outputs, stored as their products need them.
class Weights {
 public:
  enum class Layout {
    kPanelsOfOutputs,  // for a hidden layer, and a linear network with many outputs
    kPanelsOfInputs,   // for the output layer, which has few outputs
    kRowByRow,         // for sparse inputs, each of which picks a row
  };

  // `values` is a row-major (inputs, outputs) array.
  Weights(const float* values, int64_t inputs, int64_t outputs, Layout layout)
      : inputs_(inputs),
        outputs_(outputs),
        layout_(layout),
        rows_(is_transposed() ? outputs : inputs),
        panels_(panels_for(is_transposed() ? inputs : outputs)),
        values_(size()) {
    for_each([&](int64_t plain, float& stored) { stored = values[plain]; });
  }

  void copy_to(float* values) const {
    for_each([&](int64_t plain, float stored) { values[plain] = stored; });
  }

  int64_t inputs() const { return inputs_; }
  int64_t outputs() const { return outputs_; }
  bool is_transposed() const { return layout_ == Layout::kPanelsOfInputs; }

  Panels panels() const {
    if (layout_ == Layout::kRowByRow) {
      return {values_.data(), rows_, panels_, panels_ * kPanel, kPanel};
    }
    return {values_.data(), rows_, panels_, kPanel, (rows_ | 1) * kPanel};
  }

  void add_moments() { mean_ = Floats(size()), square_ = Floats(size()); }
  // Needs add_moments, which a model that only predicts does without.
  Trainable trainable() { return {panels(), mean_.data(), square_.data(), pairs()}; }

  bool can_pair() const { return layout_ == Layout::kPanelsOfOutputs; }
  // Keeps a copy in bfloat16. Adam's small steps still add up in float32.
  void add_pairs(const Bfloat16Kernels& kernels) {
    pairs_ = Floats(pairs().panel_stride * panels_);
    const Panels from = panels(), to = pairs();
    for (int64_t p = 0; p < panels_; ++p) {
      kernels.pair_rows({from.data + p * from.panel_stride, kPanel}, rows_, 1,
                        {to.data + p * to.panel_stride, kPanel});
    }
  }
  Panels pairs() const {
    const int64_t rows = pairs_for(rows_);
    return {pairs_.data(), rows, panels_, kPanel, (whole_panels(rows) | 1) * kPanel};
  }

 private:
  // A panel takes an odd number of cache lines, for the reason that a RowBuffer's row does.
  int64_t size() const { return (rows_ | 1) * panels_ * kPanel; }

  template <class Visit>
  void for_each(Visit visit) const {
    const Panels stored = panels();
    const int64_t columns = is_transposed() ? inputs_ : outputs_;
    const int64_t down = is_transposed() ? 1 : outputs_, across = is_transposed() ? outputs_ : 1;
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t first = 0; first < columns; first += kPanel) {
        float* line = stored.data + row * stored.row_stride + first / kPanel * stored.panel_stride;
        const int64_t count = std::min(kPanel, columns - first);
        for (int64_t j = 0; j < count; ++j) visit(row * down + (first + j) * across, line[j]);
      }
    }
  }

  int64_t inputs_, outputs_;
  Layout layout_;
  int64_t rows_, panels_;
  Floats values_, mean_, square_, pairs_;
};

}  // namespace viewfuse::network
