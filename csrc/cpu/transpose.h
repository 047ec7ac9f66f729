// Between NCHW and channels-last, a square of vectors at a time.
#pragma once

#include "simd.h"

namespace cvcs::cpu::CVCS_ISA {

// Alternates the lanes of `a` and `b`, starting at lane `kFrom` of each.
template <int kFrom, class Values, int... kLane>
CVCS_INLINE Values interleave(Values a, Values b, std::integer_sequence<int, kLane...>) {
  constexpr int kCount = sizeof...(kLane);
#ifdef __clang__
  return __builtin_shufflevector(a, b, (kFrom + kLane / 2 + kLane % 2 * kCount)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){(kFrom + kLane / 2 + kLane % 2 * kCount)...});
#endif
}

template <int N, class From, class To>
CVCS_INLINE void transpose_square(const From* from, int64_t from_stride, To* to,
                                  int64_t to_stride) {
  constexpr auto kAll = std::make_integer_sequence<int, N>{};
  Vector<RealFor<From>, N> rows[N], next[N];
  CVCS_UNROLL
  for (int i = 0; i < N; ++i) rows[i] = load<N>(from + i * from_stride);
  CVCS_UNROLL
  for (int round = 1; round < N; round *= 2) {
    CVCS_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      next[2 * i] = interleave<0>(rows[i], rows[i + N / 2], kAll);
      next[2 * i + 1] = interleave<N / 2>(rows[i], rows[i + N / 2], kAll);
    }
    CVCS_UNROLL
    for (int i = 0; i < N; ++i) rows[i] = next[i];
  }
  CVCS_UNROLL
  for (int i = 0; i < N; ++i) store<N>(to + i * to_stride, rows[i]);
}

// to[j·to_stride + i] = from[i·from_stride + j], converting on the way.
template <class From, class To>
void transpose(const From* from, int64_t from_stride, To* to, int64_t to_stride, int64_t rows,
               int64_t columns) {
  constexpr int N = kLanes<RealFor<From>>;
  if (rows < N || columns < N) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < rows; ++i) {
        store<1>(to + j * to_stride + i, load<1>(from + i * from_stride + j));
      }
    }
    return;
  }
  // Squares go along the side with the far-apart lines first, so that few streams are open at
  // once. The last square on each side overlaps its neighbour.
  const bool along_rows = from_stride < to_stride;
  const int64_t outer = along_rows ? columns : rows, inner = along_rows ? rows : columns;
  for (int64_t a = 0; a < outer; a += N) {
    for (int64_t b = 0; b < inner; b += N) {
      const int64_t i = lesser(along_rows ? b : a, rows - N);
      const int64_t j = lesser(along_rows ? a : b, columns - N);
      transpose_square<N>(from + i * from_stride + j, from_stride, to + j * to_stride + i,
                          to_stride);
    }
  }
}

}  // namespace cvcs::cpu::CVCS_ISA
