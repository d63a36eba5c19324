// Double-precision matrices: two borrowed kinds and one that owns its entries.
#pragma once

#include <cstddef>
#include <vector>

namespace viewfuse::linalg {

using Index = std::ptrdiff_t;

// Read-only. Rows are contiguous and `stride` apart; if `transposed`, columns are.
struct MatrixRef {
  const double* data;
  Index rows, cols, stride;
  bool transposed = false;

  MatrixRef t() const { return {data, cols, rows, stride, !transposed}; }
  MatrixRef block(Index row, Index col, Index row_count, Index col_count) const {
    const Index offset = transposed ? col * stride + row : row * stride + col;
    return {data + offset, row_count, col_count, stride, transposed};
  }
  double operator()(Index row, Index col) const {
    return transposed ? data[col * stride + row] : data[row * stride + col];
  }
};

// Writable and row-major, with no gap between rows.
struct MatrixSpan {
  double* data;
  Index rows, cols;
};

// Row-major. It keeps its storage when it shrinks, so scratch matrices allocate once.
class Matrix {
 public:
  Matrix() = default;
  Matrix(Index rows, Index cols) { reshape(rows, cols); }
  explicit Matrix(MatrixRef source) : rows_(source.rows), cols_(source.cols) {
    entries_.reserve(size());
    for (Index row = 0; row < rows_; ++row) {
      if (source.transposed) {
        for (Index col = 0; col < cols_; ++col) entries_.push_back(source(row, col));
      } else {
        const double* first = source.data + row * source.stride;
        entries_.insert(entries_.end(), first, first + cols_);
      }
    }
  }

  // Leaves the entries unspecified, except that those of a new matrix are zero.
  Matrix& reshape(Index rows, Index cols) {
    rows_ = rows;
    cols_ = cols;
    entries_.resize(size());
    return *this;
  }
  Matrix& set_zero(Index rows, Index cols) {
    rows_ = rows;
    cols_ = cols;
    entries_.assign(size(), 0.0);
    return *this;
  }
  Matrix& set_identity(Index order, double scale = 1) {
    set_zero(order, order);
    for (Index k = 0; k < order; ++k) (*this)(k, k) = scale;
    return *this;
  }

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index size() const { return rows_ * cols_; }
  double* data() { return entries_.data(); }
  const double* data() const { return entries_.data(); }
  double& operator()(Index row, Index col) { return entries_[row * cols_ + col]; }
  double operator()(Index row, Index col) const { return entries_[row * cols_ + col]; }
  double& operator[](Index k) { return entries_[k]; }
  double operator[](Index k) const { return entries_[k]; }

  operator MatrixRef() const { return {data(), rows_, cols_, cols_}; }
  operator MatrixSpan() { return {data(), rows_, cols_}; }
  MatrixRef t() const { return MatrixRef(*this).t(); }

 private:
  Index rows_ = 0, cols_ = 0;
  std::vector<double> entries_;
};

// Writes the upper triangle of `a` to the square at `out`. The memory below it is never touched,
// and so costs nothing if it is new.
template <class Real>
void copy_upper(MatrixRef a, Real* out) {
  for (Index row = 0; row < a.rows; ++row)
    for (Index col = row; col < a.cols; ++col)
      out[row * a.cols + col] = static_cast<Real>(a(row, col));
}

// term(0) + ... + term(count - 1), in separate running sums that the compiler may vectorise.
template <class Term>
double sum(Index count, Term term) {
  constexpr Index kLanes = 8;
  double lanes[kLanes] = {}, total = 0;
  Index k = 0;
  for (; k + kLanes <= count; k += kLanes)
    for (Index lane = 0; lane < kLanes; ++lane) lanes[lane] += term(k + lane);
  for (; k < count; ++k) total += term(k);
  for (double lane : lanes) total += lane;
  return total;
}

inline double square(double x) { return x * x; }

inline double dot(const Matrix& a, const Matrix& b) {
  return sum(a.size(), [&](Index k) { return a[k] * b[k]; });
}

inline double squared_distance(const Matrix& a, const Matrix& b) {
  return sum(a.size(), [&](Index k) { return square(a[k] - b[k]); });
}

inline void scale(Matrix& a, double factor) {
  for (Index k = 0; k < a.size(); ++k) a[k] *= factor;
}

// out += scale * a
inline void add_scaled(const Matrix& a, double scale, Matrix& out) {
  for (Index k = 0; k < a.size(); ++k) out[k] += scale * a[k];
}

}  // namespace viewfuse::linalg
