// Pairs of bfloat16 numbers, each pair in the 32 bits of a float. See Bfloat16Kernels.
#pragma once

#include "network/simd/lanes.h"

#ifdef __AVX512BF16__
#include <immintrin.h>
#endif

namespace viewfuse::network {
namespace {

using evidential::Bits;

constexpr uint32_t kUpperHalf = 0xffff0000;

// The upper half of the result is the nearest bfloat16 number.
VIEWFUSE_INLINE Bits rounded(Vec x) { return Bits(x) + 0x8000; }

VIEWFUSE_INLINE Vec pair(Vec first, Vec second) {
  return Vec((rounded(first) >> 16) | (rounded(second) & kUpperHalf));
}

// sum + a.first * b.first + a.second * b.second
VIEWFUSE_INLINE Vec add_paired_products(Vec sum, Vec a, Vec b) {
#ifdef __AVX512BF16__
  return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b));
#else  // for the test drivers
  return sum + Vec(Bits(a) & kUpperHalf) * Vec(Bits(b) & kUpperHalf) +
         Vec(Bits(a) << 16) * Vec(Bits(b) << 16);
#endif
}

inline void pair_columns(Rows from, int64_t rows, int64_t panels, Rows out) {
  using Halves = evidential::Lanes<uint16_t>;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < panels * kPanel; j += kLanes) {
      const Halves halves =
          __builtin_convertvector(rounded(load(row_of(from, i) + j)) >> 16, Halves);
      std::memcpy(row_of(out, i) + j / 2, &halves, sizeof halves);
    }
  }
}

// Rows i and i + 1 from column j. Past the last row, they are zeros.
VIEWFUSE_INLINE Vec pair_of_rows(Rows from, int64_t rows, int64_t i, int64_t j) {
  return pair(i < rows ? load(row_of(from, i) + j) : kZero,
              i + 1 < rows ? load(row_of(from, i + 1) + j) : kZero);
}

inline void pair_rows(Rows from, int64_t rows, int64_t panels, Rows out) {
  for (int64_t i = 0; i < rows || i % (2 * kPanel) != 0; i += 2) {
    for (int64_t j = 0; j < panels * kPanel; j += kLanes) {
      store(row_of(out, i / 2) + j, pair_of_rows(from, rows, i, j));
    }
  }
}

// x / (sqrt(square) + epsilon). Beside products of 8 bits, estimates of 14 bits lose nothing.
VIEWFUSE_INLINE Vec over_root(Vec x, Vec square, float epsilon) {
#ifdef __AVX512BF16__
  const Vec root = square * Vec(_mm512_maskz_rsqrt14_ps(0xffff, square + 1e-36f));
  return x * Vec(_mm512_maskz_rcp14_ps(0xffff, root + epsilon));
#else
  return x / (sqrt(square) + epsilon);
#endif
}

}  // namespace
}  // namespace viewfuse::network
