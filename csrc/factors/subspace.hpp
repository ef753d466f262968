// A loading matrix (U, V or T) in the layouts that the products want, and those products.
// Everything is in the features' units; the variances are folded in here.
#pragma once

#include "factors/cholesky.hpp"

namespace sameid {

// Statistics of recordings or of people. With `offsets`, the sums count as f - N offset.
struct Items {
  Matrix<const float> counts;   // (items, C)
  Matrix<const float> sums;     // (items, C * D)
  Matrix<const float> offsets;  // (items, C * D), or empty

  Index size() const { return counts.rows; }
  Index width() const { return sums.columns / counts.columns; }
  Items part(Range range) const {
    return {counts.row_range(range), sums.row_range(range),
            offsets ? offsets.row_range(range) : offsets};
  }
  // One item's sums for a range of components.
  void read(Index item, Range components, float* out) const;
};

struct Subspace {
  Index components, width, rank;
  float* memory;  // `size()` values, derived from the loading by `prepare`

  // (C, packed): T_c' T_c / v_c
  Panels<float> products() const {
    return Panels<float>::packed(memory, components, packed_size(rank));
  }
  // (C * D, R): T / v
  Panels<float> projector() const {
    return Panels<float>::packed(memory + Panels<float>::size(components, packed_size(rank)),
                                 components * width, rank);
  }
  // (R, D): T_c'
  Panels<float> expander(Index component) const {
    return Panels<float>::packed(projector().data + Panels<float>::size(components * width, rank) +
                                     component * Panels<float>::size(rank, width),
                                 rank, width);
  }
  Index size() const {
    return Panels<float>::size(components, packed_size(rank)) +
           Panels<float>::size(components * width, rank) +
           components * Panels<float>::size(rank, width);
  }

  // From the loading (C * D, R) and the variances (C * D).
  void prepare(Workers& workers, Matrix<const float> loading,
               std::span<const double> variances) const;

  // out (items, packed) = sum_c n_c T_c' T_c / v_c, which is L less the identity.
  void precisions(Workers& workers, Matrix<const float> counts, Matrix<float> out) const;
  // out (items, R) = T' f / v
  void project(Workers& workers, const Items& items, Matrix<float> out) const;
  // out (items, C * D) = T w
  void expand(Workers& workers, Matrix<const float> factors, Matrix<float> out) const;
  // out (groups, C * D) = sum_j f_j - N_j T w_j, over the items from starts[g] up to starts[g + 1].
  void residuals(Workers& workers, const Items& items, Matrix<const float> factors,
                 std::span<const Index> starts, Matrix<float> out) const;
};

}  // namespace sameid
