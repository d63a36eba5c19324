// The CISF loop over the common maps and the view weights, and the individual maps after or in it.
#pragma once

#include <functional>

#include "cisf/problem.h"
#include "linalg/blas.h"

namespace viewfuse::cisf {

// `poll` is called between updates, and may throw to abandon the solve.
Solution solve(const linalg::Blas& blas, const Problem& problem, const Options& options,
               const std::function<void()>& poll);

}  // namespace viewfuse::cisf
