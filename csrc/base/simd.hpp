// A vector type of the build's width. Arithmetic and comparisons are the compiler's own
// operators; Eigen's packet layer supplies what differs between instruction sets.
#pragma once

#include <Eigen/Core>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "base/view.hpp"

namespace sameid {

namespace packet = Eigen::internal;

template <class T>
using Packet = typename packet::packet_traits<T>::type;

template <class T>
inline constexpr Index kLanes = sizeof(Packet<T>) / sizeof(T);

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(sizeof(Packet<float>))));
};
template <class T>
using Vec = typename VectorOf<T>::type;

// What comparing two Vec<T> gives: all bits set in the lanes where it holds.
template <class T>
using Mask = decltype(Vec<T>{} > Vec<T>{});

template <class T>
inline Vec<T> load(const T* source) {
  return packet::ploadu<Packet<T>>(source);
}
template <class T>
inline void store(T* target, Vec<T> value) {
  packet::pstoreu<T, Packet<T>>(target, value);
}
template <class T>
inline Vec<T> splat(T value) {
  return packet::pset1<Packet<T>>(value);
}

#if defined(__AVX2__) && !defined(__AVX512F__)
template <class T>
inline __m256i first_lanes(Index count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(count * sizeof(T) / 4),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

// The first `count` lanes (any number from 0 up) from memory, and zeros after them.
template <class T>
inline Vec<T> load_first(const T* source, Index count) {
  if (count >= kLanes<T>) return load(source);
#if defined(__AVX512F__)
  return packet::ploadu<Packet<T>>(source, (1u << count) - 1);
#elif defined(__AVX2__)
  return Vec<T>(_mm256_maskload_ps(reinterpret_cast<const float*>(source), first_lanes<T>(count)));
#else
  Vec<T> value{};
  for (Index lane = 0; lane < count; ++lane) value[lane] = source[lane];
  return value;
#endif
}

template <class T>
inline void store_first(T* target, Vec<T> value, Index count) {
  if (count >= kLanes<T>) return store(target, value);
#if defined(__AVX512F__)
  packet::pstoreu<T, Packet<T>>(target, value, (1u << count) - 1);
#else
  for (Index lane = 0; lane < count; ++lane) target[lane] = value[lane];
#endif
}

template <class V>
using LaneOf = std::remove_cvref_t<decltype(V{}[0])>;

// a * b + c, fused where the instruction set can.
template <class V>
inline V multiply_add(V a, V b, V c) {
  return packet::pmadd<Packet<LaneOf<V>>>(a, b, c);
}
template <class V>
inline V maximum(V a, V b) {
  return packet::pmax<Packet<LaneOf<V>>>(a, b);
}
template <class V>
inline V logarithm(V value) {
  return packet::plog<Packet<LaneOf<V>>>(value);
}
template <class V>
inline LaneOf<V> lane_sum(V value) {
  return packet::predux<Packet<LaneOf<V>>>(value);
}

// Bit i is set where a[i] > b[i].
template <class V>
inline unsigned lanes_above(V a, V b) {
  [[maybe_unused]] constexpr bool kSingle = sizeof(LaneOf<V>) == 4;
#if defined(__AVX512F__)
  if constexpr (kSingle) return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
  if constexpr (!kSingle) return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ);
#elif defined(__AVX2__)
  return kSingle ? _mm256_movemask_ps(__m256(a > b)) : _mm256_movemask_pd(__m256d(a > b));
#elif defined(__SSE2__)
  return kSingle ? _mm_movemask_ps(__m128(a > b)) : _mm_movemask_pd(__m128d(a > b));
#else
  unsigned bits = 0;
  for (Index lane = 0; lane < kLanes<LaneOf<V>>; ++lane) bits |= (a[lane] > b[lane]) << lane;
  return bits;
#endif
}

// Lane i is lane kPicks[i] of a followed by b.
template <class T, std::size_t... kPicks>
inline Vec<T> shuffled(Vec<T> a, Vec<T> b) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, kPicks...);
#else
  return __builtin_shuffle(a, b, Mask<T>{kPicks...});
#endif
}

