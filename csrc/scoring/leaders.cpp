#include "scoring/leaders.hpp"

#include <limits>
#include <numeric>

#include "base/simd.hpp"

namespace sameid {
namespace {

using Floats = Vec<float>;
constexpr Index kStep = kLanes<float>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A score above a model's number, in one integer that is smaller for the better candidate.
using Key = std::uint64_t;

// Its own inverse: from a float's bits to bits that fall as the float rises.
std::uint32_t turned(std::uint32_t bits) { return bits ^ (~(std::int32_t(bits) >> 31) & ~0u >> 1); }
Key key_of(float score, Index model) {  // adding zero makes -0 tie with +0
  return Key{turned(std::bit_cast<std::uint32_t>(score + 0.f))} << 32 | model;
}
float score_of(Key key) { return std::bit_cast<float>(turned(key >> 32)); }

constexpr Index kFewKeys = 40;

// Keys all differ, so each one's place is the number of smaller ones: no branch depends on them.
void sort_few(std::span<Key> keys) {
  Key placed[kFewKeys];
  for (const Key key : keys) {
    Index smaller = 0;
    for (const Key other : keys) smaller += other < key;
    placed[smaller] = key;
  }
  for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = placed[i];
}

// Puts the k smallest keys first: in order if `sorted`, and else with the largest of them last.
// Dealing them into buckets by score first spares most comparisons, which mispredict.
void put_first(std::span<Key> keys, Index k, bool sorted) {
  const auto arrange = [&](Index begin, Index end) {
    if (end - begin < 2 || (!sorted && end < k)) return;
    if (end - begin <= kFewKeys)
      sort_few(keys.subspan(begin, end - begin));
    else if (sorted)
      std::sort(&keys[begin], keys.data() + end);
    else
      std::nth_element(&keys[begin], &keys[k - 1], keys.data() + end);
  };
  const Index count = keys.size();
  if (count <= kFewKeys) return arrange(0, count);
  Key best = keys[0], worst = keys[0];
  for (const Key key : keys) best = std::min(best, key), worst = std::max(worst, key);
  const double top = score_of(best), range = top - score_of(worst);
  const Index buckets = sorted ? 2 * count : count / 4;
  const double scale = range > 0 ? (buckets - 1) / range : 0;

  const Buffer<std::uint32_t> places(count), ends(buckets + 1);
  const Buffer<Key> copy(count);
  ends.zero();
  for (Index i = 0; i < count; ++i) places[i] = (top - score_of(copy[i] = keys[i])) * scale;
  for (Index i = 0; i < count; ++i) ++ends[places[i] + 1];
  std::partial_sum(&ends[0], &ends[buckets], &ends[0]);
  for (Index i = 0; i < count; ++i) keys[ends[places[i]]++] = copy[i];
  for (Index bucket = 0, begin = 0; begin < k; begin = ends[bucket++]) arrange(begin, ends[bucket]);
}

// Bit i is set where score i of the first `count` reaches its bar.
unsigned reaching(const float* scores, Index count, Floats bars) {
  return ~lanes_above(bars, load_first(scores, count)) & ((1u << count) - 1);
}

}  // namespace

Leaders::Leaders(Index probes, Index k)
    : k_(k),
      capacity_(2 * k),
      lists_(probes * capacity_),
      sizes_(probes),
      bars_(probes, -kInfinity) {}

inline void Leaders::add(Index probe, float score, Index model) {
  const std::span<Key> list(&lists_[probe * capacity_], capacity_);
  list[sizes_[probe]++] = key_of(score, model);
  if (sizes_[probe] < capacity_) return;
  put_first(list, k_, false);
  sizes_[probe] = k_;
  bars_[probe] = std::max(bars_[probe], score_of(list[k_ - 1]));
}

// Of k runs of models, each has one that reaches the lowest of the runs' maxima.
void Leaders::set_first_bars(Index first_probe, Matrix<const float> tile) {
  for_each_block({0, tile.columns}, kStep, [&](Range lanes) {
    Floats bar = splat(kInfinity);
    for (Index run = 0, length = tile.rows / k_; run < k_; ++run) {
      Floats best = splat(-kInfinity);
      for (Index i = run * length; i < (run + 1) * length; ++i)
        best = maximum(best, load_first(tile.data + i * tile.stride + lanes.begin, lanes.size()));
      bar = best < bar ? best : bar;
    }
    store_first(&bars_[first_probe + lanes.begin], bar, lanes.size());
  });
}

void Leaders::offer(Index first_model, Index first_probe, Matrix<const float> tile) {
  if (sizes_[first_probe] == 0 && tile.rows >= 2 * k_) set_first_bars(first_probe, tile);
  if (tile.stride == 1) {  // one probe, so the models take the lanes
    for_each_block({0, tile.rows}, kStep, [&](Range lanes) {
      const float* scores = tile.data + lanes.begin;
      for (unsigned bits = reaching(scores, lanes.size(), splat(bars_[first_probe])); bits;
           bits &= bits - 1) {
        const Index lane = std::countr_zero(bits);
        add(first_probe, scores[lane], first_model + lanes.begin + lane);
      }
    });
    return;
  }
  // Four rows to a mask, so that a loop over its bits ends less often.
  constexpr Index kRows = 4;
  for_each_block({0, tile.columns}, kStep, [&](Range lanes) {
    const Index probe = first_probe + lanes.begin;
    const Floats bars = load_first(&bars_[probe], lanes.size());
    for_each_block({0, tile.rows}, kRows, [&](Range rows) {
      const float* scores = tile.data + rows.begin * tile.stride + lanes.begin;
      std::uint64_t bits = 0;
      for (Index i = 0; i < rows.size(); ++i)
        bits |= std::uint64_t{reaching(scores + i * tile.stride, lanes.size(), bars)} << i * kStep;
      for (; bits; bits &= bits - 1) {
        const Index i = std::countr_zero(bits) / kStep, lane = std::countr_zero(bits) % kStep;
        add(probe + lane, scores[i * tile.stride + lane], first_model + rows.begin + i);
      }
    });
  });
}

void Leaders::write(Workers& workers, Matrix<float> scores, Matrix<Index> models) {
  const Index step = ceil_div(1 << 15, k_);
  workers.run(ceil_div(scores.rows, step), [&](Index task) {
    const Range range = block_of(task, step, scores.rows);
    for (Index probe = range.begin; probe < range.end; ++probe) {
      const std::span<Key> list(&lists_[probe * capacity_], sizes_[probe]);
      put_first(list, k_, true);
      for (Index i = 0; i < k_; ++i)
        scores[probe][i] = score_of(list[i]), models[probe][i] = std::uint32_t(list[i]);
    }
  });
}

}  // namespace sameid
