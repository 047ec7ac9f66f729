// exp and atan. A GPU has its own; on the CPU, calls into libm would stop loops from vectorising.
#pragma once

#include <math.h>
#include <string.h>

#include "problem.h"

namespace cvcs {

#ifdef __CUDACC__

template <class Real>
CVCS_KERNEL_INLINE Real exp_of_minus(Real x) {
  return exp(-x);
}

template <class Real>
CVCS_KERNEL_INLINE Real arctangent(Real x) {
  return atan(x);
}

#else

// For x ≥ 0 or NaN, as 2⁻ⁿ·exp(r) with |r| ≤ ln 2 / 2. It is 0 where it would not be normal.
template <class Real>
CVCS_INLINE Real exp_of_minus(Real x) {
  constexpr bool kSingle = sizeof(Real) == 4;
  using Bits = std::conditional_t<kSingle, uint32_t, uint64_t>;
  constexpr int kMantissa = kSingle ? 23 : 52, kTerms = kSingle ? 7 : 13;
  constexpr Real kLargest = kSingle ? 87 : 708;
  // Adding this rounds to a whole number, which is left in the low bits above the exponent's bias.
  constexpr Real kRounder = Real(Bits(3) << (kMantissa - 1)) + (kSingle ? 127 : 1023);
  constexpr Real kLn2High = 0.693359375, kLn2Low = Real(-2.1219444005469058277e-4);

  const Real rounded = kRounder - x * Real(M_LOG2E), n = kRounder - rounded;
  const Real r = (n * kLn2High - x) + n * kLn2Low;
  Real series = 1, factor = 1;  // Σ rⁱ·kTerms!/i!
  CVCS_UNROLL
  for (int i = kTerms; i > 0; --i) series = series * r + (factor *= Real(i));
  Bits bits;
  memcpy(&bits, &rounded, sizeof bits);
  bits <<= kMantissa;
  Real power;
  memcpy(&power, &bits, sizeof power);
  return x > kLargest ? 0 : series * (1 / factor) * power;
}

// For x ≥ 0. Three identities bring the angle within π/8 of 0, where its series is short.
template <class Real>
CVCS_INLINE Real arctangent(Real x) {
  constexpr int kTerms = sizeof(Real) == 4 ? 8 : 20;
  const bool steep = x > Real(M_SQRT2 + 1), middling = x > Real(M_SQRT2 - 1);
  const Real start = steep ? Real(M_PI_2) : middling ? Real(M_PI_4) : 0;
  const Real t = (steep ? -1 : middling ? x - 1 : x) / (steep ? x : middling ? x + 1 : 1);
  Real series = 0;
#pragma GCC unroll 20
  for (int i = kTerms - 1; i >= 0; --i) series = 1 / Real(2 * i + 1) - series * (t * t);
  return start + t * series;
}

#endif

}  // namespace cvcs
