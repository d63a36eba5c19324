// The one place where the statistics form and the sample form differ.
#pragma once

#include <vector>

#include "cisf/problem.h"
#include "linalg/blas.h"

namespace viewfuse::cisf {

// Carries one q x r_j map M_j for each view to a space where view i can be compared with the rest:
//
//   own(i) other(j)' = M_i G_ij M_j'.
//
// In the statistics form that space is view i's own. In the sample form it is the samples'.
class Coupling {
 public:
  // Keeps a reference to `maps`.
  Coupling(const linalg::Blas& blas, const Problem& problem, const std::vector<Matrix>& maps);

  // Call after map i has changed.
  void refresh(Index i);

  // Makes other(j) comparable with own(i), for every j below `end` except i.
  void visit(Index i, Index end);

  const Matrix& own(Index i) const { return by_samples() ? images_[i] : maps_[i]; }
  const Matrix& other(Index j) const { return images_[j]; }

  // Carries `image` back to view i's coordinates, and adds it to `out`.
  void add_back(Index i, const Matrix& image, Matrix& out) const;

 private:
  bool by_samples() const { return !problem_.samples.empty(); }
  MatrixRef cross(Index i, Index j) const;

  const linalg::Blas& blas_;
  const Problem& problem_;
  const std::vector<Matrix>& maps_;
  std::vector<Matrix> images_;  // M_j Z_j, or M_j G_ji for the view last visited
};

}  // namespace viewfuse::cisf
