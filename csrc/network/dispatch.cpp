#include "network/dispatch.h"

#include <algorithm>
#include <stdexcept>

#include "evidential/evidential.h"

#ifdef VIEWFUSE_HAS_BFLOAT16
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace viewfuse::network {

#ifdef VIEWFUSE_HAS_BFLOAT16
// Linux lets a process use AMX once it has asked, since the registers enlarge its signal frames.
static bool request_amx() {
  constexpr int kRequestPermission = 0x1023, kTileData = 18, kAmxBfloat16 = 1 << 22;
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (edx & kAmxBfloat16) &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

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
  // Both builds imitate their instructions, so the test drivers can run both.
  if (instruction_set != "portable")
    return instruction_set == "avx2" ? &bfloat16_kernels : &amx_kernels;
#elif defined(VIEWFUSE_HAS_BFLOAT16)
  if (instruction_set != "avx512" || !__builtin_cpu_supports("avx512bf16")) return nullptr;
  static const bool has_amx = request_amx();
  if (has_amx) return &amx_kernels;
  // Without AMX, Intel's processors multiply no faster in bfloat16 than in float32.
  if (__builtin_cpu_is("amd")) return &bfloat16_kernels;
#endif
  return nullptr;
}

}  // namespace viewfuse::network
