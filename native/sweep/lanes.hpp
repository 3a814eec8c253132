// Vectors of the widest size that this file is being compiled for, with a lane for each test.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include <type_traits>

#include "job.hpp"

namespace leastloss::sweep {
namespace {

#if defined(__AVX512BW__)
constexpr int kBytes = 64;
#elif defined(__AVX2__)
constexpr int kBytes = 32;
#else
constexpr int kBytes = 16;
#endif

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(kBytes), may_alias));
};
template <class T>
using Vector = typename VectorOf<T>::type;
template <class T>
constexpr int kLanes = kBytes / sizeof(T);

template <class T>
Vector<T> all(T value) {
  return value - Vector<T>{};
}

template <class V>
V most(V a, V b) {
  return a > b ? a : b;
}
template <class V>
V least(V a, V b) {
  return a < b ? a : b;
}

template <class T>
Vector<T> amount_of(const Cell& cell) {
  return (Vector<T>)all<std::uint32_t>(cell.amount);
}

// `value` in the lanes whose bit is set, and 0 elsewhere.
template <class T>
Vector<T> where(std::uint32_t bits, Vector<T> value) {
#ifdef __AVX512BW__
  if constexpr (sizeof(T) == 2) return (Vector<T>)_mm512_maskz_mov_epi16(bits, (__m512i)value);
  if constexpr (sizeof(T) == 4) return (Vector<T>)_mm512_maskz_mov_epi32(bits, (__m512i)value);
  if constexpr (sizeof(T) == 8) return (Vector<T>)_mm512_maskz_mov_epi64(bits, (__m512i)value);
#else
  // At most 16 lanes here, so 16-bit pieces can test the bit for lanes of any width.
  Vector<std::uint16_t> own{};
#pragma GCC unroll 16
  for (int piece = 0; piece < kLanes<std::uint16_t>; ++piece) {
    own[piece] = 1u << (piece * 2 / sizeof(T));
  }
  const auto chosen = (all<std::uint16_t>(bits) & own) == own;
  return (Vector<T>)(chosen & (Vector<std::int16_t>)value);
#endif
}

inline Vector<std::uint16_t> add_where(Vector<std::uint16_t> sum, std::uint32_t bits,
                                       Vector<std::uint16_t> value) {
#ifdef __AVX512BW__
  return (decltype(sum))_mm512_mask_add_epi16((__m512i)sum, bits, (__m512i)sum, (__m512i)value);
#else
  return sum + where<std::uint16_t>(bits, value);
#endif
}

// Whether `a` exceeds `b` in any lane.
template <class V>
bool any_above(V a, V b) {
#if defined(__AVX512BW__)
  constexpr bool whole = std::is_integral_v<std::remove_reference_t<decltype(a[0])>>;
  if constexpr (sizeof(a[0]) == 2) return _mm512_cmpgt_epi16_mask((__m512i)a, (__m512i)b);
  if constexpr (whole) return _mm512_cmpgt_epi32_mask((__m512i)a, (__m512i)b);
  if constexpr (sizeof(a[0]) == 4) return _mm512_cmp_ps_mask((__m512)a, (__m512)b, _CMP_GT_OQ);
  return _mm512_cmp_pd_mask((__m512d)a, (__m512d)b, _CMP_GT_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_epi8((__m256i)(a > b));
#else
  const auto above = (Vector<std::uint64_t>)(a > b);
  return above[0] | above[1];
#endif
}

// Visits every split of `levels` in two, one level changing side at a time (a Gray code).
template <class Move>
void walk_subsets(int levels, Move move) {
  for (unsigned step = 1; step < 1u << (levels - 1); ++step) {
    const int level = __builtin_ctz(step);
    move(level, bool((step ^ step >> 1) >> level & 1));
  }
}

// All bits set in the lanes where a cut leaves enough weight on both of its sides.
template <class V>
V leaves_enough(V before, V total, V min_weight) {
  return least<V>(before, total - before) >= min_weight;
}

}  // namespace
}  // namespace leastloss::sweep
