// The bfloat16 products on Intel's AMX, whose registers each hold a square of 16 x 16 pairs.
#pragma once

#include "network/simd/products.h"

namespace viewfuse::network {
namespace {

static_assert(kLanes == kPanel, "A row of a square is one vector, and one panel.");

#ifdef __AMX_BF16__

// The squares are the thread's, and other libraries shape them too. So each kernel sets them anew.
struct Squares {
  Squares() {
    struct alignas(64) Shapes {
      uint8_t palette, reserved[15];
      uint16_t bytes_per_row[16];
      uint8_t rows[16];
    };
    static constexpr Shapes kShapes{
        1, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    _tile_loadconfig(&kShapes);
  }
  ~Squares() { _tile_release(); }
};

// The stride counts floats. GCC 11.2's own macros cast an argument without putting it in
// parentheses, after which `data + k` would count bytes.
#define VIEWFUSE_LOAD(square, data, stride) _tile_loadd(square, (data), ((stride) * sizeof(float)))
#define VIEWFUSE_STORE(square, data, stride) \
  _tile_stored(square, (data), ((stride) * sizeof(float)))

// out = start + a b, on kDown x kAcross squares. b's rows count as a whole number of squares.
// The intrinsics take only literal registers: 0 to 3 hold the sums, 4 and 5 `a`, and 6 and 7 b.
template <int kDown, int kAcross>
VIEWFUSE_INLINE void multiply_squares(Rows a, Panels b, Rows start, Rows out) {
  constexpr bool kLower = kDown > 1, kRight = kAcross > 1;
  asm volatile("" ::: "memory");  // GCC's intrinsics do not say that they read memory
  if (start.data) {
    VIEWFUSE_LOAD(0, start.data, start.stride);
    if (kRight) VIEWFUSE_LOAD(1, start.data + kPanel, start.stride);
    if (kLower) VIEWFUSE_LOAD(2, row_of(start, kPanel), start.stride);
    if (kLower && kRight) VIEWFUSE_LOAD(3, row_of(start, kPanel) + kPanel, start.stride);
  } else {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
  }
  for (int64_t k = 0; k < b.rows; k += kPanel) {
    VIEWFUSE_LOAD(4, a.data + k, a.stride);
    VIEWFUSE_LOAD(6, b.data + k * b.row_stride, b.row_stride);
    _tile_dpbf16ps(0, 4, 6);
    if (kRight) VIEWFUSE_LOAD(7, b.data + b.panel_stride + k * b.row_stride, b.row_stride);
    if (kRight) _tile_dpbf16ps(1, 4, 7);
    if (kLower) VIEWFUSE_LOAD(5, row_of(a, kPanel) + k, a.stride);
    if (kLower) _tile_dpbf16ps(2, 5, 6);
    if (kLower && kRight) _tile_dpbf16ps(3, 5, 7);
  }
  VIEWFUSE_STORE(0, out.data, out.stride);
  if (kRight) VIEWFUSE_STORE(1, out.data + kPanel, out.stride);
  if (kLower) VIEWFUSE_STORE(2, row_of(out, kPanel), out.stride);
  if (kLower && kRight) VIEWFUSE_STORE(3, row_of(out, kPanel) + kPanel, out.stride);
}

#else  // For the test drivers: the same reads and writes, where a sanitizer can see them.

struct Squares {};

template <int kDown, int kAcross>
void multiply_squares(Rows a, Panels b, Rows start, Rows out) {
  const int64_t depth = (b.rows + kPanel - 1) / kPanel * kPanel;
  for (int i = 0; i < kDown * kPanel; ++i) {
    for (int c = 0; c < kAcross; ++c) {
      Vec sum[1][1] = {{start.data ? load(row_of(start, i) + c * kPanel) : kZero}};
      accumulate<true>(sum, depth, row_of(a, i), 0, 1, b.data + c * b.panel_stride, b.row_stride,
                       0);
      store(row_of(out, i) + c * kPanel, sum[0][0]);
    }
  }
}

#endif

// Calls block(squares down, squares across, first row, first panel), a column of blocks at a time.
template <class Block>
VIEWFUSE_INLINE void for_each_block(int64_t rows, int64_t panels, Block block) {
  [[maybe_unused]] const Squares squares;
  for (int64_t p = 0; p < panels; p += 2) {
    with_constant<2>(smaller(2, panels - p), [&](auto across) {
      for (int64_t i = 0; i < rows; i += 2 * kPanel) {
        with_constant<2>(rows - i > kPanel ? 2 : 1, [&](auto down) { block(down, across, i, p); });
      }
    });
  }
}

VIEWFUSE_INLINE Rows from_corner(Rows rows, int64_t i, int64_t panel) {
  return rows.data ? Rows{row_of(rows, i) + panel * kPanel, rows.stride} : rows;
}

void pair_rows_and_transpose(Rows from, int64_t rows, int64_t panels, Rows out) {
  for (int64_t first = 0; first < rows; first += 2 * kPanel) {
    for (int64_t p = 0; p < panels; ++p) {
      Vec square[kPanel];
      VIEWFUSE_UNROLL
      for (int r = 0; r < kPanel; ++r)
        square[r] = pair_of_rows(from, rows, first + 2 * r, p * kPanel);
      evidential::transpose(square);
      VIEWFUSE_UNROLL
      for (int r = 0; r < kPanel; ++r) store(row_of(out, p * kPanel + r) + first / 2, square[r]);
    }
  }
}

void multiply_on_amx(Rows a, int64_t rows, Panels w, Rows start, Rows out) {
  for_each_block(rows, w.panels, [&](auto down, auto across, int64_t i, int64_t p) {
    const Panels b{w.data + p * w.panel_stride, w.rows, across.value, kPanel, w.panel_stride};
    multiply_squares<down.value, across.value>(from_corner(a, i, 0), b, from_corner(start, i, p),
                                               from_corner(out, i, p));
  });
}

void descend_on_amx(Rows transposed, Rows b, int64_t row_pairs, Trainable w, AdamStep step) {
  alignas(64) float block[2 * kPanel][2 * kPanel];
  const int64_t inputs = w.weights.rows;
  for_each_block(inputs, w.weights.panels, [&](auto down, auto across, int64_t i, int64_t p) {
    const Panels by_sums{b.data + p * kPanel, row_pairs, across.value, b.stride, kPanel};
    multiply_squares<down.value, across.value>(from_corner(transposed, i, 0), by_sums, {},
                                               {block[0], 2 * kPanel});
    const int64_t height = smaller(2 * kPanel, inputs - i);
    for (int c = 0; c < across.value; ++c) {
      const int64_t corner = (p + c) * w.weights.panel_stride + i * kPanel;
      float* pairs = w.pairs.data + (p + c) * w.pairs.panel_stride + i / 2 * kPanel;
      const auto moved = [&](int64_t r) VIEWFUSE_INLINE_LAMBDA {
        prefetch(w, corner + (r + 2 * kPanel) * kPanel);
        return adam(w, corner + r * kPanel, load(block[r] + c * kPanel), step);
      };
      for (int64_t r = 0; r < height; r += 2) {
        const Vec first = moved(r);
        __builtin_prefetch(pairs + (r / 2 + kPanel) * kPanel, 1);
        store(pairs + r / 2 * kPanel, pair(first, r + 1 < height ? moved(r + 1) : kZero));
      }
    }
  });
}

}  // namespace
}  // namespace viewfuse::network
