// Matrix products on register tiles. Weights stay in panels, so nothing is packed during training.
#pragma once

#include "network/simd/bfloat16.h"

namespace viewfuse::network {
namespace {

// A tile fills three quarters of the registers: 32 with AVX-512 and on ARM, and otherwise 16.
#if VIEWFUSE_VECTOR_BYTES == 64
constexpr int kTileRows = 6, kTilePanels = 4, kDotOutputs = 6;
#elif VIEWFUSE_VECTOR_BYTES == 32
constexpr int kTileRows = 6, kTilePanels = 1, kDotOutputs = 3;
#elif defined(__aarch64__)
constexpr int kTileRows = 5, kTilePanels = 1, kDotOutputs = 5;
#else
constexpr int kTileRows = 2, kTilePanels = 1, kDotOutputs = 2;
#endif
// A single row needs a wide tile, or each addition would wait for the one before.
constexpr int kLoneRowPanels = 8 / kVectorsPerPanel;
// So many rows of a tile's weights fit in the first cache, and of its inputs in the second.
constexpr int64_t kDepthBlock = kTilePanels > 1 ? 128 : 256;

// Where a tile's vector c lies, from the start of its first panel's row.
VIEWFUSE_INLINE int64_t offset_of(int c, int64_t panel_stride) {
  return c / kVectorsPerPanel * panel_stride + c % kVectorsPerPanel * kLanes;
}

// sums[r][c] += sum over k of a[r * a_row_stride + k * a_depth_stride] * (vector c of b's row k)
// With kPaired, here and below, each entry of the two factors is a pair of bfloat16 numbers.
template <bool kPaired, int kRows, int kVectors>
VIEWFUSE_INLINE void accumulate(Vec (&sums)[kRows][kVectors], int64_t depth, const float* a,
                                int64_t a_row_stride, int64_t a_depth_stride, const float* b,
                                int64_t b_row_stride, int64_t b_panel_stride) {
#pragma GCC unroll 4
  for (int64_t k = 0; k < depth; ++k, a += a_depth_stride, b += b_row_stride) {
    Vec across[kVectors];
    VIEWFUSE_UNROLL
    for (int c = 0; c < kVectors; ++c) across[c] = load(b + offset_of(c, b_panel_stride));
    VIEWFUSE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vec down = splat(a[r * a_row_stride]);
      VIEWFUSE_UNROLL
      for (int c = 0; c < kVectors; ++c) {
        sums[r][c] = kPaired ? add_paired_products(sums[r][c], down, across[c])
                             : sums[r][c] + down * across[c];
      }
    }
  }
}

// Calls tile(rows, panels, first row, first panel) all over a matrix, a column of tiles at a time.
template <class Tile>
VIEWFUSE_INLINE void for_each_tile(int64_t rows, int64_t panels, Tile tile) {
  int64_t p = 0;
  for (; rows == 1 && p + kLoneRowPanels <= panels; p += kLoneRowPanels) {
    tile(Constant<1>{}, Constant<kLoneRowPanels>{}, 0, p);
  }
  for (; p < panels; p += kTilePanels) {
    with_constant<kTilePanels>(smaller(kTilePanels, panels - p), [&](auto width) {
      int64_t i = 0;
      for (; i + kTileRows <= rows; i += kTileRows) tile(Constant<kTileRows>{}, width, i, p);
      with_constant<kTileRows - 1>(rows - i, [&](auto height) { tile(height, width, i, p); });
    });
  }
}

template <bool kPaired, int kRows, int kVectors>
VIEWFUSE_INLINE void multiply_tile(Rows a, Panels w, Rows start, Rows out, int64_t i, int64_t p) {
  Vec sums[kRows][kVectors];
  VIEWFUSE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    VIEWFUSE_UNROLL
    for (int c = 0; c < kVectors; ++c) {
      sums[r][c] = start.data ? load(row_of(start, i + r) + p * kPanel + c * kLanes) : kZero;
    }
  }
  accumulate<kPaired>(sums, w.rows, row_of(a, i), a.stride, 1, w.data + p * w.panel_stride, kPanel,
                      w.panel_stride);
  VIEWFUSE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    VIEWFUSE_UNROLL
    for (int c = 0; c < kVectors; ++c)
      store(row_of(out, i + r) + p * kPanel + c * kLanes, sums[r][c]);
  }
}

