#include "cisf/solver.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <utility>

#include "cisf/coupling.h"
#include "cisf/multipliers.h"
#include "linalg/hsic.h"
#include "linalg/svt.h"

namespace viewfuse::cisf {
namespace {

using linalg::Blas;
using linalg::square;
using linalg::sum;

// A view that fits the labels exactly would otherwise get an infinite weight.
constexpr double kResidualFloor = 1e-12;

constexpr const char* kOverflow = "CISF overflowed. Bring alpha, beta, eta and kappa nearer to 1.";

void check_shapes(const Problem& problem, const Options& options) {
  const auto require = [](bool holds) {
    if (!holds) throw std::invalid_argument("The parts of a CISF problem do not fit together.");
  };
  const std::size_t views = problem.views.size();
  require(views > 0);
  for (const WhitenedView& view : problem.views) {
    require(view.target.size() > 0 && view.target.rows() == problem.label_count());
    require(view.target.cols() == view.variance.order());
  }
  if (problem.samples.empty())
    require(!options.multipliers && problem.cross.size() == views * (views - 1) / 2);
  else
    require(problem.samples.size() == views);
  for (const MatrixRef& samples : problem.samples) require(samples.cols == problem.samples[0].cols);
}

// T_i for every view, or zeros in its shape.
std::vector<Matrix> starting_maps(const Problem& problem, bool at_target) {
  std::vector<Matrix> maps;
  for (const WhitenedView& view : problem.views)
    maps.push_back(at_target ? view.target : Matrix(view.target.rows(), view.target.cols()));
  return maps;
}

// Sets `map` to `next`, and returns the squared distance that it moved.
double move_to(const Matrix& next, Matrix& map) {
  const double moved = squared_distance(next, map);
  map = next;
  return moved;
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
        labels_(problem.label_count()),
        nu_(problem.top_label_variance),
        uses_hsic_(options.common && options.alpha > 0 && views_ > 1),
        uses_exclusivity_(options.individual && options.beta > 0 && views_ > 1),
        uses_multipliers_(options.common && options.multipliers),
        common_(starting_maps(problem, options.common)),
        reduced_{common_, {}},
        bases_(views_),
        unmixed_{starting_maps(problem, false), {}},
        individual_(unmixed_.maps),
        weights_(views_),
        coupling_(blas, problem, coupled_families()),
        terms_(views_),
        hsic_(views_, views_),
        exclusivity_(views_, views_),
        covariances_(views_ * views_),
        svt_(blas),
        mixing_values_(labels_, 1.0) {
    correlation_.set_identity(labels_);
    for (Index i = 0; i < views_; ++i) terms_[i].explained = dot(target(i), target(i));
    if (uses_multipliers_) multipliers_.emplace(blas, problem, options.alpha, coupling_, reduced_);
    update_weights();
  }

  Solution run() && {
    Solution solution;
    for (Index k = 0; k < options_.max_iter && !solution.converged; ++k) {
      solution.converged = sweep();
      solution.objective.push_back(objective());
      if (!std::isfinite(solution.objective.back())) throw std::domain_error(kOverflow);
    }
    measure_fused_scores(solution);
    solution.common = std::move(common_);
    solution.individual = std::move(individual_);
    solution.correlation = std::move(correlation_);
    solution.weights = std::move(weights_);
    return solution;
  }

 private:
  // One view's share of J, noted while the updates have it at hand.
  struct Terms {
    double explained = 0;        // |T_i|^2
    double residual = 0;         // rho_i^2
    double nuclear_norm = 0;     // |B_i|_*
    double individual_norm = 0;  // |W_i|^2
  };

  const Matrix& target(Index i) const { return problem_.views[i].target; }

  Matrix& covariance(Index i, Index j) { return covariances_[i * views_ + j]; }

  std::vector<Family*> coupled_families() {
    std::vector<Family*> families;
    if (uses_hsic_ || uses_multipliers_) families.push_back(&reduced_);
    if (uses_exclusivity_) families.push_back(&unmixed_);
    return families;
  }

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
    if (correlated_) decompose_correlation();
    // No B depends on a new D, and D_i on no B but B_i. So this order gives the result of updating
    // every B first, and one visit serves both.
    for_each_view([&](Index i) {
      coupling_.visit(i, views_);
      if (options_.common) moved += update_common(i);
      if (options_.individual) update_unmixed(i);
      coupling_.refresh(i);
      measure_pairs(i);
    });
    if (multipliers_) for_each_view([&](Index i) { multipliers_->update_copy(i, weights_); });
    if (options_.individual) {
      if (options_.label_correlation) update_correlation();
      for_each_view([&](Index i) { moved += update_individual(i); });
    }
    if (multipliers_) moved += multipliers_->ascend();
    const double weights_moved = update_weights();
    const double scale = sum(views_, [&](Index i) { return terms_[i].explained; });
    return weights_moved <= options_.tol && moved <= square(options_.tol) * scale;
  }

