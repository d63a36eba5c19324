// Trains the networks of one model together, through the fused loss.
#pragma once

#include <string>
#include <vector>

#include "evidential/evidential.h"
#include "network/network.h"
#include "network/team.h"

namespace viewfuse::network {

// The settings that hold for a whole fit.
struct Recipe {
  // A network has labels * classes outputs: one opinion per label.
  int64_t labels = 1;
  evidential::Activation activation = evidential::Activation::kExp;
  evidential::Fusion fusion = evidential::Fusion::kSum;
  evidential::Loss loss = evidential::Loss::kLog;
  evidential::Consistency consistency = evidential::Consistency::kEntropy;
  bool average_opinions = false;
  double consistency_weight = 0, view_loss_weight = 0;
  Penalties penalties;
  float unit_dropout = 0;
  std::vector<float> feature_dropout;  // one rate per view
  // Uniform numbers. A row reads them from its draw onwards: one for each feature, and then one
  // for each hidden unit, network by network.
  std::vector<float> noise;
  int64_t largest_batch = 0;
  // Whether the first layers' products may round their factors, where that is faster.
  bool allows_bfloat16 = false;
};

// One pass over the training rows. They are dealt in turn: row i goes to batch i % batches.
struct Epoch {
  int64_t size, batches;
  const int64_t* rows;    // into the raw views
  const int64_t* target;  // (size, labels) classes; kUnknownLabel counts for nothing
  const float* shares;    // each row's weight in its batch's loss
  const int64_t* draws;
  const float* learning_rates;  // (batches)
  double kl_weight;
};
inline constexpr int64_t kUnknownLabel = -100;

// Sums over rows and known labels, weighted by their shares.
struct Totals {
  double loss = 0, errors = 0, count = 0;
  std::vector<double> network_errors, network_counts;
};

class Trainer {
 public:
  // Borrows the raw views' memory, and copies the rest. Throws std::invalid_argument for bad input.
  Trainer(RawViews raw, std::vector<ViewScaling> scaling,
          const std::vector<NetworkArrays>& networks, Recipe recipe, std::string instruction_set);
  Trainer(const Trainer&) = delete;

  // Takes a step on each of the batches from `first` to `end`. No result depends on `threads`.
  Totals train(const Epoch& epoch, int64_t first, int64_t end, int threads);

  void copy_to(const std::vector<NetworkArrays>& networks) const;
  float largest_output_bias() const;
  int64_t labels() const { return recipe_.labels; }

 private:
  // Each works on the batch that `deal` chose.
  void deal(const Epoch& epoch, int64_t batch);
  void gather(int64_t view);
  void forward(int64_t network);
  void compute_loss(double kl_weight, Totals& totals);
  void count_errors(Totals& totals);
  void descend(int64_t network, AdamStep step, const RowBuffer& scratch);
  AdamStep next_step(float learning_rate);
  evidential::Batch samples() const;

  const std::string instruction_set_;
  const KernelTable& kernels_;
  const RawViews raw_;
  const std::vector<ViewScaling> scaling_;
  const Recipe recipe_;
  const Bfloat16Kernels* bfloat16_ = nullptr;
  std::vector<Network> networks_;
  std::vector<int64_t> largest_first_;
  std::vector<int64_t> feature_noise_, unit_noise_;  // where each view and network starts to read
  int64_t classes_ = 0, widest_layer_ = 0, last_draw_ = 0, steps_ = 0;

  Batch batch_;
  std::vector<Pass> passes_;
  std::vector<RowBuffer> scratch_;  // one per thread
  std::vector<int64_t> rows_, draws_;
  // The loss sees each label of each row as a sample.
  std::vector<int64_t> target_;
  std::vector<float> shares_, losses_;
  std::vector<float> logits_, gradient_;  // (samples, networks, classes)
  std::vector<float> fused_;              // (samples, classes)
  std::vector<uint8_t> mask_;             // (samples, networks)
};

}  // namespace viewfuse::network
