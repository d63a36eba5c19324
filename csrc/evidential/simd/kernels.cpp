// One build of the kernels. CMake sets its name, precision and vector width.
#include "evidential/kernel_table.h"
#include "evidential/simd/loss_kernel.h"
#include "evidential/simd/opinion_kernel.h"

namespace viewfuse::evidential {

const KernelTable VIEWFUSE_TABLE = {
    [](const Batch& batch) { return Layout(batch).rows; },
    Tile::workspace_bytes,
    loss_kernel,
    opinion_kernel,
};

}  // namespace viewfuse::evidential
