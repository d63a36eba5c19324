// The evidential operators on the CPU. docs/trusted-method.md has the formulas.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "evidential/threads.h"

namespace viewfuse::evidential {

inline constexpr int kMaxViews = 32;
inline constexpr double kTargetSumTolerance = 0.01;  // leaves room for bfloat16's rounding

// "Real" below is double for float64 storage and float for the rest.
enum class Storage { kFloat32, kFloat64, kFloat16, kBfloat16 };
enum class Activation { kNone, kRelu, kSoftplus, kExp };
enum class Fusion { kSum, kMean, kDempster };
enum class Loss { kMse, kDigamma, kLog };
enum class Consistency { kEntropy, kConflict };

// Evidence or logits of shape (N, V, K). Strides count elements; classes are adjacent.
struct Batch {
  const void* data = nullptr;
  Storage storage = Storage::kFloat32;
  int64_t rows = 0, views = 0, classes = 0;
  int64_t row_stride = 0, view_stride = 0;
  const uint8_t* mask = nullptr;  // (N, V), non-zero where a view is present; null for all
  Activation activation = Activation::kNone;
  Fusion fusion = Fusion::kSum;
};

// One Real per row: data[row * stride], or `constant` without data.
struct RowValues {
  const void* data = nullptr;
  int64_t stride = 0;
  double constant = 0;
};

enum Weight { kConsistencyWeight, kViewLossWeight, kKlWeight, kWeightCount };

// Outputs are contiguous, and a null one is not computed. A row's results are NaN if it has a
// negative weight, or a soft target that is not probabilities.
struct LossJob {
  Batch batch;
  // At most one of these. Without either, only the consistency term is left.
  const int64_t* target = nullptr;    // (N)
  const void* soft_target = nullptr;  // (N, K) Real
  int64_t ignore_index = -100;
  Loss loss = Loss::kMse;
  Consistency consistency = Consistency::kEntropy;
  bool average_opinions = false;
  RowValues weights[kWeightCount];
  RowValues view_weight;     // V adjacent values per row, or no data: see Tile::weigh_views
  RowValues upstream;        // multiplies each row's `gradient`
  void* losses = nullptr;    // (N) Real
  void* gradient = nullptr;  // (N, V, K), stored like the input
  // (N, kWeightCount) Real: a row's loss by its weights. `view_weight` adds V columns.
  void* weight_gradient = nullptr;
};

struct LossTotal {
  double sum = 0;
  int64_t count = 0;  // rows that are not ignored
};

// Shapes: (N, K), (N, K), (N), (N, V, K), (N, V), (N, V, V).
enum Field { kEvidence, kBelief, kUncertainty, kViewBelief, kViewUncertainty, kPairs, kFieldCount };

// Without `gradient` the non-null fields are written. With it they are read, as upstream gradients.
struct OpinionJob {
  Batch batch;
  void* fields[kFieldCount] = {};  // contiguous Real
  void* gradient = nullptr;        // (N, V, K), stored like the input
};

// The builds that this processor can run, fastest first.
const std::vector<std::string>& instruction_sets();

// Results do not depend on `threads`. Both throw std::invalid_argument for bad input.
LossTotal compute_loss(LossJob job, const std::string& instruction_set, Threads threads);
void compute_opinion(const OpinionJob& job, const std::string& instruction_set, Threads threads);

}  // namespace viewfuse::evidential
