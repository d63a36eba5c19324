#include <pybind11/stl.h>

#include <chrono>
#include <limits>

#include "bindings/blas.h"
#include "cisf/ridge.h"
#include "cisf/solver.h"
#include "linalg/hsic.h"
#include "linalg/svt.h"

namespace viewfuse {
namespace {

using linalg::Blas;
using linalg::MatrixRef;
using linalg::MatrixSpan;

template <class Work>
auto without_gil(Work work) {
  const Blas& blas = scipy_blas();
  py::gil_scoped_release release;
  return work(blas);
}

RowMajorArray multiply(Array a, Array b) {
  const MatrixRef left = borrow(a), right = borrow(b);
  RowMajorArray product({left.rows, right.cols});
  const MatrixSpan out = writable(product);
  without_gil([&](const Blas& blas) { linalg::multiply(blas, left, right, out); });
  return product;
}

void add_gram(Array a, RowMajorArray total, double scale) {
  const MatrixRef rows = borrow(a);
  const MatrixSpan out = writable(total);
  without_gil([&](const Blas& blas) { linalg::gram(blas, rows, out, scale, 1); });
}

RowMajorArray eigh_in_place(RowMajorArray a) {
  const MatrixSpan matrix = writable(a);
  RowMajorArray values(matrix.rows);
  double* out = values.mutable_data();
  without_gil([&](const Blas& blas) { linalg::eigh(blas, matrix, out); });
  return values;
}

RowMajorArray tridiagonalize_in_place(RowMajorArray a) {
  const MatrixSpan matrix = writable(a);
  return to_array(without_gil([&](const Blas& blas) { return tridiagonalize(blas, matrix); }));
}

RowMajorArray whiten_in_place(const RowMajorArray& band, double ridge, RowMajorArray basis) {
  return to_array(linalg::whiten(to_tridiagonal(band), ridge, writable(basis)));
}

double cross_validated_ridge(const RowMajorArray& band, Array projected,
                             double total_label_variance, linalg::Index sample_count) {
  const linalg::Tridiagonal covariance = to_tridiagonal(band);
  const linalg::Matrix labels(borrow(projected));
  py::gil_scoped_release release;
  return cisf::cross_validated_ridge(covariance, labels, total_label_variance, sample_count);
}

RowMajorArray svt(Array a, double threshold) {
  const MatrixRef matrix = borrow(a);
  RowMajorArray shrunk({matrix.rows, matrix.cols});
  const MatrixSpan out = writable(shrunk);
  constexpr double kNoCap = std::numeric_limits<double>::infinity();
  without_gil([&](const Blas& blas) { linalg::Svt{blas}(matrix, threshold, kNoCap, out); });
  return shrunk;
}

double hsic(Array a, Array b) {
  const MatrixRef left = borrow(a), right = borrow(b);
  return without_gil([&](const Blas& blas) { return linalg::hsic(blas, left, right); });
}

// Lets Python's signal handlers run, which is how Ctrl-C stops a solve. Taking the GIL can wait on
// other threads, so it is done sparingly.
class SignalPoll {
 public:
  void operator()() {
    if (Clock::now() - last_ < std::chrono::milliseconds(50)) return;
    py::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    last_ = Clock::now();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

py::list to_arrays(const std::vector<linalg::Matrix>& matrices) {
  py::list arrays;
  for (const linalg::Matrix& matrix : matrices) arrays.append(to_array(matrix));
  return arrays;
}

py::tuple solve(std::vector<Array> targets, const std::vector<RowMajorArray>& variances,
                const std::vector<double>& ridges, std::vector<Array> cross,
                std::vector<Array> samples, double total_label_variance, double top_label_variance,
                const cisf::Options& options) {
  cisf::Problem problem{{}, {}, {}, total_label_variance, top_label_variance};
  for (std::size_t i = 0; i < targets.size(); ++i) {
    problem.views.push_back(
        {linalg::Matrix(borrow(targets[i])), to_tridiagonal(variances.at(i)), ridges.at(i)});
  }
  for (Array& block : cross) problem.cross.push_back(borrow(block));
  for (Array& block : samples) problem.samples.push_back(borrow(block));

  const cisf::Solution found = without_gil(
      [&](const Blas& blas) { return cisf::solve(blas, problem, options, SignalPoll()); });
  return py::make_tuple(to_arrays(found.common), to_arrays(found.individual),
                        to_array(found.correlation), to_array(found.weights),
                        to_array(found.objective), found.converged, to_array(found.agreement),
                        to_array(found.overlap));
}

}  // namespace

void bind_cisf(py::module_& module) {
  using namespace py::literals;
  // Arrays that are written to must not be converted: the copy would take the result.
  module.def("multiply", &multiply);
  module.def("add_gram", &add_gram, "a"_a, "total"_a.noconvert(), "scale"_a = 1.0);
  module.def("eigh_in_place", &eigh_in_place, "a"_a.noconvert());
  module.def("tridiagonalize_in_place", &tridiagonalize_in_place, "a"_a.noconvert());
  module.def("whiten_in_place", &whiten_in_place, "band"_a, "ridge"_a, "basis"_a.noconvert());
  module.def("cross_validated_ridge", &cross_validated_ridge);
  module.def("svt", &svt);
  module.def("hsic", &hsic);
  py::class_<cisf::Options>(module, "CISFOptions")
      .def(py::init<double, double, double, double, double, double, linalg::Index, bool, bool, bool,
                    bool>(),
           "alpha"_a, "beta"_a, "gamma"_a, "eta"_a, "kappa"_a, "tol"_a, "max_iter"_a, "common"_a,
           "individual"_a, "label_correlation"_a, "multipliers"_a);
  module.def("solve_cisf", &solve);
}

}  // namespace viewfuse
