// What the CISF solver is given and what it returns. docs/cisf-method.md defines the symbols.
#pragma once

#include <optional>
#include <vector>

#include "linalg/matrix.h"

namespace viewfuse::cisf {

using linalg::Index;
using linalg::Matrix;
using linalg::MatrixRef;

constexpr const char* kOverflow = "CISF overflowed. Bring alpha, beta, eta and kappa nearer to 1.";

// The ridge regression of the labels on one view. X_i and Y are centred and divided by sqrt(n).
// A dual view has one coefficient for each of its samples, and any other one for each feature.
struct View {
  bool dual;
  MatrixRef matrix;  // the upper triangle of X_i X_i', or of X_i' X_i if dual
  MatrixRef factor;  // the Cholesky factor of matrix + ridge I
  Matrix target;     // Y X_i', or Y if dual
  double ridge;      // epsilon_i

  // In the sample form.
  std::vector<Index> rows;            // the samples that have this view, ascending
  std::optional<MatrixRef> features;  // X_i' in those rows, unless dual

  Index order() const { return matrix.rows; }
};

// Give `covariance` for the statistics form, or `labels` for the sample form.
struct Problem {
  std::vector<View> views;
  std::optional<MatrixRef> covariance;  // the upper triangle of X X', with the views in order
  std::optional<MatrixRef> labels;      // Y
  double total_label_variance;          // t
  double top_label_variance;            // nu

  Index view_count() const { return static_cast<Index>(views.size()); }
  Index label_count() const { return views.front().target.rows(); }

  // Where view i starts among the features of all the views.
  Index start(Index i) const { return i ? start(i - 1) + views[i - 1].order() : 0; }
};

struct Options {
  double alpha, beta, gamma, eta, kappa, tol;
  Index max_iter;
  bool common, individual, label_correlation;
  bool joint;        // the individual maps fit the fused answer, and not each view's own
  bool multipliers;  // the paper's augmented Lagrangian method, which needs the sample form
};

// How some training scores F relate to the labels. The ratio of the two is the best gain.
struct Slope {
  double covariance = 0;  // <F, Y>
  double variance = 0;    // <F, F>
};

struct Solution {
  std::vector<Matrix> common, individual;  // each view's coefficients, with S applied
  Matrix correlation;                      // S
  std::vector<double> weights;             // mu
  std::vector<double> objective;           // J after each sweep
  bool converged = false;

  // With F_i the scores that view i gives by itself, these give the gain for any set of views.
  std::vector<double> agreement;  // <F_i, Y>
  Matrix overlap;                 // <F_i, F_j>

  std::optional<Slope> joint;  // of the fused scores in the complete samples, after a joint fit
};

}  // namespace viewfuse::cisf
