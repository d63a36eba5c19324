// What the CISF solver is given and what it returns. docs/cisf-method.md defines the symbols.
#pragma once

#include <vector>

#include "linalg/matrix.h"
#include "linalg/tridiagonal.h"

namespace viewfuse::cisf {

using linalg::Index;
using linalg::Matrix;
using linalg::MatrixRef;

struct WhitenedView {
  Matrix target;                 // T_i, q x r_i
  linalg::Tridiagonal variance;  // L_i'L_i, where L_i L_i' is the covariance plus the ridge
  double ridge;                  // epsilon_i
};

// Give `cross` for the statistics form, or `samples` for the sample form.
struct Problem {
  std::vector<WhitenedView> views;
  std::vector<MatrixRef> cross;    // G_ij for i < j, in the order 01, 02, 12, 03, ...
  std::vector<MatrixRef> samples;  // Z_i, r_i x n, or any factor with Z_i Z_j' = G_ij
  double total_label_variance;     // v
  double top_label_variance;       // nu

  Index view_count() const { return static_cast<Index>(views.size()); }
  Index label_count() const { return views.front().target.rows(); }
};

struct Options {
  double alpha, beta, gamma, eta, kappa, tol;
  Index max_iter;
  bool common, individual, label_correlation;
  bool multipliers;  // the paper's augmented Lagrangian form, which needs Problem::samples
};

struct Solution {
  std::vector<Matrix> common, individual;  // B_i and E_i, q x r_i
  Matrix correlation;                      // S
  std::vector<double> weights;             // mu
  std::vector<double> objective;           // J after each sweep
  bool converged = false;

  // With F_i = B_i + E_i, these give the gain for any subset of the views.
  std::vector<double> agreement;  // <F_i, T_i>
  Matrix overlap;                 // <F_i G_ij, F_j>
};

}  // namespace viewfuse::cisf
