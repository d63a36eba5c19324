// Boosted trees, which read the views' raw values.
#pragma once

#include <vector>

#include "network/batch.h"

namespace viewfuse::network {

// The fields of viewfuse._members.trees.Trees, which explains them.
struct TreeArrays {
  int64_t first_view = 0, end_view = 0;
  std::vector<float> offsets;
  std::vector<int32_t> parents, outputs, columns;
  std::vector<double> thresholds;
  std::vector<int8_t> blank_sides;
  std::vector<float> steps;
};

class Trees {
 public:
  // Throws std::invalid_argument if the arrays do not fit each other, the views or the outputs.
  Trees(const TreeArrays& arrays, const std::vector<ViewScaling>& views, int64_t outputs);

  // Writes the (rows, outputs) scores of so many rows from `first`.
  void write_scores(const RawViews& raw, int64_t first, int64_t rows, float* scores) const;

 private:
  // A column as some forks read it. A blank is infinite, or NaN if it takes neither branch.
  struct Cell {
    int64_t view, column, among_all;
    double blank;
  };
  struct Fork {
    double threshold;
    int32_t cell, parent;  // the parent's place in the ring of branches
    float steps[2];
  };

  template <int kPairs>
  void write_in_groups(const RawViews& raw, int64_t first, int64_t rows, float* scores) const;

  std::vector<float> offsets_;
  std::vector<Cell> cells_;
  std::vector<Fork> forks_;   // output after output
  std::vector<size_t> ends_;  // of each output's forks
  // A parent is never far back, so a ring of this many branches keeps all that are still needed.
  // One more place, after them, leads to the roots.
  size_t ring_ = 2;
};

}  // namespace viewfuse::network
