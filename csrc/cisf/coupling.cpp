#include "cisf/coupling.h"

#include <algorithm>
#include <utility>

namespace viewfuse::cisf {

Coupling::Coupling(const linalg::Blas& blas, const Problem& problem, std::vector<Family*> families)
    : blas_(blas), problem_(problem), families_(std::move(families)) {
  for (Family* family : families_) family->images.resize(problem.view_count());
  for (Index i = 0; i < problem.view_count(); ++i) refresh(i);
}

void Coupling::refresh(Index i) {
  if (by_samples()) carry(i, problem_.samples[i]);
}

void Coupling::visit(Index i, Index end) {
  if (by_samples()) return;
  for (Index j = 0; j < end; ++j)
    if (j != i) carry(j, cross(j, i));
}

void Coupling::add_back(Index i, const Matrix& image, Matrix& out) const {
  if (by_samples())
    multiply(blas_, image, problem_.samples[i].t(), out, 1, 1);
  else
    add_scaled(image, 1, out);
}

MatrixRef Coupling::cross(Index i, Index j) const {
  return i < j ? problem_.cross[j * (j - 1) / 2 + i] : cross(j, i).t();
}

// images[j] = maps[j] through, in every family.
void Coupling::carry(Index j, MatrixRef through) {
  Index rows = 0;
  stack_.clear();
  for (Family* family : families_) {
    const Matrix& map = family->maps[j];
    // Individual maps start at zero, and a large gamma takes common ones there.
    if (std::all_of(map.data(), map.data() + map.size(), [](double x) { return x == 0; })) {
      family->images[j].set_zero(map.rows(), through.cols);
    } else {
      stack_.push_back(family);
      rows += map.rows();
    }
  }
  if (stack_.empty()) return;

  double* maps = stacked_maps_.reshape(rows, problem_.views[j].target.cols()).data();
  for (Family* family : stack_)
    maps = std::copy_n(family->maps[j].data(), family->maps[j].size(), maps);
  multiply(blas_, stacked_maps_, through, stacked_images_.reshape(rows, through.cols));
  const double* images = stacked_images_.data();
  for (Family* family : stack_) {
    Matrix& image = family->images[j].reshape(family->maps[j].rows(), through.cols);
    std::copy_n(images, image.size(), image.data());
    images += image.size();
  }
}

}  // namespace viewfuse::cisf
