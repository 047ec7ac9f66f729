// Whether scenery stands between eyes and their targets, by the same test that draws it.
#pragma once

#include <vector>

#include "bodies.h"

namespace cvcs::render::CVCS_ISA {

// Bit i is set if the body blocks line i.
CVCS_INLINE unsigned blocked_lines(const Body& body, const Sightlines& bundle) {
  unsigned blocked = 0;
  for (int first = 0; first < kSightlines; first += kLanes) {
    Points lines;
    for (int lane = 0; lane < kLanes; ++lane)
      set_lane(lines, lane, bundle.targets[first + lane] - bundle.eye);
    blocked |= lanes_below(body.hit(bundle.eye, unit(lines)), length(lines)) << first;
  }
  return blocked;
}

inline void count_clear(Rows<Solid> solids, Rows<Sightlines> bundles, uint8_t* counts) {
  std::vector<Body> bodies;
  for (const Solid& solid : solids)
    if (Body body; body.prepare(solid)) bodies.push_back(body);

  for (int first = 0; first < bundles.count; first += kLanes) {  // a bundle in each lane
    const int count = bundles.count - first < kLanes ? bundles.count - first : kLanes;
    Points eyes{}, axes{};
    Floats spreads{}, longest{};
    for (int lane = 0; lane < count; ++lane) {
      const Sightlines& bundle = bundles.first[first + lane];
      const Point axis = unit(bundle.targets[kSightlines / 2] - bundle.eye);
      set_lane(eyes, lane, bundle.eye), set_lane(axes, lane, axis);
      for (const Point& target : bundle.targets) {
        spreads[lane] = most(length(unit(target - bundle.eye) - axis), spreads[lane]);
        longest[lane] = most(length(target - bundle.eye), longest[lane]);
      }
    }
    unsigned blocked[kLanes] = {};
    for (const Body& body : bodies) {
      const Floats farthest = least(length(body.box.center - eyes) + body.radius, longest);
      unsigned met = may_meet(body.box, eyes, axes, spreads, farthest) & ((1u << count) - 1);
      for (; met; met &= met - 1) {
        const int lane = __builtin_ctz(met);
        blocked[lane] |= blocked_lines(body, bundles.first[first + lane]);
      }
    }
    for (int lane = 0; lane < count; ++lane)
      counts[first + lane] = kSightlines - __builtin_popcount(blocked[lane]);
  }
}

}  // namespace cvcs::render::CVCS_ISA
