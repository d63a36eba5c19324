// One perceptron, which reads one view or several.
#pragma once

#include <vector>

#include "network/batch.h"

namespace viewfuse::network {

// A layer as plain arrays: row-major (inputs, outputs) weights, and (outputs) biases.
struct LayerArrays {
  int64_t inputs, outputs;
  float *weights, *biases;
};

struct NetworkArrays {
  int64_t first_view, end_view;
  std::vector<LayerArrays> layers;
  bool layer_norm;
};

// L2 penalties, as torch.optim.Adam's weight_decay.
struct Penalties {
  float hidden_weights = 0, output_weights = 0, biases = 0;
};

// What a forward pass leaves for the backward one.
struct Pass {
  // Has room for layers of up to these sizes, the output layer last.
  Pass(const std::vector<int64_t>& layer_sizes, int64_t capacity);

  std::vector<RowBuffer> sums;    // of every layer
  std::vector<RowBuffer> active;  // of the hidden layers
  std::vector<Floats> inverse_deviation;
};

class Network {
 public:
  // Throws std::invalid_argument if the arrays do not fit each other or the views.
  Network(const NetworkArrays& arrays, const std::vector<ViewScaling>& views,
          const KernelTable& kernels);

  // Returns the logits, which lie in `pass`. The hidden layers read `dropout.noise` in turn.
  const RowBuffer& forward(const Batch& batch, int64_t rows, Pass& pass,
                           Dropout dropout = {}) const;

  // With `bfloat16`, the first layer reads its dense views in pairs: see ViewBatch::round_to_pairs.
  void start_training(const Bfloat16Kernels* bfloat16);
  // Takes one step of Adam, once the loss's gradient has replaced the logits in `pass`.
  // `scratch` has room for the widest layer.
  void descend(const Batch& batch, int64_t rows, Pass& pass, float dropout_rate, AdamStep step,
               Penalties penalties, const RowBuffer& scratch);

  void copy_to(const NetworkArrays& arrays) const;

  const std::vector<int64_t>& layer_sizes() const { return layer_sizes_; }
  int64_t hidden_units() const;
  int64_t weight_count() const;
  float largest_output_bias() const;  // in size; infinity if one is NaN
  // Whether row i of the batch has any of this network's views.
  bool has_input(const Batch& batch, int64_t i) const;

 private:
  struct Layer {
    std::vector<Weights> blocks;  // one per view in the first layer, and otherwise one
    Weights biases;
  };

  Hidden hidden_layer(size_t layer, int64_t rows, Pass& pass) const;
  bool is_paired(size_t layer, const Weights& weights) const {
    return bfloat16_ && layer == 0 && weights.can_pair();
  }

  const KernelTable* kernels_;
  const Bfloat16Kernels* bfloat16_ = nullptr;
  int64_t first_view_;
  bool layer_norm_;
  std::vector<int64_t> layer_sizes_;
  std::vector<Layer> layers_;
};

}  // namespace viewfuse::network
