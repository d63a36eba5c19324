// Trains and predicts with every build of the engine, on exactly sized buffers and with several
// threads, for the sanitizers to watch.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <numeric>
#include <random>
#include <stdexcept>
#include <thread>

#include "network/dispatch.h"
#include "network/predictor.h"
#include "network/trainer.h"

using namespace viewfuse;
using namespace viewfuse::network;

namespace {

constexpr int64_t kRows = 101, kBatches = 4, kClasses = 3, kDraws = 50;
constexpr int64_t kWidths[] = {5, 300, 70}, kViews = 3, kWidth = 375;

void expect(bool holds, const std::string& what) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", what.c_str());
  std::exit(1);
}

float largest_gap(const std::vector<float>& a, const std::vector<float>& b) {
  float gap = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    expect(std::isfinite(a[i] - b[i]), "results are finite");
    gap = std::max(gap, std::abs(a[i] - b[i]));
  }
  return gap;
}

// Three views, each stored in another way: floats by rows, doubles by columns, and compressed.
struct Data {
  Data() {
    std::mt19937 random(0);
    std::normal_distribution<float> normal;
    for (int64_t i = 0; i < kRows; ++i) {
      for (int64_t j = 0; j < kWidths[0]; ++j) {
        by_rows.push_back(i % 9 == 4 ? NAN : normal(random) + 4 * (j == i % kClasses));
      }
      for (int32_t j = i % 7; j < kWidths[2] && i % 10 != 0; j += 7) {
        columns.push_back(j), values.push_back(i == 5 && j == 5 ? NAN : 1);
      }
      starts.push_back(int32_t(columns.size()));
      present.insert(present.end(), {1, 1, i % 20 != 0});
    }
    for (double& value : by_columns) value = random() % 50 ? normal(random) : NAN;
    raw.rows = kRows;
    raw.present = present.data();
    raw.views = {{kWidths[0], by_rows.data(), false, kWidths[0], 1},
                 {kWidths[1], by_columns.data(), true, 1, kRows},
                 {kWidths[2], values.data(), false, 0, 1, starts.data(), columns.data()}};
  }

  std::vector<ViewScaling> scaling(bool last_is_sparse) const {
    std::vector<ViewScaling> found;
    for (const int64_t width : kWidths) {
      Ranks ranks;  // the first view has none
      for (const float knot : {0.0f, 0.3f, 0.3f, 1.0f}) {
        if (width == kWidths[0]) break;
        ranks.knots.insert(ranks.knots.end(), width, knot);
        ranks.scores.insert(ranks.scores.end(), width, std::sqrt(knot));
        ranks.tails.assign(2 * width, 1), ranks.is_graded.assign(width, 1);
      }
      found.emplace_back(std::vector<double>(width), std::vector<double>(width, 0.5),
                         std::vector<float>(width, 0.1f), last_is_sparse && width == kWidths[2],
                         ranks);
    }
    return found;
  }

  std::vector<float> by_rows, values;
  std::vector<double> by_columns = std::vector<double>(kRows * kWidths[1]);
  std::vector<int32_t> starts{0}, columns;
  std::vector<uint8_t> present;
  RawViews raw;
};

struct Shape {
  std::vector<int64_t> hidden;
  bool layer_norm, sparse;
  int64_t labels;
};

// One network per view and one on all views, with the memory of their arrays.
struct Parameters {
  explicit Parameters(const Shape& shape) {
    std::vector<int64_t> sizes = shape.hidden;
    sizes.push_back(shape.labels * kClasses);
    for (int64_t n = 0; n <= kViews; ++n) {
      NetworkArrays own{n % kViews, n < kViews ? n + 1 : kViews, {}, shape.layer_norm};
      int64_t inputs = n < kViews ? kWidths[n] : kWidth;
      for (const int64_t outputs : sizes) {
        own.layers.push_back({inputs, outputs, draw(inputs * outputs), draw(outputs)});
        inputs = outputs;
      }
      networks.push_back(own);
    }
  }

  float* draw(int64_t count) {
    std::uniform_real_distribution<float> uniform(-0.1f, 0.1f);
    for (float& value : arrays.emplace_back(count)) value = uniform(random);
    return arrays.back().data();
  }

  std::vector<float> flattened() const {
    std::vector<float> all;
    for (const auto& array : arrays) all.insert(all.end(), array.begin(), array.end());
    return all;
  }

