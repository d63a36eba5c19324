// One build of the kernels. CMake sets its name and vector width.
#include "network/simd/products.h"
#if defined(VIEWFUSE_AMX)
#include "network/simd/amx.h"
#elif !defined(VIEWFUSE_BFLOAT16)
#include "network/simd/rows.h"
#endif

namespace viewfuse::network {

#if defined(VIEWFUSE_AMX)
const Bfloat16Kernels VIEWFUSE_TABLE = {"bfloat16 on AMX",       pair_columns,    pair_rows,
                                        pair_rows_and_transpose, multiply_on_amx, descend_on_amx};
#elif defined(VIEWFUSE_BFLOAT16)
const Bfloat16Kernels VIEWFUSE_TABLE = {"bfloat16", pair_columns,   pair_rows,
                                        nullptr,    multiply<true>, descend<true>};
#else
const KernelTable VIEWFUSE_TABLE = {
    multiply<false>,
    multiply_transposed,
    multiply_sparse,
    descend<false>,
    descend_sparse,
    activate,
    backpropagate,
    scale<float>,
    scale<double>,
    map_ramps,
    count_live<float>,
    count_live<double>,
    drop_features,
    subtract,
    sum_without_worst,
    apply<evidential::exp>,
    apply<evidential::log>,
    apply<evidential::log1p>,
};
#endif

}  // namespace viewfuse::network
