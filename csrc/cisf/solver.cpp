#include "cisf/solver.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <utility>

#include "cisf/coupling.h"
#include "cisf/joint.h"
#include "cisf/multipliers.h"
#include "cisf/separate.h"
#include "linalg/hsic.h"
#include "linalg/svt.h"

namespace viewfuse::cisf {
namespace {

using linalg::Blas;
using linalg::square;
using linalg::sum;

// A view that fits the labels exactly would otherwise get an infinite weight.
constexpr double kResidualFloor = 1e-12;

void check_shapes(const Problem& problem, const Options& options) {
  const auto require = [](bool holds) {
    if (!holds) throw std::invalid_argument("The parts of a CISF problem do not fit together.");
  };
  const auto has_shape = [](MatrixRef a, Index rows, Index cols) {
    return a.rows == rows && a.cols == cols;
  };
  require(!problem.views.empty() && problem.covariance.has_value() != problem.labels.has_value());
  const Index labels = problem.label_count(), width = problem.start(problem.view_count());
  require(problem.labels ? problem.labels->rows == labels
                         : !options.multipliers && has_shape(*problem.covariance, width, width));
  for (const View& view : problem.views) {
    const Index order = view.order(), count = static_cast<Index>(view.rows.size());
    require(view.target.size() > 0 && has_shape(view.target, labels, order));
    require(has_shape(view.matrix, order, order) && has_shape(view.factor, order, order));
    require(problem.labels || !view.dual);
    if (!problem.labels) continue;
    require(view.dual ? count == order : view.features && has_shape(*view.features, count, order));
    const auto& rows = view.rows;
    require(count > 0 && rows.front() >= 0 && rows.back() < problem.labels->cols);
    require(std::adjacent_find(rows.begin(), rows.end(), std::greater_equal<>()) == rows.end());
  }
}

class Solver {
 public:
  Solver(const Blas& blas, const Problem& problem, const Options& options,
         const std::function<void()>& poll)
      : blas_(blas),
        problem_(problem),
        options_(options),
        poll_(poll),
        views_(problem.view_count()),
        nu_(problem.top_label_variance),
        uses_hsic_(options.common && options.alpha > 0 && views_ > 1),
        weights_(views_),
        terms_(views_),
        hsic_(views_, views_),
        covariances_(views_ * views_),
        svt_(blas) {
    for_each_view([&](Index i) {
      Map& target = targets_.emplace_back(Map{problem.views[i].target, {}});
      regress(blas, problem.views[i], target);
      terms_[i].explained = dot(target, target);
      common_.push_back(options.common ? target : Map::zero(problem.views[i]));
    });
    coupling_.emplace(blas, problem, common_);
    if (options.common && options.multipliers)
      multipliers_.emplace(blas, problem, options.alpha, *coupling_);
    if (options.individual && !options.joint) separate_.emplace(blas, problem, options);
    update_weights();
  }

  Solution run() && {
    Solution solution;
    for (Index k = 0; k < options_.max_iter && !solution.converged; ++k) {
      solution.converged = sweep();
      solution.objective.push_back(objective());
      if (!std::isfinite(solution.objective.back())) throw std::domain_error(kOverflow);
    }
    solution.weights = weights_;
    solution.correlation.set_identity(problem_.label_count());
    if (separate_) solution.correlation = separate_->correlation();
    for (Index i = 0; i < views_; ++i) {
      const View& view = problem_.views[i];
      solution.common.push_back(coefficients(blas_, view, common_[i]));
      solution.individual.push_back(separate_ ? coefficients(blas_, view, separate_->map(i))
                                              : Matrix(problem_.label_count(), view.order()));
    }
    measure_own_scores(solution);
    poll_();
    // A single view has no others to add to.
    if (options_.individual && options_.joint && (views_ > 1 || !options_.common))
      fit_jointly(blas_, problem_, options_.eta, common_, solution);
    return solution;
  }

 private:
  // One view's share of J, noted while the updates have it at hand.
  struct Terms {
    double explained = 0;     // |T_i|^2
    double residual = 0;      // rho_i^2
    double nuclear_norm = 0;  // |B_i|_*
  };

  Matrix& covariance(Index i, Index j) { return covariances_[i * views_ + j]; }

  template <class Update>
  void for_each_view(Update update) {
    for (Index i = 0; i < views_; ++i) {
      poll_();
      update(i);
    }
  }

  // Returns whether the sweep moved everything by less than the tolerance.
  bool sweep() {
    double moved = 0;
    if (options_.common) for_each_view([&](Index i) { moved += update_common(i); });
    if (multipliers_) for_each_view([&](Index i) { multipliers_->update_copy(i, weights_); });
    if (separate_) {
      for_each_view([&](Index i) {
        Matrix& unexplained = next_.source = targets_[i].source;
        add_scaled(common_[i].source, -1, unexplained);
        separate_->update(i, unexplained, weights_);
      });
      moved += separate_->update_correlation(weights_);
    }
    if (multipliers_) moved += multipliers_->ascend();
    const double weights_moved = update_weights();
    const double scale = sum(views_, [&](Index i) { return terms_[i].explained; });
    return weights_moved <= options_.tol && moved <= square(options_.tol) * scale;
  }

