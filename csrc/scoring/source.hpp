// Where scores come from: one tile of the models x probes matrix at a time.
#pragma once

#include <functional>

#include "base/parallel.hpp"
#include "base/product.hpp"

namespace sameid {

// What is applied to the product p of model i and probe j, while its tile is in the cache:
//
//   s     = p * scale_j + offset_i + offset_(kind of i, j)
//   score = (s * gain_i + shift_i) * weight_j + (s * gain_j + shift_j)
//
// The first line completes a scorer's own score, the second is any cohort normalisation.
// A line is left out when its matrices are empty. No scale, gain or weight is negative, so a score
// never falls as p rises, rounding included.
struct Terms {
  Matrix<const float> model_offsets;  // (models, 2): offset, kind
  Matrix<const float> probe_offsets;  // (1 + kinds, probes): scale, then an offset for each kind
  Matrix<const float> model_norm;     // (models, 2): gain, shift
  Matrix<const float> probe_norm;     // (3, probes): weight, gain, shift

  explicit operator bool() const { return probe_offsets || probe_norm; }
};

// Fills `tile` with the products of a scorer that is not bilinear.
using TileFunction = std::function<void(Range models, Range probes, Matrix<float> tile)>;

class Source {
 public:
  struct Shape {
    Index models, probes;
  };

  // Products are dot products of rows.
  Source(Matrix<const float> models, Matrix<const float> probes, Terms terms);
  Source(Shape size, TileFunction function, Terms terms);

  Shape size() const { return size_; }

  // Whether all its products take less time than starting a thread.
  bool is_slight() const {
    return !function_ && size_.models * size_.probes * probes_.columns < 1 << 20;
  }

  // Call once before `fill`.
  void prepare(Workers& workers);
  // The tiles in which it works best.
  Shape tile_shape() const;
  // A thread's working memory, for tiles of up to `most` probes.
  Buffer<float> make_scratch(Index most) const;
  // Writes finished scores. A range of probes starts at a multiple of kPanelWidth.
  void fill(Workers& workers, Range models, Range probes, Matrix<float> tile,
            const Buffer<float>& scratch) const;

  // The scores of listed pairs, for a bilinear scorer; the same bits as `fill` gives.
  void score_pairs(Workers& workers, std::span<const Index> models, std::span<const Index> probes,
                   std::span<float> out) const;

 private:
  struct Pair {
    std::uint32_t model, probe, place;
  };

  void score_listed(Workers& workers, std::span<const Pair> pairs, float* out) const;
  bool few_probes() const;
  void multiply(Workers& workers, Range models, Range probes, Matrix<float> tile,
                float* scratch) const;
  template <int kProbes>
  void multiply_few(Range models, Matrix<float> tile) const;

  Shape size_;
  Matrix<const float> models_, probes_;
  TileFunction function_;
  Terms terms_;
  Buffer<float> packed_probes_;  // all of them, if that is little memory
};

}  // namespace sameid
