// Random values that depend on position alone.
#pragma once

#include "lanes.h"

namespace cvcs::render::CVCS_ISA {

constexpr uint32_t kStrideX = 0x9e3779b1, kStrideY = 0x85ebca77, kStrideZ = 0xc2b2ae3d;

// From -1 to 1, for a sum of whole coordinates times their strides.
CVCS_INLINE Floats scramble(Bits key) {
  return to_floats(Ints((key ^ key >> 15) * 0x2c1b3c6du)) * 0x1p-31f;
}

CVCS_INLINE Bits cell_key(Floats column, Floats row) {
  return Bits(truncated(column)) * kStrideX + Bits(truncated(row)) * kStrideY;
}

CVCS_INLINE Floats ease(Floats share) { return share * share * (3 - 2 * share); }

CVCS_INLINE Floats blend_corners(Bits key, Floats across, Floats down) {
  return mix(mix(scramble(key), scramble(key + kStrideX), across),
             mix(scramble(key + kStrideY), scramble(key + kStrideY + kStrideX), across), down);
}

// Smooth, from -1 to 1, with features one unit wide.
CVCS_INLINE Floats noise(Floats x, Floats y) {
  const Floats column = round_down(x), row = round_down(y);
  return blend_corners(cell_key(column, row), ease(x - column), ease(y - row));
}

CVCS_INLINE Floats noise(const Points& p) {
  const Floats column = round_down(p.x), row = round_down(p.y), layer = round_down(p.z);
  const Bits key = cell_key(column, row) + Bits(truncated(layer)) * kStrideZ;
  const Floats across = p.x - column, down = p.y - row;
  return mix(blend_corners(key, across, down), blend_corners(key + kStrideZ, across, down),
             p.z - layer);
}

// How much is left of a detail of some size in a pixel that covers `footprint` metres.
CVCS_INLINE Floats sharpness(float size, Floats footprint) {
  return saturate(1.25f - footprint * (0.6f / size));
}

}  // namespace cvcs::render::CVCS_ISA
