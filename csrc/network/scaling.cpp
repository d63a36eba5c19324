#include "network/scaling.h"

#include <cmath>

#include "network/matrix.h"

namespace viewfuse::network {
namespace {

constexpr float kLeastGap = 1e-30f;  // knots that are closer would give an infinite slope

}  // namespace

ViewScaling::ViewScaling(std::vector<double> offsets, std::vector<double> factors,
                         std::vector<float> fills, bool sparse, const Ranks& ranks)
    : offset(std::move(offsets)),
      factor(std::move(factors)),
      fill(std::move(fills)),
      blanks(offset.size(), NAN),
      is_sparse(sparse) {
  const size_t n = offset.size();
  require(n > 0 && factor.size() == n && fill.size() == n, "A scaler's arrays differ in length.");
  for (size_t j = 0; j < n; ++j) is_identity &= offset[j] == 0 && factor[j] == 1;
  if (!ranks.knots.empty()) {
    ramp_count_ = int64_t(ranks.knots.size() / n) - 1;
    require(ramp_count_ > 0 && ranks.knots.size() % n == 0 &&
                ranks.scores.size() == ranks.knots.size() && ranks.tails.size() == 2 * n &&
                ranks.is_graded.size() == n,
            "A scaler's ranks do not fit its columns.");
  }
  if (is_sparse && !has_ramps()) return;
  const int64_t lines = Ramps::kFixedLines + 2 * ramp_count_, step = is_sparse ? 1 : kPanel;
  table_.resize(whole_panels(width()) * lines);
  for (int64_t j = 0; j < width(); ++j) {
    float* column = &table_[j / step * lines * step + j % step];
    const auto set = [&](int64_t line, float value) { column[line * step] = value; };
    set(Ramps::kFill, fill[j]);
    set(Ramps::kIsGraded, has_ramps() ? ranks.is_graded[j] : 1);
    if (!has_ramps()) continue;
    set(Ramps::kLowTail, ranks.tails[j]), set(Ramps::kHighTail, ranks.tails[n + j]);
    set(Ramps::kFirstScore, ranks.scores[j]), set(Ramps::kFirstKnot, ranks.knots[j]);
    for (int64_t k = 0; k < ramp_count_; ++k) {
      const size_t from = k * n + j, to = from + n;
      const float gap = ranks.knots[to] - ranks.knots[from];
      const float rise = ranks.scores[to] - ranks.scores[from];
      set(Ramps::kFixedLines + 2 * k, gap > kLeastGap ? rise / gap : 0);
      set(Ramps::kFixedLines + 2 * k + 1, ranks.knots[to]);
    }
  }
}

bool ViewScaling::is_graded(int64_t column) const {
  const int64_t lines = Ramps::kFixedLines + 2 * ramp_count_;
  return table_[(column / kPanel * lines + Ramps::kIsGraded) * kPanel + column % kPanel] > 0;
}

Ramps ViewScaling::ramps() const { return {table_.data(), ramp_count_, panels_for(width())}; }

float ViewScaling::score_of_entry(int64_t column, float scaled) const {
  if (!has_ramps()) return scaled;
  const int64_t lines = Ramps::kFixedLines + 2 * ramp_count_;
  const float *own = &table_[column * lines], size = std::abs(scaled);
  float score = own[Ramps::kFirstScore];
  for (int64_t at = Ramps::kFixedLines; at < lines; at += 2) {
    score += own[at] * (std::min(std::max(size, own[at - 1]), own[at + 1]) - own[at - 1]);
  }
  return std::copysign(score, scaled);
}

}  // namespace viewfuse::network
