// Vectors of channels, as wide as the instruction set that this file is being built for.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "../problem.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

// Loops over cells vectorise only once all that they call, lambdas too, is inlined.
#define CVCS_FLATTEN __attribute__((flatten, noinline))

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

template <class Real>
using Lanes = Vector<Real, kLanes<Real>>;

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
  if constexpr (N == 16 && sizeof(Narrow) == 1)
    return Result(_mm512_cvtepu8_epi32(__m128i(narrow)));
  if constexpr (N == 16 && sizeof(Narrow) == 2)
    return Result(_mm512_cvtepu16_epi32(__m256i(narrow)));
#endif
#ifdef __AVX2__
  if constexpr (N == 8 && sizeof(Wide) == 4 && sizeof(Narrow) == 1) {
    return Result(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bit_cast<int64_t>(narrow))));
  }
  if constexpr (N == 8 && sizeof(Narrow) == 2)
    return Result(_mm256_cvtepu16_epi32(__m128i(narrow)));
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
  if constexpr (N == 1) return Floats{_cvtsh_ss(from->bits)};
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
  if constexpr (N == 16)
    return store<N>(&to->bits, Vector<uint16_t, N>(_mm512_cvtps_ph(values, 0)));
#endif
#ifdef __F16C__
  if constexpr (N == 8) return store<N>(&to->bits, Vector<uint16_t, N>(_mm256_cvtps_ph(values, 0)));
  if constexpr (N == 1) return void(to->bits = _cvtss_sh(values[0], 0));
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

// With `stream`, whole aligned vectors bypass the cache, which saves reading their lines first.
template <int N, class T, class Values>
CVCS_INLINE void store_result(T* to, Values values, [[maybe_unused]] bool stream) {
#ifdef __AVX2__
  if constexpr (N * sizeof(T) == kVectorBytes) {
    if (stream && uintptr_t(to) % kVectorBytes == 0) {
#ifdef __AVX512F__
      return _mm512_stream_si512(reinterpret_cast<__m512i*>(to), __m512i(values));
#else
      return _mm256_stream_si256(reinterpret_cast<__m256i*>(to), __m256i(values));
#endif
    }
  }
#endif
  store<N>(to, values);
}

// Stores the first `lanes` of a whole vector, `stride` apart.
template <class T, class Values>
CVCS_INLINE void store_apart(T* to, int64_t stride, int lanes, Values values) {
  constexpr int N = sizeof values / sizeof values[0];
  const auto put = [&](T* at) {
    if constexpr (std::is_integral_v<T>) {
      store_narrowed<N>(at, values);
    } else {
      store<N>(at, values);
    }
  };
  if (stride == 1 && lanes == N) return put(to);
  T converted[N];
  put(converted);
  for (int i = 0; i < lanes; ++i) to[i * stride] = converted[i];
}

// factor·values + total, in one instruction where there is one. `factor` may be one number.
template <class Factor, class Values>
CVCS_INLINE Values multiply_add(Factor factor, Values values, Values total) {
  const Values scale = factor - Values{};
#ifdef __FMA__
  if constexpr (sizeof values[0] == 4) {
#ifdef __AVX512F__
    if constexpr (sizeof values == 64) return _mm512_fmadd_ps(scale, values, total);
#endif
    if constexpr (sizeof values == 32) return _mm256_fmadd_ps(scale, values, total);
    if constexpr (sizeof values == 16) return _mm_fmadd_ps(scale, values, total);
    if constexpr (sizeof values == 4) return Values{__builtin_fmaf(scale[0], values[0], total[0])};
  }
#endif
  return scale * values + total;
}

// Bit i tells whether lane i of a comparison holds.
template <class Mask>
CVCS_INLINE uint64_t to_bits(Mask mask) {
  constexpr int N = sizeof mask / sizeof mask[0];
#if defined(__AVX512F__)
  return N == 16 ? _mm512_movepi32_mask(__m512i(mask)) : _mm512_movepi64_mask(__m512i(mask));
#elif defined(__AVX2__)
  return N == 8 ? _mm256_movemask_ps(__m256(mask)) : _mm256_movemask_pd(__m256d(mask));
#else
  uint64_t bits = 0;
  CVCS_UNROLL
  for (int i = 0; i < N; ++i) bits |= mask[i] & 1 << i;
  return bits;
#endif
}

// The lanes of `a`, followed by those of `b`, that `kLane` lists.
template <int... kLane, class Values>
CVCS_INLINE Values shuffle(Values a, Values b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kLane...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){kLane...});
#endif
}

template <int N, class Real>
CVCS_INLINE Real sum_lanes(Vector<Real, N> values) {
  if constexpr (N == 1) {
    return values[0];
  } else {
    Vector<Real, N / 2> halves[2];
    std::memcpy(halves, &values, sizeof values);
    return sum_lanes<N / 2, Real>(halves[0] + halves[1]);
  }
}

template <int N>
using Count = std::integral_constant<int, N>;

// Covers [first, count) with calls of `body(Count<N>{}, first)` for vectors of N, widest first.
template <class Real, class Body>
inline void for_vectors(int64_t count, Body body, int64_t first = 0) {
  constexpr int kWide = kLanes<Real>;
  for (; first + kWide <= count; first += kWide) body(Count<kWide>{}, first);
  if (first == count) return;
  if constexpr (kWide > 8) {
    if (first + 8 <= count) body(Count<8>{}, std::exchange(first, first + 8));
  }
  if constexpr (kWide > 4) {
    if (first + 4 <= count) body(Count<4>{}, std::exchange(first, first + 4));
  }
  for (; first < count; ++first) body(Count<1>{}, first);
}

// Likewise with `body(Count<N>{}, Count<M>{}, first)` for blocks of M vectors: as many as leave
// half of the registers free.
template <class Real, class Body>
inline void for_blocks(int64_t count, Body body) {
  constexpr int kWide = kLanes<Real>, kBlock = kVectorBytes == 64 ? 8 : 4;
  int64_t first = 0;
  for (; first + kBlock * kWide <= count; first += kBlock * kWide) {
    body(Count<kWide>{}, Count<kBlock>{}, first);
  }
  for (; first + 2 * kWide <= count; first += 2 * kWide) body(Count<kWide>{}, Count<2>{}, first);
  for_vectors<Real>(count, [&](auto n, int64_t at) { body(n, Count<1>{}, at); }, first);
}

}  // namespace cvcs::cpu::CVCS_ISA
