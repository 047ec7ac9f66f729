// Points, directions and colours, of floats or of SIMD vectors; the two may be mixed.
#pragma once

#include <math.h>

#include "../problem.h"

namespace cvcs::render {

template <class T>
struct Vec3 {
  T x, y, z;
};
using Point = Vec3<float>;

template <class T>
CVCS_INLINE Vec3<T> vec3(T x, T y, T z) {
  return {x, y, z};
}

#define CVCS_VEC3_OPERATOR(op)                                       \
  template <class A, class B>                                        \
  CVCS_INLINE auto operator op(const Vec3<A>& a, const Vec3<B>& b) { \
    return vec3(a.x op b.x, a.y op b.y, a.z op b.z);                 \
  }                                                                  \
  template <class A, class B>                                        \
  CVCS_INLINE auto operator op(const Vec3<A>& a, const B& b) {       \
    return vec3(a.x op b, a.y op b, a.z op b);                       \
  }
CVCS_VEC3_OPERATOR(+)
CVCS_VEC3_OPERATOR(-)
CVCS_VEC3_OPERATOR(*)
#undef CVCS_VEC3_OPERATOR

template <class A, class B>
CVCS_INLINE auto dot(const Vec3<A>& a, const Vec3<B>& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

template <class T>
CVCS_INLINE Vec3<T> cross(const Vec3<T>& a, const Vec3<T>& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

CVCS_INLINE float length(const Point& a) { return sqrtf(dot(a, a)); }
CVCS_INLINE Point unit(const Point& a) { return a * (1 / length(a)); }

template <class A, class B, class Share>
CVCS_INLINE auto mix(const A& a, const B& b, const Share& share) {
  return a + (b - a) * share;
}

}  // namespace cvcs::render
