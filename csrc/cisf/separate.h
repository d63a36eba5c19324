// The paper's individual maps, with which each view fits the labels by itself, and the label
// correlation that mixes their outputs.
#pragma once

#include <vector>

#include "cisf/coupling.h"

namespace viewfuse::cisf {

class SeparateMaps {
 public:
  SeparateMaps(const linalg::Blas& blas, const Problem& problem, const Options& options);
  SeparateMaps(const SeparateMaps&) = delete;

  // Minimises J over Wd_i. `unexplained` is the source of what view i's common map leaves to fit.
  void update(Index i, const Matrix& unexplained, const std::vector<double>& weights);

  // Minimises J over S, once every view has been updated. Returns the squared change in the maps.
  double update_correlation(const std::vector<double>& weights);

  // The exclusivity, size and anchor terms of J.
  double penalty(const std::vector<double>& weights) const;

  const Map& map(Index i) const { return mixed_[i]; }  // S Wd_i
  const Matrix& correlation() const { return correlation_; }

 private:
  const linalg::Blas& blas_;
  const Problem& problem_;
  const Options& options_;

  std::vector<linalg::Reduction<double>> reductions_;  // of each view's matrix
  std::vector<Map> unmixed_, mixed_;                   // Wd_i and S Wd_i
  std::vector<Matrix> unexplained_;
  Coupling coupling_;  // of the unmixed maps

  Matrix correlation_;
  Matrix basis_;                // O', where S'S = O diag(s) O'
  std::vector<double> values_;  // s

  std::vector<double> sizes_;  // |Wd_i|^2
  Matrix exclusivity_;         // of each pair of views, below the diagonal
};

}  // namespace viewfuse::cisf
