#include <pybind11/pybind11.h>

namespace viewfuse {
void bind_evidential(pybind11::module_& module);
void bind_features(pybind11::module_& module);
void bind_training(pybind11::module_& module);
void bind_prediction(pybind11::module_& module);
void bind_cisf(pybind11::module_& module);
}  // namespace viewfuse

PYBIND11_MODULE(_core, module) {
  module.doc() = "The compiled core of viewfuse. Private: its functions may change in any release.";
  viewfuse::bind_evidential(module);
  viewfuse::bind_features(module);
  viewfuse::bind_training(module);
  viewfuse::bind_prediction(module);
  viewfuse::bind_cisf(module);
}
