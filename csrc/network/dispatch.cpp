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

const Bfloat16Kernels* bfloat16_kernels_for([[maybe_unused]] const std::string& instruction_set) {
#if defined(VIEWFUSE_AVX512_ON_AVX2)
  if (instruction_set == "avx512") return &bfloat16_kernels;
#elif defined(VIEWFUSE_X86)
  // Intel's processors have the instruction too, but are reported to run it slower than float32:
  // https://github.com/libxsmm/tpp-mlir/pull/1025
  const bool is_faster = __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
  if (instruction_set == "avx512" && is_faster) return &bfloat16_kernels;
#endif
  return nullptr;
}

}  // namespace viewfuse::network