// The dense kernels take weights that are stored panel by panel: their row_stride is kPanel.
template <bool kPaired>
void multiply(Rows a, int64_t rows, Panels w, Rows start, Rows out) {
  const int64_t blocks = rows == 1 ? 1 : (w.rows + kDepthBlock - 1) / kDepthBlock;
  for (int64_t block = 0; block < blocks; ++block, start = out) {
    const int64_t first = w.rows * block / blocks, end = w.rows * (block + 1) / blocks;
    const Rows inputs{a.data + first, a.stride};
    const Panels part{w.data + first * kPanel, end - first, w.panels, kPanel, w.panel_stride};
    for_each_tile(rows, w.panels, [&](auto height, auto width, int64_t i, int64_t p) {
      multiply_tile<kPaired, height.value, width.value * kVectorsPerPanel>(inputs, part, start, out,
                                                                           i, p);
    });
  }
}

// Adds the two halves of each run of 2 kRun lanes: a's in the run's first half, and b's in the
// other.
template <int kRun>
VIEWFUSE_INLINE Vec add_halves(Vec a, Vec b) {
  constexpr auto lanes = std::make_integer_sequence<int, kLanes>{};
  return interleave<kRun, 0>(a, b, lanes) + interleave<kRun, 1>(a, b, lanes);
}

// Quarter r of the result holds the total of x[r], in every lane.
VIEWFUSE_INLINE Vec four_totals(const Vec (&x)[4]) {
  const Vec quarters = add_halves<kLanes / 4>(add_halves<kLanes / 2>(x[0], x[2]),
                                              add_halves<kLanes / 2>(x[1], x[3]));
#if VIEWFUSE_VECTOR_BYTES > 16
  return fold_lanes<kLanes / 8>(quarters, add);
#else
  return quarters;
#endif
}

// Four rows of `a` from row i, against kOutputs rows of w from row j. Rows past the end repeat.
template <int kOutputs>
VIEWFUSE_INLINE void dot_tile(Rows a, int64_t rows, Panels w, Rows start, Rows out, int64_t i,
                              int64_t j) {
  const int64_t height = smaller(4, rows - i);
  const float* inputs[4];
  for (int r = 0; r < 4; ++r) inputs[r] = row_of(a, i + smaller(r, height - 1));
  Vec sums[kOutputs][4] = {};
  const float* weights = w.data + j * kPanel;
  for (int64_t k = 0; k < w.panels * kPanel; k += kPanel, weights += w.panel_stride) {
    VIEWFUSE_UNROLL
    for (int lane = 0; lane < kPanel; lane += kLanes) {
      Vec across[kOutputs];
      VIEWFUSE_UNROLL
      for (int c = 0; c < kOutputs; ++c) across[c] = load(weights + c * kPanel + lane);
      VIEWFUSE_UNROLL
      for (int r = 0; r < 4; ++r) {
        const Vec input = load(inputs[r] + k + lane);
        VIEWFUSE_UNROLL
        for (int c = 0; c < kOutputs; ++c) sums[c][r] += input * across[c];
      }
    }
  }
  VIEWFUSE_UNROLL
  for (int c = 0; c < kOutputs; ++c) {
    const Vec totals = four_totals(sums[c]);
    VIEWFUSE_UNROLL
    for (int r = 0; r < 4; ++r) {
      if (r >= height) break;
      const float base = start.data ? row_of(start, i + r)[j + c] : 0;
      row_of(out, i + r)[j + c] = base + totals[r * kLanes / 4];
    }
  }
}

// Lanes run along the sum, so a handful of classes wastes none.
inline void multiply_transposed(Rows a, int64_t rows, Panels w, Rows start, Rows out) {
  // So many rows of w stay in the first cache.
  const int64_t block = kDotOutputs * (1 + 256 / (w.panels * kDotOutputs));
  for (int64_t first = 0; first < w.rows; first += block) {
    const int64_t end = smaller(first + block, w.rows);
    for (int64_t i = 0; i < rows; i += 4) {
      for (int64_t j = first; j < end; j += kDotOutputs) {
        with_constant<kDotOutputs>(smaller(kDotOutputs, end - j), [&](auto outputs) {
          dot_tile<outputs.value>(a, rows, w, start, out, i, j);
        });
      }
    }
  }
}

// Returns the new weights.
VIEWFUSE_INLINE Vec adam(const Trainable& w, int64_t at, Vec gradient, const AdamStep& step) {
  const Vec weight = load(w.weights.data + at);
  gradient += step.penalty * weight;
  const Vec mean = float(kBeta1) * load(w.mean + at) + float(1 - kBeta1) * gradient;
  const Vec square = float(kBeta2) * load(w.square + at) + float(1 - kBeta2) * gradient * gradient;
  store(w.mean + at, mean);
  store(w.square + at, square);
  const Vec moved = weight - step.rate * over_root(mean, square, step.epsilon);
  store(w.weights.data + at, moved);
  return moved;
}