  std::mt19937 random{1};
  std::deque<std::vector<float>> arrays;
  std::vector<NetworkArrays> networks;
};

// Returns each epoch's loss, and leaves the trained weights in `parameters`.
std::vector<float> train(const Data& data, const Shape& shape, const std::string& build,
                         int threads, Parameters& parameters, bool bfloat16 = false) {
  std::mt19937 random(2);
  Recipe recipe;
  recipe.labels = shape.labels;
  recipe.allows_bfloat16 = bfloat16;
  recipe.consistency_weight = 0.1, recipe.view_loss_weight = 1;
  recipe.penalties = {0.01f, 0.001f, 0};
  recipe.unit_dropout = 0.3f;
  recipe.feature_dropout = {0, 0.4f, 0.2f};
  recipe.largest_batch = (kRows + kBatches - 1) / kBatches;
  const int64_t units = (kViews + 1) * std::accumulate(shape.hidden.begin(), shape.hidden.end(), 0);
  recipe.noise.resize(kDraws - 1 + kWidth + units + kPanel);
  for (float& number : recipe.noise) number = float(random() % 1000) / 1000;

  std::vector<int64_t> rows(kRows), draws, target;
  std::iota(rows.rbegin(), rows.rend(), 0);
  for (const int64_t row : rows) {
    draws.push_back(row % kDraws);
    for (int64_t label = 0; label < shape.labels; ++label) {
      target.push_back(label > 0 && row % 4 == 0 ? kUnknownLabel : (row + label) % kClasses);
    }
  }
  const std::vector<float> shares(kRows, 1.0f / recipe.largest_batch), rates(kBatches, 0.003f);
  const Epoch epoch{kRows,         kBatches,     rows.data(),  target.data(),
                    shares.data(), draws.data(), rates.data(), 0.1};

  Trainer trainer(data.raw, data.scaling(shape.sparse), parameters.networks, recipe, build);
  std::vector<float> losses;
  for (int pass = 0; pass < 3; ++pass) {
    const Totals first = trainer.train(epoch, 0, 1, threads);
    const Totals rest = trainer.train(epoch, 1, kBatches, threads);
    losses.push_back(float((first.loss + rest.loss) / (first.count + rest.count)));
  }
  trainer.copy_to(parameters.networks);
  expect(trainer.largest_output_bias() < 1, "the biases stay small");
  return losses;
}

struct Model {
  ScorerArrays scorer;
  FusionRule rule;
};
constexpr int64_t kMembers = kViews + 2;

// The second view's evidence is given, and the last member is two trees that read every view.
Model model_of(const Data& data, const Shape& shape, Parameters& parameters, int variant) {
  const auto all = [](int64_t count, float value) { return std::vector<float>(count, value); };
  const auto drawn = [&](int64_t count) {
    const float* values = parameters.draw(count);
    return std::vector<float>(values, values + count);
  };
  Model model{{data.scaling(shape.sparse), {1, 1, 1}, {}, {}, shape.labels, kClasses}, {}};
  for (const NetworkArrays& network : parameters.networks)
    model.scorer.members.emplace_back(std::vector<NetworkArrays>{network, network});
  model.scorer.members[1] = GivenMember{1};
  model.scorer.members.emplace_back(TreeArrays{0,
                                               kViews,
                                               all(shape.labels * kClasses, 0.1f),
                                               {-1, -1, 1, 2},
                                               {2, 0, 2, 0},
                                               {0, 17, kWidth - 1, 0},
                                               {1, 0, 0.5, 0},
                                               {0, 1, -1, 0},
                                               {0, 0.1f, 0.2f, -1, 1, 0.3f, 0.5f, -0.5f}});
  for (const int64_t width : kWidths) {
    model.scorer.checks.push_back({drawn(width), drawn(width * 3), all(kClasses, 0.25f * width), 2,
                                   4, 0, variant == 2 ? 4.0f : 0.0f, variant > 0});
  }
  model.rule = {{1, 1, 1}, kMembers, shape.labels, kClasses, evidential::Fusion::kDempster, {}, {}};
  if (variant == 1) model.rule.agreement = {{0.1f, 0, -0.1f}, 0.5f, 0.6f, 2};
  if (variant == 2) {
    const int64_t outputs = shape.labels * kClasses;
    model.rule.pool = {all(outputs, -std::log(3.0f)),
                       all(kMembers, 2),
                       all(outputs * kMembers, 0.1f),
                       all(kViews * kViews, 0.3f),
                       all(kViews, 1),
                       {0.5f, 0.2f},
                       all(shape.labels * (kViews + 1), 3),
                       0.5f};
  }
  return model;
}
constexpr int kFusionVariants = 3;

