#include "network/scorer.h"

#include <numeric>

#include "network/dispatch.h"

namespace viewfuse::network {
namespace {

constexpr float kLargestTreeScore = 50;  // keeps the evidence within float

}  // namespace

Scorer::Scorer(const ScorerArrays& arrays, std::string instruction_set)
    : instruction_set_(std::move(instruction_set)),
      kernels_(kernels_for(instruction_set_)),
      scaling_(arrays.scaling),
      view_was_trained_(arrays.view_was_trained),
      labels_(arrays.labels),
      classes_(arrays.classes),
      activation_(arrays.activation) {
  require(views() > 0 && view_was_trained_.size() == scaling_.size() && labels_ > 0 && classes_ > 0,
          "A model needs views, labels and classes.");
  for (const MemberArrays& member : arrays.members) {
    if (const auto* networks = std::get_if<std::vector<NetworkArrays>>(&member)) {
      add_networks(*networks);
    } else if (const auto* trees = std::get_if<TreeArrays>(&member)) {
      members_.push_back(
          {trees->first_view, trees->end_view, {}, Trees(*trees, scaling_, labels_ * classes_)});
    } else {
      const int64_t view = std::get<GivenMember>(member).view;
      require(0 <= view && view < views(), "A member's view does not exist.");
      members_.push_back({view, view + 1, {}, {}});
      ++given_members_;
    }
  }
  if (arrays.checks.empty()) return;
  require(arrays.checks.size() == scaling_.size() && members() >= views(),
          "Each view needs a check and a member.");
  for (int64_t v = 0; v < views(); ++v) {
    const ViewCheck& check = checks_.emplace_back(arrays.checks[v], scaling_[v], kernels_);
    require(check.classes() == classes_, "A check needs a radius for each class.");
    largest_rank_ = std::max(largest_rank_, check.rank());
    if (scaling_[v].is_sparse) continue;
    widest_checked_view_ = std::max(widest_checked_view_, scaling_[v].width());
  }
}

void Scorer::add_networks(const std::vector<NetworkArrays>& arrays) {
  require(!arrays.empty(), "A member needs a network.");
  Member& member = members_.emplace_back(Member{arrays[0].first_view, arrays[0].end_view, {}, {}});
  for (const NetworkArrays& own : arrays) {
    const auto& sizes = member.networks.emplace_back(own, scaling_, kernels_).layer_sizes();
    require(sizes.back() == labels_ * classes_, "A network's outputs do not fit the classes.");
    layer_sizes_.resize(std::max(layer_sizes_.size(), sizes.size()));
    for (size_t l = 0; l < sizes.size(); ++l) layer_sizes_[l] = std::max(layer_sizes_[l], sizes[l]);
  }
}

Scores::Scores(const Scorer& scorer, int64_t capacity)
    : scorer_(scorer),
      V(scorer.views()),
      M(scorer.members()),
      L(scorer.labels()),
      K(scorer.classes()),
      batch_(make_batch(scorer.scaling_, capacity, scorer.kernels_, !scorer.checks_.empty())),
      pass_(scorer.layer_sizes_, capacity),
      measures_(capacity, scorer.widest_checked_view_, scorer.largest_rank_),
      row_numbers_(capacity),
      has_views_(capacity),
      logits_(capacity * L * K),
      own_(capacity * L * K) {
  evidence.resize(capacity * L * M * K);
  familiarity.resize(capacity * V), distance.resize(capacity * V);
  coordinates.resize(capacity * V * scorer.largest_rank_);
}

void Scores::compute(const RawViews& raw, const float* given, int64_t first, int64_t rows) {
  check_widths(raw, scorer_.scaling_);
  require(0 <= first && 0 <= rows && first + rows <= raw.rows, "The rows are out of range.");
  rows_ = rows;
  std::iota(row_numbers_.begin(), row_numbers_.end(), first);
  for (int64_t v = 0; v < V; ++v) read_view(raw, v);
  std::fill(evidence.begin(), evidence.end(), 0.0f);
  for (int64_t m = 0, slot = 0; m < M; ++m) {
    const Scorer::Member& member = scorer_.members_[m];
    const float* own = own_.data();
    int64_t stride = L * K;
    const bool is_needed = find_rows(member);
    if (member.trees) {
      if (is_needed) run_trees(*member.trees, raw);
    } else if (!member.networks.empty()) {
      if (is_needed) run_networks(member.networks);
    } else {
      stride *= scorer_.given_members_;
      own = given + first * stride + slot++ * L * K;
    }
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t label = 0; has_views_[i] && label < L; ++label) {
        std::copy_n(own + i * stride + label * K, K, &evidence[((i * L + label) * M + m) * K]);
      }
    }
  }
  if (!scorer_.checks_.empty()) discount_far_views();
}

