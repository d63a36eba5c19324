// BLAS and LAPACK for row-major matrices. The core links neither: its caller hands it the routines.
#pragma once

#include <vector>

#include "linalg/matrix.h"
#include "linalg/tridiagonal.h"

namespace viewfuse::linalg {

// The Fortran interface, with 32-bit integers.
struct Blas {
  using Gemm = void(char*, char*, int*, int*, int*, double*, double*, int*, double*, int*, double*,
                    double*, int*);
  using Syrk = void(char*, char*, int*, int*, double*, double*, int*, double*, double*, int*);
  using Syevd = void(char*, char*, int*, double*, int*, double*, double*, int*, int*, int*, int*);
  using Sytrd = void(char*, int*, double*, int*, double*, double*, double*, double*, int*, int*);
  using Orgtr = void(char*, int*, double*, int*, double*, double*, int*, int*);
  using Gesdd = void(char*, int*, int*, double*, int*, double*, double*, int*, double*, int*,
                     double*, int*, int*, int*);
  using Posv = void(char*, int*, int*, double*, int*, double*, int*, int*);

  Gemm* dgemm;
  Syrk* dsyrk;
  Syevd* dsyevd;
  Sytrd* dsytrd;
  Orgtr* dorgtr;
  Gesdd* dgesdd;
  Posv* dposv;
};

// out = scale * a b + keep * out
void multiply(const Blas& blas, MatrixRef a, MatrixRef b, MatrixSpan out, double scale = 1,
              double keep = 0);

// The upper triangle of out = scale * a a' + keep * out
void gram(const Blas& blas, MatrixRef a, MatrixSpan out, double scale = 1, double keep = 0);

// Reads the upper triangle of `a`, and overwrites its rows with eigenvectors. Values ascend.
void eigh(const Blas& blas, MatrixSpan a, double* values);

// Reads the upper triangle of `a`, and overwrites it with an orthogonal Q. Returns Q a Q'.
Tridiagonal tridiagonalize(const Blas& blas, MatrixSpan a);

// The thin decomposition a = left diag(values) right. Values descend.
void svd(const Blas& blas, MatrixRef a, Matrix& left, std::vector<double>& values, Matrix& right);

// b = b a^-1, from the upper triangle of `a`, which is destroyed. False unless `a` is positive
// definite.
[[nodiscard]] bool divide_by_positive(const Blas& blas, MatrixSpan a, MatrixSpan b);

}  // namespace viewfuse::linalg
