#include "cisf/ridge.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace viewfuse::cisf {

double cross_validated_ridge(const linalg::Tridiagonal& covariance, const linalg::Matrix& projected,
                             double total_label_variance, linalg::Index sample_count) {
  // A wide view that all but spans the samples falls short through repeated rows. If their labels
  // repeat too, the score tends to 0 as the view comes to interpolate, which says nothing of new
  // rows. Such a view must leave a tenth of the degrees of freedom unused.
  const linalg::Index unspanned = sample_count - 1 - covariance.order();
  const double least_freedom = unspanned > 0 ? 0.1 * (sample_count - 1) : 0;

  const std::vector<double> ones(projected.rows(), 1.0);
  linalg::Matrix coefficients, scratch;
  double best = 1, best_score = std::numeric_limits<double>::infinity();
  for (int quarter = -24; quarter <= 4; ++quarter) {
    const double ridge = std::pow(10.0, quarter / 4.0);
    // The samples, less the intercept and the trace of the hat matrix.
    const double freedom = unspanned + ridge * inverse_trace(covariance, ridge);
    if (freedom < least_freedom) continue;
    coefficients = projected;
    divide_shifted(coefficients, covariance, ones, ridge, scratch);
    const double explained = dot(coefficients, projected) + ridge * dot(coefficients, coefficients);
    const double score = std::max(total_label_variance - explained, 0.0) / linalg::square(freedom);
    if (score < best_score) {
      best = ridge;
      best_score = score;
    }
  }
  return best;
}

}  // namespace viewfuse::cisf
