// k-means: the seeding and the assignment step.
#pragma once

#include "gmm/frames.hpp"

namespace sameid {

// What one pass adds to. Sums are about each cluster's own centre, in the frames' units.
struct ClusterSums {
  std::span<double> counts;         // (C)
  Matrix<double> sums, squares;     // (C, D)
  std::span<double> farthest;       // (C) the largest squared distance in each cluster
  std::span<Index> farthest_frame;  // (C) and whose it is
  std::span<Index> labels;          // (frames), or empty
};

// Gives each frame to its nearest centre, the first one on a tie. `table` is (C, D + 1), with
// rows [m, -|m|^2 / 2] in the coordinates, whose units must all be equal.
template <class T>
void assign_clusters(Workers& workers, const Frames& frames, Coordinates coordinates,
                     Matrix<const T> table, const ClusterSums& out);

inline constexpr Index kSeedCandidates = 6;

// Greedy k-means++. Each centre is the best of kSeedCandidates frames drawn in proportion to
// their squared distance from the centres so far; `uniform` is (C, kSeedCandidates), in [0, 1).
// Writes the chosen rows and returns their number: less than C when no other frame is left.
Index seed_clusters(Workers& workers, Matrix<const float> frames, Matrix<const double> uniform,
                    std::span<Index> chosen);

}  // namespace sameid
