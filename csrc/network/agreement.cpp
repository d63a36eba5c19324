#include "network/agreement.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace viewfuse::network {
namespace {

constexpr float kLargestLog = 70;  // keeps the sum over classes within float

}  // namespace

Agreement::Agreement(const AgreementSettings& settings, int64_t views, int64_t members,
                     const KernelTable& kernels)
    : settings_(settings),
      kernels_(kernels),
      views_(views),
      members_(members),
      classes_(int64_t(settings.log_prior.size())),
      log_alpha_(members * classes_),
      likelihood_(views * classes_),
      certainty_(members),
      weights_(members),
      scratch_(2 * views * classes_),
      prior_(settings.log_prior) {
  kernels.exp(prior_.data(), classes_);
  const float total = std::accumulate(prior_.begin(), prior_.end(), 0.0f);
  for (float& share : prior_) share /= total;
}

void Agreement::fuse(const float* evidence, const uint8_t* mask, float* fused) {
  const int64_t K = classes_;
  const float* log_prior = settings_.log_prior.data();
  std::copy_n(evidence, members_ * K, log_alpha_.begin());
  kernels_.log1p(log_alpha_.data(), members_ * K);
  for (int64_t m = 0; m < members_; ++m) {
    const float total = std::accumulate(evidence + m * K, evidence + (m + 1) * K, 0.0f);
    certainty_[m] = total / (total + K);
  }
  std::copy_n(log_prior, K, fused);
  for (int64_t v = 0; v < views_; ++v) {
    const float held = settings_.prior_power * certainty_[v];
    for (int64_t k = 0; k < K; ++k) {
      fused[k] += likelihood_[v * K + k] = log_alpha_[v * K + k] - held * log_prior[k];
    }
  }
  for (int64_t v = 0; v < views_; ++v) {
    float *own = &scratch_[2 * v * K], *others = own + K;
    for (int64_t k = 0; k < K; ++k) {
      own[k] = log_prior[k] + likelihood_[v * K + k];
      others[k] = fused[k] - likelihood_[v * K + k];
    }
    for (float* logits : {own, others}) {
      const float top = *std::max_element(logits, logits + K);
      for (int64_t k = 0; k < K; ++k) logits[k] -= top;
    }
  }
  kernels_.exp(scratch_.data(), 2 * views_ * K);
  const float present = float(std::count(mask, mask + views_, 1));
  float all_odds = 0;
  for (int64_t v = 0; v < views_; ++v) {
    const float *own = &scratch_[2 * v * K], *others = own + K;
    float own_sum = 0, others_sum = 0, both = 0;
    for (int64_t k = 0; k < K; ++k) {
      own_sum += own[k], others_sum += others[k], both += own[k] * others[k] / prior_[k];
    }
    const float support = std::max(both / (own_sum * others_sum), 1e-30f);
    all_odds += weights_[v] =
        mask[v] && present > 1 ? settings_.outlier_odds / (present * support) : 0;
  }
  const float all_sound = 1 / (1 + all_odds);
  float say = 0;
  for (int64_t m = 0; m < members_; ++m) {
    const float sound = m < views_ ? std::max(0.0f, 1 - weights_[m] * all_sound) : all_sound;
    say += weights_[m] = mask[m] ? sound : 0;
  }
  const float overlap = std::pow(std::max(say, 1.0f), -settings_.redundancy);
  float priors_held = 0;
  std::fill_n(fused, K, 0.0f);
  for (int64_t m = 0; m < members_; ++m) {
    const float exponent = weights_[m] * overlap;
    priors_held += exponent * certainty_[m];
    for (int64_t k = 0; k < K; ++k) fused[k] += exponent * log_alpha_[m * K + k];
  }
  const float repeats = settings_.prior_power * std::max(priors_held - 1, 0.0f);
  for (int64_t k = 0; k < K; ++k)
    fused[k] = std::clamp(fused[k] - repeats * log_prior[k], 0.0f, kLargestLog);
  kernels_.exp(fused, K);
  for (int64_t k = 0; k < K; ++k) fused[k] -= 1;
}

}  // namespace viewfuse::network
