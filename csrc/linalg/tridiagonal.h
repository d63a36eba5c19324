// Symmetric tridiagonal matrices. Reducing a covariance to one takes about a third of the time of
// finding its eigenvectors, and a shifted system is then solved almost as cheaply.
#pragma once

#include <vector>

#include "linalg/matrix.h"

namespace viewfuse::linalg {

struct Tridiagonal {
  std::vector<double> diagonal;
  std::vector<double> below;  // entry (k + 1, k); as long as the diagonal, and ends in 0

  Index order() const { return static_cast<Index>(diagonal.size()); }
};

// out = x t
void multiply(const Matrix& x, const Tridiagonal& t, Matrix& out);

// Multiplies row a of x by (scales[a] t + shift I)^-1, which must be positive definite.
void divide_shifted(Matrix& x, const Tridiagonal& t, const std::vector<double>& scales,
                    double shift, Matrix& scratch);

// out = (t + shift I)^-1 b, which must be positive definite. All the columns share one elimination.
void solve_shifted(const Tridiagonal& t, double shift, const Matrix& b, Matrix& out);

// tr (t + shift I)^-1
double inverse_trace(const Tridiagonal& t, double shift);

}  // namespace viewfuse::linalg