  // Thresholds the minimiser of J's smooth part, or of a bound on it. Returns |change in B_i|^2.
  double update_common(Index i) {
    if (uses_hsic_) coupling_->visit(i, views_);
    Matrix& source = minimiser_.source = targets_[i].source;
    if (separate_) add_scaled(separate_->map(i).source, -1, source);
    double curvature = 2 * weights_[i];
    if (multipliers_) {
      scale(source, curvature);
      add_scaled(common_[i].source, multipliers_->penalty(), source);
      multipliers_->add_pull(i, source);
      curvature += multipliers_->penalty();
      scale(source, 1 / curvature);
    } else if (uses_hsic_) {
      add_hsic_tangent(i, source);
    }
    regress(blas_, problem_.views[i], minimiser_);
    if (!std::isfinite(dot(minimiser_, minimiser_))) throw std::domain_error(kOverflow);

    const double cap = std::sqrt(nu_), threshold = options_.gamma * cap / (views_ * curvature);
    multiply(blas_, source, minimiser_.fit.t(), gram_.reshape(source.rows(), source.rows()));
    terms_[i].nuclear_norm = svt_.filter(gram_, threshold, cap, filter_);
    mix(blas_, filter_, minimiser_, next_);
    const double moved = squared_distance(next_, common_[i]);
    std::swap(next_, common_[i]);

    coupling_->refresh(i);
    // The earlier views' maps are final for this sweep, and their images are still at hand.
    for (Index j = 0; uses_hsic_ && j < i; ++j)
      hsic_(i, j) =
          centred_hsic(blas_, coupling_->own(i), coupling_->images()[j], covariance(i, j));
    return moved;
  }

  // Makes the map fit (2 alpha / nu) sum_j mu_j (A_i A_j') A_j as well.
  void add_hsic_tangent(Index i, Matrix& source) {
    const Matrix& own = coupling_->own(i);
    pull_.set_zero(own.rows(), own.cols());
    for (Index j = 0; j < views_; ++j) {
      if (j == i) continue;
      const Matrix& other = coupling_->images()[j];
      // Neither view has moved since the last sweep measured them, if view j comes later.
      const bool known = j > i && covariance(j, i).size() > 0;
      if (!known) multiply(blas_, own, other.t(), gram_.reshape(own.rows(), other.rows()));
      multiply(blas_, known ? covariance(j, i).t() : gram_, other, pull_,
               2 * options_.alpha / nu_ * weights_[j], 1);
    }
    coupling_->add_back(i, pull_, source);
  }

  // out = the map with which view i answers by itself
  const Map& own_map(Index i, Map& out) const {
    out = common_[i];
    if (separate_) add_scaled(separate_->map(i), 1, out);
    return out;
  }

  // Returns the largest change in a weight.
  double update_weights() {
    const double variance = problem_.total_label_variance;
    double total = 0, moved = 0;
    for (Index i = 0; i < views_; ++i) {
      const double misfit = squared_distance(targets_[i], own_map(i, next_));
      terms_[i].residual =
          std::max(variance - terms_[i].explained + misfit, kResidualFloor * variance);
      total += 1 / std::sqrt(terms_[i].residual);
    }
    for (Index i = 0; i < views_; ++i) {
      const double weight = 1 / (std::sqrt(terms_[i].residual) * total);
      moved = std::max(moved, std::abs(weight - std::exchange(weights_[i], weight)));
    }
    return moved;
  }

  double objective() const {
    double total = separate_ ? separate_->penalty(weights_) : 0;
    for (Index i = 0; i < views_; ++i) {
      total += weights_[i] * terms_[i].residual;
      total += options_.gamma * std::sqrt(nu_) / views_ * terms_[i].nuclear_norm;
      for (Index j = 0; j < i; ++j)
        total -= 2 * options_.alpha / nu_ * weights_[i] * weights_[j] * hsic_(i, j);
    }
    return total;
  }

  void measure_own_scores(Solution& solution) {
    std::vector<Map> maps(views_);
    for (Index i = 0; i < views_; ++i) own_map(i, maps[i]);
    Coupling coupling(blas_, problem_, maps);
    Matrix& overlap = solution.overlap.set_zero(views_, views_);
    for (Index i = 0; i < views_; ++i) {
      solution.agreement.push_back(dot(targets_[i], maps[i]));
      overlap(i, i) = score_variance(problem_.views[i], maps[i]);
      coupling.visit(i, i);
      for (Index j = 0; j < i; ++j)
        overlap(i, j) = overlap(j, i) = dot(coupling.own(i), coupling.images()[j]);
    }
  }

  const Blas& blas_;
  const Problem& problem_;
  const Options& options_;
  const std::function<void()>& poll_;
  const Index views_;
  const double nu_;
  const bool uses_hsic_;

  std::vector<Map> targets_;          // T_i: each view's own ridge regression
  std::vector<Map> common_;           // B_i
  std::vector<double> weights_;       // mu
  std::optional<Coupling> coupling_;  // of the common maps
  std::optional<Multipliers> multipliers_;
  std::optional<SeparateMaps> separate_;

  std::vector<Terms> terms_;
  Matrix hsic_;                      // of each pair of views, below the diagonal
  std::vector<Matrix> covariances_;  // A_i A_j', likewise

  // Kept between updates for their memory.
  linalg::Svt svt_;
  Map minimiser_, next_;
  Matrix pull_, gram_, filter_;
};

}  // namespace

Solution solve(const Blas& blas, const Problem& problem, const Options& options,
               const std::function<void()>& poll) {
  check_shapes(problem, options);
  return Solver(blas, problem, options, poll).run();
}

}  // namespace viewfuse::cisf
