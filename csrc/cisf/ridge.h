// Ridge regression on one view, of which every update of the solver is made.
#pragma once

#include "cisf/problem.h"
#include "linalg/blas.h"

namespace viewfuse::cisf {

// A linear map from a view to the labels, held by its normal equations:
//
//   coefficients (matrix + ridge I) = source.
//
// `fit` is the coefficients or, for a dual view, the training scores. Either way source fit' is the
// B B' of the whitened map B, so no view needs to be whitened.
struct Map {
  Matrix source, fit;

  static Map zero(const View& view);
};

// <a, b> in whitened coordinates: that of their scores, plus ridge times that of their
// coefficients.
inline double dot(const Map& a, const Map& b) { return dot(a.source, b.fit); }

// |a - b|^2, likewise.
double squared_distance(const Map& a, const Map& b);

// out += scale * a
void add_scaled(const Map& a, double scale, Map& out);

// out = mixing a, which mixes the labels.
void mix(const linalg::Blas& blas, MatrixRef mixing, const Map& a, Map& out);

// Sets map.fit from map.source.
void regress(const linalg::Blas& blas, const View& view, Map& map);

Matrix coefficients(const linalg::Blas& blas, const View& view, const Map& map);

// The squared norm of the map's training scores.
double score_variance(const View& view, const Map& map);

// The ridge from 1e-6 to 10, in quarter decades, that is best by generalised cross-validation.
// `dual`, `matrix` and `target` are as in View.
double cross_validated_ridge(const linalg::Blas& blas, bool dual, MatrixRef matrix,
                             MatrixRef target, double total_label_variance, double sample_count);

}  // namespace viewfuse::cisf
