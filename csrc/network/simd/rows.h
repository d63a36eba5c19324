// The passes over one row at a time: scaling, layer norm, ReLU and dropout.
#pragma once

#include "network/simd/lanes.h"

namespace viewfuse::network {
namespace {

constexpr float kLayerNormEpsilon = 1e-5f;

// Calls visit(column, slot, real) for each vector of a row's panels. real(x) is x with 0 in the
// padding. `slot` alternates between 0 and 1, so that a sum can run as two chains.
template <class Visit>
VIEWFUSE_INLINE void for_each_vector(int64_t width, Visit visit) {
  const auto whole = [](Vec x) { return x; };
  int64_t j = 0;
  for (; j + 2 * kLanes <= width; j += 2 * kLanes) {
    visit(j, 0, whole);
    visit(j + kLanes, 1, whole);
  }
  for (; j < width || j % kPanel != 0; j += kLanes) {
    Vec lanes{};
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = float(lane);
    const Mask is_real = lanes < float(width - j);
    visit(j, 0, [is_real](Vec x) { return keep(is_real, x); });
  }
}

struct Normalisation {
  float mean = 0, inverse_deviation = 1;
};

// Sums are taken from the first value, so that a large mean does not swallow the variance.
VIEWFUSE_INLINE Normalisation normalisation_of(const float* row, int64_t width) {
  const float first = row[0];
  Vec sum[2] = {}, squares[2] = {};
  for_each_vector(width, [&](int64_t j, int slot, auto real) VIEWFUSE_INLINE_LAMBDA {
    const Vec x = real(load(row + j) - first);
    sum[slot] += x;
    squares[slot] += x * x;
  });
  const float share = 1 / float(width), mean = total(sum[0] + sum[1]) * share;
  const float variance = total(squares[0] + squares[1]) * share - mean * mean;
  return {first + mean, 1 / __builtin_sqrtf((variance > 0 ? variance : 0) + kLayerNormEpsilon)};
}

void activate(Hidden layer, Dropout dropout) {
  const float boost = 1 / (1 - dropout.rate);
  const auto of_row = [&](int64_t i) {
    return layer.inverse_deviation && i < layer.rows
               ? normalisation_of(row_of(layer.sums, i), layer.units)
               : Normalisation{};
  };
  Normalisation next = of_row(0);
  for (int64_t i = 0; i < layer.rows; ++i) {
    // The next row's square root and division run while this row is written.
    const Normalisation own = next;
    next = of_row(i + 1);
    if (layer.inverse_deviation) layer.inverse_deviation[i] = own.inverse_deviation;
    float *sums = row_of(layer.sums, i), *active = row_of(layer.active, i);
    const float* noise = dropout.noise ? dropout.noise + dropout.draws[i] : nullptr;
    for_each_vector(layer.units, [&](int64_t j, int, auto real) VIEWFUSE_INLINE_LAMBDA {
      const Vec x = real((load(sums + j) - own.mean) * own.inverse_deviation);
      store(sums + j, x);
      const Vec on = max(x, kZero);
      store(active + j, noise ? keep(load(noise + j) >= dropout.rate, on * boost) : on);
    });
  }
}

// A dropped unit is 0, so ReLU's gradient serves dropout too. With g the gradient by the layer
// norm's output z, that by its input is (g - mean(g) - z mean(g z)) / deviation.
void backpropagate(Hidden layer, float dropout_rate, Rows by_active) {
  const float boost = 1 / (1 - dropout_rate), share = 1 / float(layer.units);
  for (int64_t i = 0; i < layer.rows; ++i) {
    float *sums = row_of(layer.sums, i), *gradient = row_of(by_active, i);
    const float* active = row_of(layer.active, i);
    Vec sum[2] = {}, along[2] = {};
    for_each_vector(layer.units, [&](int64_t j, int slot, auto) VIEWFUSE_INLINE_LAMBDA {
      const Vec g = keep(load(active + j) > 0, load(gradient + j));
      store(gradient + j, g);
      sum[slot] += g;
      along[slot] += g * load(sums + j);
    });
    const bool normalised = layer.inverse_deviation != nullptr;
    const float mean = normalised ? total(sum[0] + sum[1]) * share : 0;
    const float slope = normalised ? total(along[0] + along[1]) * share : 0;
    const float scale = normalised ? boost * layer.inverse_deviation[i] : boost;
    for_each_vector(layer.units, [&](int64_t j, int, auto real) VIEWFUSE_INLINE_LAMBDA {
      store(sums + j, real((load(gradient + j) - mean - load(sums + j) * slope) * scale));
    });
  }
}

// Training mostly reads features that are scaled already. False if one is blank or too large.
VIEWFUSE_INLINE bool copy_in_range(const float* raw, int64_t width, float* __restrict out) {
  int32_t is_beyond = 0;
  for (int64_t j = 0; j < width; ++j) {
    out[j] = raw[j];
    is_beyond |= !(__builtin_fabsf(raw[j]) <= float(kLargestFeature));
  }
  return !is_beyond;
}

// In double, since float may not resolve a feature beside its offset. The compiler vectorises it.
template <class Raw>
int64_t scale(const Raw* raw, ColumnScaling scaling, float* __restrict out) {
  if constexpr (sizeof(Raw) == sizeof(float)) {
    if (scaling.is_identity && copy_in_range(raw, scaling.width, out)) return 0;
  }
  constexpr float kLargest = float(kLargestFeature);
  int32_t blanks = 0;
  for (int64_t j = 0; j < scaling.width; ++j) {
    const float fill = scaling.fill[j];
    float x = float((double(raw[j]) - scaling.offset[j]) * scaling.factor[j]);
    x = x > kLargest ? kLargest : x;
    x = x < -kLargest ? -kLargest : x;
    out[j] = x == x ? x : fill;
    blanks += float(raw[j]) != float(raw[j]);
  }
  return blanks;
}

VIEWFUSE_INLINE Vec between(Vec x, Vec low, Vec high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

void map_ramps(Rows values, int64_t rows, Ramps ramps, Rows judged) {
  const int64_t lines = Ramps::kFixedLines + 2 * ramps.count;
  for (int64_t j = 0; j < ramps.panels * kPanel; j += kLanes) {
    const float* table = ramps.data + j / kPanel * lines * kPanel + j % kPanel;
    const auto line = [table](int64_t index) { return load(table + index * kPanel); };
    for (int64_t i = 0; i < rows; ++i) {
      const Vec x = load(row_of(values, i) + j);
      Vec score = ramps.count ? line(Ramps::kFirstScore) : x, knot = line(Ramps::kFirstKnot);
      const Vec below = max(knot - x, kZero);
      for (int64_t at = Ramps::kFixedLines; at < lines; at += 2) {
        const Vec next = line(at + 1);
        score += line(at) * (between(x, knot, next) - knot);
        knot = next;
      }
      store(row_of(values, i) + j, x == x ? score : line(Ramps::kFill));
      if (!judged.data) continue;
      const Vec excess =
          line(Ramps::kHighTail) * max(x - knot, kZero) + line(Ramps::kLowTail) * below;
      const Vec root = sqrt(1 + 2 * between(excess, kZero, splat(kLargestExcess))) - 1;
      const Vec seen = line(Ramps::kIsGraded) * score + (below > 0 ? -root : root);
      store(row_of(judged, i) + j, x == x ? seen : x);
    }
  }
}

template <class Raw>
int64_t count_live(const Raw* raw, const double* factor, int64_t width) {
  int64_t alike = 1;
  while (alike < width && raw[alike] == raw[0]) ++alike;
  if (alike == width) return 0;
  int64_t dead = 0;
  for (int64_t j = 0; j < width; ++j) dead += __builtin_fabs(raw[j] * factor[j]) <= kDeadCell;
  return width - dead;
}

void drop_features(Rows features, int64_t rows, int64_t width, Dropout dropout) {
  const float boost = 1 / (1 - dropout.rate);
  for (int64_t i = 0; i < rows; ++i) {
    float* row = row_of(features, i);
    const float* noise = dropout.noise + dropout.draws[i];
    for (int64_t j = 0; j < width; j += kLanes) {
      store(row + j, keep(load(noise + j) >= dropout.rate, load(row + j) * boost));
    }
  }
}

float subtract(const float* row, const float* centre, int64_t panels, float* out) {
  Vec squares[2] = {};
  for_each_vector(panels * kPanel, [&](int64_t j, int slot, auto) VIEWFUSE_INLINE_LAMBDA {
    const Vec x = load(row + j) - (centre ? load(centre + j) : kZero);
    store(out + j, x);
    squares[slot] += x * x;
  });
  return total(squares[0] + squares[1]);
}

float sum_without_worst(const float* x, const float* pull, const float* variance, float precision,
                        int64_t panels) {
  Vec sum = kZero, worst = kZero;
  for (int64_t j = 0; j < panels * kPanel; j += kLanes) {
    const Vec slope = precision * load(x + j) - load(pull + j);
    sum += slope * load(x + j);
    worst = max(worst, slope * slope * load(variance + j));
  }
  return total(sum) - kWorstTakenOut * fold_lanes(worst, [](Vec a, Vec b) { return max(a, b); })[0];
}

template <Vec (*kFunction)(Vec)>
void apply(float* values, int64_t count) {
  int64_t j = 0;
  for (; j + kLanes <= count; j += kLanes) store(values + j, kFunction(load(values + j)));
  if (j == count) return;
  Vec rest = splat(1);
  std::memcpy(&rest, values + j, (count - j) * sizeof(float));
  rest = kFunction(rest);
  std::memcpy(values + j, &rest, (count - j) * sizeof(float));
}

}  // namespace
}  // namespace viewfuse::network
