// The arithmetic of weighing and pooling views, for the CPU and CUDA alike.
// cvcs_fast/ops/backends/reference.py is the specification.
#pragma once

#include "elementary.h"
#include "taps.h"

namespace cvcs {

// The softmax's numerator, for a score that is `gap` above the least.
template <class Real>
CVCS_KERNEL_INLINE Real closeness(Real gap) {
  const Real value = exp_of_minus(gap * gap);
  return gap == 0 ? 1 : value;
}

// The gradient of a gap, from that of its weight. `total` is Σ weight·gradient over the views, or 0
// for a noise view, which is not in the softmax's denominator.
template <class Real>
CVCS_KERNEL_INLINE Real by_gap(Real gap, Real weight, Real by_weight, Real total) {
  return -2 * gap * weight * (by_weight - total);
}

// The gradient of a coordinate, from that of its pixel in a sample that is multiplied by `scale`.
template <class Real>
CVCS_KERNEL_INLINE Real by_coordinate(const Sampling sampling, Real by_pixel, Real coordinate,
                                      int64_t size, Real scale) {
  const Real slope = place(sampling, coordinate, size).slope;
  return slope == 0 ? 0 : by_pixel * slope * scale;
}

// For each of a sample's taps, Σ over the channels that its view won of the upstream gradient times
// the features there.
template <class Real>
struct TapDots {
  Real of[4];

  CVCS_KERNEL_INLINE Real weighted(AxisTaps<Real> x, AxisTaps<Real> y) const {
    return y.own * (x.own * of[0] + x.next * of[1]) + y.next * (x.own * of[2] + x.next * of[3]);
  }
};

// Offers a later view's `value` to a maximum: ties keep the earlier view, and NaN always wins.
template <class Values, class Views>
CVCS_KERNEL_INLINE void offer(Values value, int view, Values& best, Views& best_view) {
  const auto ahead = !(value <= best), open = best == best;
  const auto wins = ahead & open;
  best = wins ? value : best;
  best_view = wins ? view : best_view;
}

// A view that samples nothing but zero padding is blank. This offers the zero of the first such
// view to the maximum of the samples, which may be of later views.
template <class View, class Values, class Views>
CVCS_KERNEL_INLINE void offer_blank(View first_blank, Values& best, Views& best_view) {
  const auto below = best < 0, tied = best == 0;
  const auto wins = below | (tied & (best_view > first_blank));
  best = wins ? 0 : best;
  best_view = wins ? first_blank : best_view;
}

}  // namespace cvcs
