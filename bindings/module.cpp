#include "common.hpp"

PYBIND11_MODULE(SAMEID_MODULE, module) {
  using namespace sameid::bindings;
  bind_base(module);
  bind_factors(module);
  bind_features(module);
  bind_gmm(module);
  bind_hmm(module);
  bind_plda(module);
  bind_scoring(module);
}
