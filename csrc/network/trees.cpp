#include "network/trees.h"

#include <cmath>

namespace viewfuse::network {

Trees::Trees(const TreeArrays& arrays, const std::vector<ViewScaling>& views, int64_t outputs)
    : roots_(arrays.roots), outputs_(arrays.outputs) {
  constexpr const char* kUnsound = "The trees do not fit the model.";
  const size_t count = arrays.values.size();
  require(outputs_.size() == roots_.size() && arrays.columns.size() == count &&
              arrays.thresholds.size() == count && arrays.children.size() == 3 * count,
          kUnsound);
  for (size_t t = 0; t < roots_.size(); ++t) {
    require(size_t(roots_[t]) < count && 0 <= outputs_[t] && outputs_[t] < outputs, kUnsound);
  }
  std::vector<int32_t> used = arrays.columns;
  std::sort(used.begin(), used.end());
  used.erase(std::unique(used.begin(), used.end()), used.end());
  for (const int32_t among_all : used) {
    int64_t view = 0, column = among_all;
    while (view < int64_t(views.size()) && column >= views[view].width()) {
      column -= views[view++].width();
    }
    require(column >= 0 && view < int64_t(views.size()), kUnsound);
    cells_.push_back({view, column, among_all});
  }
  for (size_t n = 0; n < count; ++n) {
    const int32_t* next = &arrays.children[3 * n];
    // No step leads back, so every walk ends.
    for (int side = 0; side < 3; ++side) {
      require(n <= size_t(next[side]) && size_t(next[side]) < count, kUnsound);
    }
    const auto cell = std::lower_bound(used.begin(), used.end(), arrays.columns[n]) - used.begin();
    nodes_.push_back(
        {arrays.thresholds[n], int32_t(cell), {next[0], next[1], next[2]}, arrays.values[n]});
  }
}

void Trees::add_scores(const RawViews& raw, int64_t first, int64_t rows, float* scores,
                       int64_t stride) const {
  const size_t width = cells_.size();
  std::vector<double> values(rows * width);
  std::vector<uint8_t> is_unknown(width);
  for (size_t c = 0; c < width; ++c) {
    const Cell& cell = cells_[c];
    is_unknown[c] = raw.unknown && raw.unknown[cell.among_all];
    for (int64_t i = 0; i < rows; ++i) {
      values[i * width + c] = read_cell(raw.views[cell.view], first + i, cell.column);
    }
  }
  // Several walks advance together, so that none waits for its own loads or guesses a branch.
  constexpr int64_t kWalks = 8;
  const int64_t trees = int64_t(roots_.size());
  for (int64_t t = 0; t < trees; t += kWalks) {
    const int64_t count = std::min(kWalks, trees - t);
    for (int64_t i = 0; i < rows; ++i) {
      int32_t at[kWalks];
      for (int64_t w = 0; w < kWalks; ++w) at[w] = roots_[t + std::min(w, count - 1)];
      for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (int32_t& here : at) {
          const Node& node = nodes_[here];
          const double x = values[i * width + node.cell];
          const int32_t child = node.children[(x > node.threshold) + 2 * std::isnan(x)];
          const int32_t next = is_unknown[node.cell] ? here : child;
          has_moved |= next != here;
          here = next;
        }
      }
      for (int64_t w = 0; w < count; ++w)
        scores[i * stride + outputs_[t + w]] += nodes_[at[w]].value;
    }
  }
}

}  // namespace viewfuse::network