// Every output, one after the other, from `threads` threads at once.
std::vector<float> answer(const Data& data, const Model& model, const std::string& build,
                          int threads) {
  const Scorer scorer(model.scorer, build);
  const Fusion fusion(model.rule, build);
  const std::vector<float> given(kRows * scorer.labels() * kClasses, 2);
  Answers answers;
  std::deque<std::vector<float>> outputs;
  const auto room = [&](int64_t width) {
    return outputs.emplace_back(kRows * scorer.labels() * width, NAN).data();
  };
  answers.belief = room(kClasses), answers.probability = room(kClasses);
  answers.uncertainty = room(1), answers.entropy = room(1), answers.conflict = room(1);
  answers.view_probability = room(kViews * kClasses), answers.view_uncertainty = room(kViews);
  answers.pairwise_conflict = room(kViews * kViews), answers.evidence = room(kClasses);
  answers.member_evidence = room(kMembers * kClasses);
  answers.coordinates = outputs.emplace_back(kRows * kViews * scorer.largest_rank(), NAN).data();
  answers.distance = outputs.emplace_back(kRows * kViews, NAN).data();
  answers.familiarity = outputs.emplace_back(kRows * kViews, NAN).data();

  std::vector<std::thread> team;
  for (int t = 0; t < threads; ++t) {
    const int64_t first = t, end = t + 1 < threads ? t + 1 : kRows;  // single rows, then the rest
    team.emplace_back(
        [&, first, end] { predict(scorer, &fusion, data.raw, given.data(), first, end, answers); });
  }
  for (std::thread& thread : team) thread.join();
  OpinionFields again;
  again.probability = room(kClasses);
  fuse(fusion, answers.member_evidence, answers.familiarity, kRows, again);
  expect(outputs.back() == outputs[1], "stored scores fuse as fresh ones");
  std::vector<float> all;
  for (const auto& output : outputs) {
    for (const float value : output) all.push_back(std::asinh(value));  // evidence can be large
  }
  return all;
}

void check_builds_and_threads(const Data& data, const Shape& shape) {
  Parameters portable(shape);
  const std::vector<float> expected_losses = train(data, shape, "portable", 1, portable);
  expect(expected_losses.back() < expected_losses.front(), "the loss falls");
  for (const std::string& build : evidential::instruction_sets()) {
    Parameters alone(shape), shared(shape);
    const std::vector<float> losses = train(data, shape, build, 1, alone);
    expect(largest_gap(losses, expected_losses) < 1e-3, build + " trains as the portable build");
    expect(
        train(data, shape, build, 3, shared) == losses && shared.flattened() == alone.flattened(),
        build + " trains alike with three threads");
    if (!bfloat16_kernels_for(build)) continue;
    Parameters rounded(shape), rounded_and_shared(shape);
    expect(largest_gap(train(data, shape, build, 1, rounded, true), losses) < 1e-2,
           "bfloat16 trains nearly as float32");
    train(data, shape, build, 3, rounded_and_shared, true);
    expect(rounded.flattened() == rounded_and_shared.flattened(),
           "bfloat16 trains alike with three threads");
  }
  for (int variant = 0; variant < kFusionVariants; ++variant) {
    const Model model = model_of(data, shape, portable, variant);
    const std::vector<float> expected = answer(data, model, "portable", 1);
    for (const std::string& build : evidential::instruction_sets()) {
      const std::vector<float> found = answer(data, model, build, 1);
      expect(largest_gap(found, expected) < 1e-3, build + " predicts as the portable build");
      expect(answer(data, model, build, 3) == found, build + " predicts alike in three threads");
    }
  }
}

