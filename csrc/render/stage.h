// The world as one camera meets it: bodies nearest first, their shadows, and the ground's decals.
#pragma once

#include <algorithm>
#include <vector>

#include "surfaces.h"

namespace cvcs::render::CVCS_ISA {

// One entry of a list of what may show in a part of the picture.
struct Item {
  const Box* box;
  float nearest, farthest;  // bounds on its distance from the eye
  int index;
};
using Items = std::vector<Item>;

enum Layer { kBodies, kShadows, kPatches, kLayers };

class Stage {
 public:
  Stage(const World& world, Point eye) : light_(world.light), eye_(eye) {
    bodies.reserve(size_t(world.scenery.count) + world.figures.count);
    for (const Rows<Solid>& solids : {world.scenery, world.figures}) {
      Body body;
      for (const Solid& solid : solids)
        if (body.prepare(solid)) bodies.push_back(body);
    }
    sunlit_.resize(bodies.size());
    shadows_.reserve(bodies.size());
    patches.reserve(world.decals.count);

    const bool sunny = light_.to_sun.z > 0.05f && length(light_.sun) > 0;
    for (int index = 0; index < int(bodies.size()); ++index) {
      const Body& body = bodies[index];
      list(kBodies, body.box, index);
      if (!sunny || body.radius < 0.1f) continue;
      shadows_.push_back(shadow_of(body.box));
      list(kShadows, shadows_.back(), index);
      if (body.radius > 2 && body.box.half.x > 0.7f) large_.push_back(items[kShadows].back());
    }
    for (const Decal& d : world.decals) {
      const float margin = d.feather + 1.5f * d.ragged;
      const Box box = flat_box(d.x, d.y, cosf(d.heading), sinf(d.heading), d.half_length + margin,
                               d.half_width + margin);
      patches.push_back({box, &d});
      list(kPatches, patches.back().box, int(patches.size()) - 1);
    }
    std::sort(items[kBodies].begin(), items[kBodies].end(), [](const Item& a, const Item& b) {
      return a.nearest != b.nearest ? a.nearest < b.nearest : a.index < b.index;
    });
  }

  // The share of the sun at a body. Only buildings and trees shade bodies, and each as a whole.
  float sunlit(int index) {
    float& share = sunlit_[index].share;
    if (share >= 0) return share;
    share = 1;
    const Body& body = bodies[index];
    if (body.radius > 4) return share;
    const Point ground = onto_ground(body.box.center);
    for (const Item& item : large_) {
      const Point offset = item.box->along_axes(ground - item.box->center);
      if (fabsf(offset.x) > item.box->half.x || fabsf(offset.y) > item.box->half.y) continue;
      const Body& caster = bodies[item.index];
      if (item.index == index || caster.radius < 1.5f * body.radius) continue;
      if (caster.hit(body.box.center, all(light_.to_sun))[0] < kFar)
        share *= caster.material->holes;
    }
    return share = most(share, 0);
  }

  std::vector<Body> bodies;
  std::vector<Patch> patches;
  Items items[kLayers];

 private:
  struct Sunlit {
    float share = -1;  // until it is asked for
  };

  void list(Layer layer, const Box& box, int index) {
    const float distance = length(box.center - eye_), radius = length(box.half);
    items[layer].push_back({&box, most(distance - radius, 0), distance + radius, index});
  }

  Point onto_ground(const Point& p) const { return p - light_.to_sun * (p.z / light_.to_sun.z); }

  Box shadow_of(const Box& box) const {
    const Point sun = light_.to_sun, middle = onto_ground(box.center);
    const float level = sqrtf(sun.x * sun.x + sun.y * sun.y);
    const float cosine = level > 0 ? sun.x / level : 1, sine = level > 0 ? sun.y / level : 0;
    const float blur = 1.5f * light_.penumbra * (box.center.z + box.reach({0, 0, 1})) / sun.z;
    return flat_box(middle.x, middle.y, cosine, sine,
                    box.reach({cosine, sine, -level / sun.z}) + blur / sun.z,
                    box.reach({-sine, cosine, 0}) + blur);
  }

  const Light& light_;
  Point eye_;
  std::vector<Box> shadows_;
  std::vector<Sunlit> sunlit_;
  Items large_;
};

}  // namespace cvcs::render::CVCS_ISA