  // out = T_i - part
  const Matrix& remainder(Index i, const Matrix& part, Matrix& out) const {
    out = target(i);
    add_scaled(part, -1, out);
    return out;
  }

  // Thresholds the minimiser of J's smooth part, or of a bound on it. Returns |change in B_i|^2.
  double update_common(Index i) {
    Matrix &minimiser = scratch_[0], &thresholded = scratch_[1];
    double curvature = 2 * weights_[i];
    remainder(i, individual_[i], minimiser);
    if (multipliers_) {
      const double penalty = multipliers_->penalty();
      for (Index k = 0; k < minimiser.size(); ++k)
        minimiser[k] = curvature * minimiser[k] + penalty * common_[i][k];
      multipliers_->add_pull(i, minimiser);
      curvature += penalty;
      for (Index k = 0; k < minimiser.size(); ++k) minimiser[k] /= curvature;
    } else if (uses_hsic_) {
      add_hsic_tangent(i, minimiser);
    }
    if (!std::isfinite(dot(minimiser, minimiser))) throw std::domain_error(kOverflow);

    const double cap = std::sqrt(nu_), threshold = options_.gamma * cap / (views_ * curvature);
    terms_[i].nuclear_norm =
        svt_(minimiser, threshold, cap, thresholded.reshape(labels_, minimiser.cols()));
    reduce_common(i, thresholded);
    return move_to(thresholded, common_[i]);
  }

  // HSIC does not change with the labels' basis, so a B_i of low rank is coupled through its thin
  // factor. The multipliers tie whole scores, and need B_i itself.
  void reduce_common(Index i, const Matrix& common) {
    if (const auto& factors = svt_.factors(); factors && !uses_multipliers_) {
      bases_[i].emplace(factors->basis);
      reduced_.maps[i] = Matrix(factors->coordinates);
    } else {
      bases_[i].reset();
      reduced_.maps[i] = common;
    }
  }

  // out += (2 alpha / nu) sum_j mu_j (B_i G_ij B_j') B_j G_ji. `out` may be scratch_[0].
  void add_hsic_tangent(Index i, Matrix& out) {
    Matrix &reduced_tangent = scratch_[1], &pull = scratch_[2], &measured = scratch_[3];
    const Matrix& own = coupling_.own(reduced_, i);
    pull.set_zero(own.rows(), own.cols());
    for (Index j = 0; j < views_; ++j) {
      if (j == i) continue;
      const Matrix& other = reduced_.images[j];
      // Neither view has moved since the last sweep measured them, if view j comes later.
      const bool known = j > i && covariance(j, i).size() > 0;
      if (!known) multiply(blas_, own, other.t(), measured.reshape(own.rows(), other.rows()));
      multiply(blas_, known ? covariance(j, i).t() : measured, other, pull,
               2 * options_.alpha / nu_ * weights_[j], 1);
    }
    if (!bases_[i]) return coupling_.add_back(i, pull, out);
    coupling_.add_back(i, pull, reduced_tangent.set_zero(own.rows(), out.cols()));
    multiply(blas_, bases_[i]->t(), reduced_tangent, out, 1, 1);
  }

  // S'S = O diag(s) O', in whose basis each row of an individual map has its own equation.
  void decompose_correlation() {
    gram(blas_, correlation_.t(), mixing_basis_.reshape(labels_, labels_));
    eigh(blas_, mixing_basis_, mixing_values_.data());
  }

  // out = by map, for S, O or their transposes, which are all I until S is first updated.
  void mix(MatrixRef by, const Matrix& map, Matrix& out) const {
    if (correlated_)
      multiply(blas_, by, map, out.reshape(labels_, map.cols()));
    else
      out = map;
  }

  // Minimises J over D_i = W_i L_i, where W_i = Wd_i U_i. Each row of the right-hand side, rotated
  // by O', is divided by s_a L_i'L_i + eta / (V mu_i) and then multiplied by L_i'L_i.
  void update_unmixed(Index i) {
    const WhitenedView& view = problem_.views[i];
    Matrix &right_side = scratch_[0], &unexplained = scratch_[1];
    mix(correlation_.t(), remainder(i, common_[i], unexplained), right_side);
    if (uses_exclusivity_) {
      Matrix& push = scratch_[2].set_zero(labels_, coupling_.own(unmixed_, i).cols());
      for (Index j = 0; j < views_; ++j)
        if (j != i) add_scaled(unmixed_.images[j], -options_.beta * weights_[j], push);
      coupling_.add_back(i, push, right_side);
    }

    Matrix &quotient = scratch_[1], &workspace = scratch_[2];
    mix(mixing_basis_, right_side, quotient);
    const double shrinkage = options_.eta / (views_ * weights_[i]);
    divide_shifted(quotient, view.variance, mixing_values_, shrinkage, workspace);
    Matrix& rotated_map = scratch_[0];  // O' D_i
    multiply(quotient, view.variance, rotated_map);
    terms_[i].individual_norm = dot(rotated_map, quotient);
    mix(mixing_basis_.t(), rotated_map, unmixed_.maps[i]);
  }

