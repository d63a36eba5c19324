// The two weighted products of opinions, one sample at a time. python/viewfuse/reference/fusion.py
// has their formulas, written plainly.
#pragma once

#include <vector>

#include "network/kernel_table.h"

namespace viewfuse::network {

// The chance that each view describes the same sample as the rest.
class Soundness {
 public:
  Soundness(int64_t views, int64_t classes, const KernelTable& kernels);

  // Reads (views, classes) log likelihoods, which are 0 where `present` is. Fills `of_view`, and
  // returns the chance that all views are sound. `prior` is exp(log_prior), scaled to sum to 1.
  float judge(const float* likelihood, const uint8_t* present, const float* log_prior,
              const float* prior, float outlier_odds);

  std::vector<float> of_view;

 private:
  const KernelTable& kernels_;
  const int64_t views_, classes_;
  std::vector<float> together_, posteriors_;
};

struct AgreementArrays {
  std::vector<float> log_prior;  // log(classes * frequency)
  float outlier_odds, redundancy, prior_power;
};

// The rule of a model without calibration, whose exponents are fixed.
class Agreement {
 public:
  Agreement(const AgreementArrays& arrays, int64_t views, int64_t members,
            const KernelTable& kernels);

  // From (members, classes) evidence, 0 where `mask` is, to the fused (classes) evidence.
  void fuse(const float* evidence, const uint8_t* mask, float* fused);

 private:
  const AgreementArrays& arrays_;
  const KernelTable& kernels_;
  const int64_t views_, members_, classes_;
  Soundness soundness_;
  std::vector<float> prior_, log_alpha_, likelihood_, certainty_;
};

// The fields of viewfuse._fusion.pool.Pool, row-major.
struct PoolArrays {
  std::vector<float> log_prior, scale, bias, overlap, joint_overlap, joint_exponent, log_strength;
  float outlier_odds;
};

// The rule of a calibrated model, whose exponents are learnt.
class Pool {
 public:
  // `prior` is exp(arrays.log_prior).
  Pool(const PoolArrays& arrays, const float* prior, int64_t classes, const KernelTable& kernels);

  // From (members, classes) log alpha, and each view's familiarity: 0 if it is missing or stuck.
  // `least_familiarity` is that of the joint members.
  void fuse(int64_t label, const float* log_alpha, const float* familiarity,
            float least_familiarity);

  // After `fuse`: the alpha of a view's opinion, or of the fused one for view == views.
  void write_alpha(int64_t view, float* alpha) const;

 private:
  const PoolArrays& arrays_;
  const KernelTable& kernels_;
  const int64_t views_, voices_, classes_;  // a voice is a view's members, or one joint member
  const float *const priors_, *prior_ = nullptr,
                              *log_strength_ = nullptr;  // the last two of one label
  Soundness soundness_;
  std::vector<float> likelihood_, weight_;
  std::vector<float> log_odds_, familiar_;  // of each view, and then of the fused opinion
  std::vector<uint8_t> present_;
};

}  // namespace viewfuse::network
