#include "base/product.hpp"

#include "base/simd.hpp"

namespace sameid {
namespace {

static_assert(kVectorBytes == sizeof(Vec<float>));

constexpr Index kCacheBytes = 512 * 1024;  // of the right factor kept in the level 2 cache
constexpr Index kLineBytes = 64;

// One register tile. `next` is memory that a later tile needs; it is fetched along the way.
// A tile that is wider than a panel goes on in those that lie `panel_stride` apart.
template <class T, int kRows, int kVectors>
[[gnu::noinline]] void multiply_tile(const Left<T>& left, Index first_row, const T* right,
                                     Index right_stride, Index depth, const Matrix<T>& out,
                                     Range columns, Write write, const char* next, Index next_step,
                                     Index panel_stride = 0) {
  const T* rows[kRows];
  Vec<T> sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    rows[i] = left.rows[first_row + i];
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      sums[i][v] = Vec<T>{};
      __builtin_prefetch(out[first_row + i] + columns.begin + v * kLanes<T>);
    }
  }
  const Index step = left.step;
#pragma GCC unroll 2
  for (Index k = 0, at = 0; k < depth; ++k, at += step, right += right_stride, next += next_step) {
    __builtin_prefetch(next, 0, 2);
    Vec<T> across[kVectors];
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v)
      across[v] = load(right + v / kTileVectors * panel_stride + v % kTileVectors * kLanes<T>);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const Vec<T> factor = splat(rows[i][at]);
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) sums[i][v] = multiply_add(factor, across[v], sums[i][v]);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    T* target = out[first_row + i] + columns.begin;
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      const Index count = v + 1 < kVectors ? kLanes<T> : columns.size() - v * kLanes<T>;
      Vec<T> value = sums[i][v];
      if (write != Write::kAssign) {
        const Vec<T> old = load_first(target + v * kLanes<T>, count);
        value = write == Write::kAdd ? old + value : old - value;
      }
      store_first(target + v * kLanes<T>, value, count);
    }
  }
}

// The product with a part of the right factor that fits the cache. `upcoming` is the part that
// follows in memory, if any.
template <class T>
void multiply_cached(const Left<T>& left, Panels<const T> right, const Matrix<T>& out, Write write,
                     const T* upcoming, Index upcoming_stride) {
  const Index panels = ceil_div(right.columns, kPanelWidth<T>);
  const Index strips = ceil_div(out.rows, kTileRows);
  const auto tile = [&](Index strip, Index panel) {
    const Range rows = block_of(strip, kTileRows, out.rows);
    const Range columns = block_of(panel, kPanelWidth<T>, right.columns);
    const T* source = right.at(0, columns.begin);
    // The last strips fetch the upcoming panels, a line a step; the others the next rows.
    const Index lines = kPanelWidth<T> * sizeof(T) / kLineBytes + (kVectorBytes < 32);
    const char* next = reinterpret_cast<const char*>(source);
    Index next_step = 0;
    if (strips == 1 && right.row_stride == kPanelWidth<T>) {  // nothing is reused: just stream
      next += 8192, next_step = kPanelWidth<T> * sizeof(T);
    } else if (upcoming && strip >= strips - lines) {
      next = reinterpret_cast<const char*>(upcoming + panel * upcoming_stride) +
             (strips - 1 - strip) * right.depth * kLineBytes;
      next_step = kLineBytes;
    } else if (left.step == 1 && panel < kTileRows && rows.end + panel < out.rows) {
      next = reinterpret_cast<const char*>(left.rows[rows.end + panel]);
      next_step = sizeof(T);
    }
    with_constant<kTileRows>(rows.size(), [&](auto row_count) {
      with_constant<kTileVectors>(ceil_div(columns.size(), kLanes<T>), [&](auto vector_count) {
        multiply_tile<T, row_count, vector_count>(left, rows.begin, source, right.row_stride,
                                                  right.depth, out, columns, write, next,
                                                  next_step);
      });
    });
  };
  for (Index strip = 0; strip < strips; ++strip)
    for (Index panel = 0; panel < panels; ++panel) tile(strip, panel);
}

}  // namespace

template <class T>
void Product<T>::multiply(Left<T> left, Panels<const T> right, Matrix<T> out, Write write) {
  const Index depth = std::clamp<Index>(right.depth, 1, kDepthBlock);
  const Index width =
      std::max<Index>(1, kCacheBytes / 2 / (depth * sizeof(T) * kPanelWidth<T>)) * kPanelWidth<T>;
  const bool packed = right.row_stride == kPanelWidth<T>;
  for (Index k = 0; k == 0 || k < right.depth; k += depth) {
    const Range shared{k, std::min(right.depth, k + depth)};
    Left<T> part = left;
    part.rows.data += k * left.step;
    const Write how = k > 0 && write == Write::kAssign ? Write::kAdd : write;
    Index begin = 0;
    // One row waits on memory alone, which serves several streams at once faster than one.
    constexpr Index kStreams = 4, kSpan = kStreams * kPanelWidth<T>;
    for (; packed && out.rows == 1 && begin + kSpan <= right.columns; begin += kSpan) {
      const T* source = right.at(k, begin);
      multiply_tile<T, 1, kStreams * kTileVectors>(
          part, 0, source, right.row_stride, shared.size(), out, {begin, begin + kSpan}, how,
          reinterpret_cast<const char*>(source), 0, right.panel_stride);
    }
    for (; begin < right.columns; begin += width) {
      const Range columns{begin, std::min(right.columns, begin + width)};
      const T* upcoming = nullptr;
      if (packed && columns.end < right.columns)
        upcoming = right.at(k, columns.end);
      else if (packed && shared.end < right.depth)
        upcoming = right.at(shared.end, 0);
      multiply_cached<T>(part, right.depth_range(shared).column_range(columns),
                         out.column_range(columns), how, upcoming, right.panel_stride);
    }
  }
}

