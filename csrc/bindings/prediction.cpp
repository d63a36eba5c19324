// The two halves of a prediction. An option arrives as its number in evidential.h's enums.
#include <memory>

#include "bindings/views.h"
#include "network/predictor.h"

namespace viewfuse {
namespace {

using namespace network;
using namespace py::literals;
using FloatArray = Contiguous<float>;
using IndexArray = Contiguous<int32_t>;

// A member is a list of networks, trees, or the number of a view whose evidence will be given.
std::unique_ptr<Scorer> make_scorer(std::vector<ViewScaling> scaling,
                                    Contiguous<uint8_t> view_was_trained, const py::list& members,
                                    std::vector<CheckArrays> checks, int64_t labels,
                                    int64_t classes, int activation, std::string instruction_set) {
  ScorerArrays arrays{std::move(scaling),
                      copy_of(view_was_trained),
                      {},
                      std::move(checks),
                      labels,
                      classes,
                      evidential::Activation(activation)};
  for (const py::handle member : members) {
    if (py::isinstance<TreeArrays>(member)) {
      arrays.members.emplace_back(member.cast<TreeArrays>());
    } else if (py::isinstance<py::int_>(member)) {
      arrays.members.emplace_back(GivenMember{member.cast<int64_t>()});
    } else {
      std::vector<NetworkArrays> networks;
      for (const py::handle own : member) networks.push_back(own.cast<BorrowedNetwork&>().arrays);
      arrays.members.emplace_back(std::move(networks));
    }
  }
  const py::gil_scoped_release released;
  return std::make_unique<Scorer>(arrays, std::move(instruction_set));
}

struct Output {
  const char* name;
  float* Answers::* field;
  // n for rows, l for labels, s for both, v for views, m for members, k for classes, r for rank.
  const char* axes;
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
    {"member_evidence", &Answers::member_evidence, "nlmk"},
    {"familiarity", &Answers::familiarity, "nv"},
    {"distance", &Answers::distance, "nv"},
    {"coordinates", &Answers::coordinates, "nvr"},
};
constexpr int kOpinionFields = 9;

struct Sizes {
  int64_t rows, labels, views, members, classes, rank;

  py::ssize_t of(char axis) const {
    const int64_t lengths[] = {rows, labels, rows * labels, views, members, classes, rank};
    return lengths[std::string_view("nlsvmkr").find(axis)];
  }
};

// Makes the named arrays, which must be among the outputs from `first` to `end`.
py::dict allocate(const py::sequence& names, const Output* first, const Output* end,
                  const Sizes& sizes, Answers& answers) {
  py::dict arrays;
  for (const py::handle name : names) {
    const auto text = name.cast<std::string_view>();
    const Output* output = std::find_if(first, end, [&](auto& own) { return text == own.name; });
    require(output != end && !(answers.*output->field), "The engine has no such output.");
    std::vector<py::ssize_t> shape;
    for (const char* axis = output->axes; *axis; ++axis) shape.push_back(sizes.of(*axis));
    py::array_t<float, py::array::c_style> array(shape);
    answers.*output->field = array.mutable_data();
    arrays[name] = array;
  }
  return arrays;
}

// The arrays that one prediction asks for. Threads may fill different rows at once.
class Prediction {
 public:
  Prediction(const Scorer& scorer, const Fusion* fusion, const BorrowedViews& views,
             std::optional<FloatArray> given, const py::sequence& names)
      : scorer_(scorer), fusion_(fusion), views_(views), given_(std::move(given)) {
    const Sizes sizes{views.raw.rows,   scorer.labels(),  scorer.views(),
                      scorer.members(), scorer.classes(), scorer.largest_rank()};
    require((given_ ? given_->size() : 0) ==
                sizes.rows * scorer.given_members() * sizes.labels * sizes.classes,
            "The given evidence does not fit the members.");
    const Output* first = kOutputs + (fusion ? 0 : kOpinionFields);
    arrays = allocate(names, first, std::end(kOutputs), sizes, answers_);
  }

