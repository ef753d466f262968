#include "common.hpp"

PYBIND11_MODULE(SAMEID_MODULE, module) {
  using namespace sameid::bindings;
  bind_base(module);
}
