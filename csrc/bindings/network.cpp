// The engine reads the dataclasses of viewfuse/trusted by their fields' names.
#include <pybind11/stl.h>

#include <memory>

#include "bindings/views.h"
#include "network/dispatch.h"
#include "network/predictor.h"
#include "network/trainer.h"

namespace viewfuse {
namespace {

using namespace network;
using FloatArray = Contiguous<float>;
using OutputArray = py::array_t<float, py::array::c_style>;

template <class Value>
Value field(py::handle owner, const char* name) {
  return owner.attr(name).cast<Value>();
}

template <class Element>
std::vector<Element> vector_of(py::handle owner, const char* name) {
  const Contiguous<Element> array(owner.attr(name));
  return {array.data(), array.data() + array.size()};
}

// An option's number in its enum is its position in viewfuse._evidential.options.CHOICES.
template <class Enum>
Enum choice(py::handle owner, const char* name) {
  const py::object choices = py::module_::import("viewfuse._evidential.options").attr("CHOICES")[name];
  return Enum(choices.attr("index")(owner.attr(name)).cast<int>());
}

void require(bool holds, const char* what) {
  if (!holds) throw py::value_error(what);
}

// Reads a model's parts, and keeps alive any array that had to be converted.
class Reader {
 public:
  std::vector<ViewScaling> scalings(const py::sequence& scalers) const {
    std::vector<ViewScaling> found;
    for (const py::handle scaler : scalers) {
      const ViewScaling& own = found.emplace_back(
          ViewScaling{vector_of<double>(scaler, "offset"), vector_of<double>(scaler, "factor"),
                      vector_of<float>(scaler, "fill"), field<bool>(scaler, "is_sparse")});
      require(own.factor.size() == own.offset.size() && own.fill.size() == own.offset.size(),
              "A scaler's arrays differ in length.");
    }
    return found;
  }

  std::vector<NetworkArrays> networks(const py::sequence& networks) {
    std::vector<NetworkArrays> found;
    for (const py::handle network : networks) {
      const py::object views = network.attr("views");
      NetworkArrays own{field<int64_t>(views, "start"),
                        field<int64_t>(views, "stop"),
                        {},
                        field<bool>(network, "layer_norm")};
      for (const py::handle layer : network.attr("layers")) {
        const FloatArray weights = array(layer, "weights", 2), biases = array(layer, "biases", 1);
        require(biases.size() == weights.shape(1), "A layer needs one bias per output.");
        own.layers.push_back({weights.shape(0), weights.shape(1),
                              const_cast<float*>(weights.data()),
                              const_cast<float*>(biases.data())});
      }
      found.push_back(std::move(own));
    }
    return found;
  }

  ModelArrays model(py::handle model) {
    ModelArrays found;
    found.scaling = scalings(model.attr("scalers"));
    found.view_was_trained = vector_of<uint8_t>(model, "view_was_trained");
    for (const py::handle member : model.attr("members")) {
      found.members.push_back(networks(member.cast<py::sequence>()));
    }
    for (const py::handle own : model.attr("discounts")) found.discounts.push_back(discount(own));
    FusionRule& rule = found.rule;
    rule.labels = field<int64_t>(model, "n_labels");
    rule.activation = choice<evidential::Activation>(model, "activation");
    rule.fusion = choice<evidential::Fusion>(model, "fusion");
    if (const py::object own = model.attr("agreement"); !own.is_none()) {
      rule.agreement = {vector_of<float>(own, "log_prior"), field<float>(own, "outlier_odds"),
                        field<float>(own, "redundancy"), field<float>(own, "prior_power")};
    }
    if (const py::object own = model.attr("pool"); !own.is_none()) {
      const auto values = [&](const char* name) { return vector_of<float>(own, name); };
      rule.pool = {values("log_prior"),
                   values("scale"),
                   values("bias"),
                   values("overlap"),
                   values("joint_overlap"),
                   values("joint_exponent"),
                   values("log_strength"),
                   vector_of<uint8_t>(own, "view_was_trained"),
                   field<float>(own, "outlier_odds")};
    }
    return found;
  }

