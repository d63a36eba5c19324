#include "network/trees.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace viewfuse::network {
namespace {

constexpr const char* kUnsound = "The trees do not fit the model.";

// Two rows. Float cannot hold every raw value, and all processors have vectors of this size.
using Pair = double __attribute__((vector_size(16)));
using Mask = decltype(Pair{} < Pair{});

}  // namespace

Trees::Trees(const TreeArrays& arrays, const std::vector<ViewScaling>& views, int64_t outputs)
    : offsets_(arrays.offsets), forks_(arrays.parents.size()), ends_(outputs) {
  const size_t count = forks_.size();
  require(int64_t(offsets_.size()) == outputs && arrays.outputs.size() == count &&
              arrays.columns.size() == count && arrays.thresholds.size() == count &&
              arrays.blank_sides.size() == count && arrays.steps.size() == 2 * count,
          kUnsound);
  require(0 <= arrays.first_view && arrays.first_view < arrays.end_view &&
              arrays.end_view <= int64_t(views.size()),
          kUnsound);
  std::vector<int64_t> keys(count), places(count);
  for (size_t f = 0; f < count; ++f) {
    const int64_t output = arrays.outputs[f], parent = arrays.parents[f];
    require(0 <= output && output < outputs && arrays.columns[f] >= 0 &&
                std::abs(arrays.blank_sides[f]) <= 1 && -1 <= parent && parent < 2 * int64_t(f) &&
                (parent < 0 || arrays.outputs[parent / 2] == output),
            kUnsound);
    keys[f] = 3 * int64_t(arrays.columns[f]) + arrays.blank_sides[f] + 1;
    places[f] = int64_t(ends_[output]++);
    while (parent >= 0 && int64_t(ring_) <= 2 * (places[f] - places[parent / 2])) ring_ *= 2;
  }
  std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());

  std::vector<int64_t> used = keys;
  std::sort(used.begin(), used.end());
  used.erase(std::unique(used.begin(), used.end()), used.end());
  for (const int64_t key : used) {
    constexpr double kBlanks[] = {-INFINITY, NAN, INFINITY};
    int64_t view = 0, column = key / 3;
    while (view < arrays.end_view && column >= views[view].width()) column -= views[view++].width();
    require(arrays.first_view <= view && view < arrays.end_view, kUnsound);
    cells_.push_back({view, column, key / 3, kBlanks[key % 3]});
  }
  for (size_t f = 0; f < count; ++f) {
    const int32_t output = arrays.outputs[f], parent = arrays.parents[f];
    places[f] += output ? int64_t(ends_[output - 1]) : 0;
    forks_[places[f]] = {
        arrays.thresholds[f],
        int32_t(std::lower_bound(used.begin(), used.end(), keys[f]) - used.begin()),
        int32_t(parent < 0 ? ring_ : (2 * places[parent / 2] + parent % 2) % ring_),
        {arrays.steps[2 * f], arrays.steps[2 * f + 1]}};
  }
}

void Trees::write_scores(const RawViews& raw, int64_t first, int64_t rows, float* scores) const {
  rows > 4 ? write_in_groups<4>(raw, first, rows, scores)
           : write_in_groups<1>(raw, first, rows, scores);
}

// Every row meets every fork. A walk down each tree would have to wait for each step.
template <int kPairs>
void Trees::write_in_groups(const RawViews& raw, int64_t first, int64_t rows, float* scores) const {
  std::vector<Pair> values(cells_.size() * kPairs);
  std::vector<Mask> branches((ring_ + 1) * kPairs, ~Mask{});
  const Fork* forks = forks_.data();
  const Pair* cells = values.data();
  Mask* taken = branches.data();
  const size_t outputs = ends_.size(), last = ring_ - 1;
  for (int64_t start = 0; start < rows; start += 2 * kPairs) {
    const int64_t count = std::min<int64_t>(2 * kPairs, rows - start);
    for (size_t c = 0; c < cells_.size(); ++c) {
      const Cell& cell = cells_[c];
      const bool is_unknown = raw.unknown && raw.unknown[cell.among_all];
      for (int64_t i = 0; i < count; ++i) {
        const double x = read_cell(raw.views[cell.view], first + start + i, cell.column);
        values[c * kPairs + i / 2][i % 2] = is_unknown ? NAN : std::isnan(x) ? cell.blank : x;
      }
    }
    for (size_t output = 0, f = 0; output < outputs; ++output) {
      Pair sums[kPairs] = {};
      for (const size_t end = ends_[output]; f < end; ++f) {
        const Fork fork = forks[f];
        const Pair threshold{fork.threshold, fork.threshold};
        const Mask lower = Mask(Pair{fork.steps[0], fork.steps[0]});
        const Mask upper = Mask(Pair{fork.steps[1], fork.steps[1]});
        Mask* own = taken + (2 * f & last) * kPairs;
        for (int p = 0; p < kPairs; ++p) {
          const Pair x = cells[fork.cell * kPairs + p];
          const Mask is_reached = taken[fork.parent * kPairs + p];
          const Mask under = is_reached & (x <= threshold), over = is_reached & (x > threshold);
          own[p] = under, own[kPairs + p] = over;
          sums[p] += Pair((under & lower) | (over & upper));
        }
      }
      for (int64_t i = 0; i < count; ++i) {
        scores[(start + i) * outputs + output] = offsets_[output] + float(sums[i / 2][i % 2]);
      }
    }
  }
}

}  // namespace viewfuse::network
