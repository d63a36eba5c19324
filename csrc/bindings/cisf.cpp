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
  py::gil_scoped_release release;
  return work();
}

RowMajorArray multiply(const Blas& blas, Array a, Array b) {
  const MatrixRef left = borrow(a), right = borrow(b);
  RowMajorArray product({left.rows, right.cols});
  const MatrixSpan out = writable(product);
  without_gil([&] { linalg::multiply(blas, left, right, out); });
  return product;
}

void add_gram(const Blas& blas, Array a, RowMajorArray total, double scale) {
  const MatrixRef rows = borrow(a);
  const MatrixSpan out = writable(total);
  without_gil([&] { linalg::gram(blas, rows, out, scale, 1); });
}

RowMajorArray eigenvalues(const Blas& blas, Array a) {
  linalg::Matrix matrix(borrow(a));
  std::vector<double> values(matrix.rows());
  without_gil([&] { linalg::eigh(blas, matrix, values.data()); });
  return to_array(values);
}

// Only the upper triangle of the result is written.
RowMajorArray ridged_factor(const Blas& blas, Array a, double ridge) {
  const MatrixRef matrix = borrow(a);
  RowMajorArray factor({matrix.rows, matrix.cols});
  const MatrixSpan out = writable(factor);
  const bool is_positive = without_gil([&] {
    linalg::copy_upper(matrix, out.data);
    for (linalg::Index k = 0; k < std::min(out.rows, out.cols); ++k)
      out.data[k * out.cols + k] += ridge;
    return linalg::factorize(blas, out);
  });
  if (!is_positive) throw py::value_error("ridge is too small for a view of this rank. Raise it.");
  return factor;
}

double cross_validated_ridge(const Blas& blas, bool dual, Array a, Array b, double label_variance,
                             double sample_count) {
  const MatrixRef matrix = borrow(a), target = borrow(b);
  py::gil_scoped_release release;
  return cisf::cross_validated_ridge(blas, dual, matrix, target, label_variance, sample_count);
}

RowMajorArray svt(const Blas& blas, Array a, double threshold) {
  const MatrixRef matrix = borrow(a);
  RowMajorArray shrunk({matrix.rows, matrix.cols});
  const MatrixSpan out = writable(shrunk);
  constexpr double kNoCap = std::numeric_limits<double>::infinity();
  without_gil([&] { linalg::Svt{blas}(matrix, threshold, kNoCap, out); });
  return shrunk;
}

double hsic(const Blas& blas, Array a, Array b) {
  const MatrixRef left = borrow(a), right = borrow(b);
  return without_gil([&] { return linalg::hsic(blas, left, right); });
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

// Holds the arrays that a problem points into.
class BorrowedProblem {
 public:
  cisf::Problem problem{};

  std::optional<MatrixRef> hold(const py::handle& matrix) {
    if (matrix.is_none()) return {};
    return borrow(arrays_.emplace_back(matrix.cast<Array>()));
  }

  // `view` has the attributes of cisf::View.
  void add(const py::handle& view) {
    const auto field = [&](const char* name) { return hold(view.attr(name)); };
    std::vector<linalg::Index> rows;
    if (const py::object given = view.attr("rows"); !given.is_none()) {
      const auto numbers = given.cast<py::array_t<linalg::Index, py::array::c_style>>();
      rows.assign(numbers.data(), numbers.data() + numbers.size());
    }
    problem.views.push_back({view.attr("dual").cast<bool>(), field("matrix").value(),
                             field("factor").value(), linalg::Matrix(field("target").value()),
                             view.attr("ridge").cast<double>(), std::move(rows),
                             field("features")});
  }

 private:
  std::vector<Array> arrays_;
};

py::dict solve(const Blas& blas, const py::iterable& views, const py::object& covariance,
               const py::object& labels, double total_label_variance, double top_label_variance,
               const cisf::Options& options) {
  BorrowedProblem held;
  for (const py::handle view : views) held.add(view);
  held.problem.covariance = held.hold(covariance);
  held.problem.labels = held.hold(labels);
  held.problem.total_label_variance = total_label_variance;
  held.problem.top_label_variance = top_label_variance;

  const cisf::Solution found =
      without_gil([&] { return cisf::solve(blas, held.problem, options, SignalPoll()); });
  py::object joint = py::none();
  if (found.joint) joint = py::make_tuple(found.joint->covariance, found.joint->variance);
  using namespace py::literals;
  return py::dict("common"_a = to_arrays(found.common),
                  "individual"_a = to_arrays(found.individual),
                  "correlation"_a = to_array(found.correlation),
                  "weights"_a = to_array(found.weights), "objective"_a = to_array(found.objective),
                  "converged"_a = found.converged, "agreement"_a = to_array(found.agreement),
                  "overlap"_a = to_array(found.overlap), "joint"_a = joint);
}

}  // namespace

void bind_cisf(py::module_& module) {
  using namespace py::literals;
  py::class_<cisf::Options>(module, "CISFOptions")
      .def(py::init<double, double, double, double, double, double, linalg::Index, bool, bool, bool,
                    bool, bool>(),
           "alpha"_a, "beta"_a, "gamma"_a, "eta"_a, "kappa"_a, "tol"_a, "max_iter"_a, "common"_a,
           "individual"_a, "label_correlation"_a, "joint"_a, "multipliers"_a);
  py::class_<Blas>(module, "LinearAlgebra")
      .def(py::init(&to_blas))
      .def("multiply", &multiply)
      // An array that is written to must not be converted: the copy would take the result.
      .def("add_gram", &add_gram, "a"_a, "total"_a.noconvert(), "scale"_a = 1.0)
      .def("eigenvalues", &eigenvalues)
      .def("ridged_factor", &ridged_factor)
      .def("cross_validated_ridge", &cross_validated_ridge)
      .def("svt", &svt)
      .def("hsic", &hsic)
      .def("solve_cisf", &solve);
}

}  // namespace viewfuse