 private:
  FloatArray array(py::handle owner, const char* name, int dimensions) {
    const FloatArray& found = arrays_.emplace_back(owner.attr(name));
    require(found.ndim() == dimensions, "An array of the model has the wrong shape.");
    return found;
  }

  DiscountArrays discount(py::handle own) {
    const FloatArray centre = array(own, "centre", 1), axes = array(own, "axes", 2);
    const FloatArray radii = array(own, "radii", 1);
    require(axes.shape(0) == centre.size(), "A discount's axes do not fit its centre.");
    return {centre.size(),
            axes.shape(1),
            radii.size(),
            centre.data(),
            axes.data(),
            radii.data(),
            field<float>(own, "precision"),
            field<float>(own, "steepness"),
            field<float>(own, "least_distance"),
            field<float>(own, "least_live_cells")};
  }

  std::vector<FloatArray> arrays_;
};

Recipe recipe_of(py::handle job) {
  const py::object settings = job.attr("recipe"), options = settings.attr("loss");
  Recipe recipe;
  recipe.labels = field<int64_t>(job.attr("training"), "n_labels");
  recipe.activation = choice<evidential::Activation>(options, "activation");
  recipe.fusion = choice<evidential::Fusion>(options, "fusion");
  recipe.loss = choice<evidential::Loss>(options, "loss");
  recipe.consistency = choice<evidential::Consistency>(options, "consistency");
  recipe.average_opinions = field<bool>(options, "average_opinions");
  recipe.view_loss_weight = field<double>(settings, "view_loss_weight");
  const py::object penalties = settings.attr("penalties");
  recipe.penalties = {field<float>(penalties, "hidden_weights"),
                      field<float>(penalties, "output_weights"), field<float>(penalties, "biases")};
  recipe.unit_dropout = field<float>(settings, "dropout");
  recipe.allows_bfloat16 = field<bool>(settings, "allows_bfloat16");
  recipe.consistency_weight = field<double>(job, "consistency_weight");
  recipe.feature_dropout = vector_of<float>(job, "feature_dropout");
  recipe.largest_batch = field<int64_t>(job, "largest_batch");
  const FloatArray noise(job.attr("draw_noise")());
  recipe.noise.assign(noise.data(), noise.data() + noise.size());
  return recipe;
}

class BoundTrainer {
 public:
  BoundTrainer(const BorrowedViews& views, py::handle job, const std::string& instruction_set)
      : views_(views) {
    Reader reader;
    const auto scalings = reader.scalings(job.attr("scalers"));
    const auto networks = reader.networks(job.attr("networks"));
    const Recipe recipe = recipe_of(job);
    const py::gil_scoped_release released;
    trainer_ = std::make_unique<Trainer>(views_.raw, scalings, networks, recipe, instruction_set);
    for (const NetworkArrays& network : networks) shapes_.push_back(network);
  }

