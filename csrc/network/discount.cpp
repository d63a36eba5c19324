#include "network/discount.h"

#include <cmath>

namespace viewfuse::network {

constexpr float kLeastFactor = 1e-30f;

Discount::Discount(const DiscountArrays& arrays, bool is_sparse, const KernelTable& kernels)
    : kernels_(&kernels),
      centre_(panels_for(arrays.width) * kPanel),
      axes_(arrays.axes, arrays.width, arrays.rank,
            is_sparse ? Weights::Layout::kRowByRow : Weights::Layout::kPanelsOfOutputs),
      radii_(arrays.radii, arrays.radii + arrays.classes),
      precision_(arrays.precision),
      steepness_(arrays.steepness),
      least_distance_(arrays.least_distance),
      least_live_cells_(arrays.least_live_cells),
      scores_of_zeros_(panels_for(arrays.rank) * kPanel) {
  std::copy_n(arrays.centre, arrays.width, centre_.data());
  for (int64_t j = 0; is_sparse && j < arrays.width; ++j) {
    length_of_zeros_ += double(arrays.centre[j]) * arrays.centre[j];
    for (int64_t r = 0; r < arrays.rank; ++r) {
      scores_of_zeros_.data()[r] -= arrays.centre[j] * arrays.axes[j * arrays.rank + r];
    }
  }
}

void Discount::measure(const ViewBatch& view, int64_t rows, const RowBuffer& centred,
                       const RowBuffer& scores, float* distances, int64_t stride) const {
  if (view.is_sparse()) {
    const Entries& entries = view.entries;
    for (int64_t i = 0; i < rows; ++i) {
      double length = length_of_zeros_;
      for (int64_t entry = entries.starts[i]; entry < entries.starts[i + 1]; ++entry) {
        const double x = entries.values[entry];
        length += x * (x - 2 * centre_.data()[entries.columns[entry]]);
      }
      distances[i * stride] = float(length);
    }
    kernels_->multiply_sparse(entries, axes_.panels(), {scores_of_zeros_.data(), 0}, scores);
  } else {
    const int64_t panels = panels_for(axes_.inputs());
    for (int64_t i = 0; i < rows; ++i) {
      distances[i * stride] = kernels_->subtract(view.dense[i], centre_.data(), panels, centred[i]);
    }
    kernels_->multiply(centred, rows, axes_.panels(), {}, scores);
  }
  for (int64_t i = 0; i < rows; ++i) {
    const float along_axes = kernels_->subtract(scores[i], nullptr, panels_for(rank()), scores[i]);
    distances[i * stride] = precision_ * distances[i * stride] - along_axes;
  }
}

float Discount::factor(float distance, int64_t named_class) const {
  const float ratio = distance / radii_[named_class];
  // A distance that overflowed is NaN.
  return ratio <= 1 ? 1 : std::fmax(std::pow(ratio, -steepness_), kLeastFactor);
}

}  // namespace viewfuse::network
