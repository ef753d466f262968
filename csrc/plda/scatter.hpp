// The sufficient statistics of labelled vectors, in double and in one pass.
#pragma once

#include "base/product.hpp"

namespace sameid {

struct ScatterSums {
  Matrix<double> products;    // (D, D): += sum w x x'
  Matrix<double> class_sums;  // (classes, D): += sum w x
};

// With x = row - pivot. `weights` may be empty, for ones.
template <class T>
void add_scatter(Workers& workers, Matrix<const T> rows, std::span<const double> pivot,
                 std::span<const Index> classes, std::span<const double> weights,
                 const ScatterSums& out);

}  // namespace sameid
