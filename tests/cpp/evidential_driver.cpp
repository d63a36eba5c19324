// Runs every build of the evidential kernels on exactly sized buffers, for the sanitizers to
// watch, and compares each with the portable one.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>

#include "evidential/evidential.h"

using namespace viewfuse::evidential;

namespace {

void require(bool holds, const std::string& what) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", what.c_str());
  std::exit(1);
}

void check_worked_example(const std::string& build) {
  const double evidence[] = {4, 1, 0, 2, 2, 1, 0, 0.5, 6};
  const int64_t target = 0;
  double gradient[9];
  LossJob job;
  job.batch = {evidence, Storage::kFloat64, 1, 3, 3, 9, 3};
  job.target = &target;
  job.weights[kConsistencyWeight].constant = 0.5;
  job.upstream.constant = 1;
  job.gradient = gradient;
  require(std::abs(compute_loss(job, build, {1}).sum - 0.9429164701) < 1e-9, build + " example");
  require(std::abs(gradient[0] + 0.04411837752) < 1e-10, build + " example's gradient");
}

struct Shape {
  int64_t rows, views, classes;
};

// Every output of both kernels. `variant` picks the options.
template <class Element, class Real>
std::vector<std::vector<double>> run_all(const std::string& build, Storage storage, Shape shape,
                                         int variant) {
  const auto [rows, views, classes] = shape;
  std::mt19937 random(variant);
  std::vector<Element> input(rows * views * classes), gradient(input.size());
  for (Element& x : input) {
    // 16-bit patterns from 0x3c00 are small positive numbers in both half formats.
    x = sizeof(Element) == 2 ? Element(0x3c00 + random() % 0x500) : Element(random() / 1e9);
  }
  std::vector<uint8_t> mask(rows * views);
  for (uint8_t& present : mask) present = random() % 4 != 0;
  std::vector<int64_t> target(rows);
  for (int64_t& label : target) label = random() % 5 ? int64_t(random() % classes) : -100;
  std::vector<Real> weight(rows, 0.25), losses(rows), by_weight(rows * kWeightCount);

  std::vector<std::vector<double>> outputs;
  const auto record = [&](const auto& values) {
    // Half gradients are bit patterns, which another rounding may change: compare the rest.
    if (sizeof values[0] > 2) outputs.emplace_back(values.begin(), values.end());
  };

  LossJob loss;
  loss.batch = {input.data(), storage, rows, views, classes, views * classes, classes};
  loss.batch.mask = variant % 2 ? mask.data() : nullptr;
  loss.batch.activation = Activation(variant % 4);
  loss.batch.fusion = Fusion(variant % 3);
  loss.target = target.data();
  loss.loss = Loss(variant / 2 % 3);
  loss.consistency = Consistency(variant / 3 % 2);
  for (RowValues& values : loss.weights) values = {weight.data(), 1, 0};
  loss.upstream = {weight.data(), 0, 0};
  loss.losses = losses.data();
  loss.gradient = gradient.data();
  loss.weight_gradient = by_weight.data();
  compute_loss(loss, build, {3});
  record(losses), record(gradient), record(by_weight);

  std::vector<Real> soft_target(rows * classes, Real(0.5) / classes), view_weight(rows * views);
  for (int64_t row = 0; row < rows; ++row) soft_target[row * classes + random() % classes] += 0.5;
  for (Real& x : view_weight) x = Real(random() / 4e9);
  by_weight.resize(rows * (kWeightCount + views));
  loss.target = nullptr;
  loss.soft_target = soft_target.data();
  loss.view_weight = {view_weight.data(), views, 0};
  loss.weight_gradient = by_weight.data();
  compute_loss(loss, build, {3});
  record(losses), record(gradient), record(by_weight);

  OpinionJob opinion;
  opinion.batch = loss.batch;
  const int64_t sizes[] = {classes, classes, 1, views * classes, views, views * views};
  std::vector<Real> fields[kFieldCount];
  for (int i = 0; i < kFieldCount; ++i) {
    fields[i].resize(rows * sizes[i]);
    opinion.fields[i] = fields[i].data();
  }
  compute_opinion(opinion, build, {3});
  for (const auto& field : fields) record(field);
  std::fill(fields[kEvidence].begin(), fields[kEvidence].end(), Real(0.01));
  opinion.gradient = gradient.data();
  compute_opinion(opinion, build, {3});
  record(gradient);
  return outputs;
}

template <class Element, class Real>
void compare_builds(Storage storage, Shape shape, int variant) {
  const auto expected = run_all<Element, Real>("portable", storage, shape, variant);
  for (const std::string& build : instruction_sets()) {
    const auto actual = run_all<Element, Real>(build, storage, shape, variant);
    for (size_t i = 0; i < expected.size(); ++i) {
      double error = 0, largest = 0;
      for (size_t j = 0; j < expected[i].size(); ++j) {
        if (!std::isfinite(actual[i][j])) require(false, build + " gives finite results");
        error = std::max(error, std::abs(actual[i][j] - expected[i][j]));
        largest = std::max(largest, std::abs(expected[i][j]));
      }
      require(error <= 1e-4 * largest, build + " output " + std::to_string(i) + ", variant " +
                                           std::to_string(variant) + ", " +
                                           std::to_string(shape.classes) + " classes");
    }
  }
}

}  // namespace

int main() {
  for (const std::string& build : instruction_sets()) check_worked_example(build);
  for (const Shape shape : {Shape{0, 2, 3}, {1, 1, 2}, {21, 3, 5}, {5, 2, 67}, {3, 11, 131}}) {
    for (int variant = 0; variant < 12; ++variant) {
      compare_builds<float, float>(Storage::kFloat32, shape, variant);
      compare_builds<double, double>(Storage::kFloat64, shape, variant);
      compare_builds<uint16_t, float>(Storage::kFloat16, shape, variant);
      compare_builds<uint16_t, float>(Storage::kBfloat16, shape, variant);
    }
  }
  compare_builds<float, float>(Storage::kFloat32, {3, kMaxViews, 4}, 0);
  compare_builds<float, float>(Storage::kFloat32, {7001, 4, 10}, 1);  // enough for two threads
  std::puts("evidential kernels: all builds agree");
}
