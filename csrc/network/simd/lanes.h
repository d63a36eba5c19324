// The evidential kernels' vector type, with what the engine adds. The rule of that file holds here
// too: everything is in an unnamed namespace, and calls no inline library function.
#pragma once

#include "evidential/simd/vector.h"
#include "network/kernel_table.h"

#define VIEWFUSE_UNROLL _Pragma("GCC unroll 24")
#define VIEWFUSE_INLINE_LAMBDA __attribute__((always_inline))

namespace viewfuse::network {
namespace {

using evidential::fold_lanes;
using evidential::interleave;
using evidential::keep;
using evidential::kLanes;
using evidential::kZero;
using evidential::Mask;
using evidential::max;
using evidential::splat;
using evidential::Vec;

constexpr int kVectorsPerPanel = kPanel / kLanes;

typedef float UnalignedVec __attribute__((vector_size(sizeof(Vec)), aligned(4)));

VIEWFUSE_INLINE Vec load(const float* from) { return *reinterpret_cast<const UnalignedVec*>(from); }
VIEWFUSE_INLINE void store(float* to, Vec x) { *reinterpret_cast<UnalignedVec*>(to) = x; }

VIEWFUSE_INLINE float* row_of(Rows rows, int64_t i) { return rows.data + i * rows.stride; }
VIEWFUSE_INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

VIEWFUSE_INLINE Vec add(Vec a, Vec b) { return a + b; }
VIEWFUSE_INLINE float total(Vec x) { return fold_lanes(x, add)[0]; }

VIEWFUSE_INLINE Vec sqrt(Vec x) {
  Vec root{};
  for (int lane = 0; lane < kLanes; ++lane) root[lane] = __builtin_sqrtf(x[lane]);
  return root;
}

// A number that the compiler knows, for passing to a generic lambda.
template <int kValue>
struct Constant {
  static constexpr int value = kValue;
};

// Calls function(Constant<count>) for a count from 1 to kMost, and nothing for 0.
template <int kMost, class Function>
VIEWFUSE_INLINE void with_constant(int64_t count, Function function) {
  if (count == kMost) return function(Constant<kMost>{});
  if constexpr (kMost > 1) with_constant<kMost - 1>(count, function);
}

}  // namespace
}  // namespace viewfuse::network
