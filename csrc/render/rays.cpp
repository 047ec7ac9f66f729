#include "rays.h"

#include <algorithm>

#include "../geometry.h"

namespace cvcs::render {
namespace {

using Vector = Vec3<double>;
using Planar = Position<double>;

// Newton's method on `distort`, from `ideal` on. Returns whether it arrived.
bool undistort(const View<double>& view, Planar aim, Planar& ideal) {
  const auto bend = [&](double x, double y) {
    distort(view.distortion, view.lens, x * x + y * y, x, y);
    return Planar{x, y};
  };
  constexpr double kNudge = 1e-6, kTolerance = 1e-6, kWidest = 1e6;
  for (int step = 0; step < 30; ++step) {
    const Planar got = bend(ideal.x, ideal.y);
    const double miss_x = aim.x - got.x, miss_y = aim.y - got.y;
    if (fabs(miss_x) + fabs(miss_y) < kTolerance) return true;
    const Planar right = bend(ideal.x + kNudge, ideal.y), down = bend(ideal.x, ideal.y + kNudge);
    const double a = right.x - got.x, b = down.x - got.x, c = right.y - got.y, d = down.y - got.y;
    double scale = kNudge / (a * d - b * c);
    for (int halvings = 0;; ++halvings, scale /= 2) {  // so as to stay short of the fold
      if (halvings == 8) return false;
      const Planar next{ideal.x + scale * (d * miss_x - b * miss_y),
                        ideal.y + scale * (a * miss_y - c * miss_x)};
      if (next.x * next.x + next.y * next.y < std::min(view.fold, kWidest)) {
        ideal = next;
        break;
      }
    }
  }
  return false;
}

// R is not quite orthogonal in every calibration, so this is its true inverse.
struct InverseRotation {
  explicit InverseRotation(const double* r) {
    const Vector rows[3] = {{r[0], r[1], r[2]}, {r[3], r[4], r[5]}, {r[6], r[7], r[8]}};
    const double determinant = dot(rows[0], cross(rows[1], rows[2]));
    for (int i = 0; i < 3; ++i)
      columns[i] = cross(rows[(i + 1) % 3], rows[(i + 2) % 3]) * (1 / determinant);
  }

  Point operator()(double x, double y, double z) const {
    const Vector world = columns[0] * x + columns[1] * y + columns[2] * z;
    return {float(world.x), float(world.y), float(world.z)};
  }

  Vector columns[3];
};

}  // namespace

Rays::Rays(const double* camera, int height, int width) {
  const int shortest = std::min(height, width);
  step_ = shortest >= 320 ? 16 : shortest >= 160 ? 8 : 4;
  columns_ = (width + step_ - 1) / step_ + 1;
  rows_ = (height + step_ - 1) / step_ + 1;
  nodes_.reserve(size_t(columns_) * rows_);

  View<double> view{};
  read_lens(camera, view);
  const InverseRotation to_world(camera + kRotation);
  const double *t = camera + kTranslation, *k = camera + kIntrinsics;
  eye = to_world(-t[0], -t[1], -t[2]);

  const double determinant = k[0] * k[4] - k[1] * k[3];
  for (int row = 0; row < rows_; ++row) {
    Planar ideal{0, 0};  // each node starts from its neighbour's answer
    for (int column = 0; column < columns_; ++column) {
      const double u = column * step_ * camera[kImageWidth] / width - 0.5 - k[2];
      const double v = row * step_ * camera[kImageHeight] / height - 0.5 - k[5];
      const Planar aim{(k[4] * u - k[1] * v) / determinant, (k[0] * v - k[3] * u) / determinant};
      bool valid = undistort(view, aim, ideal);
      if (!valid) valid = undistort(view, aim, ideal = {0, 0});
      // Scaled by the lens's gain, directions are nearly linear in the pixel.
      const double s = ideal.x * ideal.x + ideal.y * ideal.y;
      const double gain = s > 1e-6 ? sqrt((aim.x * aim.x + aim.y * aim.y) / s) : 1;
      nodes_.push_back({to_world(ideal.x * gain, ideal.y * gain, gain), valid});
      if (!valid) ideal = {0, 0};
    }
  }

  for (size_t index = 0; index < nodes_.size(); ++index) {
    const auto compare = [&](const Node& other) {
      const float chord = length(unit(nodes_[index].direction) - unit(other.direction));
      steepest = std::max(steepest, 1.05f * chord / step_);
    };
    if (index % columns_) compare(nodes_[index - 1]);
    if (index >= size_t(columns_)) compare(nodes_[index - columns_]);
  }
}

Rays::~Rays() = default;

RayPatch Rays::at(float x, float y) const {
  const float per_pixel = 1.f / step_;
  x *= per_pixel, y *= per_pixel;
  const int column = std::min(int(x), columns_ - 2), row = std::min(int(y), rows_ - 2);
  const Node *upper = &nodes_[size_t(row) * columns_ + column], *lower = upper + columns_;
  const Point left = mix(upper[0].direction, lower[0].direction, y - row);
  const Point right = mix(upper[1].direction, lower[1].direction, y - row);
  const Point down = mix(lower[0].direction - upper[0].direction,
                         lower[1].direction - upper[1].direction, x - column);
  return {mix(left, right, x - column), (right - left) * per_pixel, down * per_pixel,
          upper[0].valid && upper[1].valid && lower[0].valid && lower[1].valid};
}

}  // namespace cvcs::render
