// The one place where the statistics form and the sample form differ.
#pragma once

#include <vector>

#include "cisf/problem.h"
#include "linalg/blas.h"

namespace viewfuse::cisf {

// One map M_j of r_j columns for each view, and its image in a space where view i meets the others:
//
//   own(i) images[j]' = M_i G_ij M_j'.
//
// In the statistics form that space is view i's own. In the sample form it is the samples'.
struct Family {
  std::vector<Matrix> maps;
  std::vector<Matrix> images;  // M_j G_ji for the view i last visited, or M_j Z_j
};

// Keeps the images of some families. Their maps are multiplied as one stack, since with few labels
// reading G or Z costs more than the arithmetic.
class Coupling {
 public:
  // The families must outlive this object.
  Coupling(const linalg::Blas& blas, const Problem& problem, std::vector<Family*> families);

  // Call after view i's maps have changed.
  void refresh(Index i);

  // Makes images[j] comparable with own(i), for every j below `end` except i.
  void visit(Index i, Index end);

  const Matrix& own(const Family& family, Index i) const {
    return by_samples() ? family.images[i] : family.maps[i];
  }

  // Carries `image` back to view i's coordinates, and adds it to `out`.
  void add_back(Index i, const Matrix& image, Matrix& out) const;

 private:
  bool by_samples() const { return !problem_.samples.empty(); }
  MatrixRef cross(Index i, Index j) const;
  void carry(Index j, MatrixRef through);

  const linalg::Blas& blas_;
  const Problem& problem_;
  const std::vector<Family*> families_;
  std::vector<Family*> stack_;
  Matrix stacked_maps_, stacked_images_;
};

}  // namespace viewfuse::cisf
