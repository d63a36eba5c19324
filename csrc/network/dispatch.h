// The kernels for one instruction set.
#pragma once

#include <string>

#include "network/kernel_table.h"

namespace viewfuse::network {

// Takes one of evidential::instruction_sets(), and throws std::invalid_argument for any other name.
const KernelTable& kernels_for(const std::string& instruction_set);

// Null unless this instruction set, on this processor, multiplies faster in bfloat16.
const Bfloat16Kernels* bfloat16_kernels_for(const std::string& instruction_set);

}  // namespace viewfuse::network
