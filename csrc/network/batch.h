// From the user's raw views to the scaled rows that the networks read.
#pragma once

#include <optional>
#include <vector>

#include "network/matrix.h"
#include "network/scaling.h"

namespace viewfuse::network {

// One view as the user stores it: dense with any strides, or compressed by rows. NaN is a blank
// cell, and a row of NaN a missing view. A compressed row has its columns in order.
struct RawView {
  int64_t width = 0;
  const void* values = nullptr;
  bool is_double = false;
  int64_t row_stride = 0, column_stride = 1;         // in elements, if dense
  const void *starts = nullptr, *columns = nullptr;  // if compressed
  bool has_long_indices = false;
};

struct RawViews {
  int64_t rows = 0;
  std::vector<RawView> views;
  const uint8_t* present = nullptr;  // (rows, views): 0 marks more views as missing; may be null
  // For each column of the views side by side, whether the input lacked it; may be null.
  const uint8_t* unknown = nullptr;
};

double read_cell(const RawView& view, int64_t row, int64_t column);

// Throws std::invalid_argument unless the views have the widths that `scaling` has.
void check_widths(const RawViews& raw, const std::vector<ViewScaling>& scaling);

// A compressed matrix that keeps its memory from batch to batch.
struct Entries {
  std::vector<int64_t> starts;
  std::vector<int32_t> columns;
  std::vector<float> values;

  operator SparseRows() const {
    return {int64_t(starts.size()) - 1, starts.data(), columns.data(), values.data()};
  }
};

// One view of some rows, scaled. A missing row is all zeros.
class ViewBatch {
 public:
  // With `is_judged`, it also holds what the checks read.
  ViewBatch(const ViewScaling& scaling, int64_t capacity, const KernelTable& kernels,
            bool is_judged = false);

  void gather(const RawViews& raw, int64_t view, const int64_t* rows, int64_t count,
              Dropout dropout = {});
  // Fills `transposed` and `used_columns`, which a sparse view's gradient needs.
  void transpose();
  // Fills `paired_columns` and `paired_rows` from so many rows of a dense view.
  void round_to_pairs(int64_t count, const Bfloat16Kernels& kernels);

  // The cells of a raw row that are blank or not 0, or none if all have one value.
  int64_t count_live_cells(const RawView& view, int64_t row) const;

  bool is_sparse() const { return scaling_.is_sparse; }

  std::vector<uint8_t> present;
  RowBuffer dense;
  RowBuffer judged;                  // NaN for a blank cell
  std::vector<float> judged_values;  // one for each of `entries`, and 0 for a blank cell
  std::optional<RowBuffer> paired_columns, paired_rows;
  Entries entries;
  Entries transposed;  // one row for each of used_columns
  std::vector<int32_t> used_columns;

 private:
  // Both return whether the row has any value.
  bool add_dense_row(const RawView& view, int64_t row, float* out);
  bool add_sparse_row(const RawView& view, int64_t row, Dropout dropout);

  const ViewScaling& scaling_;
  const KernelTable& kernels_;
  const bool is_judged_, maps_ramps_;
  std::vector<double> expanded_;  // one raw row
  std::vector<int32_t> place_;    // of each column in used_columns, or -1
};

using Batch = std::vector<ViewBatch>;

Batch make_batch(const std::vector<ViewScaling>& scaling, int64_t capacity,
                 const KernelTable& kernels, bool is_judged = false);

}  // namespace viewfuse::network
