// The paper's way of handling HSIC: a copy a_i of each view's common scores A_i, tied to them
// by a multiplier M_i and a penalty lambda.
#pragma once

#include <vector>

#include "cisf/coupling.h"

namespace viewfuse::cisf {

class Multipliers {
 public:
  // `common` keeps the scores A_i, and must outlive this object.
  Multipliers(const linalg::Blas& blas, const Problem& problem, double alpha,
              const Coupling& common);

  double penalty() const { return penalty_; }

  // out += (lambda (a_i - A_i) + M_i), carried back to view i
  void add_pull(Index i, Matrix& out);

  // Minimises the Lagrangian over a_i.
  void update_copy(Index i, const std::vector<double>& weights);

  // Takes the ascent step in every M_i. Returns the sum of |a_i - A_i|^2.
  double ascend();

 private:
  const linalg::Blas& blas_;
  const Coupling& coupling_;
  const std::vector<Matrix>& scores_;  // A_i
  const double hsic_weight_, penalty_;
  std::vector<Matrix> copies_, multipliers_;
  Matrix pull_, stacked_, system_, coefficients_;
};

}  // namespace viewfuse::cisf
