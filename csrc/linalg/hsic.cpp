#include "linalg/hsic.h"

#include <algorithm>
#include <stdexcept>

namespace viewfuse::linalg {
namespace {

constexpr Index kBlockRows = 512;

// Hands out centred rows, a block at a time, so that a tall matrix is never copied whole.
class Centred {
 public:
  explicit Centred(MatrixRef source) : source_(source), mean_(source.cols) {
    // Averaging differences from the first row keeps the digits of columns far from zero.
    for (Index row = 0; row < source.rows; ++row)
      for (Index col = 0; col < source.cols; ++col) mean_[col] += source(row, col) - source(0, col);
    for (Index col = 0; col < source.cols; ++col)
      mean_[col] = source(0, col) + mean_[col] / source.rows;
  }

  const Matrix& rows(Index start, Index count) {
    block_.reshape(count, source_.cols);
    for (Index row = 0; row < count; ++row)
      for (Index col = 0; col < source_.cols; ++col)
        block_(row, col) = source_(start + row, col) - mean_[col];
    return block_;
  }

 private:
  MatrixRef source_;
  std::vector<double> mean_;
  Matrix block_;
};

double by_covariance(const Blas& blas, MatrixRef a, MatrixRef b) {
  Centred left(a), right(b);
  Matrix covariance(a.cols, b.cols);
  for (Index start = 0; start < a.rows; start += kBlockRows) {
    const Index count = std::min(kBlockRows, a.rows - start);
    multiply(blas, left.rows(start, count).t(), right.rows(start, count), covariance, 1.0 / a.rows,
             1);
  }
  return dot(covariance, covariance);
}

double by_kernels(const Blas& blas, MatrixRef a, MatrixRef b) {
  const Index n = a.rows;
  Matrix left(n, n), right(n, n);
  gram(blas, Centred(a).rows(0, n), left, 1.0 / n);
  gram(blas, Centred(b).rows(0, n), right, 1.0 / n);
  // The lower triangles are zero, so doubling counts only the diagonal too often.
  const double diagonal = sum(n, [&](Index k) { return left(k, k) * right(k, k); });
  return std::max(2 * dot(left, right) - diagonal, 0.0);
}

}  // namespace

double hsic(const Blas& blas, MatrixRef a, MatrixRef b) {
  if (a.rows != b.rows || a.rows == 0)
    throw std::invalid_argument("HSIC needs two matrices with the same samples.");
  // Flops for each sample: n (p + q) against 2 p q.
  const bool few_samples = 1.0 * a.rows * (a.cols + b.cols) < 2.0 * a.cols * b.cols;
  return few_samples ? by_kernels(blas, a, b) : by_covariance(blas, a, b);
}

double centred_hsic(const Blas& blas, MatrixRef a, MatrixRef b, Matrix& cross) {
  multiply(blas, a, b.t(), cross.reshape(a.rows, b.rows));
  return dot(cross, cross);
}

}  // namespace viewfuse::linalg
