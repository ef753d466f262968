#include "scoring/moments.hpp"

#include <cmath>
#include <functional>
#include <limits>

#include "base/simd.hpp"

namespace sameid {
namespace {

using Floats = Vec<float>;
constexpr Index kStep = kLanes<float>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Sums of differences from a pivot, over the scores above a bar.
struct Sums {
  double count = 0, first = 0, second = 0;

  Moments about(float pivot) const {
    const double variance = (second - first * first / count) / std::max(count - 1, 1.0);
    return {pivot + first / count, std::sqrt(std::max(variance, 0.0))};
  }
};

Index count_above(std::span<const float> scores, float bar) {
  Index count = 0;
#pragma GCC unroll 4
  for (std::size_t j = 0; j < scores.size(); j += kStep)
    count += std::popcount(lanes_above(load(&scores[j]), splat(bar)));
  return count;
}

Sums sum_above(std::span<const float> scores, float bar, Index count, float pivot) {
  Sums sums{double(count)};
  for_each_block({0, Index(scores.size())}, 64 * kStep, [&](Range part) {
    Floats first{}, second{};
    for (Index j = part.begin; j < part.end; j += kStep) {
      const Floats score = load(&scores[j]), step = score > bar ? score - pivot : Floats{};
      first += step, second += step * step;
    }
    sums.first += lane_sum(first), sums.second += lane_sum(second);
  });
  return sums;
}

// The top-th highest of a few padded scores: the lowest that fewer than `top` exceed. Counting
// for each has no branch to mispredict.
template <int kVectors>
float ranked(std::span<const float> scores, Index top) {
  Floats own[kVectors], lowest = splat(kInfinity);
  Mask<float> above[kVectors] = {};
  for (int v = 0; v < kVectors; ++v) own[v] = load(scores.data() + v * kStep);
  for (const float other : scores)
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) above[v] -= other > own[v];  // true is -1
  for (int v = 0; v < kVectors; ++v)
    lowest = ((above[v] < int(top)) & (own[v] < lowest)) ? own[v] : lowest;
  return packet::predux_min<Packet<float>>(lowest);
}

Moments moments_of_top(std::span<const float> scores, Index count, Index top, Moments all,
                       std::vector<float>& undecided) {
  // Narrow a bracket around the top-th score. Each bar is placed as if the share of scores above
  // it were logistic in the bar, with the slope of the bracket once both of its ends are known.
  constexpr int kMostPasses = 10, kFewEnough = 12;
  struct End {
    float bar;
    Index above;
  } low{-kInfinity, count}, high{kInfinity, 0};
  const auto logit = [&](double above) { return std::log((above + 0.5) / (count - above + 0.5)); };
  double bar = all.mean - 0.55 * all.deviation * logit(top);
  for (int pass = 0; pass < kMostPasses && low.above - high.above > kFewEnough; ++pass) {
    const Index above = count_above(scores, bar);
    End& moved = above >= top ? low : high;
    if (above >= top ? bar > low.bar : bar < high.bar) moved = {float(bar), above};
    const bool closed = std::isfinite(low.bar) && std::isfinite(high.bar);
    const double slope = closed ? (high.bar - low.bar) / (logit(low.above) - logit(high.above))
                                : 0.55 * all.deviation;
    // Aim a little past the target, on the side where the bracket is wider.
    const double past = low.above - top > top - high.above ? kFewEnough / 3 : -kFewEnough / 3;
    bar =
        moved.bar + slope * (logit(moved.above) - logit(std::clamp<double>(top + past, 0, count)));
  }

  undecided.clear();
  for (std::size_t j = 0; j < scores.size(); j += kStep) {
    const Floats score = load(&scores[j]);
    unsigned inside = lanes_above(score, splat(low.bar)) & ~lanes_above(score, splat(high.bar));
    for (; inside; inside &= inside - 1) undecided.push_back(scores[j + std::countr_zero(inside)]);
  }
  const auto last = undecided.begin() + (top - high.above - 1);
  std::nth_element(undecided.begin(), last, undecided.end(), std::greater<>());
  const float pivot = *last;
  Sums sums = sum_above(scores, high.bar, top, pivot);
  for (auto score = undecided.begin(); score != last; ++score)
    sums.first += *score - pivot, sums.second += double(*score - pivot) * (*score - pivot);
  return sums.about(pivot);
}

}  // namespace

Moments top_moments(float* scores, Index count, Index top, std::vector<float>& undecided) {
  if (count == 0) return {0, 1};
  const std::span<float> padded(scores, round_up(count, kStep));
  std::ranges::fill(padded.subspan(count), -kInfinity);
  constexpr int kFewVectors = 8;
  Moments moments;
  if (top < count && count <= kFewVectors * kStep) {
    float pivot;
    with_constant<kFewVectors>(ceil_div(count, kStep), [&](auto vectors) {
      pivot = ranked<vectors>(padded.first(count), top);
    });
    moments = sum_above(padded, pivot, top, pivot).about(pivot);
  } else {
    moments = sum_above(padded, -kInfinity, count, scores[0]).about(scores[0]);
    if (top < count)
      moments = moments_of_top(padded, count, top, moments, undecided);
    else  // once more, about a better pivot
      moments = sum_above(padded, -kInfinity, count, moments.mean).about(moments.mean);
  }
  // A spread within the scores' own rounding is no spread.
  if (!(moments.deviation > 1e-6 * std::abs(moments.mean))) moments.deviation = 1;
  return moments;
}

}  // namespace sameid
