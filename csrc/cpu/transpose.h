// Between NCHW and channels-last, a square of vectors at a time.
#pragma once

#include "simd.h"

namespace cvcs::cpu::CVCS_ISA {

// Alternates the lanes of `a` and `b`, starting at lane `kFrom` of each.
template <int kFrom, class Values, int... kLane>
CVCS_INLINE Values interleave(Values a, Values b, std::integer_sequence<int, kLane...>) {
  constexpr int kCount = sizeof...(kLane);
  return shuffle<(kFrom + kLane / 2 + kLane % 2 * kCount)...>(a, b);
}

template <int N, class From, class To>
CVCS_INLINE void transpose_square(const From* from, int64_t from_stride, To* to,
                                  int64_t to_stride) {
  constexpr auto kAll = std::make_integer_sequence<int, N>{};
  Vector<RealFor<From>, N> rows[N], next[N];
  CVCS_UNROLL
  for (int i = 0; i < N; ++i) {
    rows[i] = load<N>(from + i * from_stride);
    if constexpr (N == kLanes<RealFor<From>>) {
      // The far-apart lines of a later square, which the hardware cannot foresee.
      from_stride < to_stride ? __builtin_prefetch(to + (i + N) * to_stride + N - 1)
                              : __builtin_prefetch(from + i * from_stride + 3 * N);
    }
  }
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

// With the number of channels a constant, compilers vectorise these two.
template <int kChannels, class T>
CVCS_FLATTEN void zip(const T* planes, int64_t stride, T* pixels, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    pixels[kChannels * i] = planes[i];
    pixels[kChannels * i + 1] = planes[stride + i];
    if constexpr (kChannels > 2) pixels[kChannels * i + 2] = planes[2 * stride + i];
  }
}

template <int kChannels, class T>
CVCS_FLATTEN void unzip(const T* pixels, T* planes, int64_t stride, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    planes[i] = pixels[kChannels * i];
    planes[stride + i] = pixels[kChannels * i + 1];
    if constexpr (kChannels > 2) planes[2 * stride + i] = pixels[kChannels * i + 2];
  }
}

// to[j·to_stride + i] = from[i·from_stride + j], converting on the way.
template <class From, class To, int N = kLanes<RealFor<From>>>
CVCS_FLATTEN void transpose(const From* from, int64_t from_stride, To* to, int64_t to_stride,
                            int64_t rows, int64_t columns) {
  if constexpr (N > 1) {
    if (rows < N || columns < N) {
      return transpose<From, To, (N > 4 ? N / 2 : 1)>(from, from_stride, to, to_stride, rows,
                                                      columns);
    }
  }
  if constexpr (N == 1 &&
                std::is_same_v<From, To>) {  // two or three channels, too few for a square
    if (rows == to_stride && (rows == 2 || rows == 3)) {
      return with_constant<2, 3>(int(rows),
                                 [=](auto n) { zip<n>(from, from_stride, to, columns); });
    }
    if (columns == from_stride && (columns == 2 || columns == 3)) {
      return with_constant<2, 3>(int(columns),
                                 [=](auto n) { unzip<n>(from, to, to_stride, rows); });
    }
  }
  // Squares go along the side with the far-apart lines first, so that few streams are open at
  // once; single values go along the longer side. The last square on each side overlaps its
  // neighbour.
  const bool along_rows = N > 1 ? from_stride < to_stride : rows > columns;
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
