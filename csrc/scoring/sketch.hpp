// A copy of model vectors in a quarter of the bytes, which bounds their products from above.
//
// A row x of D values is kept as a scale s, bytes q = round(x / s), and a slack
//
//   e = |x / s - q| + g (|x / s| + |q|),    g = (D + 16) 2^-23.
//
// By Cauchy-Schwarz, <x, p> <= s (<q, p> + |x / s - q| |p|). A sum of D products in float, in any
// order, is off by under D 2^-24 |a| |b|, so g covers the rounding of the exact kernel and of
// this one. Hence s (<q, p> + e |p|) is never below the product that `Source` computes.
#pragma once

#include "base/parallel.hpp"

namespace sameid {

// A row of a sketch has four bytes to a word, then the scale and the slack.
constexpr Index sketch_words(Index width) { return ceil_div(width, 4) + 2; }

void make_sketch(Workers& workers, Matrix<const float> vectors, Matrix<std::int32_t> sketch);

// The bounds of one probe's products.
class Ceilings {
 public:
  Ceilings(Matrix<const std::int32_t> sketch, std::span<const float> probe);
  void fill(Range models, float* out) const;

 private:
  Matrix<const std::int32_t> sketch_;
  Index words_;
  std::vector<float> probe_;  // a padded row for each byte of a word
  float length_;
};

}  // namespace sameid
