// Singular value thresholding, the proximal map of the nuclear norm.
#pragma once

#include <optional>
#include <vector>

#include "linalg/blas.h"

namespace viewfuse::linalg {

// An object, so that repeated calls share their scratch memory.
class Svt {
 public:
  // basis' coordinates, where `basis` has orthonormal rows.
  struct Factors {
    MatrixRef basis, coordinates;
  };

  explicit Svt(const Blas& blas) : blas_(blas) {}

  // Writes `a` to `out` with each singular value s replaced by min(max(s - threshold, 0), cap), and
  // returns the nuclear norm of the result. `a` must be finite and must not overlap `out`.
  double operator()(MatrixRef a, double threshold, double cap, MatrixSpan out);

  // The last result's, where it was formed from thin factors of this kind. The next call ends them.
  const std::optional<Factors>& factors() const { return factors_; }

 private:
  bool decompose_gram(MatrixRef wide, double threshold);
  double shrink_by_gram(MatrixRef a, double threshold, double cap, MatrixSpan out);
  double shrink_by_svd(MatrixRef a, double threshold, double cap, MatrixSpan out);

  const Blas& blas_;
  std::vector<double> values_;
  Matrix vectors_, left_, right_;
  std::optional<Factors> factors_;
};

}  // namespace viewfuse::linalg
