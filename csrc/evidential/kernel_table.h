// What each build of simd/ hands to the dispatcher.
#pragma once

#include <cstddef>

#include "evidential/evidential.h"

namespace viewfuse::evidential {

inline constexpr size_t kWorkspaceAlignment = 64;

// A kernel handles rows [begin, end).
struct KernelTable {
  int64_t (*tile_rows)(const Batch&);
  size_t (*workspace_bytes)(const Batch&);
  void (*loss)(const LossJob&, int64_t begin, int64_t end, void* workspace);
  void (*opinion)(const OpinionJob&, int64_t begin, int64_t end, void* workspace);
};

extern const KernelTable portable_32, portable_64, avx2_32, avx2_64, avx512_32, avx512_64;

}  // namespace viewfuse::evidential
