#include "scoring/source.hpp"

#include <numeric>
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

// The terms of one model, looked up once for all its probes.
class Finisher {
 public:
  Finisher(const Terms& terms, Index model)
      : scales_(terms.probe_offsets.data), norm_(terms.probe_norm) {
    if (scales_) {
      const float* own = terms.model_offsets[model];
      const Index kind = std::clamp<Index>(own[1], 0, terms.probe_offsets.rows - 2);
      offset_ = own[0], offsets_ = scales_ + (1 + kind) * terms.probe_offsets.stride;
    }
    if (norm_) gain_ = terms.model_norm[model][0], shift_ = terms.model_norm[model][1];
  }

  // From the product with one probe, or a vector of them from that probe on, to scores.
  template <class Value>
  Value operator()(Value value, Index probe) const {
    const auto read = [=](const float* terms) {
      if constexpr (std::is_same_v<Value, float>)
        return terms[probe];
      else
        return load(terms + probe);
    };
    if (scales_) value = value * read(scales_) + offset_ + read(offsets_);
    if (!norm_) return value;
    const float *weights = norm_.data, *gains = weights + norm_.stride,
                *shifts = gains + norm_.stride;
    return (value * gain_ + shift_) * read(weights) + (value * read(gains) + read(shifts));
  }

 private:
  const float *scales_, *offsets_ = nullptr;
  Matrix<const float> norm_;
  float offset_ = 0, gain_ = 0, shift_ = 0;
};

