// Length normalisation (thesis 3.55).
#pragma once

#include "base/parallel.hpp"

namespace sameid {

// Writes each row scaled to `length`. Returns false if some row is zero or not finite.
template <class T>
bool normalise_lengths(Workers& workers, Matrix<const T> rows, double length, Matrix<T> out);

}  // namespace sameid
