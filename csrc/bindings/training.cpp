// The trainer of the networks. An option arrives as its number in evidential.h's enums.
#include <memory>

#include "bindings/views.h"
#include "network/dispatch.h"
#include "network/trainer.h"

namespace viewfuse {
namespace {

using namespace network;
using namespace py::literals;
using FloatArray = Contiguous<float>;
using IndexArray = Contiguous<int64_t>;
using OutputArray = py::array_t<float, py::array::c_style>;

Recipe make_recipe(int64_t labels, int activation, int fusion, int loss, int consistency,
                   bool average_opinions, double consistency_weight, double view_loss_weight,
                   std::array<float, 3> penalties, float unit_dropout, FloatArray feature_dropout,
                   FloatArray noise, int64_t largest_batch, bool allows_bfloat16) {
  return {labels,
          evidential::Activation(activation),
          evidential::Fusion(fusion),
          evidential::Loss(loss),
          evidential::Consistency(consistency),
          average_opinions,
          consistency_weight,
          view_loss_weight,
          {penalties[0], penalties[1], penalties[2]},
          unit_dropout,
          copy_of(feature_dropout),
          copy_of(noise),
          largest_batch,
          allows_bfloat16};
}

class BoundTrainer {
 public:
  BoundTrainer(const BorrowedViews& views, std::vector<ViewScaling> scaling,
               const std::vector<BorrowedNetwork>& networks, const Recipe& recipe,
               const std::string& instruction_set)
      : views_(views) {
    for (const BorrowedNetwork& network : networks) shapes_.push_back(network.arrays);
    const py::gil_scoped_release released;
    trainer_ =
        std::make_unique<Trainer>(views_.raw, std::move(scaling), shapes_, recipe, instruction_set);
  }

  py::tuple train(IndexArray rows, IndexArray codes, FloatArray shares, IndexArray draws,
                  FloatArray rates, double kl_weight, int64_t first, int64_t end, int threads) {
    require(codes.size() == rows.size() * trainer_->labels() && draws.size() == rows.size() &&
                shares.size() == rows.size(),
            "The epoch's arrays differ in length.");
    const Epoch epoch{rows.size(),   rates.size(), rows.data(),  codes.data(),
                      shares.data(), draws.data(), rates.data(), kl_weight};
    Totals totals;
    {
      const py::gil_scoped_release released;
      totals = trainer_->train(epoch, first, end, threads);
    }
    return py::make_tuple(totals.loss, totals.errors, totals.count, to_array(totals.network_errors),
                          to_array(totals.network_counts));
  }

  // For each network, each layer's weights and biases.
  std::vector<std::vector<std::pair<OutputArray, OutputArray>>> layers() const {
    std::vector<std::vector<std::pair<OutputArray, OutputArray>>> arrays;
    std::vector<NetworkArrays> networks = shapes_;
    for (NetworkArrays& network : networks) {
      arrays.emplace_back();
      for (LayerArrays& layer : network.layers) {
        auto& [weights, biases] = arrays.back().emplace_back(
            OutputArray({layer.inputs, layer.outputs}), OutputArray(layer.outputs));
        layer.weights = weights.mutable_data(), layer.biases = biases.mutable_data();
      }
    }
    const py::gil_scoped_release released;
    trainer_->copy_to(networks);
    return arrays;
  }

  float largest_output_bias() const { return trainer_->largest_output_bias(); }

 private:
  const BorrowedViews views_;
  std::unique_ptr<Trainer> trainer_;
  std::vector<NetworkArrays> shapes_;  // their pointers are stale
};

}  // namespace

void bind_training(py::module_& module) {
  module.def("training_products", [](const std::string& instruction_set) {
    const Bfloat16Kernels* kernels = bfloat16_kernels_for(instruction_set);
    return kernels ? kernels->name : "float32";
  });
  py::class_<BorrowedNetwork>(module, "Network")
      .def(py::init<int64_t, int64_t, BorrowedNetwork::Layers, bool>());
  py::class_<Recipe>(module, "Recipe")
      .def(py::init(&make_recipe), "labels"_a, "activation"_a, "fusion"_a, "loss"_a,
           "consistency"_a, "average_opinions"_a, "consistency_weight"_a, "view_loss_weight"_a,
           "penalties"_a, "unit_dropout"_a, "feature_dropout"_a, "noise"_a, "largest_batch"_a,
           "allows_bfloat16"_a);
  py::class_<BoundTrainer>(module, "Trainer")
      .def(py::init<const BorrowedViews&, std::vector<ViewScaling>,
                    const std::vector<BorrowedNetwork>&, const Recipe&, const std::string&>())
      .def("train", &BoundTrainer::train)
      .def("largest_output_bias", &BoundTrainer::largest_output_bias)
      .def("layers", &BoundTrainer::layers);
}

}  // namespace viewfuse
