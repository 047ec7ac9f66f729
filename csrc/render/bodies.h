// Solids made ready for rays: where a ray hits one, and whether a bundle of rays might.
#pragma once

#include "noise.h"

namespace cvcs::render::CVCS_ISA {

struct Box {
  Point center, axes[3], half;

  template <class T>
  CVCS_INLINE auto along_axes(const Vec3<T>& v) const {
    return vec3(dot(v, axes[0]), dot(v, axes[1]), dot(v, axes[2]));
  }
  template <class T>
  CVCS_INLINE auto to_world(const Vec3<T>& v) const {
    return axes[0] * v.x + axes[1] * v.y + axes[2] * v.z;
  }
  // How far it reaches from its centre along a direction.
  CVCS_INLINE float reach(const Point& direction) const {
    const Point extent = along_axes(direction) * half;
    return fabsf(extent.x) + fabsf(extent.y) + fabsf(extent.z);
  }
};

// A rectangle on the ground, whose first axis is (cosine, sine).
CVCS_INLINE Box flat_box(float x, float y, float cosine, float sine, float along, float across) {
  return {{x, y, 0}, {{cosine, sine, 0}, {-sine, cosine, 0}, {0, 0, 1}}, {along, across, 0}};
}

// The lanes in which some ray within `spread` radians of `axis` may meet the box. None meets it
// further away than `farthest`.
template <class T, class Distance>
CVCS_INLINE unsigned may_meet(const Box& box, const Vec3<T>& eye, const Points& axis, Floats spread,
                              Distance farthest) {
  const auto from = box.along_axes(box.center - eye);
  const Points toward = box.along_axes(axis);
  const Floats margin = spread * farthest;
  Floats enter{}, leave = Floats{} + farthest;
  const auto clip = [&](auto middle, Floats slope, float half) {
    const Floats per_metre = 1 / (slope + 1e-20f), at = middle * per_metre;
    const Floats within = (half + margin) * magnitude(per_metre);
    enter = most(at - within, enter), leave = least(at + within, leave);
  };
  clip(from.x, toward.x, box.half.x);
  clip(from.y, toward.y, box.half.y);
  clip(from.z, toward.z, box.half.z);
  return lanes_below(enter, leave);
}

// In its own units a body spans -1 to 1, with z from base to top and y forward. A round one is
// x² + y² < c[0] + c[1]·z + c[2]·z²; a box is |x| < 1 - c[0]·(1 + z), and likewise y with c[1].
struct Body {
  Box box;
  Point per_metre;
  float c[3];
  float radius;  // of a sphere around it
  bool is_box, is_pierced;
  const Material* material;

  // False if the solid is empty.
  bool prepare(const Solid& solid) {
    const Point spine = solid.top - solid.base;
    const float height = length(spine);
    if (!(least(height, least(solid.half_width, solid.half_depth)) > 1e-4f)) return false;
    const Point up = spine * (1 / height), ahead{cosf(solid.heading), sinf(solid.heading), 0};
    Point forward = cross(up, {ahead.y, -ahead.x, 0});
    forward = dot(forward, forward) > 1e-4f ? unit(forward) : unit(ahead - up * dot(ahead, up));
    box = {mix(solid.base, solid.top, 0.5f),
           {cross(forward, up), forward, up},
           {solid.half_width, solid.half_depth, height / 2}};
    is_box = solid.is_box != 0;
    const float* p = solid.profile;
    if (is_box) {
      c[0] = (1 - least(p[0], 1)) / 2, c[1] = (1 - least(p[1], 1)) / 2, c[2] = 0;
    } else {
      const float low = p[0] * p[0], middle = p[1] * p[1], high = p[2] * p[2];
      const float slope = (high - low) / 2, bend = (high + low) / 2 - middle;
      const bool bulges = fabsf(slope) < -2 * bend;
      const float widest = bulges ? middle - slope * slope / (4 * bend) : most(low, high);
      if (!(widest > 1e-4f)) return false;
      c[0] = middle / widest, c[1] = slope / widest, c[2] = bend / widest;
      box.half.x *= sqrtf(widest), box.half.y *= sqrtf(widest);
    }
    per_metre = {1 / box.half.x, 1 / box.half.y, 1 / box.half.z};
    radius = length(box.half);
    material = &solid.material;
    is_pierced = material->holes > 0 || material->pattern == kBars;
    return true;
  }

