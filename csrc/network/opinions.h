// From the members' logits to every field of an opinion.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "evidential/evidential.h"
#include "network/pooling.h"

namespace viewfuse::network {

// Contiguous arrays, of which a null one is not written. A sample is one label of one row.
struct Answers {
  // The fields of viewfuse.Opinion, for each sample.
  float *evidence = nullptr, *belief = nullptr, *probability = nullptr;  // (K)
  float *uncertainty = nullptr, *entropy = nullptr, *conflict = nullptr;
  float* view_probability = nullptr;   // (V, K)
  float* view_uncertainty = nullptr;   // (V)
  float* pairwise_conflict = nullptr;  // (V, V)
  // What they are made from.
  float *logits = nullptr, *log_alpha = nullptr;   // (members, K) for each sample
  float *distance = nullptr, *nearness = nullptr;  // (V) for each row
};

// How a model fuses: by `pool` if it has one, or else by `agreement`, or else by `fusion`.
struct FusionRule {
  int64_t labels = 1;
  evidential::Activation activation = evidential::Activation::kExp;
  evidential::Fusion fusion = evidential::Fusion::kSum;
  std::optional<AgreementArrays> agreement;
  std::optional<PoolArrays> pool;
};

// The working memory for a block of rows.
class Opinions {
 public:
  // `prior` is exp(rule.pool->log_prior), if there is a pool.
  Opinions(const FusionRule& rule, const float* prior, int64_t views, int64_t members,
           int64_t classes, int64_t capacity, const std::string& instruction_set,
           const KernelTable& kernels);

  // Answers `rows` rows, of which the first is row `first` of `out`.
  void write(int64_t first, int64_t rows, const Answers& out);

  // The caller fills these.
  std::vector<float> logits;    // (samples, members, classes)
  std::vector<uint8_t> mask;    // (samples, members)
  std::vector<float> nearness;  // (rows, views): the discount, and 0 for a view that has no say

 private:
  void activate();
  // Both leave the views' opinions in view_probability_ and view_uncertainty_, the fused one in
  // fused_, belief_, probability_ and uncertainty_, and in evidence_ what gives the views' pairs.
  void fuse_calibrated(bool with_views);
  void fuse_uncalibrated(bool with_views);
  void write_conflicts(const Answers& out);
  void write_entropy(float* entropy);

  evidential::Batch evidence_of(int64_t count, const uint8_t* present) const;
  void run(const evidential::OpinionJob& job) const;
  void copy(const std::vector<float>& values, int64_t width, float* field) const;

  const FusionRule& rule_;
  const float* const prior_;
  const std::string& instruction_set_;
  const KernelTable& kernels_;
  const int64_t V, M, K;  // views, members and classes
  int64_t first_sample_ = 0, samples_ = 0;
  std::optional<Agreement> agreement_;
  std::optional<Pool> pool_;
  std::vector<uint8_t> present_;  // (samples, views)
  std::vector<float> evidence_, log_alpha_, fused_, belief_, probability_, uncertainty_;
  std::vector<float> view_probability_, view_uncertainty_, pairs_;
};

}  // namespace viewfuse::network
