#include "scoring/sketch.hpp"

#include <cmath>
#include <limits>

#include "base/simd.hpp"

namespace sameid {
namespace {

using Floats = Vec<float>;
using Words = Vec<std::int32_t>;
using Bits = Vec<std::uint32_t>;
constexpr Index kStep = kLanes<float>;
constexpr float kTiny = std::numeric_limits<float>::min();  // more than underflow can lose

// Byte b of word i stands for value b * words + i, so that no lanes need shuffling.
Floats byte_of(Words words, int byte) {
  return __builtin_convertvector(Words(Bits(words) << (24 - 8 * byte)) >> 24, Floats);
}

void sketch_row(const float* row, Index width, std::int32_t* target) {
  const Index words = sketch_words(width) - 2;
  Floats largest = splat(128 * kTiny);
  for (Index d = 0; d < width; d += kStep) {
    const Floats x = load_first(row + d, width - d);
    largest = maximum(largest, maximum(x, -x));
  }
  const float scale = packet::predux_max<Packet<float>>(largest) / 127, inverse = 1 / scale;

  Floats errors{}, squares{};
  for (Index i = 0; i < words; i += kStep) {
    Bits packed{};
    for (int byte = 0; byte < 4; ++byte) {
      const Index first = std::min(byte * words + i, width);
      const Floats y = load_first(row + first, std::min(words - i, width - first)) * inverse;
      constexpr float kRounder = 12582912.f;  // 1.5 * 2^23: adding it leaves q in the low bits
      const Floats rounded = y + kRounder, error = y - (rounded - kRounder);
      packed |= (Bits(rounded) & 0xff) << 8 * byte;
      errors += error * error, squares += y * y;
    }
    std::memcpy(target + i, &packed, std::min(kStep, words - i) * sizeof(*target));
  }
  const float error = std::sqrt(lane_sum(errors)), length = std::sqrt(lane_sum(squares));
  const float slack = error + (width + 16) * 0x1p-23f * (2 * length + error);  // |q| <= their sum
  target[words] = std::bit_cast<std::int32_t>(scale);
  target[words + 1] = std::bit_cast<std::int32_t>(slack);
}

}  // namespace

void make_sketch(Workers& workers, Matrix<const float> vectors, Matrix<std::int32_t> sketch) {
  const Index step = ceil_div(1 << 18, vectors.columns);
  workers.run(ceil_div(vectors.rows, step), [&](Index task) {
    const Range range = block_of(task, step, vectors.rows);
    for (Index i = range.begin; i < range.end; ++i)
      sketch_row(vectors[i], vectors.columns, sketch[i]);
  });
}

Ceilings::Ceilings(Matrix<const std::int32_t> sketch, std::span<const float> probe)
    : sketch_(sketch), words_(sketch.columns - 2), probe_(4 * round_up(words_, kStep)) {
  double squares = 0;
  for (Index d = 0; d < Index(probe.size()); ++d) {
    probe_[d / words_ * round_up(words_, kStep) + d % words_] = probe[d];
    squares += double(probe[d]) * probe[d];
  }
  length_ = std::sqrt(squares) + kTiny;
}

void Ceilings::fill(Range models, float* out) const {
  const Index padded = round_up(words_, kStep);
  constexpr Index kAhead = 2048;
  const float* probe = probe_.data();
  for_each_block(models, kStep, [&](Range group) {
    Square<float> partial;  // a model to a row, whose lanes add up to its bound
    for (Index lane = 0; lane < kStep; ++lane) {
      const auto* row =
          reinterpret_cast<const float*>(sketch_[std::min(group.begin + lane, group.end - 1)]);
      __builtin_prefetch(row + words_ + kAhead, 0, 2);
      Floats sums[4] = {splat(row[words_ + 1] * (length_ / kStep))};
      for (Index i = 0; i < words_; i += kStep) {
        __builtin_prefetch(row + i + kAhead, 0, 2);
        const auto words = Words(load_first(row + i, words_ - i));
#pragma GCC unroll 4
        for (int byte = 0; byte < 4; ++byte)
          sums[byte] =
              multiply_add(byte_of(words, byte), load(probe + byte * padded + i), sums[byte]);
      }
      partial[lane] = (sums[0] + sums[1] + (sums[2] + sums[3])) * row[words_];
    }
    partial.transpose();
    Floats total = splat(kTiny);
    for (Index lane = 0; lane < kStep; ++lane) total += partial[lane];
    store_first(out + group.begin - models.begin, total, group.size());
  });
}

}  // namespace sameid
