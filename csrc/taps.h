// Coordinates → padding → the four pixels that a sample reads, for the CPU and CUDA alike.
#pragma once

#include <math.h>

#include "problem.h"

namespace cvcs {

constexpr int kUnseen = -2;

// Where a view is sampled: in feature pixels, from -1 on, if the sampling pads; otherwise as
// fractions of the image, which serve maps of any size. Where it is not, x is kUnseen or NaN.
template <class Real>
struct Position {
  Real x, y;

  CVCS_KERNEL_INLINE bool seen() const { return x >= -1; }
};

template <class Real>
struct Placed {
  Real pixel;
  Real slope;  // its derivative by the coordinate
};

// One coordinate in the pixels of a map's axis, by the rules and the rounding of torch's
// grid_sample. Only zero padding leaves it outside the map, or not finite.
template <class Real>
CVCS_KERNEL_INLINE Placed<Real> place(const Sampling sampling, Real coordinate, int64_t size) {
  const Real last = Real(int(size) - 1);
  const Real low = sampling.align_corners ? 0 : Real(-0.5), span = last - 2 * low;
  Real pixel = coordinate, slope = 1;
  if (!sampling.pads()) {
    slope = span;
    pixel = coordinate * slope + low;
  } else if (sampling.source == Source::Normalised) {
    slope = span / 2;
    pixel = fma(coordinate + 1, slope, low);
  }
  if (sampling.padding == Padding::Reflection) {
    const Real away = fabs(pixel - low), period = 2 * span;
    const Real out = away - trunc(away / period) * period, back = period - out;
    slope = (pixel < low) != (out > back) ? -slope : slope;
    pixel = lesser(out, back) + low;
  }
  if (sampling.padding != Padding::Zeros) {
    slope = ((pixel > 0) & (pixel < last)) ? slope : 0;
    pixel = lesser(greater(Real(0), pixel), last);  // NaN becomes 0
  }
  if (sampling.nearest) return {rint(pixel), 0};
  return {pixel, slope};
}

// The Position of coordinates under a sampling that pads. It is unseen if every tap is padding.
template <class Real>
CVCS_KERNEL_INLINE Position<Real> pad(const Sampling sampling, Real across, Real down,
                                      MapSize map) {
  const Real x = place(sampling, across, map.width).pixel;
  const Real y = place(sampling, down, map.height).pixel;
  const Real first = sampling.nearest ? 0 : -1;
  const bool inside =
      (x >= first) & (x < Real(int(map.width))) & (y >= first) & (y < Real(int(map.height)));
  const Real spread = (x - x) + (y - y);  // 0 or NaN
  const Real unseen = kUnseen + (sampling.spreads_nan ? spread : 0);
  return {inside ? x : unseen, y};
}

// Along one axis of a map: a pixel, and how far past it a position is (below 0 only in the padding
// before the first pixel).
template <class Real>
struct Split {
  int pixel;
  Real share;
  int has_next;  // as wide as the rest, for vectors
};

template <class Real>
CVCS_KERNEL_INLINE Split<Real> split(const Sampling sampling, Real position, int64_t size) {
  const Real at = sampling.pads() ? position : place(Sampling{}, position, size).pixel;
  const int pixel = int(greater(Real(0), at));
  const int has_next = (at >= 0) & (pixel < int(size) - 1) & !sampling.nearest;
  return {pixel, at - Real(pixel), has_next};
}

// The weights of a pixel and the next. With no next, both taps read the pixel and halve its weight:
// a weight of 0 would make NaN of an infinity.
template <class Real>
struct AxisTaps {
  Real own, next;

  CVCS_KERNEL_INLINE static AxisTaps weights(Real share, bool has_next) {
    const Real own = 1 - fabs(share), half = own / 2;
    return {has_next ? own : half, has_next ? share : half};
  }

  // Their derivatives by the position.
  CVCS_KERNEL_INLINE static AxisTaps slopes(Real share, bool has_next) {
    const Real half = share < 0 ? Real(0.5) : Real(-0.5);
    return {has_next ? -1 : half, has_next ? 1 : half};
  }
};

// The four pixels around a position, in the order top left, top right, bottom left, bottom right.
template <class Real>
struct Taps {
  int64_t offset[4];
  Real weight[4];
};

template <class Real>
struct TapWeights {
  Real top_left, top_right, bottom_left, bottom_right;

  CVCS_KERNEL_INLINE TapWeights(AxisTaps<Real> x, AxisTaps<Real> y, Real scale) {
    const Real top = scale * y.own, bottom = scale * y.next;
    top_left = top * x.own;
    top_right = top * x.next;
    bottom_left = bottom * x.own;
    bottom_right = bottom * x.next;
  }
};

// Taps in a third of the space, to be kept in shared memory.
template <class Real>
struct Footprint {
  int64_t offset;
  Real right, down, scale;
  bool has_right, has_down;
  uint8_t view;

  CVCS_KERNEL_INLINE Taps<Real> taps(int64_t row_stride, int64_t pixel_stride) const {
    const int64_t across = has_right ? pixel_stride : 0;
    const int64_t below = offset + (has_down ? row_stride : 0);
    const TapWeights<Real> weights(AxisTaps<Real>::weights(right, has_right),
                                   AxisTaps<Real>::weights(down, has_down), scale);
    return {{offset, offset + across, below, below + across},
            {weights.top_left, weights.top_right, weights.bottom_left, weights.bottom_right}};
  }
};

template <class Real>
CVCS_KERNEL_INLINE Footprint<Real> footprint(const Sampling sampling, Position<Real> at,
                                             MapSize map, int64_t row_stride, int64_t pixel_stride,
                                             Real scale) {
  const Split<Real> x = split(sampling, at.x, map.width), y = split(sampling, at.y, map.height);
  const int64_t offset = y.pixel * row_stride + x.pixel * pixel_stride;
  return {offset, x.share, y.share, scale, x.has_next != 0, y.has_next != 0, 0};
}

}  // namespace cvcs
