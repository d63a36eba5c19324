#include "network/predictor.h"

namespace viewfuse::network {
namespace {

// Enough rows to repay reading the weights, and few enough for their values to stay in the cache.
constexpr int64_t kBlockRows = 96;

}  // namespace

void predict(const Scorer& scorer, const Fusion* fusion, const RawViews& raw, const float* given,
             int64_t first, int64_t end, const Answers& out) {
  require(first <= end, "The rows are out of range.");
  const int64_t capacity = std::min(kBlockRows, end - first);
  Scores scores(scorer, capacity);
  std::optional<Opinions> opinions;
  if (fusion) {
    const FusionRule& rule = fusion->rule;
    require(rule.views() == scorer.views() && rule.members == scorer.members() &&
                rule.labels == scorer.labels() && rule.classes == scorer.classes(),
            "The fusion does not fit the members.");
    opinions.emplace(*fusion, capacity);
  }
  for (; first < end; first += capacity) {
    const int64_t rows = std::min(capacity, end - first);
    const auto copy = [&](const std::vector<float>& values, float* field) {
      const int64_t width = int64_t(values.size()) / capacity;
      if (field) std::copy_n(values.begin(), rows * width, field + first * width);
    };
    scores.compute(raw, given, first, rows);
    copy(scores.evidence, out.member_evidence), copy(scores.familiarity, out.familiarity);
    copy(scores.distance, out.distance), copy(scores.coordinates, out.coordinates);
    if (fusion)
      opinions->write(scores.evidence.data(), scores.familiarity.data(), first, rows, out);
  }
}

void fuse(const Fusion& fusion, const float* evidence, const float* familiarity, int64_t rows,
          const OpinionFields& out) {
  const FusionRule& rule = fusion.rule;
  Opinions opinions(fusion, std::min(kBlockRows, rows));
  for (int64_t first = 0; first < rows; first += kBlockRows) {
    opinions.write(evidence + first * rule.labels * rule.members * rule.classes,
                   familiarity + first * rule.views(), first, std::min(kBlockRows, rows - first),
                   out);
  }
}

}  // namespace viewfuse::network
