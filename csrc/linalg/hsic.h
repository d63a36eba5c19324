// The Hilbert-Schmidt independence criterion with linear kernels.
#pragma once

#include "linalg/blas.h"

namespace viewfuse::linalg {

// tr(K H L H) / n^2 for K = a a', L = b b' and the centring matrix H. Samples are rows.
double hsic(const Blas& blas, MatrixRef a, MatrixRef b);

// |a b'|^2 in the Frobenius norm: HSIC, once the samples (columns here) are centred and divided by
// sqrt(n). Leaves a b' in `cross`.
double centred_hsic(const Blas& blas, MatrixRef a, MatrixRef b, Matrix& cross);

}  // namespace viewfuse::linalg
