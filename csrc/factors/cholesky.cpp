#include "factors/cholesky.hpp"

#include <cmath>

#include "base/simd.hpp"

namespace sameid {
namespace {

template <class T>
constexpr Index round_down(Index column) {
  return column / kLanes<T> * kLanes<T>;
}

// An odd number of cache lines, so that a column does not crowd into a few cache sets.
template <class T>
constexpr Index padded_stride(Index columns) {
  constexpr Index kLine = 64 / sizeof(T);
  return (ceil_div(columns, kLine) | 1) * kLine;
}

}  // namespace

template <class T>
Cholesky<T>::Cholesky(Index order, Index sides, bool with_inverse)
    : order_(order),
      sides_(sides),
      sides_start_(sides == 1 ? order : round_up(order, kLanes<T>)),
      identity_start_(round_up(sides_start_ + sides, kLanes<T>)),
      with_inverse_(with_inverse),
      memory_(order * padded_stride<T>(identity_start_ + with_inverse * order)),
      added_(order),
      values_(memory_.matrix(order, memory_.size() / order)) {
  memory_.zero();
}

template <class T>
void Cholesky<T>::unpack(const T* packed) {
  for (Index i = 0; i < order_; ++i)
    std::copy_n(packed + packed_row(i, order_), order_ - i, row(i) + i);
}

template <class T>
void Cholesky<T>::pack_factor(T* packed) const {
  for (Index i = 0; i < order_; ++i)
    std::copy_n(row(i) + i, order_ - i, packed + packed_row(i, order_));
}

template <class T>
double Cholesky<T>::factor(T shift, T relative) {
  for (Index i = 0; i < order_; ++i) {
    row(i)[i] += added_[i] = shift + relative * row(i)[i];
    if (!with_inverse_) continue;
    std::fill_n(row(i) + identity_start_, i, T{0});
    row(i)[identity_start_ + i] = 1;
  }
  // Left-looking: a strip of rows less the product of all rows above it, then its own triangle.
  double log_determinant = 0;
  for_each_block({0, order_}, kTileRows, [&](Range strip) {
    const Range columns{round_down<T>(strip.begin),
                        identity_start_ + (with_inverse_ ? round_up(strip.end, kLanes<T>) : 0)};
    const Matrix<const T> above = values_.row_range({0, strip.begin});
    if (strip.begin > 0)
      Product<T>::multiply(Left<T>::transpose_of(above.column_range(strip)),
                           Panels<const T>::in_place(above.column_range(columns)),
                           values_.row_range(strip).column_range(columns), Write::kSubtract);
    with_constant<kTileRows>(strip.size(), [&](auto rows) {
      log_determinant += this->template factor_strip<rows>(strip.begin, columns);
    });
  });
  return log_determinant;
}

template <class T>
template <int kRows>
double Cholesky<T>::factor_strip(Index first, Range columns) {
  T corner[kRows][kRows], inverse[kRows], *rows[kRows];
  double determinant = 1;
  for (int i = 0; i < kRows; ++i) {
    rows[i] = row(first + i);
    for (int j = i; j < kRows; ++j) {
      T value = rows[i][first + j];
      for (int k = 0; k < i; ++k) value -= corner[k][i] * corner[k][j];
      if (j == i) {
        value = std::max(value, added_[first + i]);
        determinant *= value;
        inverse[i] = 1 / std::sqrt(value);
      }
      corner[i][j] = value * inverse[i];
    }
  }
  for (Index j = columns.begin; j < columns.end; j += kLanes<T>) {
    Vec<T> done[kRows];
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      Vec<T> value = load(rows[i] + j);
#pragma GCC unroll 8
      for (int k = 0; k < i; ++k) value = multiply_add(splat(-corner[k][i]), done[k], value);
      store(rows[i] + j, done[i] = value * inverse[i]);
    }
  }
  for (int i = 0; i < kRows; ++i) {  // whole vectors reach left of the diagonal
    std::fill(rows[i] + columns.begin, rows[i] + first + i, T{0});
    for (int j = i; j < kRows; ++j) rows[i][first + j] = corner[i][j];
  }
  return std::log(determinant);
}

template <class T>
void Cholesky<T>::solve() {
  const Matrix<T> x = sides();
  if (sides_ == 1) {
    T* solution = added_.data();
    for (Index i = order_ - 1; i >= 0; --i)
      x[i][0] = solution[i] =
          (x[i][0] - dot(row(i) + i + 1, solution + i + 1, order_ - i - 1)) / row(i)[i];
    return;
  }
  for (Index end = order_; end > 0; end -= kTileRows) {
    const Range strip{std::max<Index>(end - kTileRows, 0), end}, below{end, order_};
    if (below.size())
      Product<T>::multiply(values_.row_range(strip).column_range(below),
                           Panels<T>::in_place(x.row_range(below)), x.row_range(strip),
                           Write::kSubtract);
    for (Index i = strip.end - 1; i >= strip.begin; --i) {
      for (Index k = i + 1; k < strip.end; ++k) add_scaled(x[i], -row(i)[k], x[k], sides_);
      const T inverse = 1 / row(i)[i];
      for (T& value : std::span(x[i], sides_)) value *= inverse;
    }
  }
}

template <class T>
void Cholesky<T>::pack_inverse(T* packed) {
  // The identity has become Y = U'^-1, which is lower triangular, and A^-1 = Y'Y.
  const Matrix<const T> y = values_.column_range({identity_start_, identity_start_ + order_});
  for_each_block({0, order_}, kPanelWidth<T>, [&](Range columns) {
    const Matrix<const T> below = y.row_range({columns.begin, order_});
    Product<T>::multiply(Left<T>::transpose_of(below.column_range({0, columns.end})),
                         Panels<const T>::in_place(below.column_range(columns)),
                         values_.row_range({0, columns.end}).column_range(columns));
  });
  pack_factor(packed);
}

template <class T>
void Cholesky<T>::solve_packed(const T* factor, Index order, T* x) {
  for (Index i = 0; i < order; ++i) {
    const T* row = factor + packed_row(i, order);
    x[i] /= row[0];
    add_scaled(x + i + 1, -x[i], row + 1, order - i - 1);
  }
  for (Index i = order - 1; i >= 0; --i) {
    const T* row = factor + packed_row(i, order);
    x[i] = (x[i] - dot(row + 1, x + i + 1, order - i - 1)) / row[0];
  }
}

template class Cholesky<float>;
template class Cholesky<double>;

}  // namespace sameid