// The last lane of `earlier`, then all but the last of `later`.
inline Vec<float> shifted_in(Vec<float> earlier, Vec<float> later) {
  return [&]<std::size_t... kLane>(std::index_sequence<kLane...>) {
    return shuffled<float, (kLane + kLanes<float> - 1)...>(earlier, later);
  }(std::make_index_sequence<kLanes<float>>{});
}

// A square of vectors that can be transposed in registers.
template <class T>
struct Square {
  Vec<T> rows[kLanes<T>];
  Vec<T>& operator[](Index row) { return rows[row]; }

  // Swaps each bit of the row's number with that bit of the lane's, from kBit down.
  template <Index kBit = kLanes<T> / 2>
  [[gnu::always_inline]] void transpose() {
#pragma GCC unroll 16
    for (Index i = 0; i < kLanes<T>; ++i) {
      if (i & kBit) continue;
      const Vec<T> a = rows[i], b = rows[i | kBit];
      rows[i] = mix<kBit, 0>(a, b, std::make_index_sequence<kLanes<T>>{});
      rows[i | kBit] = mix<kBit, kBit>(a, b, std::make_index_sequence<kLanes<T>>{});
    }
    if constexpr (kBit > 1) transpose<kBit / 2>();
  }

 private:
  template <Index kBit, Index kHalf, std::size_t... kLane>
  static Vec<T> mix(Vec<T> a, Vec<T> b, std::index_sequence<kLane...>) {
    return shuffled<T, ((kLane & ~kBit) + kHalf + (kLane & kBit ? kLanes<T> : 0))...>(a, b);
  }
};

// exp(x) for -80 < x <= 0, to 2e-7 relative: 2^n times a polynomial in the remainder.
inline Vec<float> exp_negative(Vec<float> x) {
  constexpr float kRounder = 12582912.f;  // 1.5 * 2^23: adding it leaves n in the low bits
  const Vec<float> rounded = multiply_add(x, splat(1.44269504f), splat(kRounder));
  const Vec<float> rest = multiply_add(rounded - kRounder, splat(-0.693147181f), x);
  Vec<float> power = splat(8.290314529e-3f);
  for (float term : {4.189792939e-2f, 1.666763620e-1f, 4.999914953e-1f, 9.999997072e-1f, 1.f})
    power = multiply_add(power, rest, splat(term));
  return Vec<float>(Vec<std::uint32_t>(power) + (Vec<std::uint32_t>(rounded) << 23));
}
inline Vec<double> exp_negative(Vec<double> x) { return packet::pexp<Packet<double>>(x); }

// The dot product of two rows, summed in an order that depends on their length alone.
template <class T>
inline T dot(const T* a, const T* b, Index size) {
  Vec<T> sum{};
  for (Index i = 0; i < size; i += kLanes<T>)
    sum = multiply_add(load_first(a + i, size - i), load_first(b + i, size - i), sum);
  return lane_sum(sum);
}

// target += factor * source
template <class T>
inline void add_scaled(T* target, T factor, const T* source, Index size) {
  for (Index i = 0; i < size; i += kLanes<T>)
    store_first(target + i,
                multiply_add(splat(factor), load_first(source + i, size - i),
                             load_first(target + i, size - i)),
                size - i);
}

template <class T>
inline bool all_finite(Matrix<const T> values) {
  const bool flat = values.stride == values.columns;
  const Index rows = flat ? 1 : values.rows;
  const Index columns = flat ? values.rows * values.columns : values.columns;
  Mask<T> failed{};
  for (Index i = 0; i < rows; ++i)
    for (Index j = 0; j < columns; j += kLanes<T>)  // x * 0 is NaN unless x is finite
      failed |= load_first(values[i] + j, columns - j) * T{0} != 0;
  for (Index lane = 0; lane < kLanes<T>; ++lane)
    if (failed[lane]) return false;
  return true;
}

// Calls body(std::integral_constant<int, count>), for 1 <= count <= kMost.
template <int kMost, class Body>
inline void with_constant(Index count, Body&& body) {
  if constexpr (kMost > 1)
    if (count < kMost) return with_constant<kMost - 1>(count, body);
  body(std::integral_constant<int, kMost>{});
}

}  // namespace sameid
