// Arrays arrive as addresses, so that torch, NumPy and half types all cost the same: nothing.
// viewfuse/_evidential/cpp.py is the only caller, and answers for their sizes and lifetimes.
#include "evidential/evidential.h"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <tuple>

namespace viewfuse {
namespace {

namespace py = pybind11;
using namespace evidential;

using Address = uintptr_t;
// data, storage, shape, strides, mask, activation, fusion, instruction set, threads, their pool
using BatchArguments = std::tuple<Address, int, std::array<int64_t, 3>, std::array<int64_t, 2>,
                                  Address, int, int, std::string, int, Address>;
// data, stride, constant
using RowArguments = std::tuple<Address, int64_t, double>;

void* pointer(Address address) { return reinterpret_cast<void*>(address); }

Batch to_batch(const BatchArguments& arguments) {
  const auto& [data, storage, shape, strides, mask, activation, fusion, _, threads, pool] =
      arguments;
  return {pointer(data),
          Storage(storage),
          shape[0],
          shape[1],
          shape[2],
          strides[0],
          strides[1],
          static_cast<uint8_t*>(pointer(mask)),
          Activation(activation),
          Fusion(fusion)};
}

Threads to_threads(const BatchArguments& arguments) {
  return {std::get<8>(arguments), reinterpret_cast<Threads::Pool>(std::get<9>(arguments))};
}

RowValues to_row_values(const RowArguments& arguments) {
  const auto& [data, stride, constant] = arguments;
  return {pointer(data), stride, constant};
}

// `weights` ends with the views' weights, if there are any.
std::pair<double, int64_t> loss(const BatchArguments& batch, Address target, bool is_soft,
                                int64_t ignore_index, int kind, int consistency,
                                bool average_opinions, const std::vector<RowArguments>& weights,
                                const RowArguments& upstream, Address losses, Address gradient,
                                Address weight_gradient) {
  LossJob job;
  job.batch = to_batch(batch);
  if (is_soft) {
    job.soft_target = pointer(target);
  } else {
    job.target = static_cast<int64_t*>(pointer(target));
  }
  job.ignore_index = ignore_index;
  job.loss = Loss(kind);
  job.consistency = Consistency(consistency);
  job.average_opinions = average_opinions;
  for (int i = 0; i < kWeightCount; ++i) job.weights[i] = to_row_values(weights.at(i));
  if (weights.size() > kWeightCount) job.view_weight = to_row_values(weights[kWeightCount]);
  job.upstream = to_row_values(upstream);
  job.losses = pointer(losses);
  job.gradient = pointer(gradient);
  job.weight_gradient = pointer(weight_gradient);
  const LossTotal total = compute_loss(job, std::get<7>(batch), to_threads(batch));
  return {total.sum, total.count};
}

void opinion(const BatchArguments& batch, const std::array<Address, kFieldCount>& fields,
             Address gradient) {
  OpinionJob job;
  job.batch = to_batch(batch);
  for (int i = 0; i < kFieldCount; ++i) job.fields[i] = pointer(fields[i]);
  job.gradient = pointer(gradient);
  compute_opinion(job, std::get<7>(batch), to_threads(batch));
}

}  // namespace

void bind_evidential(py::module_& module) {
  module.def("instruction_sets", instruction_sets);
  module.def("evidential_loss", loss, py::call_guard<py::gil_scoped_release>());
  module.def("evidential_opinion", opinion, py::call_guard<py::gil_scoped_release>());
}

}  // namespace viewfuse
