// Arithmetic on a packet of rays, one in each SIMD lane. Every step is exactly rounded, so that
// pictures do not depend on the instruction set.
#pragma once

#include "../cpu/simd.h"
#include "api.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace cvcs::render::CVCS_ISA {

namespace simd = cpu::CVCS_ISA;

constexpr int kLanes = simd::kLanes<float>;
using Floats = simd::Vector<float, kLanes>;
using Ints = simd::Vector<int32_t, kLanes>;
using Bits = simd::Vector<uint32_t, kLanes>;
using Points = Vec3<Floats>;

constexpr float kFar = 1e9f;  // the distance of a miss

CVCS_INLINE Floats all(float value) { return value - Floats{}; }
CVCS_INLINE Points all(const Point& p) { return {all(p.x), all(p.y), all(p.z)}; }
CVCS_INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
CVCS_INLINE Ints truncated(Floats values) { return __builtin_convertvector(values, Ints); }

CVCS_INLINE Ints lane_numbers() {
  constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return simd::load<kLanes>(kNumbers);
}

CVCS_INLINE void set_lane(Points& points, int lane, const Point& point) {
  points.x[lane] = point.x, points.y[lane] = point.y, points.z[lane] = point.z;
}

// Bit i is set where a[i] < b[i].
CVCS_INLINE unsigned lanes_below(Floats a, Floats b) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(Floats(a < b));
#elif defined(__SSE2__)
  return _mm_movemask_ps(Floats(a < b));
#else
  unsigned bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= unsigned(a[lane] < b[lane]) << lane;
  return bits;
#endif
}
CVCS_INLINE bool any_positive(Floats values) { return lanes_below(Floats{}, values); }

#if defined(__AVX512F__)
#define CVCS_X86(name) _mm512_##name##_ps
#elif defined(__AVX2__)
#define CVCS_X86(name) _mm256_##name##_ps
#elif defined(__SSE2__)
#define CVCS_X86(name) _mm_##name##_ps
#endif

// `least` and `most` give their second argument where either is NaN.
#ifdef CVCS_X86
CVCS_INLINE Floats least(Floats a, Floats b) { return CVCS_X86(min)(a, b); }
CVCS_INLINE Floats most(Floats a, Floats b) { return CVCS_X86(max)(a, b); }
CVCS_INLINE Floats root(Floats values) { return CVCS_X86(sqrt)(values); }
#else
CVCS_INLINE Floats least(Floats a, Floats b) { return a < b ? a : b; }
CVCS_INLINE Floats most(Floats a, Floats b) { return a > b ? a : b; }
CVCS_INLINE Floats root(Floats values) {
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = sqrtf(values[lane]);
  return values;
}
#endif

CVCS_INLINE float least(float a, float b) { return a < b ? a : b; }
CVCS_INLINE float most(float a, float b) { return a > b ? a : b; }
CVCS_INLINE Floats most(Floats a, float b) { return most(a, all(b)); }
CVCS_INLINE Floats magnitude(Floats values) { return Floats(Bits(values) & 0x7fffffffu); }
CVCS_INLINE Floats saturate(Floats values) { return least(most(values, 0), all(1)); }
CVCS_INLINE Floats length(const Points& a) { return root(dot(a, a)); }
CVCS_INLINE Points unit(const Points& a) { return a * (1 / length(a)); }

CVCS_INLINE Floats round_down(Floats values) {
#if defined(__AVX2__)
  return CVCS_X86(floor)(values);
#else
  const Floats whole = to_floats(truncated(values));
  return whole > values ? whole - 1 : whole;
#endif
}
#undef CVCS_X86

CVCS_INLINE Points choose(Ints where, const Points& a, const Points& b) {
  return {where ? a.x : b.x, where ? a.y : b.y, where ? a.z : b.z};
}

}  // namespace cvcs::render::CVCS_ISA
