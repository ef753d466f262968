// The tiled matrix product, on which all other kernels stand.
//
// Each entry is one chain of multiply-adds in the order of the shared index, whatever the shape
// around it. That is why no result depends on its batch or on the number of threads.
#pragma once

#include "base/parallel.hpp"
#include "base/view.hpp"

namespace sameid {

// A tile of kTileRows x kTileVectors accumulators fills the register file.
#if defined(__AVX512F__)
inline constexpr Index kVectorBytes = 64, kTileVectors = 4;
#elif defined(__AVX2__)
inline constexpr Index kVectorBytes = 32, kTileVectors = 2;
#elif defined(__aarch64__)
inline constexpr Index kVectorBytes = 16, kTileVectors = 4;
#else
inline constexpr Index kVectorBytes = 16, kTileVectors = 2;
#endif
inline constexpr Index kTileRows = 6;

template <class T>
inline constexpr Index kPanelWidth = kTileVectors * kVectorBytes / sizeof(T);

// Longer sums are added up in pieces of this depth, for the cache and for accuracy.
inline constexpr Index kDepthBlock = 512;

// The left factor: entry (i, k) is rows[i][k * step].
template <class T>
struct Left {
  Matrix<const T> rows;
  Index step = 1;

  Left(Matrix<const T> matrix, Index step = 1) : rows(matrix), step(step) {}
  Left(Matrix<T> matrix) : rows(matrix) {}
  static Left transpose_of(Matrix<const T> matrix) {
    return {{matrix.data, matrix.columns, matrix.rows, 1}, matrix.stride};
  }
};

// The right factor (depth x columns), as panels of kPanelWidth columns. Its rows must be readable
// up to a whole number of vectors.
template <class T>
struct Panels {
  T* data = nullptr;
  Index depth = 0, columns = 0, row_stride = 0, panel_stride = 0;

  // Packed: each panel is contiguous.
  static Index size(Index depth, Index columns) {
    return depth * round_up(columns, kPanelWidth<T>);
  }
  static Panels packed(T* data, Index depth, Index columns) {
    return {data, depth, columns, kPanelWidth<T>, depth * kPanelWidth<T>};
  }
  // An ordinary matrix with padded rows, used where it lies.
  static Panels in_place(Matrix<T> matrix) {
    return {matrix.data, matrix.rows, matrix.columns, matrix.stride, kPanelWidth<T>};
  }
  operator Panels<const T>() const { return {data, depth, columns, row_stride, panel_stride}; }

  T* at(Index row, Index column) const {
    return data + column / kPanelWidth<T> * panel_stride + row * row_stride +
           column % kPanelWidth<T>;
  }
  Panels depth_range(Range range) const {
    return {at(range.begin, 0), range.size(), columns, row_stride, panel_stride};
  }
  // The range starts where a panel does.
  Panels column_range(Range range) const {
    return {at(0, range.begin), depth, range.size(), row_stride, panel_stride};
  }
};

enum class Write { kAssign, kAdd, kSubtract };

// Compiled once, for float and for double.
template <class T>
struct Product {
  // Copies a (depth x columns) matrix into panels, padding with zeros.
  static void pack(Matrix<const T> source, Panels<T> target);
  // The same from its (columns x depth) transpose.
  static void pack_transposed(Matrix<const T> source, Panels<T> target);
  // out = left * right, or += or -=, on this thread.
  static void multiply(Left<T> left, Panels<const T> right, Matrix<T> out,
                       Write write = Write::kAssign);
  // out = left * right, on all threads.
  static void multiply(Workers& workers, Matrix<const T> left, Panels<const T> right,
                       Matrix<T> out);
  // target = source', for matrices of any size.
  static void transpose(Matrix<const T> source, Matrix<T> target);
  static void transpose(Workers& workers, Matrix<const T> source, Matrix<T> target);
};

}  // namespace sameid
