#include "network/opinions.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "network/dispatch.h"
#include "network/matrix.h"

namespace viewfuse::network {

using evidential::OpinionJob;
using evidential::Storage;

Fusion::Fusion(FusionRule given, std::string instruction_set)
    : rule(std::move(given)),
      instruction_set_(std::move(instruction_set)),
      kernels_(kernels_for(instruction_set_)) {
  require(0 < rule.views() && 0 < rule.members_per_view &&
              rule.members_per_view <= rule.members / rule.views() && rule.labels > 0 &&
              rule.classes > 0,
          "A model needs labels, classes, and a member for each view.");
  const size_t V = rule.views(), M = rule.members, L = rule.labels, K = rule.classes;
  require(!rule.agreement || rule.agreement->log_prior.size() == K,
          "The agreement needs a prior for each class.");
  if (!rule.pool) return;
  const PoolArrays& pool = *rule.pool;
  const size_t joint = M - rule.first_joint();
  require(pool.log_prior.size() == L * K && pool.scale.size() == M &&
              pool.bias.size() == L * (V + joint) * K && pool.overlap.size() == V * V &&
              pool.joint_overlap.size() == V && pool.joint_exponent.size() == joint &&
              pool.log_strength.size() == L * (V + 1),
          "The calibration does not fit the members.");
  prior_ = pool.log_prior;
  kernels_.exp(prior_.data(), int64_t(prior_.size()));
}

Opinions::Opinions(const Fusion& fusion, int64_t capacity)
    : rule_(fusion.rule),
      prior_(fusion.prior_.data()),
      instruction_set_(fusion.instruction_set_),
      kernels_(fusion.kernels_),
      V(rule_.views()),
      M(rule_.members),
      K(rule_.classes) {
  const int64_t samples = capacity * rule_.labels;
  for (auto* values : {&evidence_, &log_alpha_}) values->resize(samples * M * K);
  for (auto* values : {&fused_, &belief_, &probability_}) values->resize(samples * K);
  mask_.resize(samples * M), present_.resize(samples * V), least_familiarity_.resize(capacity);
  uncertainty_.resize(samples), pairs_.resize(samples * V * V);
  view_probability_.resize(samples * V * K), view_uncertainty_.resize(samples * V);
  if (rule_.pool) pool_.emplace(*rule_.pool, prior_, K, kernels_);
  if (rule_.agreement) agreement_.emplace(*rule_.agreement, V, M, kernels_);
}

void Opinions::write(const float* evidence, const float* familiarity, int64_t first, int64_t rows,
                     const OpinionFields& out) {
  const bool with_pairs = out.conflict || out.pairwise_conflict;
  const bool with_views = with_pairs || out.view_probability || out.view_uncertainty;
  if (!(with_views || out.evidence || out.belief || out.probability || out.uncertainty ||
        out.entropy))
    return;
  first_sample_ = first * rule_.labels, samples_ = rows * rule_.labels;
  familiarity_ = familiarity;
  read(evidence, rows);
  pool_ ? fuse_calibrated(with_views) : fuse_uncalibrated(with_views);
  copy(fused_, K, out.evidence);
  copy(belief_, K, out.belief);
  copy(probability_, K, out.probability);
  copy(uncertainty_, 1, out.uncertainty);
  copy(view_probability_, V * K, out.view_probability);
  copy(view_uncertainty_, V, out.view_uncertainty);
  if (with_pairs) write_conflicts(out);
  if (out.entropy) write_entropy(out.entropy + first_sample_);
}

// A joint member is as doubtful as the worst of its views.
void Opinions::read(const float* evidence, int64_t rows) {
  std::copy_n(evidence, samples_ * M * K, evidence_.begin());
  for (int64_t i = 0; i < rows; ++i) {
    const float* familiarity = familiarity_ + i * V;
    float& least = least_familiarity_[i] = 1;
    for (int64_t v = 0; v < V; ++v) {
      if (rule_.view_was_trained[v]) least = std::min(least, familiarity[v]);
    }
    for (int64_t s = i * rule_.labels; s < (i + 1) * rule_.labels; ++s) {
      for (int64_t m = 0; m < M; ++m) {
        mask_[s * M + m] = (m < rule_.first_joint() ? familiarity[m % V] : least) > 0;
        if (!mask_[s * M + m]) std::fill_n(&evidence_[(s * M + m) * K], K, 0.0f);
      }
      std::copy_n(&mask_[s * M], V, &present_[s * V]);
    }
  }
}

void Opinions::fuse_calibrated(bool with_views) {
  std::copy_n(evidence_.begin(), samples_ * M * K, log_alpha_.begin());
  kernels_.log1p(log_alpha_.data(), samples_ * M * K);
  // Turns alpha into probabilities, and returns the uncertainty.
  const auto normalise = [&](const float* alpha, float* probability) {
    const float inverse = 1 / std::accumulate(alpha, alpha + K, 0.0f);
    for (int64_t k = 0; k < K; ++k) probability[k] = alpha[k] * inverse;
    return std::min(K * inverse, 1.0f);
  };
  for (int64_t s = 0; s < samples_; ++s) {
    const int64_t row = s / rule_.labels, label = s % rule_.labels;
    const float *familiarity = familiarity_ + row * V, *prior = prior_ + label * K;
    pool_->fuse(label, &log_alpha_[s * M * K], familiarity, least_familiarity_[row]);
    float* fused = &fused_[s * K];
    pool_->write_alpha(V, fused);
    const float uncertainty = normalise(fused, &probability_[s * K]);
    for (int64_t k = 0; k < K; ++k) {
      fused[k] = std::max(fused[k] - K * prior[k], 0.0f);
      belief_[s * K + k] = fused[k] * (uncertainty / K);
    }
    uncertainty_[s] = *std::max_element(familiarity, familiarity + V) > 0 ? uncertainty : 1;
    for (int64_t v = 0; with_views && v < V; ++v) {
      float* alpha = &evidence_[(s * M + v) * K];
      pool_->write_alpha(v, alpha);
      const float own = normalise(alpha, &view_probability_[(s * V + v) * K]);
      view_uncertainty_[s * V + v] = familiarity[v] > 0 ? own : 1;
      // The kernel takes equal base rates, under which this evidence has the same probabilities.
      const float scale = 1 / *std::min_element(alpha, alpha + K);
      for (int64_t k = 0; k < K; ++k) alpha[k] = std::max(alpha[k] * scale - 1, 0.0f);
    }
  }
}

void Opinions::fuse_uncalibrated(bool with_views) {
  require(rule_.members_per_view == 1, "Only a pool can fuse a view's members.");
  for (int64_t s = 0; s < samples_; ++s) {
    const int64_t row = s / rule_.labels;
    for (int64_t m = 0; m < M; ++m) {
      const float factor = m < V ? familiarity_[row * V + m] : least_familiarity_[row];
      for (int64_t k = 0; factor < 1 && k < K; ++k) evidence_[(s * M + m) * K + k] *= factor;
    }
  }
  OpinionJob fused;
  if (agreement_) {
    for (int64_t s = 0; s < samples_; ++s) {
      agreement_->fuse(&evidence_[s * M * K], &mask_[s * M], &fused_[s * K]);
    }
    fused.batch = {fused_.data(), Storage::kFloat32, samples_, 1, K, K, K};
  } else {
    fused.batch = evidence_of(M, mask_.data());
    fused.batch.fusion = rule_.fusion;
    fused.fields[evidential::kEvidence] = fused_.data();
  }
  fused.fields[evidential::kBelief] = belief_.data();
  fused.fields[evidential::kUncertainty] = uncertainty_.data();
  run(fused);
  const auto add_uncertainty = [&](const float* belief, const float* uncertainty, int64_t count,
                                   float* probability) {
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t j = i * K; j < (i + 1) * K; ++j) probability[j] = belief[j] + uncertainty[i] / K;
    }
  };
  add_uncertainty(belief_.data(), uncertainty_.data(), samples_, probability_.data());
  if (!with_views) return;
  OpinionJob views;
  views.batch = evidence_of(V, present_.data());
  views.fields[evidential::kViewBelief] = view_probability_.data();
  views.fields[evidential::kViewUncertainty] = view_uncertainty_.data();
  run(views);
  add_uncertainty(view_probability_.data(), view_uncertainty_.data(), samples_ * V,
                  view_probability_.data());
}

