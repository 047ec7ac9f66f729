// Grid cell → image position, by camera or by homography, for the CPU and CUDA alike.
// cvcs_fast/ops/coordinates.py is the specification.
#pragma once

#include "elementary.h"
#include "taps.h"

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

// One camera, as seen from one plane. A homography fills `to_camera` alone.
template <class Real>
struct View {
  Real to_camera[3][3];  // (1, row, column) → Xc
  Real to_image[2][3];   // distorted (x, y, 1) → Position
  Real distortion[8];
  Real fold;  // only x² + y² below this is seen
  Lens lens;
  bool kept;  // by the view mask
};

template <class Real>
CVCS_KERNEL_INLINE void read_lens(const double* camera, View<Real>& view) {
  for (int term = 0; term < 8; ++term) view.distortion[term] = Real(camera[kDistortion + term]);
  view.fold = Real(camera[kFold]);
  const double lens = camera[kLens];
  view.lens = lens == 1 ? Lens::Fisheye : lens == 2 ? Lens::Tsai : Lens::OpenCV;
}

// Composed in double: map coordinates in the millions cancel here, before any rounding to float.
template <class Real>
CVCS_KERNEL_INLINE void compose_camera(const Problem& problem, const Layer& layer, int index,
                                       View<Real>& view) {
  const int64_t slot = layer.sample * problem.views + index;
  const double* camera = static_cast<const double*>(problem.coordinates) +
                         (problem.cameras_per_sample ? slot : index) * kCameraColumns;
  const int64_t plane =
      layer.plane - (problem.basis_per_sample ? 0 : layer.sample * problem.planes);
  const double* basis = problem.basis + plane * 9;

  CVCS_ROLLED
  for (int term = 0; term < 3; ++term) {
    const double* b = basis + 3 * term;
    for (int axis = 0; axis < 3; ++axis) {
      const double* r = camera + kRotation + 3 * axis;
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
  read_lens(camera, view);
}

// The inverse of the homography `m`, scaled so that an affine one divides by exactly ±1.
template <class Real>
CVCS_KERNEL_INLINE void compose_homography(const double* m, View<Real>& view) {
  const auto adjugate = [&](int i, int j) {
    const double *a = m + (j + 1) % 3 * 3, *b = m + (j + 2) % 3 * 3;
    return a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
  };
  const double depth[3] = {adjugate(2, 0), adjugate(2, 1), adjugate(2, 2)};
  const double determinant = depth[0] * m[2] + depth[1] * m[5] + depth[2] * m[8];
  const double largest = greater(greater(fabs(depth[0]), fabs(depth[1])), fabs(depth[2]));
  const double scale = determinant == 0 ? NAN : largest;
  CVCS_ROLLED
  for (int i = 0; i < 9; ++i)
    view.to_camera[i / 3][i % 3] = Real(adjugate(i / 3, 2 - i % 3) / scale);
}

template <class Real>
CVCS_KERNEL_INLINE void compose(const Problem& problem, const Layer& layer, int index,
                                View<Real>& view) {
  view.kept = problem.keeps(layer, index);
  if (problem.sampling.source == Source::Cameras) compose_camera(problem, layer, index, view);
  if (problem.sampling.source == Source::Homographies) {
    const int64_t slot = layer.plane * problem.views + index;
    compose_homography(static_cast<const double*>(problem.coordinates) + 9 * slot, view);
  }
}

template <class Real>
CVCS_KERNEL_INLINE Real camera_axis(const View<Real>& view, int axis, Real row, Real column) {
  const Real* m = view.to_camera[axis];
  return m[0] + m[1] * row + m[2] * column;
}

// Where a homography takes a cell, in feature pixels. A cell on the horizon goes far away.
template <class Real>
CVCS_KERNEL_INLINE Position<Real> warp(const View<Real>& view, Real row, Real column) {
  const Real depth = camera_axis(view, 2, row, column);
  const Real divisor = depth == 0 ? Real(1e-12) : depth;
  return {camera_axis(view, 0, row, column) / divisor, camera_axis(view, 1, row, column) / divisor};
}

template <class Real>
CVCS_KERNEL_INLINE Real opencv_gain(const Real* k, Real s) {
  return (1 + s * (k[0] + s * (k[1] + s * k[4]))) / (1 + s * (k[5] + s * (k[6] + s * k[7])));
}

template <class Real>
CVCS_KERNEL_INLINE Real fisheye_gain(const Real* k, Real s) {
  const Real radius = sqrt(greater(s, Real(1e-30)));
  const Real angle = arctangent(radius), a = angle * angle;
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

// Moves the ideal point (x, y), for which s = x² + y², to where the lens puts it.
template <class Real>
CVCS_KERNEL_INLINE void distort(const Real* k, Lens lens, Real s, Real& x, Real& y) {
  if (lens == Lens::OpenCV) {
    const Real gain = opencv_gain(k, s) + 2 * (k[2] * y + k[3] * x);
    x = x * gain + k[3] * s;
    y = y * gain + k[2] * s;
  } else {
    const Real gain = lens == Lens::Fisheye ? fisheye_gain(k, s) : tsai_gain(k, s);
    x *= gain;
    y *= gain;
  }
}

// Where a camera sees a cell, if it does. Each test fails on NaN, so a position that is seen is
// safe to sample. No branch depends on the cell, so loops over cells vectorise.
template <class Real>
CVCS_KERNEL_INLINE Position<Real> project(const View<Real>& view, Lens lens, Real row,
                                          Real column) {
  const Real depth = camera_axis(view, 2, row, column), per_depth = 1 / depth;
  Real x = camera_axis(view, 0, row, column) * per_depth;
  Real y = camera_axis(view, 1, row, column) * per_depth;
  const Real s = x * x + y * y;

  distort(view.distortion, lens, s, x, y);
  const Real across = view.to_image[0][0] * x + view.to_image[0][1] * y + view.to_image[0][2];
  const Real down = view.to_image[1][0] * x + view.to_image[1][1] * y + view.to_image[1][2];
  const bool in_image = (across >= 0) & (across < 1) & (down >= 0) & (down < 1);
  const bool seen = (depth > 0) & (s < view.fold) & in_image;
  return {seen ? across : Real(kUnseen), down};
}

}  // namespace cvcs
