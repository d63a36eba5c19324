#include "linalg/tridiagonal.h"

#include <algorithm>
#include <stdexcept>

namespace viewfuse::linalg {
namespace {

void require_order(const Tridiagonal& t, Index order) {
  if (order == 0 || t.order() != order || t.below.size() != t.diagonal.size())
    throw std::invalid_argument("A tridiagonal matrix has the wrong order.");
}

}  // namespace

void multiply(const Matrix& x, const Tridiagonal& t, Matrix& out) {
  require_order(t, x.cols());
  out.reshape(x.rows(), x.cols());
  for (Index a = 0; a < x.rows(); ++a) {
    for (Index k = 0; k < t.order(); ++k) out(a, k) = x(a, k) * t.diagonal[k];
    for (Index k = 1; k < t.order(); ++k) out(a, k) += x(a, k - 1) * t.below[k - 1];
    for (Index k = 1; k < t.order(); ++k) out(a, k - 1) += x(a, k) * t.below[k - 1];
  }
}

// Gaussian elimination is a chain of dependent steps, so a few rows take their steps together.
void divide_shifted(Matrix& x, const Tridiagonal& t, const std::vector<double>& scales,
                    double shift, Matrix& scratch) {
  require_order(t, x.cols());
  constexpr Index kRows = 6;
  Matrix& ratios = scratch.reshape(t.order(), kRows);
  for (Index first = 0; first < x.rows(); first += kRows) {
    const Index count = std::min(kRows, x.rows() - first);
    for (Index k = 0; k < t.order(); ++k) {
      for (Index lane = 0; lane < count; ++lane) {
        const Index a = first + lane;
        double pivot = scales[a] * t.diagonal[k] + shift, value = x(a, k);
        if (k > 0) {
          const double link = scales[a] * t.below[k - 1];
          pivot -= link * ratios(k - 1, lane);
          value -= link * x(a, k - 1);
        }
        const double inverse = 1 / pivot;
        ratios(k, lane) = scales[a] * t.below[k] * inverse;
        x(a, k) = value * inverse;
      }
    }
    for (Index k = t.order() - 2; k >= 0; --k)
      for (Index lane = 0; lane < count; ++lane)
        x(first + lane, k) -= ratios(k, lane) * x(first + lane, k + 1);
  }
}

void solve_shifted(const Tridiagonal& t, double shift, const Matrix& b, Matrix& out) {
  require_order(t, b.rows());
  out = b;
  const Index width = b.cols();
  std::vector<double> ratios(t.order());
  for (Index k = 0; k < t.order(); ++k) {
    const Index before = std::max<Index>(k - 1, 0);
    const double link = k > 0 ? t.below[before] : 0;
    const double inverse = 1 / (t.diagonal[k] + shift - link * ratios[before]);
    ratios[k] = t.below[k] * inverse;
    for (Index a = 0; a < width; ++a) out(k, a) = (out(k, a) - link * out(before, a)) * inverse;
  }
  for (Index k = t.order() - 2; k >= 0; --k)
    for (Index a = 0; a < width; ++a) out(k, a) -= ratios[k] * out(k + 1, a);
}

// The derivative of log det (t + shift I), whose factors are the pivots.
double inverse_trace(const Tridiagonal& t, double shift) {
  double trace = 0, inverse = 0, slope = 0, link = 0;
  for (Index k = 0; k < t.order(); ++k) {
    const double ratio = link * inverse;
    slope = 1 + square(ratio) * slope;
    inverse = 1 / (t.diagonal[k] + shift - link * ratio);
    trace += slope * inverse;
    link = t.below[k];
  }
  return trace;
}

}  // namespace viewfuse::linalg
