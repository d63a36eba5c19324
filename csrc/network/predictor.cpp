#include "network/predictor.h"

#include <cfloat>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "network/dispatch.h"

namespace viewfuse::network {
namespace {

// Enough rows to repay reading the weights, and few enough for their values to stay in the cache.
constexpr int64_t kBlockRows = 96;

void require(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(what);
}

}  // namespace

// The working memory of one call, which answers a block of rows at a time.
class Predictor::Block {
 public:
  Block(const Predictor& model, int64_t capacity)
      : model_(model),
        V(model.views()),
        M(model.members()),
        K(model.classes()),
        batch_(make_batch(model.scaling_, capacity, model.kernels_)),
        pass_(model.layer_sizes_, capacity),
        centred_(capacity, model.widest_dense_view_),
        scores_(capacity, model.largest_rank_),
        row_numbers_(capacity),
        present_(capacity * V),
        mask_(capacity * M),
        distance_(capacity * V),
        logits_(capacity * M * K),
        evidence_(logits_.size()),
        fused_(capacity * K),
        belief_(capacity * K),
        probability_(capacity * K),
        uncertainty_(capacity),
        pairs_(capacity * V * V),
        view_uncertainty_(capacity * V) {
    if (model.agreement_) agreement_.emplace(*model.agreement_, V, M, model.kernels_);
  }

  void answer(const RawViews& raw, int64_t first, int64_t rows, const Answers& out) {
    first_ = first, rows_ = rows;
    gather(raw);
    run_networks();
    measure_distances();
    write(logits_, M * K, out.logits);
    write(distance_, V, out.distance);
    find_evidence();
    write_view_opinions(out);
    fuse();
    write_fused_opinion(out);
  }

 private:
  void gather(const RawViews& raw) {
    std::iota(row_numbers_.begin(), row_numbers_.end(), first_);
    for (int64_t v = 0; v < V; ++v) batch_[v].gather(raw, v, row_numbers_.data(), rows_);
    for (int64_t i = 0; i < rows_; ++i) {
      bool complete = true;
      for (int64_t v = 0; v < V; ++v) {
        const bool trained = model_.view_was_trained_[v];
        mask_[i * M + v] = present_[i * V + v] = trained && batch_[v].present[i];
        complete = complete && present_[i * V + v] == trained;
      }
      // A network on all views takes a missing one for an average one, and is confidently wrong.
      std::fill_n(mask_.data() + i * M + V, M - V, complete);
    }
  }

  void run_networks() {
    std::fill(logits_.begin(), logits_.end(), 0.0f);
    for (int64_t m = 0; m < M; ++m) {
      bool is_needed = false;
      for (int64_t i = 0; i < rows_; ++i) is_needed = is_needed || mask_[i * M + m];
      if (!is_needed) continue;
      const float share = 1.0f / model_.members_[m].size();
      for (const Network& network : model_.members_[m]) {
        const RowBuffer& logits = network.forward(batch_, rows_, pass_);
        for (int64_t i = 0; i < rows_; ++i) {
          if (!mask_[i * M + m]) continue;
          float* sum = &logits_[(i * M + m) * K];
          for (int64_t k = 0; k < K; ++k) sum[k] += share * logits[i][k];
        }
      }
    }
  }

  void measure_distances() {
    for (size_t v = 0; v < model_.discounts_.size(); ++v) {
      model_.discounts_[v].measure(batch_[v], rows_, centred_, scores_, &distance_[v], V);
    }
  }

  // Each member's evidence, discounted. One that reads all views is as doubtful as the worst.
  void find_evidence() {
    evidential::OpinionJob job;
    job.batch = {
        logits_.data(),    evidential::Storage::kFloat32, rows_ * M, 1, K, K, K, mask_.data(),
        model_.activation_};
    job.fields[evidential::kEvidence] = evidence_.data();
    run(job);
    for (int64_t i = 0; i < rows_ && !model_.discounts_.empty(); ++i) {
      float least = 1;
      for (int64_t m = 0; m < M; ++m) {
        float* own = &evidence_[(i * M + m) * K];
        const float factor = m < V ? model_.discounts_[m].factor(
                                         distance_[i * V + m], std::max_element(own, own + K) - own)
                                   : least;
        least = std::min(least, factor);
        for (int64_t k = 0; factor < 1 && k < K; ++k) own[k] *= factor;
      }
    }
  }

  void write_view_opinions(const Answers& out) {
    const bool wants_pairs = out.conflict || out.pairwise_conflict;
    if (!wants_pairs && !out.view_probability && !out.view_uncertainty) return;
    float* const view_probability = at_first_row(out.view_probability, V * K);
    evidential::OpinionJob job;
    job.batch = {evidence_.data(), evidential::Storage::kFloat32, rows_, V, K, M * K, K,
                 present_.data()};
    job.fields[evidential::kViewBelief] = view_probability;
    job.fields[evidential::kViewUncertainty] = view_uncertainty_.data();
    job.fields[evidential::kPairs] = wants_pairs ? pairs_.data() : nullptr;
    run(job);
    for (int64_t slot = 0; view_probability && slot < rows_ * V; ++slot) {
      const float undecided = view_uncertainty_[slot] / K;
      for (int64_t k = 0; k < K; ++k) view_probability[slot * K + k] += undecided;
    }
    write(view_uncertainty_, V, out.view_uncertainty);
    write(pairs_, V * V, out.pairwise_conflict);
    for (int64_t i = 0; out.conflict && i < rows_; ++i) {
      const float* pairs = &pairs_[i * V * V];
      const int64_t count = std::accumulate(&present_[i * V], &present_[i * V] + V, 0);
      out.conflict[first_ + i] =
          std::accumulate(pairs, pairs + V * V, 0.0f) / std::max<int64_t>(count * (count - 1), 1);
    }
  }

