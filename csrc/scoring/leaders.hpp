// Each probe's k best models, gathered from tiles of scores.
#pragma once

#include <vector>

#include "base/parallel.hpp"

namespace sameid {

// A probe has a bar, and a list of the models that passed it. A full list is cut back to its k
// best, which raises the bar: a constant cost for each model, where a heap's grows with k.
class Leaders {
 public:
  Leaders(Index probes, Index k);

  // The scores of models from `first_model` on, against probes from `first_probe` on. Calls that
  // share a probe must not overlap in time. Model numbers fit 32 bits.
  void offer(Index first_model, Index first_probe, Matrix<const float> tile);

  // Best first, the earlier model on a tie. Both are (probes, k).
  void write(Workers& workers, Matrix<float> scores, Matrix<Index> models);

 private:
  void add(Index probe, float score, Index model);
  void set_first_bars(Index first_probe, Matrix<const float> tile);

  Index k_, capacity_;
  Buffer<std::uint64_t> lists_;
  std::vector<std::uint32_t> sizes_;
  std::vector<float> bars_;  // at least k models are known to reach it
};

}  // namespace sameid