VIEWFUSE_INLINE void prefetch(const Trainable& w, int64_t at) {
  __builtin_prefetch(w.weights.data + at, 1);
  __builtin_prefetch(w.mean + at, 1);
  __builtin_prefetch(w.square + at, 1);
}

template <bool kPaired, int kRows, int kVectors>
VIEWFUSE_INLINE void descend_tile(Rows a, Rows b, int64_t rows, Trainable w, AdamStep step,
                                  int64_t i, int64_t p) {
  const int64_t panel_stride = w.weights.panel_stride, corner = p * panel_stride + i * kPanel;
  VIEWFUSE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    for (int c = 0; c < kVectors; c += kVectorsPerPanel) {
      prefetch(w, corner + r * kPanel + offset_of(c, panel_stride));
    }
  }
  Vec sums[kRows][kVectors] = {};
  accumulate<kPaired>(sums, rows, a.data + i, 1, a.stride, b.data + p * kPanel, b.stride, kPanel);
  VIEWFUSE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    VIEWFUSE_UNROLL
    for (int c = 0; c < kVectors; ++c) {
      sums[r][c] = adam(w, corner + r * kPanel + offset_of(c, panel_stride), sums[r][c], step);
    }
    if (!kPaired || (r % 2 == 0 && r + 1 < kRows)) continue;
    static_assert(!kPaired || kTileRows % 2 == 0, "A pair of rows must lie in one tile.");
    float* pairs = w.pairs.data + p * w.pairs.panel_stride + (i + r) / 2 * kPanel;
    VIEWFUSE_UNROLL
    for (int c = 0; c < kVectors; ++c) {
      store(pairs + offset_of(c, w.pairs.panel_stride),
            pair(sums[r - r % 2][c], r % 2 ? sums[r][c] : kZero));
    }
  }
}

template <bool kPaired>
void descend(Rows a, Rows b, int64_t rows, Trainable w, AdamStep step) {
  constexpr int64_t kBlock = 48 * kTileRows;  // these columns of `a` stay in the second cache
  for (int64_t first = 0; first < w.weights.rows; first += kBlock) {
    const int64_t count = smaller(kBlock, w.weights.rows - first);
    for_each_tile(count, w.weights.panels, [&](auto height, auto width, int64_t i, int64_t p) {
      descend_tile<kPaired, height.value, width.value * kVectorsPerPanel>(a, b, rows, w, step,
                                                                          first + i, p);
    });
  }
}

// sums += row i of `a` times one panel of a matrix that is stored row by row.
VIEWFUSE_INLINE void accumulate_sparse(Vec (&sums)[kVectorsPerPanel], const SparseRows& a,
                                       int64_t i, const float* panel, int64_t row_stride) {
  for (int64_t entry = a.starts[i]; entry < a.starts[i + 1]; ++entry) {
    const float* row = panel + a.columns[entry] * row_stride;
    VIEWFUSE_UNROLL
    for (int c = 0; c < kVectorsPerPanel; ++c) sums[c] += a.values[entry] * load(row + c * kLanes);
  }
}

// The sparse kernels take weights that are stored row by row: their panel_stride is kPanel.
inline void multiply_sparse(SparseRows a, Panels w, Rows start, Rows out) {
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < w.panels * kPanel; j += kPanel) {
      Vec sums[kVectorsPerPanel];
      for (int c = 0; c < kVectorsPerPanel; ++c) {
        sums[c] = start.data ? load(row_of(start, i) + j + c * kLanes) : kZero;
      }
      accumulate_sparse(sums, a, i, w.data + j, w.row_stride);
      for (int c = 0; c < kVectorsPerPanel; ++c) store(row_of(out, i) + j + c * kLanes, sums[c]);
    }
  }
}

inline void descend_sparse(SparseRows transposed, const int32_t* listed, Rows b, Trainable w,
                           AdamStep step) {
  constexpr int64_t kAhead = 6;  // the listed rows lie far apart, so ask for them early
  const int64_t stride = w.weights.row_stride;
  for (int64_t i = 0; i < transposed.rows; ++i) {
    for (int64_t j = 0; j < w.weights.panels * kPanel; j += kPanel) {
      prefetch(w, listed[smaller(i + kAhead, transposed.rows - 1)] * stride + j);
      Vec sums[kVectorsPerPanel] = {};
      accumulate_sparse(sums, transposed, i, b.data + j, b.stride);
      for (int c = 0; c < kVectorsPerPanel; ++c) {
        adam(w, listed[i] * stride + j + c * kLanes, sums[c], step);
      }
    }
  }
}

}  // namespace
}  // namespace viewfuse::network
