#include "cisf/coupling.h"

namespace viewfuse::cisf {

Coupling::Coupling(const linalg::Blas& blas, const Problem& problem, const std::vector<Map>& maps)
    : blas_(blas), problem_(problem), maps_(maps), images_(maps.size()) {
  for (Index i = 0; i < problem.view_count(); ++i) refresh(i);
}

void Coupling::refresh(Index i) {
  if (!problem_.labels) return;
  const View& view = problem_.views[i];
  const Matrix& fit = maps_[i].fit;
  if (!view.dual)
    multiply(blas_, fit, view.features->t(), in_own_rows_.reshape(fit.rows(), view.features->rows));
  place_columns(view.dual ? fit : in_own_rows_, view.rows, problem_.labels->cols, images_[i]);
}

void Coupling::visit(Index i, Index end) {
  if (problem_.labels) return;
  for (Index j = 0; j < end; ++j) {
    if (j == i) continue;
    images_[j].reshape(problem_.label_count(), problem_.views[i].order());
    multiply(blas_, maps_[j].fit, covariance(j, i), images_[j]);
  }
}

void Coupling::add_back(Index i, const Matrix& image, Matrix& source) const {
  if (!problem_.labels) return add_scaled(image, 1, source);
  const View& view = problem_.views[i];
  take_columns(image, view.rows, in_own_rows_);
  if (view.dual) return add_scaled(in_own_rows_, 1, source);
  multiply(blas_, in_own_rows_, *view.features, source, 1, 1);
}

// X_i X_j'
MatrixRef Coupling::covariance(Index i, Index j) const {
  if (i > j) return covariance(j, i).t();
  return problem_.covariance->block(problem_.start(i), problem_.start(j), problem_.views[i].order(),
                                    problem_.views[j].order());
}

void take_columns(MatrixRef a, const std::vector<Index>& columns, Matrix& out) {
  out.reshape(a.rows, static_cast<Index>(columns.size()));
  for (Index row = 0; row < out.rows(); ++row)
    for (Index k = 0; k < out.cols(); ++k) out(row, k) = a(row, columns[k]);
}

void place_columns(const Matrix& a, const std::vector<Index>& columns, Index width, Matrix& out) {
  out.set_zero(a.rows(), width);
  for (Index row = 0; row < a.rows(); ++row)
    for (Index k = 0; k < a.cols(); ++k) out(row, columns[k]) = a(row, k);
}

}  // namespace viewfuse::cisf