  void fuse() {
    evidential::OpinionJob job;
    if (agreement_) {
      for (int64_t i = 0; i < rows_; ++i) {
        agreement_->fuse(&evidence_[i * M * K], &mask_[i * M], &fused_[i * K]);
      }
      job.batch = {fused_.data(), evidential::Storage::kFloat32, rows_, 1, K, K, K};
    } else {
      job.batch = {evidence_.data(), evidential::Storage::kFloat32, rows_,         M, K, M * K, K,
                   mask_.data(),     evidential::Activation::kNone, model_.fusion_};
      job.fields[evidential::kEvidence] = fused_.data();
    }
    job.fields[evidential::kBelief] = belief_.data();
    job.fields[evidential::kUncertainty] = uncertainty_.data();
    run(job);
  }

  void write_fused_opinion(const Answers& out) {
    for (int64_t i = 0; i < rows_; ++i) {
      const float undecided = uncertainty_[i] / K;
      for (int64_t k = 0; k < K; ++k) probability_[i * K + k] = belief_[i * K + k] + undecided;
    }
    write(fused_, K, out.evidence);
    write(belief_, K, out.belief);
    write(probability_, K, out.probability);
    write(uncertainty_, 1, out.uncertainty);
    if (!out.entropy) return;
    std::vector<float>& logarithms = belief_;
    for (int64_t j = 0; j < rows_ * K; ++j) logarithms[j] = std::max(probability_[j], FLT_MIN);
    model_.kernels_.log(logarithms.data(), rows_ * K);
    for (int64_t i = 0; i < rows_; ++i) {
      double nats = 0;
      for (int64_t j = i * K; j < (i + 1) * K; ++j) nats -= probability_[j] * logarithms[j];
      out.entropy[first_ + i] = float(std::max(nats, 0.0) / std::log(2.0));
    }
  }

  void run(const evidential::OpinionJob& job) const {
    evidential::compute_opinion(job, model_.instruction_set_, {});
  }

  float* at_first_row(float* field, int64_t width) const {
    return field ? field + first_ * width : nullptr;
  }

  void write(const std::vector<float>& values, int64_t width, float* field) const {
    if (field) std::copy_n(values.begin(), rows_ * width, at_first_row(field, width));
  }

  const Predictor& model_;
  const int64_t V, M, K;  // views, members and classes
  int64_t first_ = 0, rows_ = 0;
  Batch batch_;
  Pass pass_;
  RowBuffer centred_, scores_;
  std::optional<Agreement> agreement_;
  std::vector<int64_t> row_numbers_;
  std::vector<uint8_t> present_, mask_;  // of the views, and of the members
  std::vector<float> distance_, logits_, evidence_, fused_, belief_, probability_, uncertainty_;
  std::vector<float> pairs_, view_uncertainty_;
};

Predictor::Predictor(const ModelArrays& arrays, std::string instruction_set)
    : instruction_set_(std::move(instruction_set)),
      kernels_(kernels_for(instruction_set_)),
      scaling_(arrays.scaling),
      view_was_trained_(arrays.view_was_trained),
      activation_(arrays.activation),
      fusion_(arrays.fusion),
      agreement_(arrays.agreement) {
  require(!scaling_.empty() && view_was_trained_.size() == scaling_.size() &&
              arrays.members.size() >= scaling_.size(),
          "A model needs a member for each view.");
  int64_t outputs = 0;
  for (const auto& member : arrays.members) {
    require(!member.empty(), "A member needs a network.");
    std::vector<Network>& networks = members_.emplace_back();
    for (const NetworkArrays& own : member) {
      const std::vector<int64_t>& sizes =
          networks.emplace_back(own, scaling_, kernels_).layer_sizes();
      require(outputs == 0 || outputs == sizes.back(), "The networks differ in their classes.");
      outputs = sizes.back();
      layer_sizes_.resize(std::max(layer_sizes_.size(), sizes.size()));
      for (size_t l = 0; l < sizes.size(); ++l)
        layer_sizes_[l] = std::max(layer_sizes_[l], sizes[l]);
    }
  }
  classes_ = outputs;
  require(!agreement_ || int64_t(agreement_->log_prior.size()) == classes(),
          "The agreement needs a prior for each class.");
  require(arrays.discounts.empty() || arrays.discounts.size() == scaling_.size(),
          "Each view needs a discount.");
  for (size_t v = 0; v < arrays.discounts.size(); ++v) {
    const DiscountArrays& own = arrays.discounts[v];
    require(own.width == scaling_[v].width() && own.classes == classes(),
            "A discount does not fit its view.");
    discounts_.emplace_back(own, scaling_[v].is_sparse, kernels_);
    largest_rank_ = std::max(largest_rank_, own.rank);
    if (!scaling_[v].is_sparse) widest_dense_view_ = std::max(widest_dense_view_, own.width);
  }
}

void Predictor::predict(const RawViews& raw, int64_t first, int64_t end,
                        const Answers& answers) const {
  check_widths(raw, scaling_);
  require(0 <= first && first <= end && end <= raw.rows, "The rows are out of range.");
  Block block(*this, std::min(kBlockRows, end - first));
  for (; first < end; first += kBlockRows) {
    block.answer(raw, first, std::min(kBlockRows, end - first), answers);
  }
}

}  // namespace viewfuse::network
