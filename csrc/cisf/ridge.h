// The choice of a view's ridge.
#pragma once

#include "linalg/tridiagonal.h"

namespace viewfuse::cisf {

// The ridge from 1e-6 to 10, in quarter decades, that is best by generalised cross-validation for
// a regression of the labels on this view alone. `covariance` is the view's, and `projected`
// (q x r) is the labels' covariance with the view, in the same basis.
double cross_validated_ridge(const linalg::Tridiagonal& covariance, const linalg::Matrix& projected,
                             double total_label_variance, linalg::Index sample_count);

}  // namespace viewfuse::cisf
