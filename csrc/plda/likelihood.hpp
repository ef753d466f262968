// PLDA's likelihood and E-step, diagonalised (thesis 4.44-4.59).
//
// With F'QF = diag(psi) and a = F'Q x, a set of n samples whose a sum to s enters only through
//   phi(n, s) = sum_k (s_k^2 / (1 + n psi_k) - ln(1 + n psi_k)) / 2.
#pragma once

#include "base/product.hpp"

namespace sameid {

// phi of each row of `sums`, into `out`.
void set_evidence(Workers& workers, std::span<const double> psi, std::span<const double> sizes,
                  Matrix<const double> sums, std::span<double> out);

// A row stands for `multiplicity` classes of one size: a class's own sum of centred samples, or
// one of the rows whose outer products add up to those of many classes.
struct ClassRows {
  Matrix<const double> sums;  // (rows, D)
  std::span<const double> sizes, multiplicity;
};

struct IdentityMoments {
  Matrix<double> cross;     // Rxh' (r, D): sum h f'
  Matrix<double> weighted;  // Rhh (r, r): sum J E[h h']
  Matrix<double> plain;     // (r, r): sum E[h h']
  Matrix<double> first;     // (2, r): sum h, and sum J h
};

// The posterior moments of the identity factors h, added to `out`; `projector` is Q F, (D, r).
// Returns the sum of phi over the classes.
double expect_identities(Workers& workers, const ClassRows& classes, Panels<const double> projector,
                         std::span<const double> psi, const IdentityMoments& out);

// phi(n + m, s + t) - phi(n, s) - phi(m, t) for real-valued n and m, as heavy-tailed PLDA has.
// A row of either side is [s, n, phi(n, s)]; `out` is (models, probes).
void score_weighted(Workers& workers, std::span<const float> psi, Matrix<const float> models,
                    Matrix<const float> probes, Matrix<float> out);

}  // namespace sameid
