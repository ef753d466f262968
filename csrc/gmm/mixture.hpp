// Likelihoods and statistics of a diagonal GMM (thesis 3.1-3.5, 3.20).
//
// Components more than 16 nats below a frame's best are dropped and the rest renormalised. The
// mass lost is at most (C - 1) e^-16, and far less than float rounding in practice.
#pragma once

#include "gmm/frames.hpp"

namespace sameid {

template <class T>
struct Mixture {
  Coordinates coordinates;
  Matrix<const T> table;  // (C, 2D + 1): l_c = [m/v, k, -1/(2v)] . [x, 1, x*x]
  Matrix<const T> means;  // (C, D), in the coordinates
  // Components too narrow, this far from the origin, for expanded squares. Their rows of the table
  // are [m, k, -1/(2v)], and they are scored and summed about their own means.
  std::span<const Index> narrow;
};

// Posterior-weighted sums about the components' means, in the frames' units. One row for each
// recording: counts (C), sums and squares (C * D). `squares` may be empty.
template <class T>
struct MixtureSums {
  Matrix<T> counts, sums, squares;
};

// Compiled once, for float and for double.
template <class T>
struct MixtureKernels {
  // ln p(frame) for each frame.
  static void log_likelihoods(Workers& workers, const Frames& frames, const Mixture<T>& mixture,
                              std::span<double> out);
  // The sums over all frames, as one row. Returns their total log-likelihood.
  static double total_statistics(Workers& workers, const Frames& frames, const Mixture<T>& mixture,
                                 const MixtureSums<double>& out);
  // The sums of each recording.
  static void statistics(Workers& workers, const Frames& frames, const Mixture<T>& mixture,
                         const MixtureSums<float>& out);
  // The mean over a recording's frames of ln p(frame | model) - ln p(frame | mixture), into
  // `out` (models, recordings). A row of `changes` is a model's table less the mixture's: the
  // first D + 1 columns of it, if the variances are the same, or all 2D + 1. With a
  // `world_weight`, each frame counts in one component alone, the best for that mean of the two
  // sides (synchronous alignment; Idiap 2003, 2.2).
  static void log_ratios(Workers& workers, const Frames& frames, const Mixture<T>& mixture,
                         Matrix<const T> changes, std::optional<double> world_weight,
                         Matrix<float> out);
};

}  // namespace sameid