// Small whole numbers are exact in bfloat16, so both precisions must give the same bits.
void check_bfloat16_products(const std::string& build, int64_t rows, int64_t inputs,
                             int64_t outputs) {
  const Bfloat16Kernels& bfloat16 = *bfloat16_kernels_for(build);
  const KernelTable& kernels = kernels_for(build);
  std::mt19937 random(3);
  const auto draw = [&] { return float(random() % 17) - 8; };
  std::vector<float> values(inputs * outputs);
  std::generate(values.begin(), values.end(), draw);
  Weights exact(values.data(), inputs, outputs, Weights::Layout::kPanelsOfOutputs);
  Weights paired(values.data(), inputs, outputs, Weights::Layout::kPanelsOfOutputs);
  exact.add_moments(), paired.add_moments(), paired.add_pairs(bfloat16);
  const auto transposing = bfloat16.pair_rows_and_transpose;
  const int64_t room = whole_panels(rows), row_pairs = whole_panels(pairs_for(rows));
  const RowBuffer a(rows, inputs), a_columns(room, pairs_for(inputs));
  const RowBuffer a_rows =
      transposing ? RowBuffer(whole_panels(inputs), row_pairs) : RowBuffer(row_pairs, inputs);
  const RowBuffer b(rows, outputs), b_rows(row_pairs, outputs);
  const RowBuffer expected(room, outputs), found(room, outputs);
  for (int64_t i = 0; i < rows; ++i) {
    std::generate_n(a[i], inputs, draw), std::generate_n(b[i], outputs, draw);
  }
  bfloat16.pair_columns(a, rows, panels_for(inputs), a_columns);
  (transposing ? transposing : bfloat16.pair_rows)(a, rows, panels_for(inputs), a_rows);
  bfloat16.pair_rows(b, rows, panels_for(outputs), b_rows);

  const auto expect_same_product = [&](Panels pairs, const char* what) {
    bfloat16.multiply(a_columns, rows, pairs, {}, found);
    for (int64_t i = 0; i < rows; ++i) {
      expect(std::equal(found[i], found[i] + outputs, expected[i]), what);
    }
  };
  kernels.multiply(a, rows, exact.panels(), {}, expected);
  expect_same_product(paired.pairs(), "bfloat16 multiplies as float32");

  const AdamStep step{0.1f, 1, 0};
  kernels.descend(a, b, rows, exact.trainable(), step);
  bfloat16.descend(a_rows, b_rows, pairs_for(rows), paired.trainable(), step);
  std::vector<float> moved(values.size());
  exact.copy_to(values.data()), paired.copy_to(moved.data());
  expect(largest_gap(moved, values) < 1e-4, "bfloat16 descends as float32");
  bfloat16.multiply(a_columns, rows, paired.pairs(), {}, expected);
  paired.add_pairs(bfloat16);
  expect_same_product(paired.pairs(), "a step rounds the new weights");
}

template <class Function>
void expect_refusal(const std::string& what, Function function) {
  try {
    function();
  } catch (const std::invalid_argument&) {
    return;
  }
  expect(false, what + " is refused");
}

void check_refusals(const Data& data) {
  const Shape shape{{4}, true, false, 1};
  Parameters parameters(shape);
  ScorerArrays model = model_of(data, shape, parameters, 0).scorer;
  expect_refusal("a row past the end", [&] {
    predict(Scorer(model, "portable"), nullptr, data.raw, nullptr, kRows, kRows + 1, {});
  });
  expect_refusal("an unknown build", [&] { Scorer(model, "abacus"); });
  ScorerArrays circular = model;
  std::get<TreeArrays>(circular.members.back()).parents[2] = 4;
  expect_refusal("a tree that leads back", [&] { Scorer(circular, "portable"); });
  std::get<0>(model.members[0])[0].layers[0].inputs += 1;
  expect_refusal("a layer of the wrong width", [&] { Scorer(model, "portable"); });
  expect_refusal("a task that throws", [] {
    Team(3).share(8, [](int64_t task, int) {
      if (task == 5) throw std::invalid_argument("task");
    });
  });
}

}  // namespace

int main() {
  const Data data;
  const Shape shapes[] = {{{}, true, true, 1},          {{}, false, false, 7},
                          {{150}, true, true, 1},       {{64, 17}, true, false, 1},
                          {{33, 5, 1}, false, true, 1}, {{16}, true, true, 7}};
  for (const Shape& shape : shapes) check_builds_and_threads(data, shape);
  for (const std::string& build : evidential::instruction_sets()) {
    if (!bfloat16_kernels_for(build)) continue;
    for (const int64_t inputs : {1, 6, 17, 301}) {
      for (const int64_t rows : {1, 13, 50}) check_bfloat16_products(build, rows, inputs, 140);
    }
  }
  check_refusals(data);
  std::puts("network engine: all builds agree, with any number of threads");
}
