#include "cisf/separate.h"

#include <stdexcept>
#include <utility>

namespace viewfuse::cisf {
namespace {

std::vector<Map> zero_maps(const Problem& problem) {
  std::vector<Map> maps;
  for (const View& view : problem.views) maps.push_back(Map::zero(view));
  return maps;
}

}  // namespace

SeparateMaps::SeparateMaps(const linalg::Blas& blas, const Problem& problem, const Options& options)
    : blas_(blas),
      problem_(problem),
      options_(options),
      unmixed_(zero_maps(problem)),
      mixed_(unmixed_),
      unexplained_(problem.view_count()),
      coupling_(blas, problem, unmixed_),
      values_(problem.label_count(), 1.0),
      sizes_(problem.view_count()),
      exclusivity_(problem.view_count(), problem.view_count()) {
  for (const View& view : problem.views) reductions_.emplace_back(blas, view.matrix);
  basis_ = correlation_.set_identity(problem.label_count());
}

// Solves S'S W (matrix + ridge I) + eta / (V mu_i) W = S' unexplained - beta (the others' scores).
// In the eigenbasis of S'S and the view's tridiagonal basis, each row has a tridiagonal system.
void SeparateMaps::update(Index i, const Matrix& unexplained, const std::vector<double>& weights) {
  const View& view = problem_.views[i];
  const Index views = problem_.view_count(), labels = problem_.label_count();
  unexplained_[i] = unexplained;
  coupling_.visit(i, views);
  Matrix right_side(labels, view.order()), push(labels, coupling_.own(i).cols());
  multiply(blas_, correlation_.t(), unexplained, right_side);
  for (Index j = 0; j < views; ++j)
    if (j != i) add_scaled(coupling_.images()[j], -options_.beta * weights[j], push);
  coupling_.add_back(i, push, right_side);

  auto& reduction = reductions_[i];
  linalg::Tridiagonal ridged = reduction.tridiagonal();
  for (double& entry : ridged.diagonal) entry += view.ridge;
  Matrix solved(labels, view.order()), scratch;
  multiply(blas_, basis_, right_side, solved);
  reduction.rotate(solved);
  divide_shifted(solved, ridged, values_, options_.eta / (views * weights[i]), scratch);

  Map rotated{{}, solved};
  multiply(solved, ridged, rotated.source);
  if (view.dual) multiply(solved, reduction.tridiagonal(), rotated.fit);
  sizes_[i] = dot(solved, rotated.fit);
  reduction.rotate_back(rotated.source);
  reduction.rotate_back(rotated.fit);
  mix(blas_, basis_.t(), rotated, unmixed_[i]);

  coupling_.refresh(i);
  for (Index j = 0; j < i; ++j) exclusivity_(i, j) = dot(coupling_.own(i), coupling_.images()[j]);
}

double SeparateMaps::update_correlation(const std::vector<double>& weights) {
  if (options_.label_correlation) {
    correlation_.set_identity(problem_.label_count(), options_.kappa * problem_.top_label_variance);
    Matrix system = correlation_;
    for (Index i = 0; i < problem_.view_count(); ++i) {
      multiply(blas_, unexplained_[i], unmixed_[i].fit.t(), correlation_, weights[i], 1);
      multiply(blas_, unmixed_[i].source, unmixed_[i].fit.t(), system, weights[i], 1);
    }
    if (!factorize(blas_, system)) throw std::domain_error(kOverflow);
    divide(blas_, system, correlation_);
    gram(blas_, correlation_.t(), basis_);
    eigh(blas_, basis_, values_.data());
  }
  double moved = 0;
  Map next;
  for (Index i = 0; i < problem_.view_count(); ++i) {
    mix(blas_, correlation_, unmixed_[i], next);
    moved += squared_distance(next, mixed_[i]);
    std::swap(next, mixed_[i]);
  }
  return moved;
}

double SeparateMaps::penalty(const std::vector<double>& weights) const {
  const Index views = problem_.view_count();
  Matrix identity;
  identity.set_identity(problem_.label_count());
  double total =
      options_.kappa * problem_.top_label_variance * squared_distance(correlation_, identity);
  for (Index i = 0; i < views; ++i) {
    total += options_.eta / views * sizes_[i];
    for (Index j = 0; j < i; ++j)
      total += 2 * options_.beta * weights[i] * weights[j] * exclusivity_(i, j);
  }
  return total;
}

}  // namespace viewfuse::cisf