  void fill(int64_t first, int64_t end) const {
    predict(scorer_, fusion_, views_.raw, given_ ? given_->data() : nullptr, first, end, answers_);
  }

  py::dict arrays;

 private:
  const Scorer& scorer_;
  const Fusion* fusion_;
  const BorrowedViews views_;
  const std::optional<FloatArray> given_;
  Answers answers_;
};

py::dict fuse_scores(const Fusion& fusion, FloatArray evidence, FloatArray familiarity,
                     const py::sequence& names) {
  const FusionRule& rule = fusion.rule;
  const int64_t rows = familiarity.size() / rule.views();
  require(evidence.size() == rows * rule.labels * rule.members * rule.classes,
          "The evidence does not fit the fusion.");
  Answers answers;
  const Sizes sizes{rows, rule.labels, rule.views(), rule.members, rule.classes, 0};
  py::dict arrays = allocate(names, kOutputs, kOutputs + kOpinionFields, sizes, answers);
  {
    const py::gil_scoped_release released;
    fuse(fusion, evidence.data(), familiarity.data(), rows, answers);
  }
  return arrays;
}

}  // namespace

void bind_prediction(py::module_& module) {
  py::class_<TreeArrays>(module, "Trees")
      .def(py::init([](int64_t first_view, int64_t end_view, FloatArray offsets, IndexArray parents,
                       IndexArray outputs, IndexArray columns, Contiguous<double> thresholds,
                       Contiguous<int8_t> blank_sides, FloatArray steps) {
             return TreeArrays{
                 first_view,       end_view,         copy_of(offsets),    copy_of(parents),
                 copy_of(outputs), copy_of(columns), copy_of(thresholds), copy_of(blank_sides),
                 copy_of(steps)};
           }),
           "first_view"_a, "end_view"_a, "offsets"_a, "parents"_a, "outputs"_a, "columns"_a,
           "thresholds"_a, "blank_sides"_a, "steps"_a);
  py::class_<Scorer>(module, "Scorer").def(py::init(&make_scorer));
  py::class_<AgreementArrays>(module, "Agreement")
      .def(py::init([](FloatArray log_prior, float outlier_odds, float redundancy, float power) {
        return AgreementArrays{copy_of(log_prior), outlier_odds, redundancy, power};
      }));
  py::class_<PoolArrays>(module, "Pool")
      .def(py::init([](FloatArray log_prior, FloatArray scale, FloatArray bias, FloatArray overlap,
                       FloatArray joint_overlap, FloatArray joint_exponent, FloatArray log_strength,
                       float outlier_odds) {
             return PoolArrays{copy_of(log_prior),     copy_of(scale),
                               copy_of(bias),          copy_of(overlap),
                               copy_of(joint_overlap), copy_of(joint_exponent),
                               copy_of(log_strength),  outlier_odds};
           }),
           "log_prior"_a, "scale"_a, "bias"_a, "overlap"_a, "joint_overlap"_a, "joint_exponent"_a,
           "log_strength"_a, "outlier_odds"_a);
  py::class_<Fusion>(module, "Fusion")
      .def(py::init([](Contiguous<uint8_t> view_was_trained, int64_t members,
                       int64_t members_per_view, int64_t labels, int64_t classes, int fusion,
                       std::optional<AgreementArrays> agreement, std::optional<PoolArrays> pool,
                       std::string instruction_set) {
        return std::make_unique<Fusion>(
            FusionRule{copy_of(view_was_trained), members, labels, classes,
                       evidential::Fusion(fusion), std::move(agreement), std::move(pool),
                       members_per_view},
            std::move(instruction_set));
      }))
      .def("fuse", &fuse_scores);
  py::class_<Prediction>(module, "Prediction")
      .def(py::init<const Scorer&, const Fusion*, const BorrowedViews&, std::optional<FloatArray>,
                    py::sequence>(),
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("fill", &Prediction::fill, py::call_guard<py::gil_scoped_release>())
      .def_readonly("arrays", &Prediction::arrays);
}

}  // namespace viewfuse
