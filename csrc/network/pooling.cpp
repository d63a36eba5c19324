#include "network/pooling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace viewfuse::network {
namespace {

// These keep a sum over classes within float.
constexpr float kLargestLog = 70, kLargestLogOdds = 50;

float sum(const float* values, int64_t count) {
  return std::accumulate(values, values + count, 0.0f);
}

}  // namespace

Soundness::Soundness(int64_t views, int64_t classes, const KernelTable& kernels)
    : of_view(views),
      kernels_(kernels),
      views_(views),
      classes_(classes),
      together_(classes),
      posteriors_(2 * views * classes) {}

float Soundness::judge(const float* likelihood, const uint8_t* present, const float* log_prior,
                       const float* prior, float outlier_odds) {
  const int64_t K = classes_, count = std::count(present, present + views_, 1);
  if (count < 2 || outlier_odds == 0) {
    std::fill(of_view.begin(), of_view.end(), 1.0f);
    return 1;
  }
  std::copy_n(log_prior, K, together_.begin());
  for (int64_t v = 0; v < views_; ++v) {
    for (int64_t k = 0; k < K; ++k) together_[k] += likelihood[v * K + k];
  }
  // What each view believes, and what the others do, up to a factor.
  for (int64_t v = 0; v < views_; ++v) {
    float *own = &posteriors_[2 * v * K], *others = own + K;
    float own_top = -INFINITY, others_top = -INFINITY;
    for (int64_t k = 0; k < K; ++k) {
      own_top = std::max(own_top, own[k] = log_prior[k] + likelihood[v * K + k]);
      others_top = std::max(others_top, others[k] = together_[k] - likelihood[v * K + k]);
    }
    for (int64_t k = 0; k < K; ++k) own[k] -= own_top, others[k] -= others_top;
  }
  kernels_.exp(posteriors_.data(), 2 * views_ * K);
  std::vector<float>& odds = of_view;
  for (int64_t v = 0; v < views_; ++v) {
    const float *own = &posteriors_[2 * v * K], *others = own + K;
    float own_sum = 0, others_sum = 0, both = 0;
    for (int64_t k = 0; k < K; ++k) {
      own_sum += own[k], others_sum += others[k], both += own[k] * others[k] / prior[k];
    }
    const float agreement = std::max(both / (own_sum * others_sum), 1e-30f);
    odds[v] = present[v] ? outlier_odds / (count * agreement) : 0;
  }
  const float all_sound = 1 / (1 + sum(odds.data(), views_));
  for (float& value : of_view) value = std::max(0.0f, 1 - value * all_sound);
  return all_sound;
}

Agreement::Agreement(const AgreementArrays& arrays, int64_t views, int64_t members,
                     const KernelTable& kernels)
    : arrays_(arrays),
      kernels_(kernels),
      views_(views),
      members_(members),
      classes_(int64_t(arrays.log_prior.size())),
      soundness_(views, classes_, kernels),
      prior_(arrays.log_prior),
      log_alpha_(members * classes_),
      likelihood_(members * classes_),
      certainty_(members) {
  kernels.exp(prior_.data(), classes_);
  const float total = sum(prior_.data(), classes_);
  for (float& share : prior_) share /= total;
}

void Agreement::fuse(const float* evidence, const uint8_t* mask, float* fused) {
  const int64_t K = classes_;
  const float* log_prior = arrays_.log_prior.data();
  std::copy_n(evidence, members_ * K, log_alpha_.begin());
  kernels_.log1p(log_alpha_.data(), members_ * K);
  for (int64_t m = 0; m < members_; ++m) {
    const float total = sum(evidence + m * K, K);
    certainty_[m] = total / (total + K);
    const float held = arrays_.prior_power * certainty_[m];
    for (int64_t k = 0; k < K; ++k)
      likelihood_[m * K + k] = log_alpha_[m * K + k] - held * log_prior[k];
  }
  const float all_sound =
      soundness_.judge(likelihood_.data(), mask, log_prior, prior_.data(), arrays_.outlier_odds);
  const auto weight_of = [&](int64_t m) {
    return !mask[m] ? 0 : m < views_ ? soundness_.of_view[m] : all_sound;
  };
  float total_weight = 0, priors_held = 0;
  for (int64_t m = 0; m < members_; ++m) total_weight += weight_of(m);
  const float overlap = std::pow(std::max(total_weight, 1.0f), -arrays_.redundancy);
  std::fill_n(fused, K, 0.0f);
  for (int64_t m = 0; m < members_; ++m) {
    const float exponent = weight_of(m) * overlap;
    priors_held += exponent * certainty_[m];
    for (int64_t k = 0; k < K; ++k) fused[k] += exponent * log_alpha_[m * K + k];
  }
  const float repeats = arrays_.prior_power * std::max(priors_held - 1, 0.0f);
  for (int64_t k = 0; k < K; ++k)
    fused[k] = std::clamp(fused[k] - repeats * log_prior[k], 0.0f, kLargestLog);
  kernels_.exp(fused, K);
  for (int64_t k = 0; k < K; ++k) fused[k] -= 1;
}