// From products to scores in place, which must be finite.
void finish(const Terms terms, Range models, Range probes, Matrix<float> tile) {
  const Index whole = probes.size() / kStep * kStep;
  if (tile.stride == 1) {  // one probe: a loop without the others' overhead
    for (Index i = 0; i < models.size(); ++i)
      tile.data[i] = Finisher(terms, models.begin + i)(tile.data[i], probes.begin);
    return require_finite(tile);
  }
  Mask<float> failed{};
  for (Index model = models.begin; model < models.end; ++model) {
    const Finisher score(terms, model);
    float* row = tile.data + (model - models.begin) * tile.stride;
#pragma GCC unroll 2
    for (Index j = 0; j < whole; j += kStep) {
      const Floats values = score(load(row + j), probes.begin + j);
      store(row + j, values);
      failed |= Mask<float>(values * 0.f);  // NaN unless they are finite
    }
    for (Index j = whole; j < probes.size(); ++j) row[j] = score(row[j], probes.begin + j);
  }
  float flags[kStep];
  store(flags, Floats(failed));
  require_finite({flags, 1, kStep});
  if (whole < probes.size()) require_finite(tile.column_range({whole, probes.size()}));
}

}  // namespace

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
  // With short vectors the passes over a tile cost more than its product, so it stays in level 1.
  return {!packed_probes_.size() ? 384 : probes_.columns <= 16 ? kTileRows : 48, probes};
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
  constexpr Index kGroups = kProbes == 1 ? 2 : 1;  // one chain of sums alone would wait on itself
  constexpr Index kRows = kGroups * kStep;
  for_each_block(models, kRows, [&](Range range) {
    const float* rows[kRows];
    for (Index i = 0; i < kRows; ++i) rows[i] = models_[std::min(range.begin + i, range.end - 1)];
    const float* ahead = rows[0] + std::max<Index>(kRows * width, 2048);
    Floats totals[kProbes][kGroups] = {};
    for_each_block({0, width}, kDepthBlock, [&](Range depth) {
      Floats sums[kProbes][kGroups] = {};
      const auto add_squares = [&](Index k, auto count) {
#pragma GCC unroll 2
        for (Index group = 0; group < kGroups; ++group) {
          Square<float> square;
#pragma GCC unroll 16
          for (Index lane = 0; lane < kStep; ++lane) {
            const Index i = group * kStep + lane;
            __builtin_prefetch(short_rows ? ahead + k * kRows + i * kStep : rows[i] + k + 8 * kStep,
                               0, 2);
            square[lane] = load_first(rows[i] + k, count);
          }
          square.transpose();
#pragma GCC unroll 4
          for (int j = 0; j < kProbes; ++j) {
            const float* probe = probes_.data + j * probes_.stride + k;
#pragma GCC unroll 16
            for (Index i = 0; i < kStep; ++i)
              if (i < count)
                sums[j][group] = multiply_add(splat(probe[i]), square[i], sums[j][group]);
          }
        }
      };
      Index k = depth.begin;
      for (; k + kStep <= depth.end; k += kStep)
        add_squares(k, std::integral_constant<Index, kStep>{});
      if (k < depth.end) add_squares(k, depth.end - k);
      for (int j = 0; j < kProbes; ++j)
        for (Index group = 0; group < kGroups; ++group) totals[j][group] += sums[j][group];
    });
    float* out = tile[range.begin - models.begin];
    if (tile.stride == 1) {
      for (Index first = 0; first < range.size(); first += kStep)
        store_first(out + first, totals[0][first / kStep], range.size() - first);
      return;
    }
    for (int j = 0; j < kProbes; ++j)
      for (Index i = 0; i < range.size(); ++i)
        out[i * tile.stride + j] = totals[j][i / kStep][i % kStep];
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
  terms_ ? finish(terms_, models, probes, tile) : require_finite(tile);
}

void Source::score_pairs(Workers& workers, std::span<const Index> models,
                         std::span<const Index> probes, std::span<float> out) const {
  // Where both sides outgrow the cache, pairs are dealt by blocks of models, which then stay in it.
  constexpr Index kCachedValues = 1 << 16, kMostPairs = 1 << 21, kMostBlocks = 1024;
  const Index width = models_.columns, count = out.size();
  const bool dealt = std::min(size_.models, size_.probes) * width > 16 * kCachedValues &&
                     count > 2 * size_.models && !std::ranges::is_sorted(models);
  const Index step = dealt ? std::min(kMostPairs, ceil_div(count, workers.threads()))
                           : std::clamp<Index>((1 << 20) / width, kStep, 4096);
  const int shift = std::bit_width<std::uint64_t>(
      std::max(kCachedValues / width / 2, size_.models / kMostBlocks));
  workers.run(
      ceil_div(count, step), [&] { return Buffer<Pair>(std::min(step, count)); },
      [&](Index task, Buffer<Pair>& pairs) {
        const Range range = block_of(task, step, count);
        const auto pair_at = [&](Index i) {
          return Pair{std::uint32_t(models[i]), std::uint32_t(probes[i]),
                      std::uint32_t(i - range.begin)};
        };
        if (dealt) {
          std::vector<Index> places((size_.models >> shift) + 2);
          for (Index i = range.begin; i < range.end; ++i) ++places[(models[i] >> shift) + 1];
          std::partial_sum(places.begin(), places.end(), places.begin());
          for (Index i = range.begin; i < range.end; ++i)
            pairs[places[models[i] >> shift]++] = pair_at(i);
        } else {
          for (Index i = range.begin; i < range.end; ++i) pairs[i - range.begin] = pair_at(i);
        }
        score_listed(workers, {pairs.data(), std::size_t(range.size())}, &out[range.begin]);
        require_finite({&out[range.begin], 1, range.size()});
      });
}

void Source::score_listed(Workers& workers, std::span<const Pair> pairs, float* out) const {
  const Index width = models_.columns, count = pairs.size();
  const bool cached = (size_.models + size_.probes) * width * sizeof(float) < 1 << 19;
  const Index fetched_at_once = ceil_div(kStep, ceil_div(width, kStep));
  const auto pair_at = [&](Index at) { return pairs[std::min(at, count - 1)]; };
  // A pair to a lane, so that each sum runs in the same order as in the tiled product.
  const auto score_group = [&](Range group) {
    const float* rows[2][kStep];
    for (Index lane = 0; lane < kStep; ++lane) {
      const Pair pair = pair_at(group.begin + lane);
      rows[0][lane] = models_[pair.model], rows[1][lane] = probes_[pair.probe];
    }
    // Short rows are fetched whole, well ahead and spread over this group's work. So is each
    // score's place, since a store that misses the cache holds up all later ones.
    Index fetched = width <= kDepthBlock && !cached ? 0 : kStep;
    const auto fetch_some = [&] {
      for (const Index end = std::min(fetched + fetched_at_once, kStep); fetched < end; ++fetched) {
        const Pair pair = pair_at(group.begin + 32 + fetched);
        const float *model = models_[pair.model], *probe = probes_[pair.probe];
        for (Index i = 0; i < width; i += 16)
          __builtin_prefetch(model + i, 0, 2), __builtin_prefetch(probe + i, 0, 2);
        __builtin_prefetch(out + pair.place, 1);
      }
    };
    Floats total{};
    for_each_block({0, width}, kDepthBlock, [&](Range depth) {
      Floats sum{};
      for (Index k = depth.begin; k < depth.end; k += kStep) {
        fetch_some();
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
    for (Index lane = 0; lane < group.size(); ++lane) {
      const Pair& pair = pairs[group.begin + lane];
      const float product = total[lane];
      out[pair.place] = terms_ ? Finisher(terms_, pair.model)(product, pair.probe) : product;
    }
  };
  for_each_block({0, count}, round_up(ceil_div(1 << 20, width), kStep), [&](Range part) {
    workers.check();
    for_each_block(part, kStep, score_group);
  });
}

}  // namespace sameid
