// From the members' evidence to every field of an opinion.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "evidential/evidential.h"
#include "network/pooling.h"

namespace viewfuse::network {

// The fields of viewfuse.Opinion, as contiguous arrays, of which a null one is not written. They
// hold an entry for each sample, which is one label of one row.
struct OpinionFields {
  float *evidence = nullptr, *belief = nullptr, *probability = nullptr;  // (K)
  float *uncertainty = nullptr, *entropy = nullptr, *conflict = nullptr;
  float* view_probability = nullptr;   // (V, K)
  float* view_uncertainty = nullptr;   // (V)
  float* pairwise_conflict = nullptr;  // (V, V)
};

// The members come in `members_per_view` sets of one per view, and any after those are joint. They
// are fused by `pool` if there is one, or else by `agreement`, or else by `fusion`.
struct FusionRule {
  std::vector<uint8_t> view_was_trained;
  int64_t members = 0, labels = 1, classes = 0;
  evidential::Fusion fusion = evidential::Fusion::kSum;
  std::optional<AgreementArrays> agreement;
  std::optional<PoolArrays> pool;
  int64_t members_per_view = 1;

  int64_t views() const { return int64_t(view_was_trained.size()); }
  int64_t first_joint() const { return members_per_view * views(); }
};

class Fusion {
 public:
  // Throws std::invalid_argument if the rule's arrays do not fit each other.
  Fusion(FusionRule rule, std::string instruction_set);

  const FusionRule rule;

 private:
  friend class Opinions;

  const std::string instruction_set_;
  const KernelTable& kernels_;
  std::vector<float> prior_;  // exp of the pool's log_prior
};

// The working memory for a block of rows.
class Opinions {
 public:
  Opinions(const Fusion& fusion, int64_t capacity);

  // Answers `rows` rows, of which the first is row `first` of `out`. It reads their (samples,
  // members, classes) evidence and their (rows, views) familiarity, which is 0 for a view that is
  // left out.
  void write(const float* evidence, const float* familiarity, int64_t first, int64_t rows,
             const OpinionFields& out);

 private:
  void read(const float* evidence, int64_t rows);
  // Both leave the views' opinions in view_probability_ and view_uncertainty_, the fused one in
  // fused_, belief_, probability_ and uncertainty_, and in evidence_ what gives the views' pairs.
  void fuse_calibrated(bool with_views);
  void fuse_uncalibrated(bool with_views);
  void write_conflicts(const OpinionFields& out);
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
  const float* familiarity_ = nullptr;
  std::vector<float> least_familiarity_;  // of each row's trained views
  std::vector<uint8_t> mask_;             // (samples, members)
  std::vector<uint8_t> present_;          // (samples, views)
  std::vector<float> evidence_, log_alpha_, fused_, belief_, probability_, uncertainty_;
  std::vector<float> view_probability_, view_uncertainty_, pairs_;
};

}  // namespace viewfuse::network
