// Raw views, their scaling and their checks. A fit calls these to see rows as a prediction does.
#include "bindings/views.h"
#include "network/check.h"
#include "network/dispatch.h"

namespace viewfuse {
namespace {

using namespace network;
using namespace py::literals;
using FloatArray = Contiguous<float>;

constexpr int64_t kBlockRows = 96;

// Calls visit(batch, first, count) for some rows of a single view, a block at a time.
template <class Visit>
void for_each_block(const ViewScaling& scaling, const RawViews& raw, const int64_t* rows,
                    int64_t count, const KernelTable& kernels, bool is_judged, Visit visit) {
  require(raw.views.size() == 1 && raw.views[0].width == scaling.width(),
          "The view does not have the scaler's width.");
  require(std::all_of(rows, rows + count, [&](int64_t row) { return 0 <= row && row < raw.rows; }),
          "The rows are out of range.");
  const py::gil_scoped_release released;
  ViewBatch batch(scaling, std::min(kBlockRows, count), kernels, is_judged);
  for (int64_t first = 0; first < count; first += kBlockRows) {
    const int64_t size = std::min(kBlockRows, count - first);
    batch.gather(raw, 0, rows + first, size);
    visit(batch, first, size);
  }
}

// A dense array, or the three arrays of a CSR matrix.
py::object scale(const ViewScaling& scaling, const BorrowedViews& view,
                 const Contiguous<int64_t>& rows, bool is_judged, const std::string& instructions) {
  const int64_t width = scaling.width();
  py::array_t<float> dense({scaling.is_sparse ? 0 : int64_t(rows.size()), width});
  float* out = dense.mutable_data();
  Entries all{{0}, {}, {}};
  const auto copy = [&](const ViewBatch& batch, int64_t first, int64_t size) {
    for (int64_t i = 0; i < size && !scaling.is_sparse; ++i) {
      std::copy_n((is_judged ? batch.judged : batch.dense)[i], width, out + (first + i) * width);
    }
    if (!scaling.is_sparse) return;
    const Entries& own = batch.entries;
    const std::vector<float>& values = is_judged ? batch.judged_values : own.values;
    for (int64_t i = 1; i <= size; ++i) all.starts.push_back(all.values.size() + own.starts[i]);
    all.columns.insert(all.columns.end(), own.columns.begin(), own.columns.end());
    all.values.insert(all.values.end(), values.begin(), values.end());
  };
  for_each_block(scaling, view.raw, rows.data(), rows.size(), kernels_for(instructions), is_judged,
                 copy);
  if (!scaling.is_sparse) return std::move(dense);
  return py::make_tuple(to_array(all.values), to_array(all.columns), to_array(all.starts));
}

// The rows' distances, coordinates and counts of live cells.
py::tuple measure(const CheckArrays& arrays, const ViewScaling& scaling, const BorrowedViews& view,
                  const Contiguous<int64_t>& rows, const std::string& instructions) {
  const KernelTable& kernels = kernels_for(instructions);
  const ViewCheck check(arrays, scaling, kernels);
  const int64_t count = rows.size(), rank = check.rank(), *row = rows.data();
  Measures measures(std::min(kBlockRows, count), scaling.is_sparse ? 0 : scaling.width(), rank);
  std::vector<float> distance(count), coordinates(count * rank);
  std::vector<int64_t> live(count);
  const auto copy = [&](const ViewBatch& batch, int64_t first, int64_t size) {
    check.measure(batch, size, measures);
    for (int64_t i = 0; i < size; ++i) {
      distance[first + i] = measures.distance[i];
      std::copy_n(measures.coordinates[i], rank, &coordinates[(first + i) * rank]);
      live[first + i] = batch.count_live_cells(view.raw.views[0], row[first + i]);
    }
  };
  for_each_block(scaling, view.raw, row, count, kernels, true, copy);
  return py::make_tuple(to_array(distance), to_array(coordinates).reshape({count, rank}),
                        to_array(live));
}

}  // namespace

void bind_features(py::module_& module) {
  py::class_<BorrowedViews>(module, "RawViews")
      .def(py::init<py::sequence, py::object, py::object>());
  py::class_<Ranks>(module, "Ranks")
      .def(py::init([](FloatArray knots, FloatArray scores, FloatArray tails, FloatArray graded) {
             return Ranks{copy_of(knots), copy_of(scores), copy_of(tails), copy_of(graded)};
           }),
           "knots"_a, "scores"_a, "tails"_a, "is_graded"_a);
  py::class_<ViewScaling>(module, "Scaling")
      .def(py::init([](Contiguous<double> offset, Contiguous<double> factor, FloatArray fill,
                       bool is_sparse, const Ranks* ranks) {
             static const Ranks none;
             return ViewScaling(copy_of(offset), copy_of(factor), copy_of(fill), is_sparse,
                                ranks ? *ranks : none);
           }),
           "offset"_a, "factor"_a, "fill"_a, "is_sparse"_a, "ranks"_a)
      .def("scale", &scale);
  py::class_<CheckArrays>(module, "Check")
      .def(py::init([](FloatArray centre, FloatArray axes, FloatArray radii, float precision,
                       float steepness, float least_distance, float least_live_cells, bool robust,
                       std::optional<FloatArray> idle) {
             return CheckArrays{
                 copy_of(centre),  copy_of(axes), copy_of(radii),
                 precision,        steepness,     least_distance,
                 least_live_cells, robust,        idle ? copy_of(*idle) : std::vector<float>()};
           }),
           "centre"_a, "axes"_a, "radii"_a, "precision"_a, "steepness"_a, "least_distance"_a,
           "least_live_cells"_a, "is_robust"_a, "idle"_a)
      .def("measure", &measure);
}

}  // namespace viewfuse
