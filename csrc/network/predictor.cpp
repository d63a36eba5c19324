#include "network/predictor.h"

#include <numeric>
#include <stdexcept>

#include "network/dispatch.h"

namespace viewfuse::network {
namespace {

// Enough rows to repay reading the weights, and few enough for their values to stay in the cache.
constexpr int64_t kBlockRows = 96;
constexpr float kExpLimit = 10;  // beyond which "exp" gives no more evidence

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
        L(model.labels()),
        K(model.classes()),
        batch_(make_batch(model.scaling_, capacity, model.kernels_)),
        pass_(model.layer_sizes_, capacity),
        centred_(capacity, model.widest_dense_view_),
        scores_(capacity, model.largest_rank_),
        opinions_(model.rule_, model.prior_.data(), V, M, K, capacity, model.instruction_set_,
                  model.kernels_),
        row_numbers_(capacity),
        mask_(capacity * M),
        distance_(capacity * V) {}

  void answer(const RawViews& raw, int64_t first, int64_t rows, const Answers& out) {
    rows_ = rows;
    std::iota(row_numbers_.begin(), row_numbers_.end(), first);
    for (int64_t v = 0; v < V; ++v) read_view(raw, v);
    mask_joint_members();
    run_networks();
    find_nearness();
    if (out.distance) std::copy_n(distance_.begin(), rows * V, out.distance + first * V);
    if (out.nearness) std::copy_n(opinions_.nearness.begin(), rows * V, out.nearness + first * V);
    opinions_.write(first, rows, out);
  }

 private:
  void read_view(const RawViews& raw, int64_t v) {
    ViewBatch& view = batch_[v];
    view.gather(raw, v, row_numbers_.data(), rows_);
    for (int64_t i = 0; i < rows_; ++i)
      mask_[i * M + v] = model_.view_was_trained_[v] && view.present[i];
    if (model_.discounts_.empty()) return;
    const Discount& discount = model_.discounts_[v];
    discount.measure(view, rows_, centred_, scores_, &distance_[v], V);
    for (int64_t i = 0; i < rows_; ++i) {
      const auto count_live_cells = [&] {
        return view.count_live_cells(raw.views[v], row_numbers_[i]);
      };
      mask_[i * M + v] =
          mask_[i * M + v] && !discount.is_stuck(distance_[i * V + v], count_live_cells);
    }
  }

  // A network on all views takes a missing one for an average one, and is confidently wrong.
  void mask_joint_members() {
    for (int64_t i = 0; i < rows_; ++i) {
      uint8_t* mask = &mask_[i * M];
      std::fill(mask + V, mask + M, std::equal(mask, mask + V, model_.view_was_trained_.begin()));
      for (int64_t label = 0; label < L; ++label)
        std::copy_n(mask, M, &opinions_.mask[(i * L + label) * M]);
    }
  }

  void run_networks() {
    std::fill(opinions_.logits.begin(), opinions_.logits.end(), 0.0f);
    for (int64_t m = 0; m < M; ++m) {
      bool is_needed = false;
      for (int64_t i = 0; i < rows_; ++i) is_needed = is_needed || mask_[i * M + m];
      if (!is_needed) continue;
      const float share = 1.0f / model_.members_[m].size();
      for (const Network& network : model_.members_[m]) {
        const RowBuffer& logits = network.forward(batch_, rows_, pass_);
        for (int64_t i = 0; i < rows_; ++i) {
          for (int64_t label = 0; label < L && mask_[i * M + m]; ++label) {
            float* sum = &opinions_.logits[((i * L + label) * M + m) * K];
            for (int64_t k = 0; k < K; ++k) sum[k] += share * logits[i][label * K + k];
          }
        }
      }
    }
  }

  void find_nearness() {
    for (int64_t i = 0; i < rows_; ++i) {
      for (int64_t v = 0; v < V; ++v) {
        float& nearness = opinions_.nearness[i * V + v] = mask_[i * M + v];
        if (nearness == 0 || model_.discounts_.empty()) continue;
        const float* logits = &opinions_.logits[(i * L * M + v) * K];
        nearness = model_.discounts_[v].factor(distance_[i * V + v], named_class(logits));
      }
    }
  }

  // The first class with the most evidence.
  int64_t named_class(const float* logits) const {
    const float* top = std::max_element(logits, logits + K);
    if (model_.rule_.activation == evidential::Activation::kRelu && *top <= 0) return 0;
    if (model_.rule_.activation != evidential::Activation::kExp) return top - logits;
    const float limit = std::min(*top, kExpLimit);
    return std::find_if(logits, top, [limit](float logit) { return logit >= limit; }) - logits;
  }

  const Predictor& model_;
  const int64_t V, M, L, K;  // views, members, labels and classes
  int64_t rows_ = 0;
  Batch batch_;
  Pass pass_;
  RowBuffer centred_, scores_;
  Opinions opinions_;
  std::vector<int64_t> row_numbers_;
  std::vector<uint8_t> mask_;  // (rows, members)
  std::vector<float> distance_;
};

Predictor::Predictor(const ModelArrays& arrays, std::string instruction_set)
    : instruction_set_(std::move(instruction_set)),
      kernels_(kernels_for(instruction_set_)),
      scaling_(arrays.scaling),
      view_was_trained_(arrays.view_was_trained),
      rule_(arrays.rule) {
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
  require(labels() > 0 && outputs % labels() == 0, "The networks' outputs do not fit the labels.");
  classes_ = outputs / labels();
  check_rule();
  if (rule_.pool) {
    prior_ = rule_.pool->log_prior;
    kernels_.exp(prior_.data(), int64_t(prior_.size()));
  }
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

void Predictor::check_rule() const {
  const size_t V = views(), M = members(), L = labels(), K = classes();
  require(!rule_.agreement || rule_.agreement->log_prior.size() == K,
          "The agreement needs a prior for each class.");
  if (!rule_.pool) return;
  const PoolArrays& pool = *rule_.pool;
  require(pool.log_prior.size() == L * K && pool.scale.size() == M &&
              pool.bias.size() == L * M * K && pool.overlap.size() == V * V &&
              pool.joint_overlap.size() == V && pool.joint_exponent.size() == M - V &&
              pool.log_strength.size() == L * (V + 1) && pool.view_was_trained.size() == V,
          "The calibration does not fit the networks.");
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
