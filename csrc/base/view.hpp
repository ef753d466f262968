// Views of arrays that the caller owns, and aligned scratch memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace sameid {

using Index = std::int64_t;

constexpr Index ceil_div(Index size, Index step) { return (size + step - 1) / step; }
constexpr Index round_up(Index size, Index step) { return ceil_div(size, step) * step; }

// A half-open range of positions.
struct Range {
  Index begin = 0, end = 0;
  Index size() const { return end - begin; }
};

// Block `number` when `total` positions are cut into blocks of `step`.
inline Range block_of(Index number, Index step, Index total) {
  return {number * step, std::min(total, (number + 1) * step)};
}

// Calls body(range) for consecutive parts of `whole`.
template <class Body>
void for_each_block(Range whole, Index step, Body body) {
  for (Index begin = whole.begin; begin < whole.end; begin += step)
    body(Range{begin, std::min(whole.end, begin + step)});
}

// A matrix with contiguous rows. With `picks`, row i is stored row picks[i].
template <class T>
struct Matrix {
  T* data = nullptr;
  Index rows = 0, columns = 0, stride = 0;
  const Index* picks = nullptr;

  Matrix() = default;
  Matrix(T* data, Index rows, Index columns) : Matrix(data, rows, columns, columns) {}
  Matrix(T* data, Index rows, Index columns, Index stride, const Index* picks = nullptr)
      : data(data), rows(rows), columns(columns), stride(stride), picks(picks) {}
  operator Matrix<const T>() const { return {data, rows, columns, stride, picks}; }

  T* operator[](Index row) const { return data + (picks ? picks[row] : row) * stride; }
  explicit operator bool() const { return data != nullptr; }

  Matrix row_range(Range range) const {
    if (picks) return {data, range.size(), columns, stride, picks + range.begin};
    return {data + range.begin * stride, range.size(), columns, stride};
  }
  Matrix column_range(Range range) const {
    return {data + range.begin, rows, range.size(), stride, picks};
  }
};

// Scratch memory on a cache line's boundary. It starts uninitialised.
template <class T>
class Buffer {
 public:
  explicit Buffer(Index size = 0)
      : data_(static_cast<T*>(::operator new(size * sizeof(T), kAlignment))), size_(size) {
#if defined(__linux__)  // as NumPy does: faulting in small pages can cost more than the arithmetic
    const auto address = reinterpret_cast<std::uintptr_t>(data());
    if (size * sizeof(T) >= 4 << 20)
      madvise(reinterpret_cast<void*>(address & ~0xfff), size * sizeof(T), MADV_HUGEPAGE);
#endif
  }

  T* data() const { return data_.get(); }
  T& operator[](Index position) const { return data_.get()[position]; }
  Index size() const { return size_; }
  void zero() const { std::fill_n(data(), size_, T{}); }
  Matrix<T> matrix(Index rows, Index columns) const { return {data(), rows, columns}; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Release {
    void operator()(T* data) const { ::operator delete(data, kAlignment); }
  };
  std::unique_ptr<T, Release> data_;
  Index size_;
};

}  // namespace sameid
