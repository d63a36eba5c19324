// NumPy arrays and SciPy's CSR matrices as the engine's views and networks, without a copy.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <vector>

#include "network/network.h"

namespace viewfuse {

namespace py = pybind11;

template <class Element>
using Contiguous = py::array_t<Element, py::array::c_style | py::array::forcecast>;

template <class Element>
std::vector<Element> copy_of(const Contiguous<Element>& array) {
  return {array.data(), array.data() + array.size()};
}

template <class Element>
py::array_t<Element> to_array(const std::vector<Element>& values) {
  return py::array_t<Element>(py::ssize_t(values.size()), values.data());
}

// Keeps alive the arrays that `arrays` points into.
class BorrowedNetwork {
 public:
  using Layers = std::vector<std::pair<Contiguous<float>, Contiguous<float>>>;

  BorrowedNetwork(int64_t first_view, int64_t end_view, Layers layers, bool layer_norm)
      : arrays{first_view, end_view, {}, layer_norm}, layers_(std::move(layers)) {
    for (const auto& [weights, biases] : layers_) {
      network::require(weights.ndim() == 2 && biases.size() == weights.shape(1),
                       "A layer needs a matrix of weights, and one bias per output.");
      arrays.layers.push_back({weights.shape(0), weights.shape(1),
                               const_cast<float*>(weights.data()),
                               const_cast<float*>(biases.data())});
    }
  }

  network::NetworkArrays arrays;

 private:
  Layers layers_;
};

// Keeps alive the arrays that `raw` points into.
class BorrowedViews {
 public:
  // `present` is None, or a (rows, views) boolean array, and `unknown` one with an entry per
  // column.
  BorrowedViews(const py::sequence& matrices, const py::object& present,
                const py::object& unknown) {
    int64_t width = 0;
    for (const py::handle matrix : matrices) {
      const int64_t rows =
          py::isinstance<py::array>(matrix) ? add_dense(matrix) : add_sparse(matrix);
      if (raw.views.size() > 1 && rows != raw.rows)
        throw py::value_error("The views differ in rows.");
      raw.rows = rows;
      width += raw.views.back().width;
    }
    if (!unknown.is_none()) {
      const auto flags = keep(Contiguous<bool>(unknown));
      if (flags.size() != width) throw py::value_error("`unknown` needs one value per column.");
      raw.unknown = reinterpret_cast<const uint8_t*>(flags.data());
    }
    if (present.is_none()) return;
    const auto mask = keep(Contiguous<bool>(present));
    if (mask.size() != raw.rows * int64_t(raw.views.size())) {
      throw py::value_error("The mask needs one value for each row and view.");
    }
    raw.present = reinterpret_cast<const uint8_t*>(mask.data());
  }

  network::RawViews raw;

 private:
  template <class Array>
  Array keep(Array array) {
    if (!(array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_)) array = array.attr("copy")();
    arrays_.push_back(array);
    return array;
  }

  int64_t add_dense(py::handle matrix) {
    network::RawView view;
    view.is_double = !py::isinstance<py::array_t<float>>(matrix);
    const py::object given = py::reinterpret_borrow<py::object>(matrix);
    const py::array array =
        keep(view.is_double ? py::array(py::array_t<double>(given)) : py::array(given));
    if (array.ndim() != 2) throw py::value_error("A view must be a matrix.");
    view.values = array.data();
    view.width = array.shape(1);
    view.row_stride = array.strides(0) / array.itemsize();
    view.column_stride = array.strides(1) / array.itemsize();
    raw.views.push_back(view);
    return array.shape(0);
  }

  int64_t add_sparse(py::handle matrix) {
    const py::tuple shape = matrix.attr("shape");
    const py::object data = matrix.attr("data");
    network::RawView view;
    view.width = shape[1].cast<int64_t>();
    view.is_double = !py::isinstance<py::array_t<float>>(data);
    const py::array values = keep(view.is_double ? py::array(Contiguous<double>(data))
                                                 : py::array(Contiguous<float>(data)));
    view.values = values.data();
    view.has_long_indices = !py::isinstance<py::array_t<int32_t>>(matrix.attr("indptr"));
    const int64_t rows = shape[0].cast<int64_t>();
    view.has_long_indices ? set_indices<int64_t>(matrix, rows, values.size(), view)
                          : set_indices<int32_t>(matrix, rows, values.size(), view);
    raw.views.push_back(view);
    return rows;
  }

  // SciPy does not check the indices that a matrix is built from.
  template <class Index>
  void set_indices(py::handle matrix, int64_t rows, int64_t values, network::RawView& view) {
    const auto starts = keep(Contiguous<Index>(matrix.attr("indptr")));
    const auto columns = keep(Contiguous<Index>(matrix.attr("indices")));
    const Index *start = starts.data(), *column = columns.data();
    const auto is_column = [&](Index j) { return 0 <= j && j < view.width; };
    if (starts.size() != rows + 1 || start[0] != 0 || !std::is_sorted(start, start + rows + 1) ||
        start[rows] > std::min<int64_t>(values, columns.size()) ||
        !std::all_of(column, column + start[rows], is_column)) {
      throw py::value_error("A sparse view is damaged: its indices point outside it.");
    }
    view.starts = start, view.columns = column;
  }

  std::vector<py::object> arrays_;
};

}  // namespace viewfuse
