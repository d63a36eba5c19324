// How far a view lies from its training data, and how much of its weight that leaves.
// python/viewfuse/reference/fusion.py has the formulas, written plainly.
#pragma once

#include <vector>

#include "network/batch.h"

namespace viewfuse::network {

// With x = features - centre, the distance is x P x, where P = precision * I - axes axes^T.
struct CheckArrays {
  std::vector<float> centre;  // (width)
  std::vector<float> axes;    // row-major (width, rank)
  std::vector<float> radii;   // (classes)
  float precision, steepness;
  float least_distance = 0, least_live_cells = 0;  // a view with less of either is stuck
  // Whether the distance leaves out the blank cells and the worst column.
  bool is_robust = false;
  // The features of the raw training mean, if they differ from the centre: (width), or empty.
  std::vector<float> idle = {};
};

// One view's distances, for a block of rows.
struct Measures {
  Measures(int64_t capacity, int64_t width, int64_t rank);

  std::vector<float> distance;
  std::vector<uint8_t> is_too_near;  // to the centre or the raw mean, with no cell blank
  RowBuffer coordinates;             // x axes
  RowBuffer centred, pull, work;     // for `measure` alone
};

class ViewCheck {
 public:
  // Throws std::invalid_argument if the arrays do not fit the view.
  ViewCheck(const CheckArrays& arrays, const ViewScaling& view, const KernelTable& kernels);

  // The view must have been gathered as judged.
  void measure(const ViewBatch& view, int64_t rows, Measures& out) const;

  // max(1, distance / radius) ^ -steepness, with the radius of the class that the view names.
  // It is never 0, which stands for a view that is missing or stuck.
  float familiarity(float distance, int64_t named_class) const;

  template <class CountLiveCells>
  bool is_stuck(const Measures& measures, int64_t i, CountLiveCells count_live_cells) const {
    return measures.is_too_near[i] ||
           (least_live_cells_ > 0 && count_live_cells() < least_live_cells_);
  }

  int64_t rank() const { return axes_.outputs(); }
  int64_t classes() const { return int64_t(radii_.size()); }

 private:
  void measure_sparse(const ViewBatch& view, int64_t rows, Measures& out) const;
  void measure_dense(const ViewBatch& view, int64_t rows, Measures& out) const;
  void spare_a_few(const float* judged, const float* scores, float* centred) const;
  void fill_blanks(float* centred, const RowBuffer& work) const;

  const KernelTable* kernels_;
  Weights axes_;
  std::optional<Weights> transposed_axes_;
  Floats centre_;
  std::optional<Floats> idle_;
  Floats variance_;                      // of each column, given the others: 1 over P's diagonal
  std::vector<int32_t> ranked_columns_;  // the graded ones, if there are enough to spare a few
  std::vector<float> radii_;
  float precision_, steepness_, least_distance_, least_live_cells_;
  bool is_robust_;
  // A sparse row is never centred. Its sums start from those of a row of zeros.
  Floats coordinates_of_zeros_;
  double length_of_zeros_ = 0;
};

}  // namespace viewfuse::network
