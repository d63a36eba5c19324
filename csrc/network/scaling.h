// How a view's raw values become features: a linear map, and then perhaps ramps between knots.
#pragma once

#include <vector>

#include "network/kernel_table.h"

namespace viewfuse::network {

// Row-major arrays. Between two knots of a column, its score is linear, and beyond them constant.
struct Ranks {
  std::vector<float> knots, scores;  // (knots, width)
  std::vector<float> tails;          // (2, width): the slopes by which the checks measure an excess
  std::vector<float> is_graded;      // (width): 0 for a column of which they see only the excess
};

class ViewScaling {
 public:
  // Throws std::invalid_argument if the arrays do not fit each other.
  ViewScaling(std::vector<double> offset, std::vector<double> factor, std::vector<float> fill,
              bool is_sparse, const Ranks& ranks = {});

  int64_t width() const { return int64_t(offset.size()); }
  bool is_graded(int64_t column) const;  // in a dense view
  bool has_ramps() const { return ramp_count_ > 0; }
  Ramps ramps() const;  // of a dense view
  // In a sparse view, the ramps map a value's size and keep its sign.
  float score_of_entry(int64_t column, float scaled) const;

  std::vector<double> offset, factor;
  std::vector<float> fill;
  std::vector<float> blanks;  // all NaN: the fill of the linear map, if ramps follow it
  // Such a view is mostly zeros and has no offset, so a batch holds only its other entries.
  bool is_sparse;
  bool is_identity = true;  // of the linear map

 private:
  int64_t ramp_count_ = 0;
  std::vector<float> table_;  // as `Ramps` says; in a sparse view, one column at a time
};

}  // namespace viewfuse::network
