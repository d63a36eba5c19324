// SciPy's BLAS and LAPACK as the core's table, and NumPy arrays as the core's matrices.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "linalg/blas.h"

namespace viewfuse {

namespace py = pybind11;

using Array = py::array_t<double, 0>;
using RowMajorArray = py::array_t<double, py::array::c_style>;

template <class Function>
Function* scipy_routine(const char* module, const char* name) {
  const py::capsule capsule = py::module_::import(module).attr("__pyx_capi__")[name];
  // A capsule is named by its C signature. Builds with 64-bit integers spell them otherwise.
  if (std::string(capsule.name()).find(", int *") == std::string::npos)
    throw py::import_error("viewfuse needs a SciPy whose BLAS and LAPACK take 32-bit integers.");
  return reinterpret_cast<Function*>(capsule.get_pointer());
}

// Needs the GIL. SciPy is imported on the first call, so that the other kernels load without it.
inline const linalg::Blas& scipy_blas() {
  using linalg::Blas;
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<Blas> table;
  const auto load = [] {
    const char *blas = "scipy.linalg.cython_blas", *lapack = "scipy.linalg.cython_lapack";
    return Blas{
        scipy_routine<Blas::Gemm>(blas, "dgemm"),     scipy_routine<Blas::Syrk>(blas, "dsyrk"),
        scipy_routine<Blas::Syevd>(lapack, "dsyevd"), scipy_routine<Blas::Sytrd>(lapack, "dsytrd"),
        scipy_routine<Blas::Orgtr>(lapack, "dorgtr"), scipy_routine<Blas::Gesdd>(lapack, "dgesdd"),
        scipy_routine<Blas::Posv>(lapack, "dposv")};
  };
  return table.call_once_and_store_result(load).get_stored();
}

// Borrows `array`, after replacing it with a copy if BLAS cannot follow its strides.
inline linalg::MatrixRef borrow(Array& array) {
  if (array.ndim() != 2) throw py::value_error("Expected a matrix.");
  constexpr py::ssize_t kItem = sizeof(double);
  const py::ssize_t rows = array.shape(0), cols = array.shape(1);
  const py::ssize_t down = array.strides(0), across = array.strides(1);
  if (reinterpret_cast<std::uintptr_t>(array.data()) % alignof(double) == 0) {
    if (across == kItem && down % kItem == 0 && down >= cols * kItem)
      return {array.data(), rows, cols, down / kItem};
    if (down == kItem && across % kItem == 0 && across >= rows * kItem)
      return {array.data(), rows, cols, across / kItem, true};
  }
  array = array.attr("copy")();
  return {array.data(), rows, cols, cols};
}

inline linalg::MatrixSpan writable(RowMajorArray& array) {
  if (array.ndim() != 2) throw py::value_error("Expected a matrix.");
  return {array.mutable_data(), array.shape(0), array.shape(1)};
}

inline RowMajorArray to_array(const linalg::Matrix& matrix) {
  return RowMajorArray({matrix.rows(), matrix.cols()}, matrix.data());
}

inline RowMajorArray to_array(const std::vector<double>& values) {
  return RowMajorArray(static_cast<py::ssize_t>(values.size()), values.data());
}

// A tridiagonal matrix travels in LAPACK's lower band storage: its diagonal, then the one below.
inline linalg::Tridiagonal to_tridiagonal(const RowMajorArray& band) {
  if (band.ndim() != 2 || band.shape(0) != 2) throw py::value_error("Expected two diagonals.");
  const double *diagonal = band.data(), *below = diagonal + band.shape(1);
  return {{diagonal, below}, {below, below + band.shape(1)}};
}

inline RowMajorArray to_array(const linalg::Tridiagonal& t) {
  RowMajorArray band({linalg::Index{2}, t.order()});
  double* below = std::copy(t.diagonal.begin(), t.diagonal.end(), band.mutable_data());
  std::copy(t.below.begin(), t.below.end(), below);
  return band;
}

}  // namespace viewfuse
