#include "network/network.h"

#include <cmath>
#include <numeric>
#include <stdexcept>

namespace viewfuse::network {
namespace {

using Layout = Weights::Layout;

constexpr int64_t kManyOutputs = 3 * kPanel;  // from here on, padding them to panels costs little

void check_shapes(const NetworkArrays& arrays, const std::vector<ViewScaling>& views) {
  bool fits = 0 <= arrays.first_view && arrays.first_view < arrays.end_view &&
              arrays.end_view <= int64_t(views.size()) && !arrays.layers.empty();
  int64_t inputs = 0;
  for (int64_t v = arrays.first_view; fits && v < arrays.end_view; ++v) inputs += views[v].width();
  for (const LayerArrays& layer : arrays.layers) {
    fits = fits && layer.inputs == inputs && layer.outputs > 0;
    inputs = layer.outputs;
  }
  if (!fits) throw std::invalid_argument("A network's layers do not fit its views or each other.");
}

}  // namespace

Pass::Pass(const std::vector<int64_t>& layer_sizes, int64_t capacity) {
  for (size_t layer = 0; layer < layer_sizes.size(); ++layer) {
    sums.emplace_back(capacity, layer_sizes[layer]);
    if (layer + 1 == layer_sizes.size()) break;
    active.emplace_back(capacity, layer_sizes[layer]);
    inverse_deviation.emplace_back(capacity);
  }
}

Network::Network(const NetworkArrays& arrays, const std::vector<ViewScaling>& views,
                 const KernelTable& kernels)
    : kernels_(&kernels), first_view_(arrays.first_view), layer_norm_(arrays.layer_norm) {
  check_shapes(arrays, views);
  for (const LayerArrays& plain : arrays.layers) {
    const bool is_last = &plain == &arrays.layers.back();
    const bool by_inputs = is_last && (!layers_.empty() || plain.outputs < kManyOutputs);
    const Layout dense = by_inputs ? Layout::kPanelsOfInputs : Layout::kPanelsOfOutputs;
    Layer layer{{}, Weights(plain.biases, 1, plain.outputs, Layout::kPanelsOfOutputs)};
    if (layers_.empty()) {
      const float* next = plain.weights;
      for (int64_t v = arrays.first_view; v < arrays.end_view; ++v) {
        const Layout layout = views[v].is_sparse ? Layout::kRowByRow : dense;
        layer.blocks.emplace_back(next, views[v].width(), plain.outputs, layout);
        next += views[v].width() * plain.outputs;
      }
    } else {
      layer.blocks.emplace_back(plain.weights, plain.inputs, plain.outputs, dense);
    }
    layers_.push_back(std::move(layer));
    layer_sizes_.push_back(plain.outputs);
  }
}

const RowBuffer& Network::forward(const Batch& batch, int64_t rows, Pass& pass,
                                  Dropout dropout) const {
  for (size_t l = 0;; ++l) {
    const Layer& layer = layers_[l];
    const Rows out = pass.sums[l];
    Rows start{layer.biases.panels().data, 0};
    for (size_t b = 0; b < layer.blocks.size(); ++b, start = out) {
      const Weights& weights = layer.blocks[b];
      const ViewBatch& view = batch[first_view_ + b];
      if (l == 0 && view.is_sparse()) {
        kernels_->multiply_sparse(view.entries, weights.panels(), start, out);
      } else if (is_paired(l, weights)) {
        bfloat16_->multiply(*view.paired_columns, rows, weights.pairs(), start, out);
      } else {
        const auto product =
            weights.is_transposed() ? kernels_->multiply_transposed : kernels_->multiply;
        product(l == 0 ? view.dense : pass.active[l - 1], rows, weights.panels(), start, out);
      }
    }
    if (l + 1 == layers_.size()) return pass.sums[l];
    kernels_->activate(hidden_layer(l, rows, pass), dropout);
    if (dropout.noise) dropout.noise += layer_sizes_[l];
  }
}

void Network::start_training(const Bfloat16Kernels* bfloat16) {
  bfloat16_ = bfloat16;
  for (Weights& block : layers_[0].blocks) {
    if (is_paired(0, block)) block.add_pairs(*bfloat16_);
  }
  for (Layer& layer : layers_) {
    layer.biases.add_moments();
    for (Weights& block : layer.blocks) block.add_moments();
  }
}

void Network::descend(const Batch& batch, int64_t rows, Pass& pass, float dropout_rate,
                      AdamStep step, Penalties penalties, const RowBuffer& scratch) {
  float one = 1;
  for (size_t l = layers_.size(); l-- > 0;) {
    Layer& layer = layers_[l];
    const Rows by_sums = pass.sums[l];
    if (l > 0) {  // before the weights move
      const Weights& weights = layer.blocks[0];
      const auto product =
          weights.is_transposed() ? kernels_->multiply : kernels_->multiply_transposed;
      product(by_sums, rows, weights.panels(), {}, scratch);
      kernels_->backpropagate(hidden_layer(l - 1, rows, pass), dropout_rate, scratch);
    }
    step.penalty = penalties.biases;
    kernels_->descend({&one, 0}, by_sums, rows, layer.biases.trainable(), step);
    step.penalty = l + 1 == layers_.size() ? penalties.output_weights : penalties.hidden_weights;
    if (l == 0 && bfloat16_)
      bfloat16_->pair_rows(by_sums, rows, panels_for(layer_sizes_[0]), scratch);
    for (size_t b = 0; b < layer.blocks.size(); ++b) {
      Weights& weights = layer.blocks[b];
      const ViewBatch& view = batch[first_view_ + b];
      const Rows inputs = l == 0 ? view.dense : pass.active[l - 1];
      if (l == 0 && view.is_sparse()) {
        kernels_->descend_sparse(view.transposed, view.used_columns.data(), by_sums,
                                 weights.trainable(), step);
      } else if (is_paired(l, weights)) {
        bfloat16_->descend(*view.paired_rows, scratch, pairs_for(rows), weights.trainable(), step);
      } else if (weights.is_transposed()) {
        kernels_->descend(by_sums, inputs, rows, weights.trainable(), step);
      } else {
        kernels_->descend(inputs, by_sums, rows, weights.trainable(), step);
      }
    }
  }
}

void Network::copy_to(const NetworkArrays& arrays) const {
  if (arrays.layers.size() != layers_.size()) throw std::invalid_argument("Wrong count of layers.");
  for (size_t l = 0; l < layers_.size(); ++l) {
    const LayerArrays& plain = arrays.layers[l];
    int64_t inputs = 0;
    for (const Weights& block : layers_[l].blocks) inputs += block.inputs();
    if (plain.inputs != inputs || plain.outputs != layer_sizes_[l]) {
      throw std::invalid_argument("A layer has the wrong shape.");
    }
    layers_[l].biases.copy_to(plain.biases);
    float* next = plain.weights;
    for (const Weights& block : layers_[l].blocks) {
      block.copy_to(next);
      next += block.inputs() * block.outputs();
    }
  }
}

int64_t Network::hidden_units() const {
  return std::accumulate(layer_sizes_.begin(), layer_sizes_.end() - 1, int64_t{0});
}

int64_t Network::weight_count() const {
  int64_t count = 0;
  for (const Layer& layer : layers_) {
    for (const Weights& block : layer.blocks) count += block.inputs() * block.outputs();
  }
  return count;
}

float Network::largest_output_bias() const {
  const float* biases = layers_.back().biases.panels().data;
  float largest = 0;
  for (int64_t k = 0; k < layer_sizes_.back(); ++k) {
    largest = std::max(largest, std::isnan(biases[k]) ? INFINITY : std::abs(biases[k]));
  }
  return largest;
}

bool Network::has_input(const Batch& batch, int64_t i) const {
  const auto first = batch.begin() + first_view_;
  return std::any_of(first, first + layers_[0].blocks.size(),
                     [i](const ViewBatch& view) { return view.present[i]; });
}

Hidden Network::hidden_layer(size_t layer, int64_t rows, Pass& pass) const {
  return {rows, layer_sizes_[layer], pass.sums[layer], pass.active[layer],
          layer_norm_ ? pass.inverse_deviation[layer].data() : nullptr};
}

}  // namespace viewfuse::network
