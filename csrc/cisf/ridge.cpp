#include "cisf/ridge.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace viewfuse::cisf {
namespace {

// Rows that repeat with their labels would make the score tend to 0 as a wide view comes to
// interpolate, which says nothing of new rows. So this share of the degrees of freedom stays
// unused.
constexpr double kLeastFreedom = 0.1;

// From this order on, the speed of memory limits the reduction, and single precision halves its
// time. That is precise enough to choose among ridges of 1e-6 and more, for a matrix of trace 1.
constexpr Index kLargeOrder = 1024;

// Returns the tridiagonal form of `matrix`, and takes `target` to its basis.
template <class Real>
linalg::Tridiagonal reduce(const linalg::Blas& blas, MatrixRef matrix, Matrix& target) {
  linalg::Reduction<Real> reduction(blas, matrix);
  reduction.rotate(target);
  return reduction.tridiagonal();
}

}  // namespace

Map Map::zero(const View& view) {
  const Matrix zeros(view.target.rows(), view.order());
  return {zeros, zeros};
}

double squared_distance(const Map& a, const Map& b) {
  return linalg::sum(a.fit.size(),
                     [&](Index k) { return (a.source[k] - b.source[k]) * (a.fit[k] - b.fit[k]); });
}

void add_scaled(const Map& a, double scale, Map& out) {
  add_scaled(a.source, scale, out.source);
  add_scaled(a.fit, scale, out.fit);
}

void mix(const linalg::Blas& blas, MatrixRef mixing, const Map& a, Map& out) {
  multiply(blas, mixing, a.source, out.source.reshape(mixing.rows, a.source.cols()));
  multiply(blas, mixing, a.fit, out.fit.reshape(mixing.rows, a.fit.cols()));
}

void regress(const linalg::Blas& blas, const View& view, Map& map) {
  map.fit = map.source;
  divide(blas, view.factor, map.fit);
  if (!view.dual) return;
  for (Index k = 0; k < map.fit.size(); ++k) map.fit[k] = map.source[k] - view.ridge * map.fit[k];
}

Matrix coefficients(const linalg::Blas& blas, const View& view, const Map& map) {
  if (!view.dual) return map.fit;
  Matrix solved = map.source;
  divide(blas, view.factor, solved);
  return solved;
}

double score_variance(const View& view, const Map& map) {
  const double squares = dot(map.fit, map.fit);
  return view.dual ? squares : dot(map, map) - view.ridge * squares;
}

double cross_validated_ridge(const linalg::Blas& blas, bool dual, MatrixRef matrix,
                             MatrixRef target, double total_label_variance, double sample_count) {
  Matrix rotated(target), solved;
  const linalg::Tridiagonal reduced = matrix.rows < kLargeOrder
                                          ? reduce<double>(blas, matrix, rotated)
                                          : reduce<float>(blas, matrix, rotated);
  rotated = Matrix(rotated.t());

  double best = 10, best_score = std::numeric_limits<double>::infinity();
  for (int quarter = -24; quarter <= 4; ++quarter) {
    const double ridge = std::pow(10.0, quarter / 4.0);
    // The samples, less the intercept and the trace of the hat matrix.
    const double freedom = sample_count - 1 - matrix.rows + ridge * inverse_trace(reduced, ridge);
    if (freedom < kLeastFreedom * (sample_count - 1)) continue;
    solve_shifted(reduced, ridge, rotated, solved);
    const double size = ridge * dot(solved, solved);
    const double error = dual ? ridge * size : total_label_variance - dot(solved, rotated) - size;
    const double score = std::max(error, 0.0) / linalg::square(freedom);
    if (score < best_score) {
      best = ridge;
      best_score = score;
    }
  }
  return best;
}

}  // namespace viewfuse::cisf
