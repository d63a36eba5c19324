#include "network/dispatch.h"

#include <algorithm>
#include <stdexcept>

#include "evidential/evidential.h"

namespace viewfuse::network {

const KernelTable& kernels_for(const std::string& instruction_set) {
  const auto& runnable = evidential::instruction_sets();
  if (std::find(runnable.begin(), runnable.end(), instruction_set) == runnable.end()) {
    throw std::invalid_argument("This processor cannot run the " + instruction_set + " kernels.");
  }
#ifdef VIEWFUSE_X86
  if (instruction_set == "avx512") return avx512_kernels;
  if (instruction_set == "avx2") return avx2_kernels;
#endif
  return portable_kernels;
}

}  // namespace viewfuse::network
