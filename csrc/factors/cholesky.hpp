// Symmetric positive systems, factored as U'U with the tiled product.
#pragma once

#include "base/product.hpp"

namespace sameid {

// A symmetric matrix is packed as its upper triangle, row after row.
constexpr Index packed_size(Index order) { return order * (order + 1) / 2; }
// Where entry (row, row) is; the rest of the row follows it.
constexpr Index packed_row(Index row, Index order) { return row * (2 * order - row + 1) / 2; }

// Working memory for [A | right-hand sides | identity], solved in place. Compiled once, for float
// and for double.
template <class T>
class Cholesky {
 public:
  Cholesky(Index order, Index sides, bool with_inverse = false);

  // Row i of A, whose entries from i on are the caller's to fill.
  T* row(Index i) const { return values_[i]; }
  // (order, sides): the right-hand sides, and after `solve` the solutions.
  Matrix<T> sides() const { return values_.column_range({sides_start_, sides_start_ + sides_}); }

  void unpack(const T* packed);
  // Adds shift + relative * A_ii to each A_ii, factors, and applies U'^-1 to the right-hand sides.
  // A is positive semidefinite, so a pivot can fall under what was added only by rounding, and is
  // held there. Returns ln det.
  double factor(T shift, T relative = 0);
  // Applies U^-1 to the right-hand sides, which completes their solution.
  void solve();
  void pack_factor(T* packed) const;
  // Needs with_inverse, and destroys the factor.
  void pack_inverse(T* packed);

  // Replaces x by A^-1 x, given the result of pack_factor.
  static void solve_packed(const T* factor, Index order, T* x);

 private:
  template <int kRows>
  double factor_strip(Index first, Range columns);

  Index order_, sides_, sides_start_, identity_start_;
  bool with_inverse_;
  Buffer<T> memory_, added_;
  Matrix<T> values_;
};

}  // namespace sameid
