#include "network/check.h"

#include <cmath>
#include <utility>

namespace viewfuse::network {
namespace {

constexpr float kLeastFamiliarity = 1e-30f;
constexpr size_t kColumnsPerSpared = 3, kMostSpared = 3;
constexpr int kFillingSteps = 4;
constexpr float kSolved = 1e-8f;  // a squared residual that is only round-off

Weights axes_of(const CheckArrays& arrays, const ViewScaling& view) {
  const size_t width = view.width();
  require(arrays.centre.size() == width && !arrays.axes.empty() && arrays.axes.size() % width == 0,
          "A check does not fit its view.");
  return {arrays.axes.data(), view.width(), int64_t(arrays.axes.size() / width),
          view.is_sparse ? Weights::Layout::kRowByRow : Weights::Layout::kPanelsOfOutputs};
}

}  // namespace

Measures::Measures(int64_t capacity, int64_t width, int64_t rank)
    : distance(capacity),
      is_too_near(capacity),
      coordinates(capacity, rank),
      centred(capacity, width),
      pull(capacity, width),
      work(4, std::max(width, rank)) {}

ViewCheck::ViewCheck(const CheckArrays& arrays, const ViewScaling& view, const KernelTable& kernels)
    : kernels_(&kernels),
      axes_(axes_of(arrays, view)),
      centre_(whole_panels(view.width())),
      variance_(whole_panels(view.width())),
      radii_(arrays.radii),
      precision_(arrays.precision),
      steepness_(arrays.steepness),
      least_distance_(arrays.least_distance),
      least_live_cells_(arrays.least_live_cells),
      is_robust_(arrays.is_robust),
      coordinates_of_zeros_(whole_panels(rank())) {
  const int64_t width = view.width();
  std::vector<float> transposed(view.is_sparse ? 0 : arrays.axes.size());
  for (int64_t j = 0; j < width; ++j) {
    const float centre = centre_.data()[j] = arrays.centre[j];
    length_of_zeros_ += double(centre) * centre;
    float diagonal = precision_;
    for (int64_t r = 0; r < rank(); ++r) {
      const float entry = arrays.axes[j * rank() + r];
      coordinates_of_zeros_.data()[r] -= centre * entry;
      diagonal -= entry * entry;
      if (!view.is_sparse) transposed[r * width + j] = entry;
    }
    // A flag that is far from both of its values is a fault by itself, so it is never left out.
    variance_.data()[j] = diagonal > 0 && !view.is_sparse && view.is_graded(j) ? 1 / diagonal : 0;
  }
  if (view.is_sparse) return;
  transposed_axes_.emplace(transposed.data(), rank(), width, Weights::Layout::kPanelsOfOutputs);
  for (int32_t j = 0; j < width && is_robust_ && view.has_ramps(); ++j) {
    if (view.is_graded(j)) ranked_columns_.push_back(j);
  }
  if (ranked_columns_.size() < 2 * kColumnsPerSpared) ranked_columns_.clear();
  if (arrays.idle.empty()) return;
  require(int64_t(arrays.idle.size()) == width, "A check does not fit its view.");
  std::copy_n(arrays.idle.begin(), width, idle_.emplace(whole_panels(width)).data());
}

void ViewCheck::measure(const ViewBatch& view, int64_t rows, Measures& out) const {
  std::fill_n(out.is_too_near.begin(), rows, least_distance_ > 0);
  view.is_sparse() ? measure_sparse(view, rows, out) : measure_dense(view, rows, out);
  for (int64_t i = 0; i < rows; ++i) {
    float& distance = out.distance[i];
    if (is_robust_ && !view.is_sparse()) {
      distance = kernels_->sum_without_worst(out.centred[i], out.pull[i], variance_.data(),
                                             precision_, panels_for(axes_.inputs()));
    } else {
      float* along = out.coordinates[i];
      distance =
          precision_ * distance - kernels_->subtract(along, nullptr, panels_for(rank()), along);
    }
    if (!out.is_too_near[i] || distance < least_distance_) continue;
    const auto from_idle = [&] {
      return kernels_->subtract(view.judged[i], idle_->data(), panels_for(axes_.inputs()),
                                out.work[0]);
    };
    out.is_too_near[i] = idle_ && precision_ * from_idle() < least_distance_;
  }
}

// To leave a cell out of a sparse row is to make it 0.
void ViewCheck::measure_sparse(const ViewBatch& view, int64_t rows, Measures& out) const {
  SparseRows entries = view.entries;
  std::vector<float> values = is_robust_ ? view.judged_values : view.entries.values;
  const auto is_smaller = [](float a, float b) { return std::abs(a) < std::abs(b); };
  for (int64_t i = 0; i < rows; ++i) {
    const int64_t first = entries.starts[i], end = entries.starts[i + 1];
    if (is_robust_ && first < end) {
      *std::max_element(values.begin() + first, values.begin() + end, is_smaller) = 0;
    }
    double length = length_of_zeros_;
    for (int64_t entry = first; entry < end; ++entry) {
      const double x = values[entry];
      length += x * (x - 2 * centre_.data()[entries.columns[entry]]);
    }
    out.distance[i] = float(length);
  }
  entries.values = values.data();
  kernels_->multiply_sparse(entries, axes_.panels(), {coordinates_of_zeros_.data(), 0},
                            out.coordinates);
}

void ViewCheck::measure_dense(const ViewBatch& view, int64_t rows, Measures& out) const {
  const RowBuffer& features = is_robust_ ? view.judged : view.dense;
  for (int64_t i = 0; i < rows; ++i) {
    out.distance[i] =
        kernels_->subtract(features[i], centre_.data(), panels_for(axes_.inputs()), out.centred[i]);
    if (!ranked_columns_.empty()) spare_a_few(view.judged[i], view.dense[i], out.centred[i]);
    if (!std::isnan(out.distance[i])) continue;
    out.is_too_near[i] = false;
    fill_blanks(out.centred[i], out.work);
  }
  kernels_->multiply(out.centred, rows, axes_.panels(), {}, out.coordinates);
  if (is_robust_)
    kernels_->multiply(out.coordinates, rows, transposed_axes_->panels(), {}, out.pull);
}

// A few markers may leave the training range together. So the largest excesses, of one column in
// three and of three at most, count only as much as the next largest.
void ViewCheck::spare_a_few(const float* judged, const float* scores, float* centred) const {
  const size_t spared = std::min(ranked_columns_.size() / kColumnsPerSpared, kMostSpared);
  std::pair<float, int32_t> largest[kMostSpared + 1] = {};
  for (const int32_t j : ranked_columns_) {
    if (!(std::abs(judged[j] - scores[j]) > largest[spared].first)) continue;
    largest[spared] = {std::abs(judged[j] - scores[j]), j};
    for (size_t k = spared; k > 0 && largest[k].first > largest[k - 1].first; --k) {
      std::swap(largest[k], largest[k - 1]);
    }
  }
  for (size_t k = 0; k < spared; ++k) {
    const auto [size, j] = largest[k];
    if (size > 0) centred[j] -= std::copysign(size - largest[spared].first, judged[j] - scores[j]);
  }
}

// Gives the blank cells the values that make the distance least, by conjugate gradients. What is
// left is the distance of the other cells alone.
void ViewCheck::fill_blanks(float* x, const RowBuffer& work) const {
  float *residual = work[0], *direction = work[1], *product = work[2], *along = work[3];
  std::vector<int64_t> blanks;
  for (int64_t j = 0; j < axes_.inputs(); ++j) {
    direction[j] = 0;
    if (std::isnan(x[j])) blanks.push_back(j), x[j] = 0;
  }
  const auto multiply_by_p = [&](float* values) {
    kernels_->multiply({values, 0}, 1, axes_.panels(), {}, {along, 0});
    kernels_->multiply({along, 0}, 1, transposed_axes_->panels(), {}, {product, 0});
    for (const int64_t j : blanks) product[j] = precision_ * values[j] - product[j];
  };
  const auto dot = [&](const float* a, const float* b) {
    float sum = 0;
    for (const int64_t j : blanks) sum += a[j] * b[j];
    return sum;
  };
  multiply_by_p(x);
  for (const int64_t j : blanks) direction[j] = residual[j] = -product[j];
  float left = dot(residual, residual);
  for (int step = 0; step < kFillingSteps && left > kSolved; ++step) {
    multiply_by_p(direction);
    const float length = left / std::max(dot(direction, product), 1e-30f);
    for (const int64_t j : blanks)
      x[j] += length * direction[j], residual[j] -= length * product[j];
    const float before = std::exchange(left, dot(residual, residual));
    for (const int64_t j : blanks) direction[j] = residual[j] + left / before * direction[j];
  }
}

float ViewCheck::familiarity(float distance, int64_t named_class) const {
  const float ratio = distance / radii_[named_class];
  // A distance that overflowed is NaN.
  return ratio <= 1 ? 1 : std::fmax(std::pow(ratio, -steepness_), kLeastFamiliarity);
}

}  // namespace viewfuse::network