template <class T>
void Product<T>::multiply(Workers& workers, Matrix<const T> left, Panels<const T> right,
                          Matrix<T> out) {
  // Tasks of a few hundred million operations; where the cuts fall changes no entry.
  constexpr Index kOperations = Index{1} << 28;
  const Index depth = std::max<Index>(right.depth, 1);
  const Index height = round_up(
      ceil_div(std::max<Index>(left.rows, 1), round_up(ceil_div(std::max<Index>(left.rows, 1), 384),
                                                       left.rows > 96 ? workers.threads() : 1)),
      kTileRows);
  const Index width = round_up(
      std::max<Index>(kOperations / 16 / (depth * ceil_div(height, 16)), 512), kPanelWidth<T>);
  const Index across = ceil_div(right.columns, width);
  const auto task = [&](Index number) {
    const Range rows = block_of(number / across, height, left.rows);
    const Range columns = block_of(number % across, width, right.columns);
    multiply(left.row_range(rows), right.column_range(columns),
             out.row_range(rows).column_range(columns));
  };
  workers.run(ceil_div(left.rows, height) * across, task);
}

template <class T>
void Product<T>::pack(Matrix<const T> source, Panels<T> target) {
  for (Index k = 0; k < source.rows; ++k)
    for (Index j = 0; j < source.columns; j += kLanes<T>)
      store(target.at(k, j), load_first(source[k] + j, source.columns - j));
}

namespace {

// Hands sink(k, j, vector) the entries (j, k), (j + 1, k), ... of the source, padded with zeros.
template <class T, class Sink>
void for_each_transposed(Matrix<const T> source, Sink sink) {
  constexpr Index kSide = kLanes<T>;
  for (Index j = 0; j < source.rows; j += kSide) {
    const T* rows[kSide];
    for (Index i = 0; i < kSide; ++i) rows[i] = j + i < source.rows ? source[j + i] : nullptr;
    Index k = 0;
    if (j + kSide <= source.rows) {
      // Whole squares. Short rows are fetched one after the other, as they lie in memory.
      const T* ahead = source.columns <= kDepthBlock && source.stride == source.columns
                           ? rows[0] + 2 * kSide * source.stride
                           : nullptr;
      for (; k + kSide <= source.columns; k += kSide) {
        Square<T> square;
#pragma GCC unroll 16
        for (Index i = 0; i < kSide; ++i) {
          __builtin_prefetch(ahead ? ahead + (k + i) * kSide : rows[i] + k + 8 * kSide, 0, 2);
          square[i] = load(rows[i] + k);
        }
        square.transpose();
#pragma GCC unroll 16
        for (Index i = 0; i < kSide; ++i) sink(k + i, j, square[i]);
      }
    }
    for (; k < source.columns; k += kSide) {
      Square<T> square;
#pragma GCC unroll 16
      for (Index i = 0; i < kSide; ++i)
        square[i] = rows[i] ? load_first(rows[i] + k, source.columns - k) : Vec<T>{};
      square.transpose();
#pragma GCC unroll 16
      for (Index i = 0; i < kSide; ++i)
        if (k + i < source.columns) sink(k + i, j, square[i]);
    }
  }
}

}  // namespace

template <class T>
void Product<T>::pack_transposed(Matrix<const T> source, Panels<T> target) {
  for_each_transposed(source,
                      [=](Index k, Index j, Vec<T> value) { store(target.at(k, j), value); });
}

template <class T>
void Product<T>::transpose(Matrix<const T> source, Matrix<T> target) {
  for_each_transposed(source, [=](Index k, Index j, Vec<T> value) {
    store_first(target[k] + j, value, source.rows - j);
  });
}

template <class T>
void Product<T>::transpose(Workers& workers, Matrix<const T> source, Matrix<T> target) {
  const Index step = round_up(ceil_div(1 << 20, std::max<Index>(source.rows, 1)), kDepthBlock);
  workers.run(ceil_div(source.columns, step), [&](Index task) {
    for_each_block(block_of(task, step, source.columns), kDepthBlock, [&](Range part) {
      transpose(source.column_range(part), target.row_range(part));  // these rows stay cached
    });
  });
}

template struct Product<float>;
template struct Product<double>;

}  // namespace sameid
