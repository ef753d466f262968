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
  if (!all_finite(scores)) throw std::overflow_error("scores are not finite");
}

}  // namespace

template <class Value, class Read>
[[gnu::always_inline]] inline Value Terms::finished(Index model, Value value, Read read) const {
  if (probe_offsets) {
    const Index kind = std::clamp<Index>(model_offsets[model][1], 0, probe_offsets.rows - 2);
    value =
        value * read(probe_offsets, 0) + model_offsets[model][0] + read(probe_offsets, 1 + kind);
  }
  if (!probe_norm) return value;
  return (value * model_norm[model][0] + model_norm[model][1]) * read(probe_norm, 0) +
         (value * read(probe_norm, 1) + read(probe_norm, 2));
}

inline float Terms::apply(Index model, Index probe, float product) const {
  return finished(model, product, [=](const Matrix<const float>& terms, Index row) {
    return terms.data[row * terms.stride + probe];
  });
}

void Terms::apply(Range models, Range probes, Matrix<float> tile) const {
  const Terms terms = *this;  // a copy cannot alias the tile, so it stays in registers
  for (Index model = models.begin; model < models.end; ++model) {
    float* row = tile.data + (model - models.begin) * tile.stride - probes.begin;
    Index j = probes.begin;
    for (; j + 4 * kStep <= probes.end; j += 4 * kStep) {
      Floats values[4];
#pragma GCC unroll 4
      for (Index v = 0; v < 4; ++v)
        values[v] = terms.finished(model, load(row + j + v * kStep), [=](auto& matrix, Index at) {
          return load(matrix.data + at * matrix.stride + j + v * kStep);
        });
#pragma GCC unroll 4
      for (Index v = 0; v < 4; ++v) store(row + j + v * kStep, values[v]);
    }
    for (; j < probes.end; ++j) row[j] = terms.apply(model, j, row[j]);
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
  if (few_probes()) return {probes_.columns > 4 * kDepthBlock ? kPanel : 4096, size_.probes};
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
  const bool short_rows = width <= 4 * kDepthBlock;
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
          __builtin_prefetch(short_rows ? ahead + (k + lane) * kStep : rows[lane] + k + 8 * kStep,
                             0, 2);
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
  if (terms_) terms_.apply(models, probes, tile);
  require_finite(tile);
}

void Source::score_pairs(Workers& workers, std::span<const Index> models,
                         std::span<const Index> probes, std::span<float> out) const {
  const Index width = models_.columns, pairs = out.size();
  const Index step = round_up(ceil_div(1 << 20, width), kStep);
  const bool cached = (size_.models + size_.probes) * width * sizeof(float) < 1 << 19;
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
    Index fetched = width <= kDepthBlock && !cached ? 0 : 2 * kStep;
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
        if (width - k <= kStep / 4) {  // too few values to pay for a transposition
          for (Index d = k; d < width; ++d) {
            Floats values[2];
#pragma GCC unroll 16
            for (Index lane = 0; lane < kStep; ++lane)
              values[0][lane] = rows[0][lane][d], values[1][lane] = rows[1][lane][d];
            sum = multiply_add(values[0], values[1], sum);
          }
          break;
        }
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
      out[pair] = terms_.apply(models[pair], probes[pair], out[pair]);
  };
  workers.run(ceil_div(pairs, step), [&](Index task) {
    const Range range = block_of(task, step, pairs);
    for_each_block(range, kStep, score_group);
    require_finite({&out[range.begin], 1, range.size()});
  });
}

}  // namespace sameid
