// The light that reaches a packet of pixels. Each pixel has four samples for what it sees, and is
// shaded once for each thing that they hit.
#pragma once

#include "film.h"
#include "lighting.h"
#include "rays.h"
#include "stage.h"

namespace cvcs::render::CVCS_ISA {

constexpr int kSamples = 4, kShadowSamples = 2;
// A rotated grid, in pixels. The first two are opposite.
constexpr float kSampleOffsets[kSamples][2] = {
    {-0.125f, -0.375f}, {0.125f, 0.375f}, {0.375f, -0.125f}, {-0.375f, 0.125f}};

class Packet {
 public:
  // `x` and `y` are the pixels' offsets from the middle of `patch`.
  CVCS_INLINE Packet(const World& world, Stage& stage, Point eye, const RayPatch& patch, Floats x,
                     Floats y)
      : world_(world), stage_(stage), eye_(eye), patch_(patch) {
    middle_ = patch.direction + patch.per_column * x + patch.per_row * y;
    const Floats per_length = 1 / length(middle_);
    direction_ = middle_ * per_length;
    pixel_angle_ = per_length * sqrtf(length(cross(patch.per_column, patch.per_row)));
  }

  // Adds the bodies' light to `total`, and returns the share of each pixel that they leave.
  CVCS_INLINE Floats add_bodies(const Items& items, Points& total) {
    if (items.empty()) return all(1);
    Points rays[kSamples];
    Floats depth[kSamples], owner[kSamples], deepest{};
    for (int s = 0; s < kSamples; ++s) {
      rays[s] = unit(sample(s));
      depth[s] = distance_to_ground(rays[s]), owner[s] = all(-1);
      deepest = most(deepest, depth[s]);
    }
    for (const Item& item : items) {
      if (!lanes_below(all(item.nearest), deepest)) break;
      const Body& body = stage_.bodies[item.index];
      deepest = Floats{};
      for (int s = 0; s < kSamples; ++s) {
        const Floats t = body.hit(eye_, rays[s]);
        owner[s] = t < depth[s] ? all(item.index) : owner[s];
        depth[s] = least(t, depth[s]);
        deepest = most(deepest, depth[s]);
      }
    }

    // In the order of the list, so that sums do not depend on which pixels share a packet.
    Floats left = all(1);
    for (const Item& item : items) {
      if (!any_positive(most(most(owner[0], owner[1]), most(owner[2], owner[3])) + 1)) break;
      Floats share{};
      for (int s = 0; s < kSamples; ++s)
        share += owner[s] == float(item.index) ? all(1.f / kSamples) : 0;
      if (!any_positive(share)) continue;
      Points ray = direction_;
      Floats t = all(item.farthest);
      for (int s = 0; s < kSamples; ++s) {
        const Ints mine = owner[s] == float(item.index);
        ray = choose(mine, rays[s], ray), t = mine ? depth[s] : t, owner[s] = mine ? -1 : owner[s];
      }
      total = choose(share > 0, total + shade_body(item.index, ray, t) * share, total);
      left -= share;
    }
    return left;
  }

  CVCS_INLINE Points ground_and_sky(const Items& patches, const Items& shadows, Floats wanted) {
    const Floats below = saturate(0.5f - direction_.z / pixel_angle_);  // the horizon's edge
    Points total{};
    if (any_positive(wanted * (1 - below))) total = sky(world_.light, direction_) * (1 - below);
    if (!any_positive(wanted * below)) return total;
    const Floats t = least(distance_to_ground(direction_), all(3000));
    const Points at = eye_ + direction_ * t;
    Floats bare;
    const Points color = paint_ground(patches, at, t, bare);
    const Points light = illumination(world_, at, all(kUp), sunlit_ground(shadows), all(1));
    return total + through_fog(world_.light, color * color * light, t) * below;
  }

  // A photograph under the decals and the shadows.
  CVCS_INLINE Points over_photo(const Items& patches, const Items& shadows, const Points& photo) {
    const Floats t = least(distance_to_ground(direction_), all(3000));
    Floats bare;
    const Points decals = paint_ground(patches, eye_ + direction_ * t, t, bare);
    const Points color = decals + photo * bare;
    const Point sun = world_.light.sun * world_.light.to_sun.z;
    const Point full = sun + world_.light.ambient + 1e-6f;
    const Point by_sun{sun.x / full.x, sun.y / full.y, sun.z / full.z};
    const Points shaded = color * color * (by_sun * (sunlit_ground(shadows) - 1) + 1.f);
    return choose(direction_.z < 0, shaded, photo * photo);
  }

