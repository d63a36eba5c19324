// BLAS and LAPACK for row-major matrices. The core links neither: its caller hands it the routines.
#pragma once

#include <memory>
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
  template <class Real>
  using Sytrd = void(char*, int*, Real*, int*, Real*, Real*, Real*, Real*, int*, int*);
  template <class Real>
  using Ormtr = void(char*, char*, char*, int*, int*, Real*, int*, Real*, Real*, int*, Real*, int*,
                     int*);
  using Gesdd = void(char*, int*, int*, double*, int*, double*, double*, int*, double*, int*,
                     double*, int*, int*, int*);
  using Potrf = void(char*, int*, double*, int*, int*);
  using Potrs = void(char*, int*, int*, double*, int*, double*, int*, int*);

  Gemm* dgemm;
  Syrk* dsyrk;
  Syevd* dsyevd;
  Sytrd<double>* dsytrd;
  Sytrd<float>* ssytrd;
  Ormtr<double>* dormtr;
  Ormtr<float>* sormtr;
  Gesdd* dgesdd;
  Potrf* dpotrf;
  Potrs* dpotrs;
};

// out = scale * a b + keep * out
void multiply(const Blas& blas, MatrixRef a, MatrixRef b, MatrixSpan out, double scale = 1,
              double keep = 0);

// The upper triangle of out = scale * a a' + keep * out
void gram(const Blas& blas, MatrixRef a, MatrixSpan out, double scale = 1, double keep = 0);

// Reads the upper triangle of `a`, and overwrites its rows with eigenvectors. Values ascend.
void eigh(const Blas& blas, MatrixSpan a, double* values);

// A symmetric matrix as Q t Q', where t is tridiagonal and Q orthogonal. Real is the precision in
// which they are found: float or double.
template <class Real>
class Reduction {
 public:
  // Reads the upper triangle of `a`.
  Reduction(const Blas& blas, MatrixRef a);

  const Tridiagonal& tridiagonal() const { return tridiagonal_; }
  void rotate(MatrixSpan x) { reflect('T', x); }       // x = x Q
  void rotate_back(MatrixSpan x) { reflect('N', x); }  // x = x Q'

 private:
  void reflect(char form, MatrixSpan x);

  const Blas& blas_;
  // Q, which would cost as much again to multiply out.
  std::unique_ptr<Real[]> reflectors_;
  std::vector<Real> scales_;
  Tridiagonal tridiagonal_;
};

// The thin decomposition a = left diag(values) right. Values descend.
void svd(const Blas& blas, MatrixRef a, Matrix& left, std::vector<double>& values, Matrix& right);

// Replaces the upper triangle of `a` by its Cholesky factor. False unless `a` is positive definite.
[[nodiscard]] bool factorize(const Blas& blas, MatrixSpan a);

// b = b a^-1, where `factor` is what factorize made of a.
void divide(const Blas& blas, MatrixRef factor, MatrixSpan b);

}  // namespace viewfuse::linalg
