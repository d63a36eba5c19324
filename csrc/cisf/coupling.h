// Where the maps of different views meet, which is all that sets the two forms apart in a sweep.
#pragma once

#include <vector>

#include "cisf/ridge.h"

namespace viewfuse::cisf {

// For one map per view, their images in a space where view i meets the others:
//
//   own(i) images()[j]' = the covariance of the scores of maps i and j.
//
// In the statistics form that space is view i's features. In the sample form it is the samples,
// and the images are the scores.
class Coupling {
 public:
  // The maps must outlive this object.
  Coupling(const linalg::Blas& blas, const Problem& problem, const std::vector<Map>& maps);

  // Call after view i's map has changed.
  void refresh(Index i);

  // Makes images()[j] comparable with own(i), for every j below `end` except i.
  void visit(Index i, Index end);

  const std::vector<Matrix>& images() const { return images_; }
  const Matrix& own(Index i) const { return problem_.labels ? images_[i] : maps_[i].fit; }

  // Adds to the source of a map of view i what would make it fit `image` as well.
  void add_back(Index i, const Matrix& image, Matrix& source) const;

 private:
  MatrixRef covariance(Index i, Index j) const;

  const linalg::Blas& blas_;
  const Problem& problem_;
  const std::vector<Map>& maps_;
  std::vector<Matrix> images_;
  mutable Matrix in_own_rows_;  // scratch
};

// out = those columns of a
void take_columns(MatrixRef a, const std::vector<Index>& columns, Matrix& out);

// The reverse, with zeros in the rest of the `width` columns.
void place_columns(const Matrix& a, const std::vector<Index>& columns, Index width, Matrix& out);

}  // namespace viewfuse::cisf
