// One build of the kernels. CMake sets its name and vector width.
#include "network/simd/products.h"
#include "network/simd/rows.h"

namespace viewfuse::network {

const KernelTable VIEWFUSE_TABLE = {
    multiply,
    multiply_transposed,
    multiply_sparse,
    descend,
    descend_sparse,
    activate,
    backpropagate,
    scale<float>,
    scale<double>,
    count_live<float>,
    count_live<double>,
    drop_features,
    subtract,
    apply<evidential::exp>,
    apply<evidential::log>,
    apply<evidential::log1p>,
};

}  // namespace viewfuse::network
