// Vectors of channels, as wide as the instruction set that this file is being built for.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "../problem.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace cvcs::cpu::CVCS_ISA {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

struct Half {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

template <class Scalar, int N>
struct VectorOf {
  typedef Scalar type __attribute__((vector_size(N * sizeof(Scalar))));
};
template <class Scalar, int N>
using Vector = typename VectorOf<Scalar, N>::type;

// The integer as wide as Real: what comparing vectors of Real gives.
template <class Real>
using IntFor = std::conditional_t<sizeof(Real) == 8, int64_t, int32_t>;

template <class Real>
constexpr int kLanes = kVectorBytes / sizeof(Real);

template <class To, class From>
CVCS_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <int N, class Scalar, class = std::enable_if_t<std::is_arithmetic_v<Scalar>>>
CVCS_INLINE Vector<Scalar, N> load(const Scalar* from) {
  Vector<Scalar, N> values;
  std::memcpy(&values, from, sizeof values);
  return values;
}

template <int N, class Scalar, class = std::enable_if_t<std::is_arithmetic_v<Scalar>>>
CVCS_INLINE void store(Scalar* to, Vector<Scalar, N> values) {
  std::memcpy(to, &values, sizeof values);
}

// Zero-extends. GCC splits its generic conversion into many steps, hence the intrinsics.
template <class Wide, int N, class Narrow>
CVCS_INLINE Vector<Wide, N> load_widened(const Narrow* from) {
  using Result = Vector<Wide, N>;
  const auto narrow = load<N>(from);
#ifdef __AVX512F__
  if constexpr (N == 16 && sizeof(Narrow) == 1) return Result(_mm512_cvtepu8_epi32(__m128i(narrow)));
  if constexpr (N == 16 && sizeof(Narrow) == 2) return Result(_mm512_cvtepu16_epi32(__m256i(narrow)));
#endif
#ifdef __AVX2__
  if constexpr (N == 8 && sizeof(Wide) == 4 && sizeof(Narrow) == 1) {
    return Result(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bit_cast<int64_t>(narrow))));
  }
  if constexpr (N == 8 && sizeof(Narrow) == 2) return Result(_mm256_cvtepu16_epi32(__m128i(narrow)));
#endif
  if constexpr (sizeof(Narrow) == 1) {
    return __builtin_convertvector(__builtin_convertvector(narrow, Vector<uint16_t, N>), Result);
  }
  return __builtin_convertvector(narrow, Result);
}

// The values must fit.
template <int N, class Narrow, class Values>
CVCS_INLINE void store_narrowed(Narrow* to, Values values) {
#ifdef __AVX512F__
  if constexpr (N == 16 && sizeof(Narrow) == 1) {
    return store<N>(to, Vector<Narrow, N>(_mm512_cvtepi32_epi8(__m512i(values))));
  }
#endif
  const auto words = __builtin_convertvector(values, Vector<uint16_t, N>);
  store<N>(to, __builtin_convertvector(words, Vector<Narrow, N>));
}

template <int N>
CVCS_INLINE Vector<float, N> load(const BFloat16* from) {
  return Vector<float, N>(load_widened<uint32_t, N>(&from->bits) << 16);
}

template <int N>
CVCS_INLINE void store(BFloat16* to, Vector<float, N> values) {
  const auto bits = Vector<uint32_t, N>(values);
  const auto nearest_even = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  store_narrowed<N>(&to->bits, values == values ? nearest_even : 0x7fc0);
}

template <int N>
CVCS_INLINE Vector<float, N> load(const Half* from) {
  using Floats = Vector<float, N>;
  using Bits = Vector<uint32_t, N>;
#ifdef __AVX512F__
  if constexpr (N == 16) return _mm512_cvtph_ps(__m256i(load<N>(&from->bits)));
#endif
#ifdef __F16C__
  if constexpr (N == 8) return _mm256_cvtph_ps(__m128i(load<N>(&from->bits)));
#endif
  const Bits half = load_widened<uint32_t, N>(&from->bits), magnitude = half & 0x7fff;
  const Bits normal = (magnitude << 13) + (112 << 23);  // the exponent's bias goes from 15 to 127
  const Bits subnormal = Bits(Floats(normal + (1 << 23)) - 0x1p-14f);
  const Bits finite = magnitude < 0x400 ? subnormal : normal;
  return Floats((magnitude < 0x7c00 ? finite : normal | 0x7f800000) | (half & 0x8000) << 16);
}

template <int N>
CVCS_INLINE void store(Half* to, Vector<float, N> values) {
  using Bits = Vector<uint32_t, N>;
#ifdef __AVX512F__
  if constexpr (N == 16) return store<N>(&to->bits, Vector<uint16_t, N>(_mm512_cvtps_ph(values, 0)));
#endif
#ifdef __F16C__
  if constexpr (N == 8) return store<N>(&to->bits, Vector<uint16_t, N>(_mm256_cvtps_ph(values, 0)));
#endif
  const Bits magnitude = Bits(values) & 0x7fffffff;
  const Bits normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Floats next to 0.5 are 2⁻²⁴ apart, as subnormal halves are, so the addition rounds for us.
  const Bits subnormal = Bits(Vector<float, N>(magnitude) + 0.5f) - 0x3f000000;
  Bits half = magnitude < (113 << 23) ? subnormal : normal;
  half = magnitude < (143 << 23) ? half : 0x7c00;
  half = magnitude <= 0x7f800000 ? half : 0x7e00;
  store_narrowed<N>(&to->bits, half | (Bits(values) >> 16 & 0x8000));
}

template <int N>
using Lanes = std::integral_constant<int, N>;

// Covers [0, count) with calls of `body(Lanes<N>{}, first)`, widest first.
template <class Real, class Body>
CVCS_INLINE void for_vectors(int64_t count, Body body) {
  constexpr int kWide = kLanes<Real>;
  int64_t first = 0;
  for (; first + kWide <= count; first += kWide) body(Lanes<kWide>{}, first);
  if constexpr (kWide > 4) {
    for (; first + 4 <= count; first += 4) body(Lanes<4>{}, first);
  }
  for (; first < count; ++first) body(Lanes<1>{}, first);
}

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
CVCS_INLINE void transpose_square(const From* from, int64_t from_stride, To* to, int64_t to_stride) {
  constexpr auto kAll = std::make_integer_sequence<int, N>{};
  Vector<RealFor<From>, N> rows[N], next[N];
#pragma GCC unroll 16
  for (int i = 0; i < N; ++i) rows[i] = load<N>(from + i * from_stride);
#pragma GCC unroll 4
  for (int round = 1; round < N; round *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < N / 2; ++i) {
      next[2 * i] = interleave<0>(rows[i], rows[i + N / 2], kAll);
      next[2 * i + 1] = interleave<N / 2>(rows[i], rows[i + N / 2], kAll);
    }
#pragma GCC unroll 16
    for (int i = 0; i < N; ++i) rows[i] = next[i];
  }
#pragma GCC unroll 16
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
      transpose_square<N>(from + i * from_stride + j, from_stride, to + j * to_stride + i, to_stride);
    }
  }
}

}  // namespace cvcs::cpu::CVCS_ISA
