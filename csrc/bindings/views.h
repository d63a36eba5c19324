// NumPy arrays and SciPy's CSR matrices as the engine's raw views, without a copy.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <vector>

#include "network/batch.h"

namespace viewfuse {

namespace py = pybind11;

template <class Element>
using Contiguous = py::array_t<Element, py::array::c_style | py::array::forcecast>;

// Keeps alive the arrays that `raw` points into.
class BorrowedViews {
 public:
  // `present` is None, or a (rows, views) boolean array.
  BorrowedViews(const py::sequence& matrices, const py::object& present) {
    for (const py::handle matrix : matrices) {
      const int64_t rows =
          py::isinstance<py::array>(matrix) ? add_dense(matrix) : add_sparse(matrix);
      if (raw.views.size() > 1 && rows != raw.rows)
        throw py::value_error("The views differ in rows.");
      raw.rows = rows;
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
