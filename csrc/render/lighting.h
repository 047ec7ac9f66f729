// Sun, sky, lamps and fog. Light adds up linearly; a colour is its square root.
#pragma once

#include "noise.h"

namespace cvcs::render::CVCS_ISA {

// `sunlit` is the share of the sun that gets there, and `open` that of the sky.
CVCS_INLINE Points illumination(const World& world, const Points& at, const Points& normal,
                                Floats sunlit, Floats open) {
  const Light& light = world.light;
  Points total = light.ambient * (open * (0.64f + 0.36f * normal.z)) +
                 light.sun * (sunlit * most(dot(normal, light.to_sun), 0));
  for (const Lamp& lamp : world.lamps) {
    const Points toward = lamp.position - at;
    const Floats per_square = 1 / (dot(toward, toward) + 1);
    const Floats facing = most(dot(normal, toward) * root(per_square), 0.1f);
    total = total + lamp.color * (facing * per_square * open);
  }
  return total;
}

CVCS_INLINE Points through_fog(const Light& light, const Points& radiance, Floats distance) {
  const Floats depth = distance * light.fog;
  return mix(light.horizon, radiance, 1 / (1 + depth * (1 + depth / 2)));  // about exp(-depth)
}

CVCS_INLINE Points sky(const Light& light, const Points& direction) {
  const Floats rise = most(direction.z, 0), scale = 2 / (rise + 0.15f);
  const Floats x = direction.x * scale + 40 * light.to_sun.x, y = direction.y * scale;
  const Floats cloud = noise(x, y) + 0.4f * noise(3.1f * y, 3.1f * x) + 2 * light.clouds - 1;
  const Points clear = mix(light.horizon, light.zenith, saturate(root(rise) * 1.5f));
  return mix(clear, light.horizon * (1.15f - 0.2f * cloud), saturate(cloud) * saturate(rise * 12));
}

}  // namespace cvcs::render::CVCS_ISA
