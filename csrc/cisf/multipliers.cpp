#include "cisf/multipliers.h"

#include <cmath>
#include <stdexcept>

namespace viewfuse::cisf {

// Each a_i problem is convex for lambda > alpha while |a_j|_2^2 <= nu. Nothing holds the copies to
// that bound, hence the margin.
Multipliers::Multipliers(const linalg::Blas& blas, const Problem& problem, double alpha,
                         const Coupling& common)
    : blas_(blas),
      coupling_(common),
      scores_(common.images()),
      hsic_weight_(alpha / problem.top_label_variance),
      penalty_(4 * alpha + 0.1),
      copies_(scores_) {
  for (const Matrix& copy : copies_) multipliers_.emplace_back(copy.rows(), copy.cols());
}

void Multipliers::add_pull(Index i, Matrix& out) {
  const Matrix &scores = scores_[i], &copy = copies_[i], &multiplier = multipliers_[i];
  pull_.reshape(scores.rows(), scores.cols());
  for (Index k = 0; k < pull_.size(); ++k)
    pull_[k] = penalty_ * (copy[k] - scores[k]) + multiplier[k];
  coupling_.add_back(i, pull_, out);
}

// a_i = (lambda A_i - M_i) (lambda I - A'A)^-1, where A stacks the other copies, weighted. As
// (lambda I - A'A)^-1 = (I + A' (lambda I - A A')^-1 A) / lambda, no n x n matrix is formed.
void Multipliers::update_copy(Index i, const std::vector<double>& weights) {
  Matrix& copy = copies_[i];
  copy = scores_[i];
  add_scaled(multipliers_[i], -1 / penalty_, copy);

  const Index views = static_cast<Index>(copies_.size()), order = (views - 1) * copy.rows();
  if (order == 0 || hsic_weight_ == 0) return;
  double* next = stacked_.reshape(order, copy.cols()).data();
  for (Index j = 0; j < views; ++j) {
    if (j == i) continue;
    const double scale = std::sqrt(4 * hsic_weight_ * weights[i] * weights[j]);
    for (Index k = 0; k < copy.size(); ++k) *next++ = scale * copies_[j][k];
  }
  gram(blas_, stacked_, system_.set_identity(order, penalty_), -1, 1);
  multiply(blas_, copy, stacked_.t(), coefficients_.reshape(copy.rows(), order));
  if (!factorize(blas_, system_))
    throw std::domain_error("solver='alm' diverged. Lower alpha, or use the default solver.");
  divide(blas_, system_, coefficients_);
  multiply(blas_, coefficients_, stacked_, copy, 1, 1);
}

double Multipliers::ascend() {
  double violation = 0;
  for (Index i = 0; i < static_cast<Index>(copies_.size()); ++i) {
    const Matrix &scores = scores_[i], &copy = copies_[i];
    for (Index k = 0; k < copy.size(); ++k) multipliers_[i][k] += penalty_ * (copy[k] - scores[k]);
    violation += squared_distance(copy, scores);
  }
  return violation;
}

}  // namespace viewfuse::cisf
