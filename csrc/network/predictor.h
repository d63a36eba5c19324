// A fitted model: from raw views to every field of an opinion.
#pragma once

#include <string>
#include <vector>

#include "network/discount.h"
#include "network/network.h"
#include "network/opinions.h"

namespace viewfuse::network {

struct ModelArrays {
  std::vector<ViewScaling> scaling;
  std::vector<uint8_t> view_was_trained;
  // A member gives one opinion, from the mean of its networks' logits. Each view has a member, and
  // any after those read all views.
  std::vector<std::vector<NetworkArrays>> members;
  std::vector<DiscountArrays> discounts;  // one per view, or none
  FusionRule rule;
};

class Predictor {
 public:
  // Copies the arrays. Throws std::invalid_argument if they do not fit each other.
  Predictor(const ModelArrays& arrays, std::string instruction_set);

  // Answers the rows from `first` to `end`. Several threads may call it at once, and a row's
  // answer does not depend on the rows around it.
  void predict(const RawViews& raw, int64_t first, int64_t end, const Answers& answers) const;

  int64_t views() const { return int64_t(scaling_.size()); }
  int64_t members() const { return int64_t(members_.size()); }
  int64_t labels() const { return rule_.labels; }
  int64_t classes() const { return classes_; }

 private:
  class Block;

  void check_rule() const;

  const std::string instruction_set_;
  const KernelTable& kernels_;
  const std::vector<ViewScaling> scaling_;
  const std::vector<uint8_t> view_was_trained_;
  const FusionRule rule_;
  std::vector<float> prior_;  // exp of the pool's log_prior
  std::vector<std::vector<Network>> members_;
  std::vector<Discount> discounts_;
  std::vector<int64_t> layer_sizes_;  // the largest at each depth
  int64_t classes_ = 0, widest_dense_view_ = 0, largest_rank_ = 0;
};

}  // namespace viewfuse::network
