#include "linalg/svt.h"

#include <algorithm>
#include <cmath>

namespace viewfuse::linalg {
namespace {

// A Gram matrix squares the condition number. Its route errs by about 2e-17 s_max / threshold,
// relative to s_max, so it serves only thresholds above this share of s_max.
constexpr double kSmallestGramThreshold = 1e-4;

// Outside 1 / kGramRange ... kGramRange, squares of the entries may overflow or lose digits.
constexpr double kGramRange = 1e250;

double shrink(double value, double threshold, double cap) {
  return std::min(std::max(value - threshold, 0.0), cap);
}

}  // namespace

double Svt::operator()(MatrixRef a, double threshold, double cap, MatrixSpan out) {
  if (threshold > 0 && decompose_gram(a.rows <= a.cols ? a : a.t(), threshold))
    return shrink_by_gram(a, threshold, cap, out);
  return shrink_by_svd(a, threshold, cap, out);
}

double Svt::filter(const Matrix& gram, double threshold, double cap, Matrix& out) {
  vectors_ = gram;
  find_values();
  const double nuclear_norm = shrink_vectors(threshold, cap);
  multiply(blas_, kept_vectors().t(), left_, out.reshape(gram.rows(), gram.rows()));
  return nuclear_norm;
}

// Finds the singular values and the shorter singular vectors, unless that would be inaccurate.
bool Svt::decompose_gram(MatrixRef wide, double threshold) {
  const Index order = wide.rows;
  gram(blas_, wide, vectors_.reshape(order, order));
  const double trace = sum(order, [&](Index k) { return vectors_(k, k); });
  if (!(trace > 1 / kGramRange && trace < kGramRange)) return false;
  find_values();
  return threshold >= kSmallestGramThreshold * values_.back();
}

// From the Gram matrix in vectors_ to its eigenvectors, U', and the roots of its eigenvalues.
void Svt::find_values() {
  values_.resize(vectors_.rows());
  eigh(blas_, vectors_, values_.data());
  for (double& value : values_) value = std::sqrt(std::max(value, 0.0));
}

// left_ = diag(f / s) U', over the singular values s that survive as f. Returns the sum of f.
double Svt::shrink_vectors(double threshold, double cap) {
  const Index order = vectors_.rows();
  const Index first = std::lower_bound(values_.begin(), values_.end(), threshold) - values_.begin();
  left_.reshape(order - first, order);
  double nuclear_norm = 0;
  for (Index k = first; k < order; ++k) {
    const double shrunk = shrink(values_[k], threshold, cap);
    const double share = values_[k] > 0 ? shrunk / values_[k] : 1;
    nuclear_norm += shrunk;
    for (Index col = 0; col < order; ++col) left_(k - first, col) = vectors_(k, col) * share;
  }
  return nuclear_norm;
}

MatrixRef Svt::kept_vectors() const {
  const Index order = vectors_.rows(), kept = left_.rows();
  return MatrixRef(vectors_).block(order - kept, 0, kept, order);
}

// For a wide matrix, out = U diag(f / s) U' a.
double Svt::shrink_by_gram(MatrixRef a, double threshold, double cap, MatrixSpan out) {
  const double nuclear_norm = shrink_vectors(threshold, cap);
  const MatrixRef basis = kept_vectors(), scaled = left_;
  const Index order = basis.cols, kept = basis.rows;
  const bool wide = a.rows <= a.cols;
  if (2 * kept > order) {  // one product with a square filter is then cheaper than two thin ones
    multiply(blas_, basis.t(), scaled, right_.reshape(order, order));
    wide ? multiply(blas_, right_, a, out) : multiply(blas_, a, right_, out);
  } else if (wide) {
    multiply(blas_, scaled, a, right_.reshape(kept, a.cols));
    multiply(blas_, basis.t(), right_, out);
  } else {
    multiply(blas_, a, scaled.t(), right_.reshape(a.rows, kept));
    multiply(blas_, right_, basis, out);
  }
  return nuclear_norm;
}

double Svt::shrink_by_svd(MatrixRef a, double threshold, double cap, MatrixSpan out) {
  svd(blas_, a, left_, values_, right_);
  double nuclear_norm = 0;
  for (Index k = 0; k < right_.rows(); ++k) {
    const double shrunk = shrink(values_[k], threshold, cap);
    nuclear_norm += shrunk;
    for (Index col = 0; col < right_.cols(); ++col) right_(k, col) *= shrunk;
  }
  multiply(blas_, left_, right_, out);
  return nuclear_norm;
}

}  // namespace viewfuse::linalg
