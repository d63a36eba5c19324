#include "network/trainer.h"

#include <cmath>
#include <numeric>
#include <stdexcept>

#include "network/dispatch.h"

namespace viewfuse::network {
namespace {

constexpr double kAdamEpsilon = 1e-8;

// Whether `target` is not the first of the largest values.
bool is_error(const float* values, int64_t classes, int64_t target) {
  int32_t better = 0;
  for (int64_t k = 0; k < target; ++k) better += values[k] >= values[target];
  for (int64_t k = target + 1; k < classes; ++k) better += values[k] > values[target];
  return better > 0;
}

}  // namespace

Trainer::Trainer(RawViews raw, std::vector<ViewScaling> scaling,
                 const std::vector<NetworkArrays>& networks, Recipe recipe,
                 std::string instruction_set)
    : instruction_set_(std::move(instruction_set)),
      kernels_(kernels_for(instruction_set_)),
      raw_(std::move(raw)),
      scaling_(std::move(scaling)),
      recipe_(std::move(recipe)) {
  check_widths(raw_, scaling_);
  if (networks.empty() || recipe_.labels < 1 || recipe_.largest_batch < 1 ||
      recipe_.feature_dropout.size() != scaling_.size()) {
    throw std::invalid_argument("Training needs networks, labels, rows and a rate for each view.");
  }
  if (recipe_.allows_bfloat16) bfloat16_ = bfloat16_kernels_for(instruction_set_);
  int64_t noise_read = 0;
  for (const ViewScaling& view : scaling_) {
    feature_noise_.push_back(noise_read);
    noise_read += view.width();
  }
  for (const NetworkArrays& arrays : networks) {
    Network& network = networks_.emplace_back(arrays, scaling_, kernels_);
    network.start_training(bfloat16_);
    const std::vector<int64_t>& sizes = network.layer_sizes();
    if (classes_ == 0) classes_ = sizes.back() / recipe_.labels;
    if (sizes.back() != classes_ * recipe_.labels) {
      throw std::invalid_argument("Every network needs one output for each label and class.");
    }
    passes_.emplace_back(sizes, whole_panels(recipe_.largest_batch));
    widest_layer_ = std::max(widest_layer_, *std::max_element(sizes.begin(), sizes.end()));
    unit_noise_.push_back(noise_read);
    noise_read += network.hidden_units();
  }
  // The kernels read whole panels.
  last_draw_ = int64_t(recipe_.noise.size()) - noise_read - kPanel;
  largest_first_.resize(networks_.size());
  std::iota(largest_first_.begin(), largest_first_.end(), 0);
  std::stable_sort(largest_first_.begin(), largest_first_.end(), [&](int64_t a, int64_t b) {
    return networks_[a].weight_count() > networks_[b].weight_count();
  });

  batch_ = make_batch(scaling_, recipe_.largest_batch, kernels_);
  const int64_t samples = recipe_.largest_batch * recipe_.labels;
  losses_.resize(samples);
  fused_.resize(samples * classes_);
  mask_.resize(samples * networks_.size());
  logits_.resize(mask_.size() * classes_);
  gradient_.resize(logits_.size());
}

Totals Trainer::train(const Epoch& epoch, int64_t first, int64_t end, int threads) {
  if (first < 0 || end > epoch.batches || epoch.size < epoch.batches ||
      epoch.size > epoch.batches * recipe_.largest_batch) {
    throw std::invalid_argument("The epoch's batches do not fit the recipe.");
  }
  const int64_t count = int64_t(networks_.size());
  threads = int(std::clamp<int64_t>(threads, 1, count));
  while (int(scratch_.size()) < threads)
    scratch_.emplace_back(whole_panels(recipe_.largest_batch), widest_layer_);
  Totals totals;
  totals.network_errors.resize(count), totals.network_counts.resize(count);

  Team team(threads);
  for (int64_t batch = first; batch < end; ++batch) {
    deal(epoch, batch);
    team.share(int64_t(batch_.size()), [&](int64_t view, int) { gather(view); });
    team.share(count, [&](int64_t task, int) { forward(largest_first_[task]); });
    compute_loss(epoch.kl_weight, totals);
    const AdamStep step = next_step(epoch.learning_rates[batch]);
    team.share(count + 1, [&](int64_t task, int member) {
      if (task == count) return count_errors(totals);
      descend(largest_first_[task], step, scratch_[member]);
    });
  }
  return totals;
}

void Trainer::copy_to(const std::vector<NetworkArrays>& networks) const {
  if (networks.size() != networks_.size()) throw std::invalid_argument("Wrong count of networks.");
  for (size_t n = 0; n < networks.size(); ++n) networks_[n].copy_to(networks[n]);
}

float Trainer::largest_output_bias() const {
  float largest = 0;
  for (const Network& network : networks_)
    largest = std::max(largest, network.largest_output_bias());
  return largest;
}

void Trainer::deal(const Epoch& epoch, int64_t batch) {
  rows_.clear(), draws_.clear(), target_.clear(), shares_.clear();
  for (int64_t i = batch; i < epoch.size; i += epoch.batches) {
    if (epoch.rows[i] < 0 || epoch.rows[i] >= raw_.rows || epoch.draws[i] < 0 ||
        epoch.draws[i] > last_draw_) {
      throw std::invalid_argument("A row or its dropout draw is out of range.");
    }
    rows_.push_back(epoch.rows[i]);
    draws_.push_back(epoch.draws[i]);
    for (int64_t label = 0; label < recipe_.labels; ++label) {
      target_.push_back(epoch.target[i * recipe_.labels + label]);
      shares_.push_back(epoch.shares[i]);
    }
  }
}

void Trainer::gather(int64_t view) {
  const float rate = recipe_.feature_dropout[view];
  const float* noise = rate > 0 ? recipe_.noise.data() + feature_noise_[view] : nullptr;
  batch_[view].gather(raw_, view, rows_.data(), int64_t(rows_.size()),
                      {noise, draws_.data(), rate});
  if (batch_[view].is_sparse()) {
    batch_[view].transpose();
  } else if (bfloat16_) {
    batch_[view].round_to_pairs(int64_t(rows_.size()), *bfloat16_);
  }
}

void Trainer::forward(int64_t n) {
  const int64_t rows = int64_t(rows_.size()), count = int64_t(networks_.size());
  const float rate = recipe_.unit_dropout;
  const float* noise = rate > 0 ? recipe_.noise.data() + unit_noise_[n] : nullptr;
  const RowBuffer& logits =
      networks_[n].forward(batch_, rows, passes_[n], {noise, draws_.data(), rate});
  for (int64_t i = 0; i < rows; ++i) {
    const bool has_input = networks_[n].has_input(batch_, i);
    for (int64_t label = 0; label < recipe_.labels; ++label) {
      const int64_t slot = (i * recipe_.labels + label) * count + n;
      std::copy_n(logits[i] + label * classes_, classes_, &logits_[slot * classes_]);
      mask_[slot] = has_input;
    }
  }
}

void Trainer::compute_loss(double kl_weight, Totals& totals) {
  evidential::LossJob job;
  job.batch = samples();
  job.target = target_.data();
  job.ignore_index = kUnknownLabel;
  job.loss = recipe_.loss;
  job.consistency = recipe_.consistency;
  job.average_opinions = recipe_.average_opinions;
  job.weights[evidential::kConsistencyWeight].constant = recipe_.consistency_weight;
  job.weights[evidential::kViewLossWeight].constant = recipe_.view_loss_weight;
  job.weights[evidential::kKlWeight].constant = kl_weight;
  job.upstream = {shares_.data(), 1, 0};
  job.losses = losses_.data();
  job.gradient = gradient_.data();
  evidential::compute_loss(job, instruction_set_, {});
  for (size_t i = 0; i < shares_.size(); ++i) totals.loss += double(shares_[i]) * losses_[i];
}

void Trainer::count_errors(Totals& totals) {
  evidential::OpinionJob job;
  job.batch = samples();
  job.fields[evidential::kEvidence] = fused_.data();
  evidential::compute_opinion(job, instruction_set_, {});
  const size_t count = networks_.size();
  for (size_t i = 0; i < target_.size(); ++i) {
    if (target_[i] == kUnknownLabel) continue;
    totals.count += shares_[i];
    totals.errors += shares_[i] * is_error(&fused_[i * classes_], classes_, target_[i]);
    for (size_t n = 0; n < count; ++n) {
      const size_t slot = i * count + n;
      if (!mask_[slot]) continue;
      totals.network_counts[n] += shares_[i];
      totals.network_errors[n] +=
          shares_[i] * is_error(&logits_[slot * classes_], classes_, target_[i]);
    }
  }
}

void Trainer::descend(int64_t n, AdamStep step, const RowBuffer& scratch) {
  const int64_t rows = int64_t(rows_.size()), count = int64_t(networks_.size());
  const RowBuffer& by_logits = passes_[n].sums.back();
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t label = 0; label < recipe_.labels; ++label) {
      const int64_t slot = (i * recipe_.labels + label) * count + n;
      std::copy_n(&gradient_[slot * classes_], classes_, by_logits[i] + label * classes_);
    }
  }
  networks_[n].descend(batch_, rows, passes_[n], recipe_.unit_dropout, step, recipe_.penalties,
                       scratch);
}

AdamStep Trainer::next_step(float learning_rate) {
  ++steps_;
  const double mean_bias = 1 - std::pow(kBeta1, steps_);
  const double root_bias = std::sqrt(1 - std::pow(kBeta2, steps_));
  return {float(learning_rate * root_bias / mean_bias), float(kAdamEpsilon * root_bias), 0};
}

evidential::Batch Trainer::samples() const {
  const int64_t count = int64_t(networks_.size());
  return {logits_.data(),
          evidential::Storage::kFloat32,
          int64_t(target_.size()),
          count,
          classes_,
          count * classes_,
          classes_,
          mask_.data(),
          recipe_.activation,
          recipe_.fusion};
}

}  // namespace viewfuse::network
