// What each build of simd/ offers to the rest of the engine, which is compiled only once.
//
// These types have no member functions: the linker could pick the copy of a wider instruction set.
#pragma once

#include <cstdint>

namespace viewfuse::network {

// Columns come in panels of one cache line. A matrix's last panel is filled with zeros.
inline constexpr int64_t kPanel = 16;

// Row i starts at data + i * stride. A stride of 0 repeats one row.
struct Rows {
  float* data = nullptr;
  int64_t stride = 0;
};

// Entry (i, j) is data[i * row_stride + j / kPanel * panel_stride + j % kPanel].
struct Panels {
  float* data;
  int64_t rows, panels, row_stride, panel_stride;
};

// Row i holds the entries from starts[i] to starts[i + 1].
struct SparseRows {
  int64_t rows;
  const int64_t* starts;
  const int32_t* columns;
  const float* values;
};

// One step of Adam: weight -= rate * mean / (sqrt(square) + epsilon), with the corrections for
// bias folded into `rate` and `epsilon`. `penalty` times the weight joins its gradient first.
struct AdamStep {
  float rate, epsilon, penalty;
};
inline constexpr double kBeta1 = 0.9, kBeta2 = 0.999;

// Weights with Adam's two moments, which are laid out as the weights are.
struct Trainable {
  Panels weights;
  float *mean, *square;
  Panels pairs;  // the weights' rows in pairs, for Bfloat16Kernels alone
};

// Column j of row i is dropped if noise[draws[i] + j] < rate. A null `noise` drops nothing.
struct Dropout {
  const float* noise = nullptr;
  const int64_t* draws = nullptr;
  float rate = 0;
};

// A hidden layer's values for a batch.
struct Hidden {
  int64_t rows, units;
  Rows sums;                 // the products, and then what the layer norm makes of them
  Rows active;               // after ReLU and dropout
  float* inverse_deviation;  // of each row; null without a layer norm
};

// A feature becomes (raw - offset) * factor, or `fill` if it is NaN.
struct ColumnScaling {
  int64_t width;
  const double *offset, *factor;
  const float* fill;
  bool is_identity;  // all offsets are 0, and all factors 1
};
// The second stage of scaling, which maps a column through its knots. For each panel of columns,
// `data` holds these lines of kPanel floats, and then a slope and a knot for each ramp.
struct Ramps {
  enum Line { kFill, kIsGraded, kLowTail, kHighTail, kFirstScore, kFirstKnot, kFixedLines };
  const float* data;
  int64_t count, panels;  // without ramps, a value stays as it is
};
// The checks see a value that lies e scores beyond the training range as sqrt(1 + 2 e) - 1 beyond.
inline constexpr float kLargestExcess = 2e3f;
// Of the worst column's share of a distance, this much is taken out. The rest outweighs the
// round-off of an enormous value, which only a scaling without ranks lets through.
inline constexpr float kWorstTakenOut = 1 - 1e-5f;
// Far beyond any sane input, and far below where a sum of squares overflows.
inline constexpr double kLargestFeature = 1e12;
// A raw value times its factor is 0, but for round-off, if it is no larger than this.
inline constexpr double kDeadCell = 1e-5;

// Each output row of a product has the same bits, whatever rows come with it.
struct KernelTable {
  // out = start + a w. Without data, `start` is zero. It may be `out`.
  void (*multiply)(Rows a, int64_t rows, Panels w, Rows start, Rows out);
  // out = start + a w^T
  void (*multiply_transposed)(Rows a, int64_t rows, Panels w, Rows start, Rows out);
  void (*multiply_sparse)(SparseRows a, Panels w, Rows start, Rows out);
  // Takes a step along the gradient a^T b, which is never stored.
  void (*descend)(Rows a, Rows b, int64_t rows, Trainable w, AdamStep step);
  // The same for the listed rows of w alone. `transposed` holds those rows of a^T.
  void (*descend_sparse)(SparseRows transposed, const int32_t* listed, Rows b, Trainable w,
                         AdamStep step);

  // Layer norm, ReLU and dropout.
  void (*activate)(Hidden layer, Dropout dropout);
  // Replaces `sums` with the loss's gradient by them, given its gradient by `active`.
  void (*backpropagate)(Hidden layer, float dropout_rate, Rows by_active);

  // These two return how many of the raw values are NaN.
  int64_t (*scale_floats)(const float* raw, ColumnScaling scaling, float* out);
  int64_t (*scale_doubles)(const double* raw, ColumnScaling scaling, float* out);
  // Replaces each value with its score, or with the fill if it is NaN. `judged`, if it has data,
  // gets what the checks read: NaN, or the score of a graded column, plus any excess.
  void (*map_ramps)(Rows values, int64_t rows, Ramps ramps, Rows judged);
  // See ViewBatch::count_live_cells.
  int64_t (*count_live_floats)(const float* raw, const double* factor, int64_t width);
  int64_t (*count_live_doubles)(const double* raw, const double* factor, int64_t width);
  void (*drop_features)(Rows features, int64_t rows, int64_t width, Dropout dropout);
  // Writes row - centre over whole panels, and returns its squared length. A null centre is 0.
  float (*subtract)(const float* row, const float* centre, int64_t panels, float* out);
  // With g = precision * x - pull: the dot product of x and g, less the largest g^2 * variance.
  float (*sum_without_worst)(const float* x, const float* pull, const float* variance,
                             float precision, int64_t panels);

  // Element by element, in place. exp takes values up to 80, and log positive normal ones.
  void (*exp)(float* values, int64_t count);
  void (*log)(float* values, int64_t count);
  void (*log1p)(float* values, int64_t count);
};

// Products of bfloat16 numbers, which are summed in float32. One instruction takes two terms of
// each sum, so both factors come in pairs along the sum, each pair in the place of one float.
// AMX works on squares of kPanel x kPanel pairs, so every matrix needs room for whole squares.
struct Bfloat16Kernels {
  const char* name;
  // Round whole panels to pairs of neighbouring columns, or of rows. Zeros fill the last square.
  void (*pair_columns)(Rows from, int64_t rows, int64_t panels, Rows out);
  void (*pair_rows)(Rows from, int64_t rows, int64_t panels, Rows out);
  // Null unless `descend` takes its `a` in this form.
  void (*pair_rows_and_transpose)(Rows from, int64_t rows, int64_t panels, Rows out);
  // As in KernelTable, with the columns of `a` and the rows of w in pairs.
  void (*multiply)(Rows a, int64_t rows, Panels w, Rows start, Rows out);
  // As in KernelTable, with the rows of `a` and b in pairs. It also rounds the new weights.
  void (*descend)(Rows a, Rows b, int64_t row_pairs, Trainable w, AdamStep step);
};

extern const KernelTable portable_kernels, avx2_kernels, avx512_kernels;
extern const Bfloat16Kernels bfloat16_kernels, amx_kernels;

}  // namespace viewfuse::network
