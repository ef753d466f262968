#include "scoring/source.hpp"

#include <stdexcept>

#include "base/simd.hpp"

namespace sameid {
namespace {

using Floats = Vec<float>;
using Multiplier = Product<float>;
constexpr Index kStep = kLanes<float>, kPanel = kPanelWidth<float>;
constexpr Index kMostPackedValues = 4 << 20;

void require_finite(Matrix<const float> scores) {
  const bool flat = scores.stride == scores.columns;
  const Index rows = flat ? 1 : scores.rows;
  const Index columns = flat ? scores.rows * scores.columns : scores.columns;
  Mask<float> failed{};
  for (Index i = 0; i < rows; ++i)
    for (Index j = 0; j < columns; j += kStep)  // x * 0 is NaN unless x is finite
      failed |= Mask<float>(load_first(scores[i] + j, columns - j) * 0.f) << 1;
  for (Index lane = 0; lane < kStep; ++lane)
    if (failed[lane]) throw std::overflow_error("scores are not finite");
}

}  // namespace

void Terms::apply(Index model, Range probes, float* __restrict values) const {
  const Index count = probes.size();
  if (probe_offsets) {
    const float offset = model_offsets[model][0];
    const Index kind = std::clamp<Index>(model_offsets[model][1], 0, probe_offsets.rows - 2);
    const float* scales = probe_offsets[0] + probes.begin;
    const float* offsets = probe_offsets[1 + kind] + probes.begin;
    for (Index j = 0; j < count; ++j) values[j] = values[j] * scales[j] + offset + offsets[j];
  }
  if (probe_norm) {
    const float gain = model_norm[model][0], shift = model_norm[model][1];
    const Matrix<const float> norm = probe_norm.column_range(probes);
    const float *weights = norm[0], *gains = norm[1], *shifts = norm[2];
    for (Index j = 0; j < count; ++j)
      values[j] = (values[j] * gain + shift) * weights[j] + (values[j] * gains[j] + shifts[j]);
  }
}

Source::Source(Matrix<const float> models, Matrix<const float> probes, Terms terms)
    : size_{models.rows, probes.rows}, models_(models), probes_(probes), terms_(terms) {}

Source::Source(Shape size, TileFunction function, Terms terms)
    : size_(size), function_(std::move(function)), terms_(terms) {}

// With few probes, lanes would idle: the models take the lanes instead.
bool Source::few_probes() const { return !function_ && size_.probes <= kStep / 2; }

void Source::prepare(Workers& workers) {
  const Index values = Panels<float>::size(probes_.columns, size_.probes);
  if (function_ || few_probes() || values > kMostPackedValues) return;
  packed_probes_ = Buffer<float>(values);
  const auto panels = Panels<float>::packed(packed_probes_.data(), probes_.columns, size_.probes);
  const Index step = round_up(ceil_div(1 << 20, probes_.columns), kPanel);
  workers.run(ceil_div(size_.probes, step), [&](Index task) {
    const Range range = block_of(task, step, size_.probes);
    Multiplier::pack_transposed(probes_.row_range(range), panels.column_range(range));
  });
}

Source::Shape Source::tile_shape() const {
  if (function_) return {std::max<Index>(32, 4096 / std::max<Index>(size_.probes, 1)), kPanel};
  if (few_probes()) return {probes_.columns > kDepthBlock ? kPanel : 4096, size_.probes};
  // Tall tiles pay for packing the probes, or for fetching long ones; others stay in the cache.
  if (probes_.columns > kDepthBlock) return {1008, 256};
  const Index probes = round_up(std::clamp<Index>(65536 / probes_.columns, 128, 512), kPanel);
  return {packed_probes_.size() ? 48 : 384, probes};
}

Buffer<float> Source::make_scratch(Index most) const {
  return Buffer<float>(Panels<float>::size(kDepthBlock + kStep, most));
}

void Source::multiply(Workers& workers, Range models, Range probes, Matrix<float> tile,
                      float* scratch) const {
  for_each_block({0, probes_.columns}, kDepthBlock, [&](Range depth) {
    if (depth.begin > 0) workers.check();
    auto panels = Panels<float>::packed(scratch, depth.size(), probes.size());
    if (packed_probes_.size())
      panels = Panels<float>::packed(packed_probes_.data(), probes_.columns, size_.probes)
                   .column_range(probes)
                   .depth_range(depth);
    else
      Multiplier::pack_transposed(probes_.row_range(probes).column_range(depth), panels);
    Multiplier::multiply(models_.row_range(models).column_range(depth), panels, tile,
                         depth.begin ? Write::kAdd : Write::kAssign);
  });
}

void Source::multiply_few(Workers& workers, Range models, Matrix<float> tile,
                          float* scratch) const {
  const Matrix<float> turned{scratch + kDepthBlock * kPanel, size_.probes, kPanel};
  workers.check();
  for_each_block(models, kPanel, [&](Range part) {
    for_each_block({0, probes_.columns}, kDepthBlock, [&](Range depth) {
      const auto panel = Panels<float>::packed(scratch, depth.size(), part.size());
      Multiplier::pack_transposed(models_.row_range(part).column_range(depth), panel);
      Multiplier::multiply(probes_.column_range(depth), panel, turned,
                           depth.begin ? Write::kAdd : Write::kAssign);
    });
    for (Index j = 0; j < size_.probes; ++j)
      for (Index i = 0; i < part.size(); ++i) tile[part.begin - models.begin + i][j] = turned[j][i];
  });
}

void Source::fill(Workers& workers, Range models, Range probes, Matrix<float> tile,
                  const Buffer<float>& scratch) const {
  if (function_)
    function_(models, probes, tile);
  else if (few_probes())
    multiply_few(workers, models, tile, scratch.data());
  else
    multiply(workers, models, probes, tile, scratch.data());
  if (terms_.probe_offsets || terms_.probe_norm)
    for (Index i = 0; i < models.size(); ++i) terms_.apply(models.begin + i, probes, tile[i]);
  require_finite(tile);
}

void Source::score_pairs(Workers& workers, std::span<const Index> models,
                         std::span<const Index> probes, std::span<float> out) const {
  const Index width = models_.columns, pairs = out.size();
  const Index step = round_up(ceil_div(1 << 20, width), kStep);
  // A pair to a lane, so that each sum runs in the same order as in the tiled product.
  const auto score_group = [&](Range group) {
    const float *rows[2][kStep], *next[2][kStep];
    for (Index lane = 0; lane < kStep; ++lane) {
      const Index now = std::min(group.begin + lane, pairs - 1);
      const Index later = std::min(now + kStep, pairs - 1);
      rows[0][lane] = models_[models[now]], rows[1][lane] = probes_[probes[now]];
      for (int side : {0, 1}) next[side][lane] = rows[side][lane] + 8 * kStep;
      if (width <= kDepthBlock)
        next[0][lane] = models_[models[later]], next[1][lane] = probes_[probes[later]];
    }
    Floats total{};
    for_each_block({0, width}, kDepthBlock, [&](Range depth) {
      Floats sum{};
      for (Index k = depth.begin; k < depth.end; k += kStep) {
        Square<float> sides[2];
#pragma GCC unroll 2
        for (int side = 0; side < 2; ++side) {
#pragma GCC unroll 16
          for (Index lane = 0; lane < kStep; ++lane) {
            __builtin_prefetch(next[side][lane] + k, 0, 2);
            sides[side][lane] = load_first(rows[side][lane] + k, width - k);
          }
          sides[side].transpose();
        }
#pragma GCC unroll 16
        for (Index i = 0; i < kStep; ++i) sum = multiply_add<Floats>(sides[0][i], sides[1][i], sum);
      }
      total += sum;
    });
    store_first(&out[group.begin], total, group.size());
    for (Index pair = group.begin; pair < group.end; ++pair)
      terms_.apply(models[pair], {probes[pair], probes[pair] + 1}, &out[pair]);
  };
  workers.run(ceil_div(pairs, step), [&](Index task) {
    const Range range = block_of(task, step, pairs);
    for_each_block(range, kStep, score_group);
    require_finite({&out[range.begin], 1, range.size()});
  });
}

}  // namespace sameid