void Opinions::write_conflicts(const OpinionFields& out) {
  OpinionJob job;
  job.batch = evidence_of(V, present_.data());
  job.fields[evidential::kPairs] = pairs_.data();
  run(job);
  copy(pairs_, V * V, out.pairwise_conflict);
  for (int64_t s = 0; out.conflict && s < samples_; ++s) {
    const float* pairs = &pairs_[s * V * V];
    const int64_t count = std::accumulate(&present_[s * V], &present_[s * V] + V, 0);
    out.conflict[first_sample_ + s] =
        std::accumulate(pairs, pairs + V * V, 0.0f) / std::max<int64_t>(count * (count - 1), 1);
  }
}

void Opinions::write_entropy(float* entropy) {
  std::vector<float>& logarithms = log_alpha_;  // which is no longer needed
  for (int64_t j = 0; j < samples_ * K; ++j) logarithms[j] = std::max(probability_[j], FLT_MIN);
  kernels_.log(logarithms.data(), samples_ * K);
  for (int64_t s = 0; s < samples_; ++s) {
    double nats = 0;
    for (int64_t j = s * K; j < (s + 1) * K; ++j) nats -= probability_[j] * logarithms[j];
    entropy[s] = float(std::max(nats, 0.0) / std::log(2.0));
  }
}

// That of the first `count` members.
evidential::Batch Opinions::evidence_of(int64_t count, const uint8_t* present) const {
  return {evidence_.data(), Storage::kFloat32, samples_, count, K, M * K, K, present};
}

void Opinions::run(const OpinionJob& job) const {
  evidential::compute_opinion(job, instruction_set_, {});
}

void Opinions::copy(const std::vector<float>& values, int64_t width, float* field) const {
  if (field) std::copy_n(values.begin(), samples_ * width, field + first_sample_ * width);
}

}  // namespace viewfuse::network
