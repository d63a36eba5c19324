#include <pybind11/pybind11.h>

namespace viewfuse {
void bind_cisf(pybind11::module_&) {}
}  // namespace viewfuse
