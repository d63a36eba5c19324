// The default individual maps: one ridge regression, on all the views at once, of what the fused
// common scores leave unexplained.
#pragma once

#include <vector>

#include "cisf/ridge.h"

namespace viewfuse::cisf {

// Sets solution.individual and solution.joint, given the common maps and solution.weights. Only the
// samples that have every view take part.
void fit_jointly(const linalg::Blas& blas, const Problem& problem, double eta,
                 const std::vector<Map>& common, Solution& solution);

}  // namespace viewfuse::cisf