  py::tuple train(py::handle epoch, int64_t first, int64_t end, int threads) {
    const Contiguous<int64_t> rows(epoch.attr("rows")), target(epoch.attr("target"));
    const Contiguous<int64_t> draws(epoch.attr("draws"));
    const FloatArray shares(epoch.attr("shares")), rates(epoch.attr("learning_rates"));
    require(target.size() == rows.size() * trainer_->labels() && draws.size() == rows.size() &&
                shares.size() == rows.size(),
            "The epoch's arrays differ in length.");
    const Epoch plan{rows.size(),   rates.size(), rows.data(),  target.data(),
                     shares.data(), draws.data(), rates.data(), field<double>(epoch, "kl_weight")};
    Totals totals;
    {
      const py::gil_scoped_release released;
      totals = trainer_->train(plan, first, end, threads);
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
  static py::array_t<double> to_array(const std::vector<double>& values) {
    return py::array_t<double>(py::ssize_t(values.size()), values.data());
  }

  const BorrowedViews views_;
  std::unique_ptr<Trainer> trainer_;
  std::vector<NetworkArrays> shapes_;  // their pointers are stale
};

struct Output {
  const char* name;
  float* Answers::*field;
  const char* axes;  // n for rows, s for samples, v for views, m for members and k for classes
};
constexpr Output kOutputs[] = {
    {"evidence", &Answers::evidence, "sk"},
    {"belief", &Answers::belief, "sk"},
    {"probability", &Answers::probability, "sk"},
    {"uncertainty", &Answers::uncertainty, "s"},
    {"entropy", &Answers::entropy, "s"},
    {"conflict", &Answers::conflict, "s"},
    {"view_probability", &Answers::view_probability, "svk"},
    {"view_uncertainty", &Answers::view_uncertainty, "sv"},
    {"pairwise_conflict", &Answers::pairwise_conflict, "svv"},
    {"logits", &Answers::logits, "smk"},
    {"log_alpha", &Answers::log_alpha, "smk"},
    {"distance", &Answers::distance, "nv"},
    {"nearness", &Answers::nearness, "nv"},
};

py::ssize_t length_of(char axis, const Predictor& predictor, int64_t rows) {
  switch (axis) {
    case 'n':
      return rows;
    case 's':
      return rows * predictor.labels();
    case 'v':
      return predictor.views();
    case 'm':
      return predictor.members();
    default:
      return predictor.classes();
  }
}

// The arrays that one prediction asks for. Threads may fill different rows at once.
class Prediction {
 public:
  Prediction(const Predictor& predictor, const BorrowedViews& views, const py::sequence& names)
      : predictor_(predictor), views_(views) {
    for (const py::handle name : names) {
      const auto text = name.cast<std::string_view>();
      const Output* output = std::find_if(std::begin(kOutputs), std::end(kOutputs),
                                          [&](const Output& known) { return text == known.name; });
      require(output != std::end(kOutputs), "The engine has no output of that name.");
      std::vector<py::ssize_t> shape;
      for (const char* axis = output->axes; *axis; ++axis) {
        shape.push_back(length_of(*axis, predictor, views.raw.rows));
      }
      OutputArray array(shape);
      answers_.*output->field = array.mutable_data();
      arrays[name] = array;
    }
  }

  void fill(int64_t first, int64_t end) const {
    predictor_.predict(views_.raw, first, end, answers_);
  }

  py::dict arrays;

 private:
  const Predictor& predictor_;
  const BorrowedViews views_;
  Answers answers_;
};

}  // namespace

void bind_network(py::module_& module) {
  module.def("training_products", [](const std::string& instruction_set) {
    const Bfloat16Kernels* kernels = bfloat16_kernels_for(instruction_set);
    return kernels ? kernels->name : "float32";
  });
  py::class_<BorrowedViews>(module, "RawViews").def(py::init<py::sequence, py::object>());
  py::class_<BoundTrainer>(module, "Trainer")
      .def(py::init<const BorrowedViews&, py::handle, std::string>())
      .def("train", &BoundTrainer::train)
      .def("largest_output_bias", &BoundTrainer::largest_output_bias)
      .def("layers", &BoundTrainer::layers);
  py::class_<Predictor>(module, "Predictor")
      .def(py::init([](py::handle model, const std::string& instruction_set) {
        Reader reader;
        const ModelArrays arrays = reader.model(model);
        const py::gil_scoped_release released;
        return std::make_unique<Predictor>(arrays, instruction_set);
      }));
  py::class_<Prediction>(module, "Prediction")
      .def(py::init<const Predictor&, const BorrowedViews&, py::sequence>(), py::keep_alive<1, 2>())
      .def("fill", &Prediction::fill, py::call_guard<py::gil_scoped_release>())
      .def_readonly("arrays", &Prediction::arrays);
}

}  // namespace viewfuse
