#include "cisf/ridge.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace viewfuse::cisf {

double cross_validated_ridge(const linalg::Tridiagonal& covariance, const linalg::Matrix& projected,
                             double total_label_variance, linalg::Index sample_count) {
  const std::vector<double> ones(projected.rows(), 1.0);
  linalg::Matrix coefficients, scratch;
  double best = 1, best_score = std::numeric_limits<double>::infinity();
  for (int quarter = -24; quarter <= 4; ++quarter) {
    const double ridge = std::pow(10.0, quarter / 4.0);
    coefficients = projected;
    divide_shifted(coefficients, covariance, ones, ridge, scratch);
    const double explained = dot(coefficients, projected) + ridge * dot(coefficients, coefficients);
    // The samples, less the intercept and the trace of the hat matrix.
    const double freedom =
        (sample_count - 1 - covariance.order()) + ridge * inverse_trace(covariance, ridge);
    const double score = std::max(total_label_variance - explained, 0.0) / linalg::square(freedom);
    if (score < best_score) {
      best = ridge;
      best_score = score;
    }
  }
  return best;
}

}  // namespace viewfuse::cisf
