// Maps of rows, beside the plain product.
#pragma once

#include "base/product.hpp"

namespace sameid {

// out = (rows - mean) * projection + offset.
// `projection` and `offset` may be empty. Returns whether all results are finite.
template <class T>
bool apply_affine(Workers& workers, Matrix<const T> rows, std::span<const T> mean,
                  Panels<const T> projection, std::span<const T> offset, Matrix<T> out);

// Replaces each value by exp(min(value, 0)), with a floor that keeps denormals out.
void exponentiate(std::span<float> values);

}  // namespace sameid
