// A person's offset V y + u from the UBM's means, when recording j adds U x_j to it
// (thesis 3.24-3.37). The entries of u are independent, with variance `prior` times the UBM's.
#pragma once

#include "factors/subspace.hpp"

namespace sameid {

// Person i has the recordings from starts[i] up to starts[i + 1].
struct People {
  Items recordings;
  std::span<const Index> starts;
  Index size() const { return starts.size() - 1; }
  Range recordings_of(Index person) const { return {starts[person], starts[person + 1]}; }
};

struct OffsetModel {
  Subspace sessions;
  const Subspace* identities;        // none for ISV
  std::span<const float> prior;      // (C * D)
  std::span<const float> precision;  // (C * D): 1 / v, by which changes are measured
};

// Algorithm 3, from zero, into `offsets` (people, C * D). With a tolerance of 0 it makes exactly
// `sweeps` plain sweeps. Otherwise sweeps are extrapolated, and a person is done once they change
// the offset by less than that share of it.
void gauss_seidel(Workers& workers, const OffsetModel& model, const People& people, Index sweeps,
                  double tolerance, Matrix<float> offsets);

// The exact solution for ISV, whose prior is 1 / relevance. A person costs (J R)^3 / 3.
void exact_isv(Workers& workers, const Subspace& sessions, double relevance, const People& people,
               Matrix<float> offsets);

}  // namespace sameid
