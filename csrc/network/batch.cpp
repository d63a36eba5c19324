#include "network/batch.h"

#include <cmath>
#include <numeric>
#include <stdexcept>

namespace viewfuse::network {
namespace {

template <class Value, class Index, class Visit>
void visit_compressed(const RawView& view, int64_t row, Visit visit) {
  const auto* values = static_cast<const Value*>(view.values);
  const auto* starts = static_cast<const Index*>(view.starts);
  const auto* columns = static_cast<const Index*>(view.columns);
  for (Index entry = starts[row]; entry < starts[row + 1]; ++entry) {
    visit(int64_t(columns[entry]), double(values[entry]));
  }
}

template <class Value, class Visit>
void visit_values(const RawView& view, int64_t row, Visit visit) {
  if (view.starts && view.has_long_indices)
    return visit_compressed<Value, int64_t>(view, row, visit);
  if (view.starts) return visit_compressed<Value, int32_t>(view, row, visit);
  const Value* values = static_cast<const Value*>(view.values) + row * view.row_stride;
  for (int64_t j = 0; j < view.width; ++j) visit(j, double(values[j * view.column_stride]));
}

// Calls visit(column, value) for what a row stores.
template <class Visit>
void visit_row(const RawView& view, int64_t row, Visit visit) {
  view.is_double ? visit_values<double>(view, row, visit) : visit_values<float>(view, row, visit);
}

// Where a compressed view stores a cell, or -1.
template <class Index>
int64_t find_entry(const RawView& view, int64_t row, int64_t column) {
  const auto* starts = static_cast<const Index*>(view.starts);
  const auto* columns = static_cast<const Index*>(view.columns);
  const Index* end = columns + starts[row + 1];
  const Index* found = std::lower_bound(columns + starts[row], end, column);
  return found != end && *found == column ? found - columns : -1;
}

// Shuffled rows lie far apart, so the processor cannot foresee them.
constexpr int64_t kRowsAhead = 4, kBytesAhead = 1024;

// Inlined, since GCC drops a call that has no other effect.
__attribute__((always_inline)) inline void prefetch_row(const RawView& view, int64_t row) {
  if (view.starts || view.column_stride != 1) return;
  const int64_t item = view.is_double ? sizeof(double) : sizeof(float);
  const char* start = static_cast<const char*>(view.values) + row * view.row_stride * item;
  const int64_t bytes = std::min(view.width * item, kBytesAhead);
  for (int64_t byte = 0; byte < bytes; byte += 64) __builtin_prefetch(start + byte);
  __builtin_prefetch(start + bytes - 1);
}

}  // namespace

double read_cell(const RawView& view, int64_t row, int64_t column) {
  int64_t at = row * view.row_stride + column * view.column_stride;
  if (view.starts) {
    at = view.has_long_indices ? find_entry<int64_t>(view, row, column)
                               : find_entry<int32_t>(view, row, column);
    if (at < 0) return 0;
  }
  return view.is_double ? static_cast<const double*>(view.values)[at]
                        : static_cast<const float*>(view.values)[at];
}

void check_widths(const RawViews& raw, const std::vector<ViewScaling>& scaling) {
  const auto same_width = [](const RawView& a, const ViewScaling& b) {
    return a.width == b.width();
  };
  if (!std::equal(raw.views.begin(), raw.views.end(), scaling.begin(), scaling.end(), same_width)) {
    throw std::invalid_argument("The views do not have the model's widths.");
  }
}

ViewBatch::ViewBatch(const ViewScaling& scaling, int64_t capacity, const KernelTable& kernels,
                     bool is_judged)
    : present(capacity),
      dense(scaling.is_sparse ? 0 : capacity, scaling.width()),
      judged(scaling.is_sparse || !is_judged ? 0 : capacity, scaling.width()),
      scaling_(scaling),
      kernels_(kernels),
      is_judged_(is_judged),
      maps_ramps_(is_judged || scaling.has_ramps()) {}

void ViewBatch::gather(const RawViews& raw, int64_t view, const int64_t* rows, int64_t count,
                       Dropout dropout) {
  const RawView& own = raw.views[view];
  if (is_sparse()) entries.starts.assign(1, 0), entries.columns.clear(), entries.values.clear();
  judged_values.clear();
  for (int64_t i = 0; i < count; ++i) {
    if (i + kRowsAhead < count) prefetch_row(own, rows[i + kRowsAhead]);
    const bool given = !raw.present || raw.present[rows[i] * int64_t(raw.views.size()) + view];
    if (is_sparse()) {
      const Dropout of_row{dropout.noise, dropout.noise ? dropout.draws + i : nullptr,
                           dropout.rate};
      present[i] = given && add_sparse_row(own, rows[i], of_row);
      entries.starts.push_back(int64_t(entries.values.size()));
    } else {
      present[i] = given && add_dense_row(own, rows[i], dense[i]);
    }
  }
  if (is_sparse()) return;
  if (maps_ramps_) kernels_.map_ramps(dense, count, scaling_.ramps(), is_judged_ ? judged : Rows{});
  for (int64_t i = 0; i < count; ++i) {
    if (present[i]) continue;
    std::fill_n(dense[i], own.width, 0.0f);
    if (is_judged_) std::fill_n(judged[i], own.width, 0.0f);
  }
  if (dropout.noise) kernels_.drop_features(dense, count, own.width, dropout);
}

bool ViewBatch::add_dense_row(const RawView& view, int64_t row, float* out) {
  const ColumnScaling columns{view.width, scaling_.offset.data(), scaling_.factor.data(),
                              (maps_ramps_ ? scaling_.blanks : scaling_.fill).data(),
                              scaling_.is_identity};
  const int64_t start = row * view.row_stride;
  int64_t blanks;
  if (view.starts || view.column_stride != 1) {
    expanded_.assign(view.width, 0);
    visit_row(view, row, [&](int64_t column, double value) { expanded_[column] = value; });
    blanks = kernels_.scale_doubles(expanded_.data(), columns, out);
  } else if (view.is_double) {
    blanks = kernels_.scale_doubles(static_cast<const double*>(view.values) + start, columns, out);
  } else {
    blanks = kernels_.scale_floats(static_cast<const float*>(view.values) + start, columns, out);
  }
  return blanks < view.width;
}

bool ViewBatch::add_sparse_row(const RawView& view, int64_t row, Dropout dropout) {
  const float* noise = dropout.noise ? dropout.noise + *dropout.draws : nullptr;
  const float boost = 1 / (1 - dropout.rate);
  int64_t blanks = 0;
  visit_row(view, row, [&](int64_t column, double raw) {
    if (raw == 0) return;
    blanks += std::isnan(raw);
    if (noise && noise[column] < dropout.rate) return;
    const double scaled =
        std::clamp(raw * scaling_.factor[column], -kLargestFeature, kLargestFeature);
    const float value =
        std::isnan(raw) ? scaling_.fill[column] : scaling_.score_of_entry(column, float(scaled));
    if (value == 0) return;
    entries.columns.push_back(int32_t(column));
    entries.values.push_back(value * boost);
    if (is_judged_) judged_values.push_back(std::isnan(raw) ? 0 : float(scaled));
  });
  if (blanks < view.width) return true;
  entries.columns.resize(entries.starts.back()), entries.values.resize(entries.starts.back());
  if (is_judged_) judged_values.resize(entries.starts.back());
  return false;
}

int64_t ViewBatch::count_live_cells(const RawView& view, int64_t row) const {
  const double* factor = scaling_.factor.data();
  if (!view.starts && view.column_stride == 1) {
    const int64_t start = row * view.row_stride;
    return view.is_double ? kernels_.count_live_doubles(
                                static_cast<const double*>(view.values) + start, factor, view.width)
                          : kernels_.count_live_floats(
                                static_cast<const float*>(view.values) + start, factor, view.width);
  }
  int64_t live = 0, like_the_first = 0;
  double first = NAN;
  visit_row(view, row, [&](int64_t column, double raw) {
    if (column == 0) first = raw;
    live += !(std::abs(raw * factor[column]) <= kDeadCell);
    like_the_first += raw == first;
  });
  return like_the_first == view.width ? 0 : live;
}

// A counting sort over the columns that occur, so its cost does not grow with the view's width.
void ViewBatch::transpose() {
  place_.resize(scaling_.width(), -1);
  used_columns.clear();
  std::vector<int64_t>& ends = transposed.starts;
  ends.clear();
  for (const int32_t column : entries.columns) {
    if (place_[column] < 0) {
      place_[column] = int32_t(used_columns.size());
      used_columns.push_back(column);
      ends.push_back(0);
    }
    ++ends[place_[column]];
  }
  ends.push_back(0);
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  transposed.columns.resize(entries.columns.size());
  transposed.values.resize(entries.values.size());
  // Filling each run from its end turns the ends into the starts.
  for (int64_t row = int64_t(entries.starts.size()) - 2; row >= 0; --row) {
    for (int64_t entry = entries.starts[row]; entry < entries.starts[row + 1]; ++entry) {
      const int64_t target = --ends[place_[entries.columns[entry]]];
      transposed.columns[target] = int32_t(row);
      transposed.values[target] = entries.values[entry];
    }
  }
  for (const int32_t column : used_columns) place_[column] = -1;
}

void ViewBatch::round_to_pairs(int64_t count, const Bfloat16Kernels& kernels) {
  const int64_t capacity = whole_panels(int64_t(present.size())), width = scaling_.width();
  const int64_t row_pairs = whole_panels(pairs_for(capacity));
  const auto transposing = kernels.pair_rows_and_transpose;
  if (!paired_rows) {
    paired_columns.emplace(capacity, pairs_for(width));
    paired_rows =
        transposing ? RowBuffer(whole_panels(width), row_pairs) : RowBuffer(row_pairs, width);
  }
  kernels.pair_columns(dense, count, panels_for(width), *paired_columns);
  (transposing ? transposing : kernels.pair_rows)(dense, count, panels_for(width), *paired_rows);
}

Batch make_batch(const std::vector<ViewScaling>& scaling, int64_t capacity,
                 const KernelTable& kernels, bool is_judged) {
  Batch batch;
  batch.reserve(scaling.size());
  for (const ViewScaling& view : scaling) batch.emplace_back(view, capacity, kernels, is_judged);
  return batch;
}

}  // namespace viewfuse::network
