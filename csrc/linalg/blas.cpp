// Fortran sees a row-major matrix as its transpose, so operands swap and "upper" becomes 'L'.
#include "linalg/blas.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace viewfuse::linalg {
namespace {

int narrow(Index size) {
  if (size > std::numeric_limits<int>::max())
    throw std::length_error("A matrix is too large for BLAS and LAPACK with 32-bit integers.");
  return static_cast<int>(size);
}

int leading(Index stride) { return narrow(std::max<Index>(stride, 1)); }

double* input(MatrixRef a) { return const_cast<double*>(a.data); }

void require(bool shapes_agree) {
  if (!shapes_agree) throw std::invalid_argument("The shapes of two matrices do not agree.");
}

void check_info(int info, const std::string& routine) {
  if (info != 0)
    throw std::runtime_error(routine + " failed with info = " + std::to_string(info) + ".");
}

template <class Real, class Single, class Double>
auto in_precision(Single single, Double twice) {
  return std::get<std::is_same_v<Real, double>>(std::pair(single, twice));
}

}  // namespace

void multiply(const Blas& blas, MatrixRef a, MatrixRef b, MatrixSpan out, double scale,
              double keep) {
  require(a.cols == b.rows && out.rows == a.rows && out.cols == b.cols);
  char form_a = a.transposed ? 'T' : 'N', form_b = b.transposed ? 'T' : 'N';
  int rows = narrow(out.rows), cols = narrow(out.cols), inner = narrow(a.cols);
  int lda = leading(a.stride), ldb = leading(b.stride), ldc = leading(out.cols);
  blas.dgemm(&form_b, &form_a, &cols, &rows, &inner, &scale, input(b), &ldb, input(a), &lda, &keep,
             out.data, &ldc);
}

void gram(const Blas& blas, MatrixRef a, MatrixSpan out, double scale, double keep) {
  require(out.rows == a.rows && out.cols == a.rows);
  char triangle = 'L', form = a.transposed ? 'N' : 'T';
  int order = narrow(a.rows), inner = narrow(a.cols);
  int lda = leading(a.stride), ldc = leading(out.cols);
  blas.dsyrk(&triangle, &form, &order, &inner, &scale, input(a), &lda, &keep, out.data, &ldc);
}

void eigh(const Blas& blas, MatrixSpan a, double* values) {
  require(a.rows == a.cols);
  char job = 'V', triangle = 'L';
  int order = narrow(a.rows), lda = leading(a.rows), info = 0;
  // LAPACK's workspace query overflows silently. This is its minimum, plus room to work in blocks.
  int work_size = narrow(1 + 6 * a.rows + 2 * a.rows * a.rows + 64 * (a.rows + 65));
  int index_size = narrow(3 + 5 * a.rows);
  std::unique_ptr<double[]> work(new double[work_size]);
  std::unique_ptr<int[]> indices(new int[index_size]);
  blas.dsyevd(&job, &triangle, &order, a.data, &lda, values, work.get(), &work_size, indices.get(),
              &index_size, &info);
  check_info(info, "dsyevd");
}

template <class Real>
Reduction<Real>::Reduction(const Blas& blas, MatrixRef a)
    : blas_(blas), reflectors_(new Real[a.rows * a.rows]), scales_(a.rows) {
  require(a.rows == a.cols);
  copy_upper(a, reflectors_.get());
  char triangle = 'L';
  int order = narrow(a.rows), lda = leading(a.rows), work_size = leading(64 * a.rows), info = 0;
  std::vector<Real> diagonal(order), below(order), work(work_size);
  in_precision<Real>(blas.ssytrd, blas.dsytrd)(&triangle, &order, reflectors_.get(), &lda,
                                               diagonal.data(), below.data(), scales_.data(),
                                               work.data(), &work_size, &info);
  check_info(info, "sytrd");
  tridiagonal_ = {{diagonal.begin(), diagonal.end()}, {below.begin(), below.end()}};
}

template <class Real>
void Reduction<Real>::reflect(char form, MatrixSpan x) {
  require(x.cols == tridiagonal_.order());
  char side = 'L', triangle = 'L';
  int order = narrow(x.cols), count = narrow(x.rows), ld = leading(x.cols), info = 0;
  // With the least workspace LAPACK reflects one at a time. Blocks pay only for many rows.
  int work_size = leading(x.rows < 16 ? x.rows : 64 * (x.rows + 65));
  std::vector<Real> rows(x.data, x.data + x.rows * x.cols), work(work_size);
  in_precision<Real>(blas_.sormtr, blas_.dormtr)(&side, &triangle, &form, &order, &count,
                                                 reflectors_.get(), &ld, scales_.data(),
                                                 rows.data(), &ld, work.data(), &work_size, &info);
  check_info(info, "ormtr");
  std::copy(rows.begin(), rows.end(), x.data);
}

template class Reduction<float>;
template class Reduction<double>;

void svd(const Blas& blas, MatrixRef a, Matrix& left, std::vector<double>& values, Matrix& right) {
  const Index rank = std::min(a.rows, a.cols);
  // As in eigh, the documented minimum and room for blocks.
  int work_size =
      narrow(4 * rank * rank + 7 * rank + std::min<Index>(64, rank) * (a.rows + a.cols));
  std::unique_ptr<double[]> work(new double[work_size]);
  std::unique_ptr<int[]> indices(new int[8 * rank]);
  Matrix copy(a);
  left.reshape(a.rows, rank);
  right.reshape(rank, a.cols);
  values.resize(rank);
  char job = 'S';
  int rows = narrow(a.rows), cols = narrow(a.cols), ld_left = leading(rank), info = 0;
  blas.dgesdd(&job, &cols, &rows, copy.data(), &cols, values.data(), right.data(), &cols,
              left.data(), &ld_left, work.get(), &work_size, indices.get(), &info);
  check_info(info, "dgesdd");
}

bool factorize(const Blas& blas, MatrixSpan a) {
  require(a.rows == a.cols);
  char triangle = 'L';
  int order = narrow(a.rows), ld = leading(a.rows), info = 0;
  blas.dpotrf(&triangle, &order, a.data, &ld, &info);
  return info == 0;
}

void divide(const Blas& blas, MatrixRef factor, MatrixSpan b) {
  require(factor.rows == factor.cols && b.cols == factor.rows);
  char triangle = factor.transposed ? 'U' : 'L';
  int order = narrow(factor.rows), count = narrow(b.rows), info = 0;
  int lda = leading(factor.stride), ldb = leading(b.cols);
  blas.dpotrs(&triangle, &order, &count, input(factor), &lda, b.data, &ldb, &info);
  check_info(info, "dpotrs");
}

}  // namespace viewfuse::linalg