 private:
  static constexpr Point kUp{0, 0, 1};

  CVCS_INLINE Points sample(int s) const {
    const float* offset = kSampleOffsets[s];
    return middle_ + (patch_.per_column * offset[0] + patch_.per_row * offset[1]);
  }

  CVCS_INLINE Floats distance_to_ground(const Points& ray) const {
    return ray.z < -1e-6f ? -eye_.z / ray.z : kFar;
  }

  CVCS_INLINE Points shade_body(int index, const Points& ray, Floats t) {
    const Body& body = stage_.bodies[index];
    const Points at = eye_ + ray * t;
    const Points p = body.box.along_axes(at - body.box.center) * body.per_metre;
    const Points own_normal = body.normal(p), normal = body.box.to_world(own_normal);
    const Floats facing = magnitude(dot(normal, ray));
    Floats lit_window{};
    const Points color = paint_body(body, p, own_normal, t * pixel_angle_, facing, lit_window);
    const Floats open = 0.65f + 0.35f * saturate(at.z * 0.7f);  // less sky reaches low down
    const Points light = illumination(world_, at, normal, all(stage_.sunlit(index)), open);
    const Floats rim = (1 - facing) * (1 - facing);
    const Points sheen = light * (0.004f + 0.02f * rim * rim);  // keeps black cloth from being flat
    const Points glow = Point{0.7f, 0.55f, 0.3f} * (lit_window * world_.light.night);
    return through_fog(world_.light, color * color * (light + body.material->glow) + sheen + glow,
                       t);
  }

  // `bare` is the share that no decal covers.
  CVCS_INLINE Points paint_ground(const Items& patches, const Points& at, Floats t, Floats& bare) {
    const Floats footprint = t * pixel_angle_, stretch = 1 / most(-direction_.z, 0.01f);
    Spot spot;
    weather_ground(at.x, at.y, footprint * root(stretch), spot);
    Points color{};
    bare = all(1);
    for (const Item& item : patches) {
      const Patch& patch = stage_.patches[item.index];
      const Point &u = patch.box.axes[0], &v = patch.box.axes[1];
      const Floats x = at.x - patch.box.center.x, y = at.y - patch.box.center.y;
      const auto footprint_along = [&](const Point& axis) {
        return footprint *
               most(magnitude(direction_.x * axis.x + direction_.y * axis.y) * stretch, 1);
      };
      spot.u = x * u.x + y * u.y, spot.v = x * v.x + y * v.y;
      spot.u_footprint = footprint_along(u), spot.v_footprint = footprint_along(v);
      const Floats share = bare * patch.cover(spot);
      if (!any_positive(share)) continue;
      Floats unused;
      color = color + paint(patch.decal->material, spot, unused) * share;
      bare -= share;
      if (!any_positive(bare)) break;
    }
    return color;
  }

  CVCS_INLINE Floats sunlit_ground(const Items& shadows) {
    if (shadows.empty()) return all(1);
    // The two samples look at opposite parts of the sun, which softens the edges.
    const Bits key = Bits(direction_.x) * kStrideX + Bits(direction_.y) * kStrideY;
    const Points aside{scramble(key), scramble(key * kStrideZ), {}};
    const float penumbra = world_.light.penumbra;
    Floats total{};
    for (int s = 0; s < kShadowSamples; ++s) {
      const Points ray = sample(s), at = eye_ + ray * distance_to_ground(ray);
      const Points to_sun = unit(world_.light.to_sun + aside * (s ? penumbra : -penumbra));
      Floats lit = all(1.f / kShadowSamples);
      for (const Item& item : shadows) {
        lit = stage_.bodies[item.index].hit(at, to_sun) < kFar ? 0 : lit;
        if (!any_positive(lit)) break;
      }
      total += ray.z < 0 ? lit : 1.f / kShadowSamples;
    }
    return total;
  }

  const World& world_;
  Stage& stage_;
  const Point eye_;
  const RayPatch& patch_;
  Points middle_, direction_;
  Floats pixel_angle_;
};

}  // namespace cvcs::render::CVCS_ISA