  // The distance along a unit direction to the surface, or kFar.
  template <class T>
  CVCS_INLINE Floats hit(const Vec3<T>& origin, const Points& direction) const {
    // Measured from abreast of the centre: from afar, floats would not resolve a thin body.
    const auto offset = origin - box.center;
    const Floats abreast = -dot(offset, direction);
    const Points d = box.along_axes(direction) * per_metre;
    const Points p = box.along_axes(offset) * per_metre + d * abreast;
    Floats t = is_box ? enter_box(p, d, -abreast) : enter_round(p, d);
    if (is_pierced && lanes_below(t, all(kFar))) t = is_hole(p + d * t, d) ? kFar : t;
    t += abreast;
    return ((t > 0) & (t < kFar / 2)) ? t : kFar;
  }

  // At a point of the surface in the body's units; along its axes.
  CVCS_INLINE Points normal(const Points& p) const {
    const Floats zero{}, cap = magnitude(p.z) - 1;
    const Points lid{zero, zero, p.z};
    if (!is_box) {
      const Points side{p.x, p.y, -(c[1] / 2 + c[2] * p.z)};
      return unit(choose(cap > -1e-3f, lid, side) * per_metre);
    }
    const Floats x = (magnitude(p.x) - 1 + c[0] * (1 + p.z)) * box.half.x;
    const Floats y = (magnitude(p.y) - 1 + c[1] * (1 + p.z)) * box.half.y;
    const Points flank{p.x > 0 ? all(1) : all(-1), zero, all(c[0])};
    const Points front{zero, p.y > 0 ? all(1) : all(-1), all(c[1])};
    return unit(choose(cap * box.half.z > most(x, y), lid, choose(x > y, flank, front)) *
                per_metre);
  }

 private:
  CVCS_INLINE Floats enter_round(const Points& p, const Points& d) const {
    const Floats a = d.x * d.x + d.y * d.y - c[2] * d.z * d.z;
    const Floats b = p.x * d.x + p.y * d.y - (c[1] / 2 + c[2] * p.z) * d.z;
    const Floats outside = p.x * p.x + p.y * p.y - (c[0] + (c[1] + c[2] * p.z) * p.z);
    const Floats discriminant = b * b - a * outside;
    const Floats side = -(b + root(most(discriminant, 0))) / a;
    const Floats cap = ((d.z > 0 ? all(-1) : all(1)) - p.z) / d.z;
    const Floats t = ((discriminant > 0) & (magnitude(p.z + side * d.z) < 1)) ? side : kFar;
    return (a * cap + 2 * b) * cap + outside < 0 ? cap : t;
  }

  // A ray that starts inside, at `start`, is stopped at once.
  CVCS_INLINE Floats enter_box(const Points& p, const Points& d, Floats start) const {
    const Floats per_z = 1 / (d.z + 1e-20f), middle = -p.z * per_z;
    Floats enter = most(middle - magnitude(per_z), start + 0.01f);
    Floats leave = middle + magnitude(per_z);
    const auto clip = [&](Floats room, Floats closing) {
      const Floats t = room / closing;
      enter = closing < 0 ? most(t, enter) : enter;
      leave = closing < 0 ? leave : least(t, leave);
    };
    const auto clip_pair = [&](Floats at, Floats slope, float taper) {
      const Floats room = 1 - taper * (1 + p.z), closing = taper * d.z + 1e-20f;
      clip(room - at, closing + slope);
      clip(room + at, closing - slope);
    };
    clip_pair(p.x, d.x, c[0]);
    clip_pair(p.y, d.y, c[1]);
    return enter < leave ? enter : kFar;
  }

  CVCS_INLINE Ints is_hole(const Points& p, const Points& d) const {
    const Material& m = *material;
    const Points metres = p * box.half;
    if (m.pattern == kBars) {
      const auto is_gap = [&](Floats at, int axis) {
        at *= 1 / m.period[axis];
        return magnitude(at - round_down(at) - 0.5f) < m.fill[axis] / 2;
      };
      return is_gap(metres.x, 0) & is_gap(metres.z + box.half.z, 1);
    }
    // Foliage thins out towards its outline, where rays graze it.
    const Points n{p.x, p.y, -(c[1] / 2 + c[2] * p.z)};
    const Floats facing = is_box ? all(1) : dot(n, d) * dot(n, d) / (dot(n, n) * dot(d, d));
    const Points at = (metres + box.center) * (1 / m.grain);
    const Floats leaves = scramble(cell_key(round_down(at.x * 4), round_down(at.y * 4)) +
                                   Bits(truncated(at.z * 4)) * kStrideZ);
    return noise(at) + 0.4f * leaves < 1.6f * m.holes - 0.9f + 1.2f * saturate(1 - 2 * facing);
  }
};

}  // namespace cvcs::render::CVCS_ISA
