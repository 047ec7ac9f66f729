// What Python hands to the renderer of generated scenes: rows of floats, in metres, with z up.
// cvcs_fast/data/synth/shapes.py and render.py fill them in, and say what each field means.
#pragma once

#include <cstdint>

#include "vec3.h"

namespace cvcs::render {

enum Pattern { kPlain, kBlotches, kCells, kWindows, kBars, kFace };

struct Material {
  Point color, accent;
  float pattern, period[2], fill[2], stagger, variety, mottle, grain, holes, glow;
};

struct Solid {
  Point base, top;
  float heading, half_width, half_depth, is_box, profile[3];
  Material material;
};

struct Decal {
  float x, y, heading, half_length, half_width, rounding, outline, feather, ragged, opacity;
  Material material;
};

struct Lamp {
  Point position, color;
};

struct Light {
  Point to_sun, sun, ambient, zenith, horizon;
  float penumbra, clouds, fog, night;
};

struct Look {
  Point gain;
  float saturation, contrast, vignette, flare, blur, noise, flakes, flake_length, flake_slant;
};

template <class Row>
struct Rows {
  const Row* first;
  int count;

  CVCS_INLINE const Row* begin() const { return first; }
  CVCS_INLINE const Row* end() const { return first + count; }
};

struct World {
  Rows<Solid> scenery, figures;
  Rows<Decal> decals;  // topmost first
  Rows<Lamp> lamps;
  Light light;
};

struct Shot {
  const double* camera;  // a row of the camera table; its picture is resized to the one below
  Look look;
  uint32_t seed;  // of the noise and the flakes
  int height, width;
  const uint8_t* background;  // [height, width, 3] or null; it replaces the ground and the sky
  uint8_t* picture;           // [height, width, 3]
};

constexpr int kSightlines = 16;

struct Sightlines {
  Point eye, targets[kSightlines];
};

struct Disc {
  float x, y, radius;
};

// Built once for each instruction set. They all give the same bytes.
struct Renderer {
  void (*draw)(const World& world, const Shot& shot);
  // For each bundle, how many of its lines reach their target.
  void (*count_clear)(Rows<Solid> solids, Rows<Sightlines> bundles, uint8_t* counts);
};

// Moves `people` apart, out of `obstacles` and into `bounds` (x_min, y_min, x_max, y_max).
void spread(Disc* people, int count, Rows<Disc> obstacles, const float* bounds);

// clang-format off
namespace baseline { extern const Renderer kRenderer; }
namespace avx2 { extern const Renderer kRenderer; }
namespace avx512 { extern const Renderer kRenderer; }
// clang-format on

}  // namespace cvcs::render
