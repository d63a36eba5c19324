// The first half of a prediction: each member's evidence, and how familiar each view is.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "evidential/evidential.h"
#include "network/check.h"
#include "network/network.h"
#include "network/trees.h"

namespace viewfuse::network {

// A member whose evidence the caller supplies.
struct GivenMember {
  int64_t view;
};
// Networks give one opinion, from the mean of their logits.
using MemberArrays = std::variant<std::vector<NetworkArrays>, TreeArrays, GivenMember>;

struct ScorerArrays {
  std::vector<ViewScaling> scaling;
  std::vector<uint8_t> view_was_trained;
  std::vector<MemberArrays> members;
  std::vector<CheckArrays> checks;  // none, or one per view. Member v must then be view v's
  int64_t labels = 1, classes = 0;
  evidential::Activation activation = evidential::Activation::kExp;
};

class Scorer {
 public:
  // Copies the arrays. Throws std::invalid_argument if they do not fit each other.
  Scorer(const ScorerArrays& arrays, std::string instruction_set);

  int64_t views() const { return int64_t(scaling_.size()); }
  int64_t members() const { return int64_t(members_.size()); }
  int64_t given_members() const { return given_members_; }
  int64_t labels() const { return labels_; }
  int64_t classes() const { return classes_; }
  int64_t largest_rank() const { return largest_rank_; }

 private:
  friend class Scores;

  struct Member {
    int64_t first_view, end_view;
    std::vector<Network> networks;
    std::optional<Trees> trees;
  };

  void add_networks(const std::vector<NetworkArrays>& arrays);

  const std::string instruction_set_;
  const KernelTable& kernels_;
  const std::vector<ViewScaling> scaling_;
  const std::vector<uint8_t> view_was_trained_;
  const int64_t labels_, classes_;
  const evidential::Activation activation_;
  std::vector<Member> members_;
  std::vector<ViewCheck> checks_;
  std::vector<int64_t> layer_sizes_;  // the largest at each depth
  int64_t given_members_ = 0, widest_checked_view_ = 0, largest_rank_ = 0;
};

// The working memory for a block of rows. A sample is one label of one row.
class Scores {
 public:
  Scores(const Scorer& scorer, int64_t capacity);

  // `given` is the (all rows, given members, labels, classes) evidence of the given members.
  void compute(const RawViews& raw, const float* given, int64_t first, int64_t rows);

  // (samples, members, classes). A member that lacks one of its views gives none.
  std::vector<float> evidence;
  std::vector<float> familiarity;  // (rows, views): 0 for a view that is missing or stuck
  std::vector<float> distance;     // (rows, views)
  std::vector<float> coordinates;  // (rows, views, largest rank)

 private:
  void read_view(const RawViews& raw, int64_t v);
  // Marks the rows that have all views of a member, and says whether there are any.
  bool find_rows(const Scorer::Member& member);
  // These two leave the member's (rows, labels, classes) evidence in own_.
  void run_networks(const std::vector<Network>& networks);
  void run_trees(const Trees& trees, const RawViews& raw);
  void discount_far_views();

  const Scorer& scorer_;
  const int64_t V, M, L, K;  // views, members, labels and classes
  int64_t rows_ = 0;
  Batch batch_;
  Pass pass_;
  Measures measures_;
  std::vector<int64_t> row_numbers_;
  std::vector<uint8_t> has_views_;
  std::vector<float> logits_, own_;
};

}  // namespace viewfuse::network
