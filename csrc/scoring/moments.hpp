// The mean and deviation of the highest scores in a row, by selection rather than sorting.
#pragma once

#include <vector>

#include "base/view.hpp"

namespace sameid {

struct Moments {
  double mean, deviation;
};

// Uses the `top` highest of `count` scores, or all if there are no more. The row has room for a
// whole number of vectors, and its padding is overwritten. `undecided` is working memory.
Moments top_moments(float* scores, Index count, Index top, std::vector<float>& undecided);

}  // namespace sameid
