// Frames as the caller holds them, and the blocks in which the kernels take them.
#pragma once

#include <stdexcept>
#include <variant>
#include <vector>

#include "base/product.hpp"
#include "base/simd.hpp"

namespace sameid {

inline constexpr Index kBlockFrames = 64;    // one bit each in a 64-bit mask
inline constexpr Index kChunkFrames = 4096;  // summed in the working precision, then in double

using Recording = std::variant<Matrix<const float>, Matrix<const double>>;

// Recordings of one width, end to end.
class Frames {
 public:
  void append(Recording recording) {
    starts_.push_back(size() + std::visit([](auto& matrix) { return matrix.rows; }, recording));
    recordings_.push_back(recording);
  }
  Index size() const { return starts_.back(); }
  Index recordings() const { return recordings_.size(); }
  Range range_of(Index recording) const { return {starts_[recording], starts_[recording + 1]}; }

  // Calls body(position within the range, pointer to the frame) for each frame.
  template <class Body>
  void for_each(Range range, Body body) const {
    Index at = std::ranges::upper_bound(starts_, range.begin) - starts_.begin() - 1;
    for (Index frame = range.begin; frame < range.end; ++at)
      std::visit(
          [&](const auto& matrix) {
            for (const Index end = std::min(range.end, starts_[at + 1]); frame < end; ++frame)
              body(frame - range.begin, matrix[frame - starts_[at]]);
          },
          recordings_[at]);
  }

 private:
  std::vector<Recording> recordings_;
  std::vector<Index> starts_{0};
};

// The kernels work on x = (frame - centre) / unit, so that expanded squares do not cancel.
// The centre is exact in float and the units are powers of two.
struct Coordinates {
  std::span<const double> centre, unit;
  Index width() const { return centre.size(); }
};

// Thrown for frames that are not finite, or so far out that their squares overflow.
inline void require_finite(double total) {
  if (!std::isfinite(total)) throw std::overflow_error("frames are not finite");
}

// Up to kBlockFrames frames, twice: a frame to a row, [x, 1, padding | x*x, padding], for sums
// over frames; and a frame to a column, [x, 1, x*x], for the product with a model's table.
template <class T>
class FrameBlock {
 public:
  explicit FrameBlock(Coordinates coordinates)
      : width_(coordinates.width()),
        half_(round_up(width_ + 1, kLanes<T>)),
        centre_(coordinates.centre.begin(), coordinates.centre.end()),
        rows_(kBlockFrames * 2 * half_),
        panels_(kBlockFrames * (2 * width_ + 1)) {
    for (double unit : coordinates.unit) inverse_unit_.push_back(1 / unit);
    rows_.zero();
  }

  Index size() const { return size_; }
  Index half() const { return half_; }  // where the squares start in a row
  Matrix<T> rows() const { return rows_.matrix(size_, 2 * half_); }

  // Reads the frames. The squares in the rows are left to the caller.
  void read(const Frames& frames, Range range, bool with_squares) {
    size_ = range.size();
    frames.for_each(range, [&]<class Input>(Index at, const Input* __restrict frame) {
      using Wider = std::common_type_t<Input, T>;
      T* __restrict row = rows()[at];
      const T *centre = centre_.data(), *inverse_unit = inverse_unit_.data();
      if constexpr (std::is_same_v<Input, T>) {
        for (Index d = 0; d < width_; d += kLanes<T>) {
          const Index count = width_ - d;
          __builtin_prefetch(frame + d + 8 * width_);
          store(row + d, (load_first(frame + d, count) - load_first(centre + d, count)) *
                             load_first(inverse_unit + d, count));
        }
      } else {
        for (Index d = 0; d < width_; ++d) row[d] = (Wider(frame[d]) - centre[d]) * inverse_unit[d];
      }
      row[width_] = 1;
    });
    Product<T>::pack_transposed(rows().column_range({0, width_ + 1}), panels());
    if (!with_squares) return;
    for (Index t = 0; t < size_; t += kLanes<T>) {
      T* column = panels().at(0, t);
      for (Index d = 0; d < width_; ++d) {
        const Vec<T> x = load(column + d * kPanelWidth<T>);
        store(column + (width_ + 1 + d) * kPanelWidth<T>, x * x);
      }
    }
  }

  // out (table rows x kBlockFrames) = table * [x, 1] or table * [x, 1, x*x], by the table's width.
  void apply(Matrix<const T> table, T* out, Write write = Write::kAssign) const {
    Panels<T> whole_vectors = panels().depth_range({0, table.columns});
    whole_vectors.columns = round_up(size_, kLanes<T>);
    Product<T>::multiply(table, whole_vectors, {out, table.rows, kBlockFrames}, write);
  }

  // out (kBlockFrames) = k + sum_d p_d (x_d - m_d)^2, for the row [m, k, p].
  void apply_directly(const T* row, T* out) const {
    for (Index t = 0; t < size_; t += kLanes<T>) {
      const T* column = panels().at(0, t);
      Vec<T> sum{};
      for (Index d = 0; d < width_; ++d) {
        const Vec<T> step = load(column + d * kPanelWidth<T>) - row[d];
        sum = multiply_add(step * row[width_ + 1 + d], step, sum);
      }
      store(out + t, sum + row[width_]);
    }
  }

 private:
  Panels<T> panels() const { return Panels<T>::packed(panels_.data(), 2 * width_ + 1, size_); }

  Index width_, half_, size_ = 0;
  std::vector<T> centre_, inverse_unit_;
  Buffer<T> rows_, panels_;
};

}  // namespace sameid
