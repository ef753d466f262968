// The E- and M-step that U, V and T share (thesis 3.35-3.39, 3.49-3.51):
//
//   L = I + sum_c n_c T_c' T_c / v_c     b = T' f / v     w = L^-1 b     E = L^-1 + w w'
//   A_c = sum n_c E     B_c = sum f_c w'     T_c <- B_c A_c^-1
//
// For a batch, each of L, b, A and B is one matrix product in float; sums over batches are double.
#pragma once

#include "factors/subspace.hpp"

namespace sameid {

struct SecondMoments {
  Matrix<double> weighted;  // A: (C, packed)
  std::span<double> total;  // the sum of E: (packed)
};

// Writes each item's w to `means`, adds to `moments` unless they are empty, and returns the sum
// of (b'w - ln det L) / 2.
double infer_factors(Workers& workers, const Subspace& subspace, const Items& items,
                     Matrix<float> means, const SecondMoments& moments);

// Adds to B, which is stored as (C * R, D).
void add_cross_moments(Workers& workers, const Items& items, Matrix<const float> means,
                       Matrix<double> cross);

// The M-step, in place on the loading (C * D, R). A component without counts keeps its rows.
void update_loading(Workers& workers, Matrix<const double> weighted, Matrix<const double> cross,
                    Matrix<float> loading);

}  // namespace sameid
