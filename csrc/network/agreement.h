// Fusion that gives less say to a view which the others contradict. The formulas are written
// plainly in python/viewfuse/reference/fusion.py.
#pragma once

#include <vector>

#include "network/kernel_table.h"

namespace viewfuse::network {

struct AgreementSettings {
  std::vector<float> log_prior;  // log(classes * frequency)
  float outlier_odds, redundancy, prior_power;
};

// Fuses one row at a time.
class Agreement {
 public:
  Agreement(const AgreementSettings& settings, int64_t views, int64_t members,
            const KernelTable& kernels);

  // From (members, classes) evidence, 0 where `mask` is, to the fused (classes) evidence.
  void fuse(const float* evidence, const uint8_t* mask, float* fused);

 private:
  const AgreementSettings& settings_;
  const KernelTable& kernels_;
  const int64_t views_, members_, classes_;
  std::vector<float> log_alpha_, likelihood_, certainty_, weights_, scratch_, prior_;
};

}  // namespace viewfuse::network