  // The earlier views' maps are final for this sweep, and their images are still at hand.
  void measure_pairs(Index i) {
    for (Index j = 0; j < i; ++j) {
      if (uses_hsic_)
        hsic_(i, j) =
            centred_hsic(blas_, coupling_.own(reduced_, i), reduced_.images[j], covariance(i, j));
      if (uses_exclusivity_)
        exclusivity_(i, j) = dot(coupling_.own(unmixed_, i), unmixed_.images[j]);
    }
  }

  void update_correlation() {
    correlation_.set_identity(labels_, options_.kappa * nu_);
    Matrix &unexplained = scratch_[0], &normal_matrix = scratch_[3];
    normal_matrix = correlation_;
    for_each_view([&](Index i) {
      multiply(blas_, remainder(i, common_[i], unexplained), unmixed_.maps[i].t(), correlation_,
               weights_[i], 1);
      gram(blas_, unmixed_.maps[i], normal_matrix, weights_[i], 1);
    });
    if (!divide_by_positive(blas_, normal_matrix, correlation_)) throw std::domain_error(kOverflow);
    correlated_ = true;
  }

  // E_i = S D_i. Returns |change in E_i|^2.
  double update_individual(Index i) {
    Matrix& mixed = scratch_[1];
    mix(correlation_, unmixed_.maps[i], mixed);
    return move_to(mixed, individual_[i]);
  }

  // Returns the largest change in a weight.
  double update_weights() {
    const double variance = problem_.total_label_variance;
    double total = 0, moved = 0;
    for (Index i = 0; i < views_; ++i) {
      const Matrix &t = target(i), &b = common_[i], &e = individual_[i];
      const double misfit = sum(t.size(), [&](Index k) { return square(t[k] - b[k] - e[k]); });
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
    double total = 0;
    for (Index i = 0; i < views_; ++i) {
      total += weights_[i] * terms_[i].residual;
      total += options_.gamma * std::sqrt(nu_) / views_ * terms_[i].nuclear_norm;
      total += options_.eta / views_ * terms_[i].individual_norm;
      for (Index j = 0; j < i; ++j)
        total += 2 * weights_[i] * weights_[j] *
                 (options_.beta * exclusivity_(i, j) - options_.alpha / nu_ * hsic_(i, j));
    }
    for (Index a = 0; a < labels_; ++a)
      total += options_.kappa * nu_ *
               sum(labels_, [&](Index b) { return square(correlation_(a, b) - (a == b)); });
    return total;
  }

  void measure_fused_scores(Solution& solution) {
    Family fused{common_, {}};
    for (Index i = 0; i < views_; ++i) add_scaled(individual_[i], 1, fused.maps[i]);
    Coupling coupling(blas_, problem_, {&fused});
    Matrix& overlap = solution.overlap.set_zero(views_, views_);
    for (Index i = 0; i < views_; ++i) {
      const WhitenedView& view = problem_.views[i];
      solution.agreement.push_back(dot(fused.maps[i], view.target));
      // G_ii = I - epsilon_i (L_i'L_i)^-1
      Matrix &quotient = scratch_[0], &workspace = scratch_[2];
      quotient = fused.maps[i];
      divide_shifted(quotient, view.variance, std::vector<double>(labels_, 1.0), 0, workspace);
      overlap(i, i) = dot(fused.maps[i], fused.maps[i]) - view.ridge * dot(quotient, fused.maps[i]);
      coupling.visit(i, i);
      for (Index j = 0; j < i; ++j)
        overlap(i, j) = overlap(j, i) = dot(coupling.own(fused, i), fused.images[j]);
    }
  }

  const Blas& blas_;
  const Problem& problem_;
  const Options& options_;
  const std::function<void()>& poll_;
  const Index views_, labels_;
  const double nu_;
  const bool uses_hsic_, uses_exclusivity_, uses_multipliers_;

  std::vector<Matrix> common_;                // B_i
  Family reduced_;                            // C_i, with B_i = P_i' C_i
  std::vector<std::optional<Matrix>> bases_;  // P_i, of orthonormal rows. None stands for I
  Family unmixed_;                  // D_i: the individual maps before S mixes their labels
  std::vector<Matrix> individual_;  // E_i
  Matrix correlation_;              // S
  std::vector<double> weights_;     // mu
  Coupling coupling_;
  std::optional<Multipliers> multipliers_;

  std::vector<Terms> terms_;
  Matrix hsic_, exclusivity_;        // of each pair of views, below the diagonal
  std::vector<Matrix> covariances_;  // C_i G_ij C_j', likewise

  linalg::Svt svt_;
  bool correlated_ = false;
  Matrix mixing_basis_;                // O'
  std::vector<double> mixing_values_;  // s
  Matrix scratch_[4];  // kept between updates for their memory; each update names those it uses
};

}  // namespace

Solution solve(const Blas& blas, const Problem& problem, const Options& options,
               const std::function<void()>& poll) {
  check_shapes(problem, options);
  return Solver(blas, problem, options, poll).run();
}

}  // namespace viewfuse::cisf