void Scores::read_view(const RawViews& raw, int64_t v) {
  ViewBatch& view = batch_[v];
  view.gather(raw, v, row_numbers_.data(), rows_);
  for (int64_t i = 0; i < rows_; ++i) {
    familiarity[i * V + v] = scorer_.view_was_trained_[v] && view.present[i];
  }
  if (scorer_.checks_.empty()) return;
  const ViewCheck& check = scorer_.checks_[v];
  check.measure(view, rows_, measures_);
  for (int64_t i = 0; i < rows_; ++i) {
    const int64_t at = i * V + v;
    distance[at] = measures_.distance[i];
    std::copy_n(measures_.coordinates[i], check.rank(), &coordinates[at * scorer_.largest_rank_]);
    const auto count_live = [&] { return view.count_live_cells(raw.views[v], row_numbers_[i]); };
    if (familiarity[at] > 0 && check.is_stuck(measures_, i, count_live)) familiarity[at] = 0;
  }
}

// A network on several views would take a missing one for an average one, and be confidently wrong.
bool Scores::find_rows(const Scorer::Member& member) {
  bool any = false;
  for (int64_t i = 0; i < rows_; ++i) {
    int64_t trained = 0, usable = 0;
    for (int64_t v = member.first_view; v < member.end_view; ++v) {
      trained += scorer_.view_was_trained_[v] != 0, usable += familiarity[i * V + v] > 0;
    }
    any |= has_views_[i] = usable > 0 && usable == trained;
  }
  return any;
}

void Scores::run_networks(const std::vector<Network>& networks) {
  std::fill(logits_.begin(), logits_.end(), 0.0f);
  const float share = 1.0f / networks.size();
  for (const Network& network : networks) {
    const RowBuffer& logits = network.forward(batch_, rows_, pass_);
    for (int64_t i = 0; i < rows_; ++i) {
      for (int64_t k = 0; k < L * K; ++k) logits_[i * L * K + k] += share * logits[i][k];
    }
  }
  evidential::OpinionJob job;
  job.batch = {logits_.data(), evidential::Storage::kFloat32, rows_ * L, 1, K, K, K};
  job.batch.activation = scorer_.activation_;
  job.fields[evidential::kEvidence] = own_.data();
  evidential::compute_opinion(job, scorer_.instruction_set_, {});
}

// The evidence whose log(1 + evidence) is each score less the lowest.
void Scores::run_trees(const Trees& trees, const RawViews& raw) {
  trees.write_scores(raw, row_numbers_[0], rows_, own_.data());
  for (int64_t s = 0; s < rows_ * L; ++s) {
    float* scores = &own_[s * K];
    const float lowest = *std::min_element(scores, scores + K);
    for (int64_t k = 0; k < K; ++k) scores[k] = std::min(scores[k] - lowest, kLargestTreeScore);
  }
  scorer_.kernels_.exp(own_.data(), rows_ * L * K);
  for (float& value : own_) value = std::max(value - 1, 0.0f);
}

void Scores::discount_far_views() {
  for (int64_t i = 0; i < rows_; ++i) {
    for (int64_t v = 0; v < V; ++v) {
      if (familiarity[i * V + v] == 0) continue;
      const float* own = &evidence[(i * L * M + v) * K];
      const int64_t named_class = std::max_element(own, own + K) - own;
      familiarity[i * V + v] = scorer_.checks_[v].familiarity(distance[i * V + v], named_class);
    }
  }
}

}  // namespace viewfuse::network
