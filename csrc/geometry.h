// Grid cell → image position → bilinear taps, for the CPU and CUDA alike.
// cvcs_fast/geometry/projection.py and lenses.py are the specification.
#pragma once

#include <math.h>

#include "problem.h"

namespace cvcs {

// A row of the camera table; see cvcs_fast/geometry/table.py.
enum CameraColumn {
  kRotation = 0,
  kTranslation = 9,
  kIntrinsics = 12,
  kDistortion = 18,
  kFold = 26,
  kLens = 27,
  kImageHeight = 28,
  kImageWidth = 29,
  kCameraColumns = 30,
};

enum class Lens { OpenCV, Fisheye, Tsai };

// A place in an image, as fractions of its width and height: [0, 1) is inside.
template <class Real>
struct Position {
  Real x, y;

  CVCS_KERNEL_INLINE bool seen() const { return x >= 0; }
};

// One camera, as seen from one plane.
template <class Real>
struct View {
  Real to_camera[3][3];  // (1, row, column) → Xc
  Real to_image[2][3];   // distorted (x, y, 1) → Position
  Real distortion[8];
  Real fold;  // only x² + y² below this is seen
  Lens lens;
};

// Composed in double: map coordinates in the millions cancel here, before any rounding to float.
template <class Real>
CVCS_KERNEL_INLINE void compose(const Problem& problem, const Layer& layer, int index,
                                View<Real>& view) {
  const int64_t slot = layer.sample * problem.views + index;
  const double* camera =
      problem.cameras + (problem.cameras_per_sample ? slot : index) * kCameraColumns;
  const int64_t plane =
      layer.plane - (problem.basis_per_sample ? 0 : layer.sample * problem.planes);
  const double* basis = problem.basis + plane * 9;

  for (int axis = 0; axis < 3; ++axis) {
    const double* r = camera + kRotation + 3 * axis;
    for (int term = 0; term < 3; ++term) {
      const double* b = basis + 3 * term;
      const double shift = term == 0 ? camera[kTranslation + axis] : 0;
      view.to_camera[axis][term] = Real(r[0] * b[0] + r[1] * b[1] + r[2] * b[2] + shift);
    }
  }
  for (int axis = 0; axis < 2; ++axis) {
    const double* k = camera + kIntrinsics + 3 * axis;
    const double per_pixel = 1 / camera[axis == 0 ? kImageWidth : kImageHeight];
    view.to_image[axis][0] = Real(k[0] * per_pixel);
    view.to_image[axis][1] = Real(k[1] * per_pixel);
    view.to_image[axis][2] = Real((k[2] + 0.5) * per_pixel);
  }
  for (int term = 0; term < 8; ++term) view.distortion[term] = Real(camera[kDistortion + term]);

  const bool masked = problem.view_mask && !problem.view_mask[slot];
  view.fold = masked ? Real(0) : Real(camera[kFold]);  // a masked view sees nothing
  const double lens = camera[kLens];
  view.lens = lens == 1 ? Lens::Fisheye : lens == 2 ? Lens::Tsai : Lens::OpenCV;
}

template <class Real>
CVCS_KERNEL_INLINE Real opencv_gain(const Real* k, Real s) {
  return (1 + s * (k[0] + s * (k[1] + s * k[4]))) / (1 + s * (k[5] + s * (k[6] + s * k[7])));
}

template <class Real>
CVCS_KERNEL_INLINE Real fisheye_gain(const Real* k, Real s) {
  const Real radius = sqrt(greater(s, Real(1e-30)));
  const Real angle = atan(radius), a = angle * angle;
  return angle * (1 + a * (k[0] + a * (k[1] + a * (k[2] + a * k[3])))) / radius;
}

// The root of g + κ·s·g³ = 1. With g = 3 / (2 + h) that reads h = √(m / (h + 3)), on which
// Newton's method is well conditioned up to the fold, for either sign of κ.
template <class Real>
CVCS_KERNEL_INLINE Real tsai_gain(const Real* k, Real s) {
  const Real m = greater(4 + 27 * k[0] * s, Real(1e-30));
  Real h = sqrt(m / (3 + sqrt(m / 3)));
  constexpr int kSteps = sizeof(Real) == 4 ? 3 : 4;  // to rounding, for every gain above 0.2
  CVCS_UNROLL
  for (int step = 0; step < kSteps; ++step) {
    const Real root = sqrt(m / (h + 3));
    h -= (h - root) * (2 * h + 6) / (2 * h + 6 + root);
  }
  return 3 / (2 + h);
}

// Where the view sees a cell; x is -1 if it does not. Each test fails on NaN, so a position that
// is seen is safe to sample. No branch depends on the cell, so loops over cells vectorise.
template <class Real>
CVCS_KERNEL_INLINE Position<Real> locate(const View<Real>& view, Lens lens, Real row, Real column) {
  const auto& m = view.to_camera;
  const Real depth = m[2][0] + m[2][1] * row + m[2][2] * column, per_depth = 1 / depth;
  Real x = (m[0][0] + m[0][1] * row + m[0][2] * column) * per_depth;
  Real y = (m[1][0] + m[1][1] * row + m[1][2] * column) * per_depth;
  const Real s = x * x + y * y;

  const Real* k = view.distortion;
  if (lens == Lens::OpenCV) {
    const Real gain = opencv_gain(k, s) + 2 * (k[2] * y + k[3] * x);
    x = x * gain + k[3] * s;
    y = y * gain + k[2] * s;
  } else {
    const Real gain = lens == Lens::Fisheye ? fisheye_gain(k, s) : tsai_gain(k, s);
    x *= gain;
    y *= gain;
  }
  const Real across = view.to_image[0][0] * x + view.to_image[0][1] * y + view.to_image[0][2];
  const Real down = view.to_image[1][0] * x + view.to_image[1][1] * y + view.to_image[1][2];
  const bool in_image = (across >= 0) & (across < 1) & (down >= 0) & (down < 1);
  const bool seen = (depth > 0) & (s < view.fold) & in_image;
  return {seen ? across : Real(-1), down};
}

// Along one axis of a map: the pixel at or before a position, and the next pixel's share.
template <class Real>
struct Split {
  int pixel;
  Real share;
  bool has_next;
};

// Clamped to the map, so that its outer half pixel is not darkened.
template <class Real>
CVCS_KERNEL_INLINE Split<Real> split(Real fraction, int64_t size) {
  const int last = int(size) - 1;
  const Real place = lesser(greater(Real(0), fraction * Real(int(size)) - Real(0.5)), Real(last));
  const int pixel = int(place);
  return {pixel, place - Real(pixel), pixel < last};
}

// The four pixels around a position, in the order top left, top right, bottom left, bottom right.
template <class Real>
struct Taps {
  int64_t offset[4];
  Real weight[4];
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
    const Real top = scale * (1 - down), bottom = scale * down;
    return {{offset, offset + across, below, below + across},
            {top * (1 - right), top * right, bottom * (1 - right), bottom * right}};
  }
};

template <class Real>
CVCS_KERNEL_INLINE Footprint<Real> footprint(Position<Real> at, MapSize map, int64_t row_stride,
                                             int64_t pixel_stride, Real scale) {
  const Split<Real> x = split(at.x, map.width), y = split(at.y, map.height);
  const int64_t offset = y.pixel * row_stride + x.pixel * pixel_stride;
  return {offset, x.share, y.share, scale, x.has_next, y.has_next, 0};
}

}  // namespace cvcs
