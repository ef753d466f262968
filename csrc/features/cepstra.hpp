// The per-frame loops of the speech front end (thesis 6.1.3).
#pragma once

#include "base/parallel.hpp"
#include "base/view.hpp"

namespace sameid {

struct FilterBank {
  std::span<const float> window;
  Index step;                   // samples from one frame to the next
  Matrix<const float> filters;  // (filters, FFT size / 2 + 1); the size is a power of two from 4
  float preemphasis;
  float floor;  // added to each energy before its logarithm
};

// For each whole frame of the pre-emphasised signal: the natural logarithm of each filter's
// energy, then that of the frame's energy before the window. `out` is (frames, filters + 1).
void log_energies(Workers& workers, std::span<const float> signal, const FilterBank& bank,
                  Matrix<float> out);

// Fills the columns of `frames` after the first `width` with as many orders of derivatives as
// fit, each a regression over two frames on either side; the first and last frames repeat.
void fill_derivatives(Matrix<float> frames, Index width);

// The energy above which the louder of two Gaussians fitted to `energies` is the likelier.
double two_gaussian_threshold(std::span<const float> energies);

}  // namespace sameid
