#include "cisf/coupling.h"

namespace viewfuse::cisf {

Coupling::Coupling(const linalg::Blas& blas, const Problem& problem,
                   const std::vector<Matrix>& maps)
    : blas_(blas), problem_(problem), maps_(maps), images_(maps.size()) {
  for (Index i = 0; i < problem.view_count(); ++i) refresh(i);
}

void Coupling::refresh(Index i) {
  if (!by_samples()) return;
  const MatrixRef samples = problem_.samples[i];
  multiply(blas_, maps_[i], samples, images_[i].reshape(maps_[i].rows(), samples.cols));
}

void Coupling::visit(Index i, Index end) {
  if (by_samples()) return;
  for (Index j = 0; j < end; ++j) {
    if (j == i) continue;
    multiply(blas_, maps_[j], cross(j, i), images_[j].reshape(maps_[i].rows(), maps_[i].cols()));
  }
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

}  // namespace viewfuse::cisf
