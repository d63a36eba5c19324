// Boosted trees, which read the raw values of all views.
#pragma once

#include <vector>

#include "network/batch.h"

namespace viewfuse::network {

// A row moves from a root until its next node is the one that it is at, and adds that node's value
// to the tree's output. It also stops at a column that the input lacked.
struct TreeArrays {
  std::vector<int32_t> roots, outputs;  // of each tree
  std::vector<int32_t> columns;         // of each node, among the views side by side
  std::vector<double> thresholds;
  std::vector<int32_t> children;  // (nodes, 3): at or under the threshold, over it, and blank
  std::vector<float> values;
};

class Trees {
 public:
  // Throws std::invalid_argument if the arrays do not fit each other, the views or the outputs.
  Trees(const TreeArrays& arrays, const std::vector<ViewScaling>& views, int64_t outputs);

  // Adds to the scores of so many rows from `first`. Row i's start at scores + i * stride.
  void add_scores(const RawViews& raw, int64_t first, int64_t rows, float* scores,
                  int64_t stride) const;

 private:
  struct Cell {
    int64_t view, column, among_all;
  };
  struct Node {
    double threshold;
    int32_t cell, children[3];
    float value;
  };

  std::vector<int32_t> roots_, outputs_;
  std::vector<Cell> cells_;  // those that some node reads
  std::vector<Node> nodes_;
};

}  // namespace viewfuse::network
