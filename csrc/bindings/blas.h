// SciPy's BLAS and LAPACK as the core's table, and NumPy arrays as the core's matrices.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <cstdint>
#include <string>

#include "linalg/blas.h"

namespace viewfuse {

namespace py = pybind11;

using Array = py::array_t<double, 0>;
using RowMajorArray = py::array_t<double, py::array::c_style>;

template <class Function>
void bind_routine(const py::dict& capsules, const char* name, Function*& routine) {
  const py::capsule capsule = capsules[name];
  // A capsule is named by its C signature. Builds with 64-bit integers spell them otherwise.
  if (std::string(capsule.name()).find(", int *") == std::string::npos)
    throw py::import_error("viewfuse needs a SciPy whose BLAS and LAPACK take 32-bit integers.");
  routine = reinterpret_cast<Function*>(capsule.get_pointer());
}

// From the capsules that SciPy exports for Cython, by the routines' names.
inline linalg::Blas to_blas(const py::dict& capsules) {
  linalg::Blas blas{};
  bind_routine(capsules, "dgemm", blas.dgemm);
  bind_routine(capsules, "dsyrk", blas.dsyrk);
  bind_routine(capsules, "dsyevd", blas.dsyevd);
  bind_routine(capsules, "dsytrd", blas.dsytrd);
  bind_routine(capsules, "ssytrd", blas.ssytrd);
  bind_routine(capsules, "dormtr", blas.dormtr);
  bind_routine(capsules, "sormtr", blas.sormtr);
  bind_routine(capsules, "dgesdd", blas.dgesdd);
  bind_routine(capsules, "dpotrf", blas.dpotrf);
  bind_routine(capsules, "dpotrs", blas.dpotrs);
  return blas;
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

}  // namespace viewfuse
