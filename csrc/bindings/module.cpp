#include <pybind11/pybind11.h>

namespace viewfuse {
void bind_evidential(pybind11::module_& module);
void bind_network(pybind11::module_& module);
void bind_cisf(pybind11::module_& module);
}  // namespace viewfuse

PYBIND11_MODULE(_core, module) {
  module.doc() = "The compiled core of viewfuse. Private: its functions may change in any release.";
  viewfuse::bind_evidential(module);
  viewfuse::bind_network(module);
  viewfuse::bind_cisf(module);
}
