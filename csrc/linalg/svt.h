// Singular value thresholding, the proximal map of the nuclear norm.
#pragma once

#include <vector>

#include "linalg/blas.h"

namespace viewfuse::linalg {

// An object, so that repeated calls share their scratch memory.
class Svt {
 public:
  explicit Svt(const Blas& blas) : blas_(blas) {}

  // Writes `a` to `out` with each singular value s replaced by min(max(s - threshold, 0), cap), and
  // returns the nuclear norm of the result. `a` must be finite and must not overlap `out`.
  double operator()(MatrixRef a, double threshold, double cap, MatrixSpan out);

  // The same for a matrix N that is known only by the upper triangle of `gram`, N N'. Writes the F
  // for which F N is the result. Its error is up to 1e-8 of N's norm if the threshold is that
  // small.
  double filter(const Matrix& gram, double threshold, double cap, Matrix& out);

 private:
  bool decompose_gram(MatrixRef wide, double threshold);
  void find_values();
  double shrink_vectors(double threshold, double cap);
  MatrixRef kept_vectors() const;
  double shrink_by_gram(MatrixRef a, double threshold, double cap, MatrixSpan out);
  double shrink_by_svd(MatrixRef a, double threshold, double cap, MatrixSpan out);

  const Blas& blas_;
  std::vector<double> values_;
  Matrix vectors_, left_, right_;
};

}  // namespace viewfuse::linalg
