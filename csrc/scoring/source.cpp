#include "scoring/source.hpp"

#include <stdexcept>

#include "base/simd.hpp"

namespace sameid {
namespace {

using Floats = Vec<float>;
using Multiplier = Product<float>;
constexpr Index kStep = kLanes<float>, kPanel = kPanelWidth<float>;
constexpr int kFewProbes = 3;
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
bool Source::few_probes() const { return !function_ && size_.probes <= kFewProbes; }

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
  return Buffer<float>(Panels<float>::size(kDepthBlock, most));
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

template <int kProbes>
void Source::multiply_few(Range models, Matrix<float> tile) const {
  // Reading the gallery is all the cost, so short rows are fetched in the order that they lie in.
  const Index width = models_.columns;
  const bool short_rows = width <= kDepthBlock;
  for_each_block(models, kStep, [&](Range group) {
    const float* rows[kStep];
    for (Index lane = 0; lane < kStep; ++lane)
      rows[lane] = models_[std::min(group.begin + lane, group.end - 1)];
    const float* ahead = rows[0] + std::max<Index>(kStep * width, 2048);
    Floats totals[kProbes] = {};
    for_each_block({0, width}, kDepthBlock, [&](Range depth) {
      Floats sums[kProbes] = {};
      const auto add_square = [&](Index k, auto count) {
        Square<float> square;
#pragma GCC unroll 16
        for (Index lane = 0; lane < kStep; ++lane) {
          __builtin_prefetch(short_rows ? ahead + (k + lane) * kStep : rows[lane] + k + 8 * kStep);
          square[lane] = load_first(rows[lane] + k, count);
        }
        square.transpose();
#pragma GCC unroll 4
        for (int j = 0; j < kProbes; ++j) {
          const float* probe = probes_.data + j * probes_.stride + k;
#pragma GCC unroll 16
          for (Index i = 0; i < kStep; ++i)
            if (i < count) sums[j] = multiply_add(splat(probe[i]), square[i], sums[j]);
        }
      };
      Index k = depth.begin;
      for (; k + kStep <= depth.end; k += kStep)
        add_square(k, std::integral_constant<Index, kStep>{});
      if (k < depth.end) add_square(k, depth.end - k);
      for (int j = 0; j < kProbes; ++j) totals[j] += sums[j];
    });
    const Matrix<float> out =
        tile.row_range({group.begin - models.begin, group.end - models.begin});
    if (out.stride == 1) return store_first(out.data, totals[0], group.size());
    for (int j = 0; j < kProbes; ++j)
      for (Index lane = 0; lane < group.size(); ++lane) out[lane][j] = totals[j][lane];
  });
}

void Source::fill(Workers& workers, Range models, Range probes, Matrix<float> tile,
                  const Buffer<float>& scratch) const {
  if (function_)
    function_(models, probes, tile);
  else if (few_probes())
    with_constant<kFewProbes>(size_.probes, [&](auto count) { multiply_few<count>(models, tile); });
  else
    multiply(workers, models, probes, tile, scratch.data());
  if (terms_)
    for (Index i = 0; i < models.size(); ++i) terms_.apply(models.begin + i, probes, tile[i]);
  require_finite(tile);
}

void Source::score_pairs(Workers& workers, std::span<const Index> models,
                         std::span<const Index> probes, std::span<float> out) const {
  const Index width = models_.columns, pairs = out.size();
  const Index step = round_up(ceil_div(1 << 20, width), kStep);
  // A pair to a lane, so that each sum runs in the same order as in the tiled product.
  const auto score_group = [&](Range group) {
    const float* rows[2][kStep];
    const auto row_of = [&](Index side, Index pair) {
      pair = std::min(pair, pairs - 1);
      return side ? probes_[probes[pair]] : models_[models[pair]];
    };
    for (Index lane = 0; lane < kStep; ++lane)
      for (const Index side : {0, 1}) rows[side][lane] = row_of(side, group.begin + lane);
    // Short rows are fetched whole, a group ahead and spread over this group's work.
    Index fetched = width <= kDepthBlock ? 0 : 2 * kStep;
    const auto fetch_up_to = [&](Index k) {
      for (; fetched < 2 * kStep && fetched * width < 2 * kStep * k; ++fetched) {
        const float* row = row_of(fetched % 2, group.begin + kStep + fetched / 2);
        for (Index i = 0; i < width; i += 16) __builtin_prefetch(row + i);
      }
    };
    Floats total{};
    for_each_block({0, width}, kDepthBlock, [&](Range depth) {
      Floats sum{};
      for (Index k = depth.begin; k < depth.end; k += kStep) {
        fetch_up_to(k + kStep);
        Square<float> sides[2];
#pragma GCC unroll 2
        for (int side = 0; side < 2; ++side) {
#pragma GCC unroll 16
          for (Index lane = 0; lane < kStep; ++lane)
            sides[side][lane] = load_first(rows[side][lane] + k, width - k);
          sides[side].transpose();
        }
#pragma GCC unroll 16
        for (Index i = 0; i < kStep; ++i) sum = multiply_add<Floats>(sides[0][i], sides[1][i], sum);
      }
      total += sum;
    });
    store_first(&out[group.begin], total, group.size());
    for (Index pair = group.begin; terms_ && pair < group.end; ++pair)
      terms_.apply(models[pair], {probes[pair], probes[pair] + 1}, &out[pair]);
  };
  workers.run(ceil_div(pairs, step), [&](Index task) {
    const Range range = block_of(task, step, pairs);
    for_each_block(range, kStep, score_group);
    require_finite({&out[range.begin], 1, range.size()});
  });
}

}  // namespace sameid
