#include "cisf/joint.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <stdexcept>

#include "cisf/coupling.h"

namespace viewfuse::cisf {
namespace {

using linalg::Blas;

// Minimises |Y - sum_i mu_i (Wc_i + Wd_i) X_i|^2 + sum_i |mu_i Wd_i|^2 / spread_i over the Wd_i.
class JointFit {
 public:
  JointFit(const Blas& blas, const Problem& problem, double eta, const std::vector<Map>& common,
           Solution& solution)
      : blas_(blas),
        problem_(problem),
        views_(problem.view_count()),
        width_(problem.start(views_)),
        common_(common),
        weights_(solution.weights),
        individual_(solution.individual) {
    // A view's ridge says how large its coefficients should be. It is a noisy estimate, so it is
    // taken halfway to the geometric mean of all the views'.
    const double mean_log = linalg::sum(
        views_, [&](Index i) { return weights_[i] * std::log(problem.views[i].ridge); });
    for (Index i = 0; i < views_; ++i)
      spreads_.push_back(weights_[i] /
                         (eta * std::sqrt(problem.views[i].ridge * std::exp(mean_log))));
  }

  Slope run() {
    if (problem_.covariance) return from_statistics();
    find_complete_samples();
    if (complete_.empty()) return {};
    const auto is_dual = [](const View& view) { return view.dual; };
    const bool has_dual = std::any_of(problem_.views.begin(), problem_.views.end(), is_dual);
    Matrix labels;
    take_columns(*problem_.labels, complete_, labels);
    return has_dual || width_ > labels.cols() ? by_samples(labels) : by_features(labels);
  }

 private:
  void find_complete_samples() {
    std::vector<Index> view_counts(problem_.labels->cols);
    for (const View& view : problem_.views)
      for (Index row : view.rows) ++view_counts[row];
    for (Index row = 0; row < problem_.labels->cols; ++row)
      if (view_counts[row] == views_) complete_.push_back(row);
    for (const View& view : problem_.views) {
      std::vector<Index>& places = places_.emplace_back();
      for (Index k = 0; k < static_cast<Index>(view.rows.size()); ++k)
        if (view_counts[view.rows[k]] == views_) places.push_back(k);
    }
  }

  // Copies view i's features in the complete samples to the columns of `out` from `first` on.
  void copy_features(Index i, Index first, Matrix& out) const {
    const MatrixRef features = *problem_.views[i].features;
    for (Index row = 0; row < out.rows(); ++row)
      for (Index k = 0; k < features.cols; ++k) out(row, first + k) = features(places_[i][row], k);
  }

  // Replaces b by b system^-1, and destroys `system`.
  void solve(linalg::MatrixSpan system, Matrix& b) const {
    if (!factorize(blas_, system)) throw std::domain_error(kOverflow);
    divide(blas_, {system.data, system.rows, system.cols, system.cols}, b);
  }

  Slope from_statistics() {
    Matrix target(problem_.label_count(), width_);
    for (Index i = 0; i < views_; ++i) {
      const Matrix& own = problem_.views[i].target;
      for (Index a = 0; a < own.rows(); ++a)
        std::copy_n(own.data() + a * own.cols(), own.cols(), &target(a, problem_.start(i)));
    }
    return from_covariance(*problem_.covariance, target);
  }

  Slope by_features(const Matrix& labels) {
    Matrix features(labels.cols(), width_), covariance(width_, width_);
    for (Index i = 0; i < views_; ++i) copy_features(i, problem_.start(i), features);
    gram(blas_, features.t(), covariance);
    Matrix target(labels.rows(), width_);
    multiply(blas_, labels, features, target);
    return from_covariance(covariance, target);
  }

  // The whole map is a ridge regression that shrinks towards the fused common map, not towards 0:
  // whole (X X' + 1 / spread) = Y X' + mu Wc / spread.
  Slope from_covariance(MatrixRef covariance, const Matrix& target) {
    const std::unique_ptr<double[]> system(new double[width_ * width_]);
    copy_upper(covariance, system.get());
    Matrix whole = target;
    for (Index i = 0; i < views_; ++i) {
      const Matrix& common = common_[i].fit;
      const Index first = problem_.start(i);
      for (Index k = first; k < first + common.cols(); ++k)
        system[k * width_ + k] += 1 / spreads_[i];
      for (Index a = 0; a < common.rows(); ++a)
        for (Index k = 0; k < common.cols(); ++k)
          whole(a, first + k) += weights_[i] / spreads_[i] * common(a, k);
    }
    solve({system.get(), width_, width_}, whole);

    Slope slope{dot(whole, target), dot(whole, target)};
    for (Index i = 0; i < views_; ++i) {
      const Matrix own(
          MatrixRef(whole).block(0, problem_.start(i), whole.rows(), problem_.views[i].order()));
      add_scaled(own, 1 / weights_[i], individual_[i]);
      add_scaled(common_[i].fit, -1, individual_[i]);
      slope.variance -= weights_[i] / spreads_[i] * dot(own, individual_[i]);
    }
    return slope;
  }

  // The final residual is r (I + sum_i spread_i X_i' X_i)^-1, where r is that of the common scores,
  // and mu_i Wd_i is spread_i times its product with X_i'.
  Slope by_samples(const Matrix& labels) {
    const Index count = labels.cols();
    const Coupling scores(blas_, problem_, common_);
    Matrix residual = labels, system, scratch;
    system.set_identity(count);
    for (Index i = 0; i < views_; ++i) {
      take_columns(scores.own(i), complete_, scratch);
      add_scaled(scratch, -weights_[i], residual);
      add_gram(i, system, scratch);
    }
    solve(system, residual);

    for (Index i = 0; i < views_; ++i) {
      place_columns(residual, complete_, problem_.labels->cols, scratch);
      scale(scratch, spreads_[i] / weights_[i]);
      scores.add_back(i, scratch, individual_[i]);
    }
    Matrix fused = labels;
    add_scaled(residual, -1, fused);
    return {dot(fused, labels), dot(fused, fused)};
  }

  // system += spread_i X_i' X_i, in the complete samples
  void add_gram(Index i, Matrix& system, Matrix& scratch) const {
    const View& view = problem_.views[i];
    if (!view.dual) {
      copy_features(i, 0, scratch.reshape(system.rows(), view.order()));
      return gram(blas_, scratch, system, spreads_[i], 1);
    }
    const std::vector<Index>& places = places_[i];
    for (Index row = 0; row < system.rows(); ++row)
      for (Index col = row; col < system.cols(); ++col)
        system(row, col) += spreads_[i] * view.matrix(places[row], places[col]);
  }

  const Blas& blas_;
  const Problem& problem_;
  const Index views_, width_;
  const std::vector<Map>& common_;
  const std::vector<double>& weights_;
  std::vector<Matrix>& individual_;  // zeros at the start
  std::vector<double> spreads_;
  std::vector<Index> complete_;             // the samples that have every view
  std::vector<std::vector<Index>> places_;  // where they are among each view's rows
};

}  // namespace

void fit_jointly(const Blas& blas, const Problem& problem, double eta,
                 const std::vector<Map>& common, Solution& solution) {
  solution.individual.clear();
  for (const View& view : problem.views)
    solution.individual.emplace_back(problem.label_count(), view.order());
  solution.joint = JointFit(blas, problem, eta, common, solution).run();
  if (!std::isfinite(solution.joint->variance)) throw std::domain_error(kOverflow);
}

}  // namespace viewfuse::cisf
