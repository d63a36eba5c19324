// How far a view lies from its training data, and how much of its evidence that leaves.
#pragma once

#include <vector>

#include "network/batch.h"

namespace viewfuse::network {

// With x = features - centre, the distance is precision * |x|^2 - |x axes|^2.
struct DiscountArrays {
  int64_t width, rank, classes;
  const float* centre;  // (width)
  const float* axes;    // row-major (width, rank)
  const float* radii;   // (classes)
  float precision, steepness;
  float least_distance = 0, least_live_cells = 0;  // a view with less of either is stuck
};

class Discount {
 public:
  Discount(const DiscountArrays& arrays, bool is_sparse, const KernelTable& kernels);

  // `centred` has room for the view's dense rows, and `scores` for `rank` columns.
  void measure(const ViewBatch& view, int64_t rows, const RowBuffer& centred,
               const RowBuffer& scores, float* distances, int64_t stride) const;

  // max(1, distance / radius) ^ -steepness, with the radius of the class that the view names.
  // It is never 0, which stands for a view that is missing or stuck.
  float factor(float distance, int64_t named_class) const;

  template <class CountLiveCells>
  bool is_stuck(float distance, CountLiveCells count_live_cells) const {
    return (least_distance_ > 0 && distance < least_distance_) ||
           (least_live_cells_ > 0 && count_live_cells() < least_live_cells_);
  }

  int64_t rank() const { return axes_.outputs(); }

 private:
  const KernelTable* kernels_;
  Floats centre_;
  Weights axes_;
  std::vector<float> radii_;
  float precision_, steepness_, least_distance_, least_live_cells_;
  // A sparse row is never centred. Its sums start from those of a row of zeros.
  Floats scores_of_zeros_;
  double length_of_zeros_ = 0;
};

}  // namespace viewfuse::network