Pool::Pool(const PoolArrays& arrays, const float* prior, int64_t classes,
           const KernelTable& kernels)
    : arrays_(arrays),
      kernels_(kernels),
      views_(int64_t(arrays.joint_overlap.size())),
      voices_(views_ + int64_t(arrays.joint_exponent.size())),
      classes_(classes),
      priors_(prior),
      soundness_(views_, classes, kernels),
      likelihood_(voices_ * classes),
      weight_(views_),
      log_odds_((views_ + 1) * classes),
      familiar_(views_ + 1),
      present_(views_) {}

void Pool::fuse(int64_t label, const float* log_alpha, const float* familiarity,
                float least_familiarity) {
  const int64_t V = views_, K = classes_;
  prior_ = priors_ + label * K;
  log_strength_ = &arrays_.log_strength[label * (V + 1)];
  std::copy_n(&arrays_.bias[label * voices_ * K], voices_ * K, likelihood_.begin());
  const int64_t members = int64_t(arrays_.scale.size()), first_joint = members - (voices_ - V);
  for (int64_t m = 0; m < members; ++m) {
    const float scale = arrays_.scale[m];
    float* own = &likelihood_[(m < first_joint ? m % V : V + m - first_joint) * K];
    for (int64_t k = 0; k < K; ++k) own[k] += scale * log_alpha[m * K + k];
  }
  familiar_[V] = least_familiarity;
  for (int64_t v = 0; v < V; ++v) {
    present_[v] = familiarity[v] > 0;
    familiar_[v] = familiarity[v];
    for (int64_t j = v * K; j < (v + 1) * K; ++j) log_odds_[j] = familiarity[v] * likelihood_[j];
  }
  const float joint_weight =
      familiar_[V] * soundness_.judge(log_odds_.data(), present_.data(),
                                      &arrays_.log_prior[label * K], prior_, arrays_.outlier_odds);
  for (int64_t v = 0; v < V; ++v) weight_[v] = familiarity[v] * soundness_.of_view[v];

  float* fused = &log_odds_[V * K];
  std::fill_n(fused, K, 0.0f);
  for (int64_t m = 0; m < voices_; ++m) {
    float exponent;
    if (m < V) {
      const float redundancy =
          std::inner_product(weight_.begin(), weight_.end(), &arrays_.overlap[m * V], 1.0f);
      exponent = weight_[m] / (redundancy + arrays_.joint_overlap[m] * joint_weight);
    } else {
      exponent = arrays_.joint_exponent[m - V] * joint_weight;
    }
    for (int64_t k = 0; k < K; ++k) fused[k] += exponent * likelihood_[m * K + k];
  }
}

void Pool::write_alpha(int64_t view, float* alpha) const {
  const float* log_odds = &log_odds_[view * classes_];
  float lowest = INFINITY, highest = -INFINITY;
  for (int64_t k = 0; k < classes_; ++k) {
    lowest = std::min(lowest, log_odds[k]), highest = std::max(highest, log_odds[k]);
  }
  const float floor = std::max(lowest, highest - kLargestLogOdds);
  const float strength = log_strength_[view] * familiar_[view];
  for (int64_t k = 0; k < classes_; ++k) alpha[k] = std::max(log_odds[k] - floor, 0.0f) + strength;
  kernels_.exp(alpha, classes_);
  for (int64_t k = 0; k < classes_; ++k) alpha[k] *= classes_ * prior_[k];
}

}  // namespace viewfuse::network
