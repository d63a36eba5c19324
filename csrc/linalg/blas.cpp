// Fortran sees a row-major matrix as its transpose, so operands swap and "upper" becomes 'L'.
#include "linalg/blas.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>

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

Tridiagonal tridiagonalize(const Blas& blas, MatrixSpan a) {
  require(a.rows == a.cols);
  char triangle = 'L';
  int order = narrow(a.rows), lda = leading(a.rows), work_size = leading(64 * a.rows), info = 0;
  Tridiagonal t{std::vector<double>(order), std::vector<double>(order)};
  std::vector<double> reflectors(order);
  std::unique_ptr<double[]> work(new double[work_size]);
  blas.dsytrd(&triangle, &order, a.data, &lda, t.diagonal.data(), t.below.data(), reflectors.data(),
              work.get(), &work_size, &info);
  check_info(info, "dsytrd");
  blas.dorgtr(&triangle, &order, a.data, &lda, reflectors.data(), work.get(), &work_size, &info);
  check_info(info, "dorgtr");
  return t;
}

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

bool divide_by_positive(const Blas& blas, MatrixSpan a, MatrixSpan b) {
  require(a.rows == a.cols && b.cols == a.rows);
  char triangle = 'L';
  int order = narrow(a.rows), count = narrow(b.rows), ld = leading(a.rows), info = 0;
  blas.dposv(&triangle, &order, &count, a.data, &ld, b.data, &ld, &info);
  return info == 0;
}

}  // namespace viewfuse::linalg
