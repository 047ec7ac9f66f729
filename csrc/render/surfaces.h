// The colours of materials, filtered over a pixel's footprint so that far patterns do not flicker.
#pragma once

#include "bodies.h"

namespace cvcs::render::CVCS_ISA {

// A place on a surface. All in metres.
struct Spot {
  Floats u, v;
  Floats u_footprint, v_footprint;
  Floats coarse, fine;  // noise
};

// The share of a footprint that lies in the middle `fill` of each unit interval.
CVCS_INLINE Floats pulses(Floats at, Floats footprint, float fill) {
  const auto integral = [&](Floats x) {
    return round_down(x) * fill + least(most(x - round_down(x) - (1 - fill) / 2, 0), all(fill));
  };
  at -= round_down(at), footprint = most(footprint, 1e-3f);
  return (integral(at + footprint / 2) - integral(at - footprint / 2)) / footprint;
}

// Tiles, bricks, stripes and windows: cells of the accent, in a mesh of the colour.
CVCS_INLINE Points cells(const Material& m, const Spot& spot, Floats& lit_window) {
  const float per_u = 1 / m.period[0], per_v = 1 / m.period[1];
  const Floats v = spot.v * per_v, row = round_down(v), u = spot.u * per_u + row * m.stagger;
  const Floats du = spot.u_footprint * per_u, dv = spot.v_footprint * per_v;
  const auto inside = [&](float inset) {
    return pulses(u, du, m.fill[0] - inset * per_u) * pulses(v, dv, m.fill[1] - inset * per_v);
  };
  const Floats luck = scramble(cell_key(round_down(u), row)) * sharpness(1, most(du, dv));
  const Points cell = m.accent * (1 + m.variety * luck);
  if (m.pattern != kWindows) return mix(m.color, cell, inside(0));

  const Floats glass = inside(0.16f) * pulses(u * 2, du * 2, 0.94f);
  const Floats courses = pulses(spot.v * 4, spot.v_footprint * 4, 0.85f);
  const float frame = m.accent.z > m.accent.x * 1.2f ? 0.85f : 0.25f;  // white, or dark
  const Points wall =
      mix(m.color * (0.87f + 0.15f * courses), Point{frame, frame, frame}, inside(0));
  lit_window = luck > 0.3f ? glass * luck : 0;
  return mix(wall, cell * (1 + 0.8f * spot.coarse), glass);  // the noise passes for reflections
}

// As it would show in plain light.
CVCS_INLINE Points paint(const Material& m, const Spot& spot, Floats& lit_window) {
  Points color = all(m.color);
  if (m.pattern == kBlotches) {
    const Floats level = spot.coarse + 0.4f * spot.fine + 2 * m.fill[0] - 1;
    color = mix(color, m.accent, saturate(0.5f + level / most(m.fill[1], 0.01f)));
  } else if (m.pattern == kCells || m.pattern == kWindows) {
    color = cells(m, spot, lit_window);
  }
  return color * (1 + m.mottle * (spot.fine + 0.6f * spot.coarse));
}

// Eyes, brows and mouth in the accent, for a point in the head's own units.
CVCS_INLINE Floats facial_features(const Points& p) {
  const auto blob = [](Floats x, Floats z) { return saturate(1.3f - x * x - z * z); };
  const Floats eyes = blob((magnitude(p.x) - 0.4f) * 3.6f, (p.z - 0.08f) * 7);
  return p.y > 0 ? 0.6f * eyes + 0.4f * blob(p.x * 3, (p.z + 0.52f) * 12) : 0;
}

// `p` is in the body's units and `normal` along its axes. A pixel is `footprint` metres wide.
CVCS_INLINE Points paint_body(const Body& body, const Points& p, const Points& normal,
                              Floats footprint, Floats facing, Floats& lit_window) {
  const Material& m = *body.material;
  if (m.pattern == kFace) return mix(m.color, m.accent, facial_features(p));
  const Points metres = p * body.box.half;
  Spot spot{metres.x, metres.z + body.box.half.z, footprint / most(facing, 0.2f), footprint, {},
            {}};
  if (body.is_box) {
    spot.u = magnitude(normal.x) > magnitude(normal.y) ? metres.y : metres.x;
    spot.v = magnitude(normal.z) > 0.99f ? 0 : spot.v;
  } else {
    spot.u += p.y > 0 ? all(0) : all(m.period[0] / 2);  // a coat's back differs from its front
  }

  // Each colour has its own piece of the noise, which stays with the body as it moves.
  const Points at = (metres + m.color * 97.f) * (1 / m.grain);
  const Floats coarse = sharpness(m.grain, footprint), fine = sharpness(m.grain / 3, footprint);
  if (any_positive(coarse)) spot.coarse = coarse * noise(at);
  if (any_positive(fine))
    spot.fine = fine * noise(vec3(at.x + at.y, at.y - at.x, 1.4f * at.z) * 2.2f);
  return paint(m, spot, lit_window);
}

struct Patch {
  Box box;
  const Decal* decal;

  // How much of each pixel it covers.
  CVCS_INLINE Floats cover(const Spot& spot) const {
    const Decal& d = *decal;
    const Floats u = magnitude(spot.u) - (d.half_length - d.rounding);
    const Floats v = magnitude(spot.v) - (d.half_width - d.rounding);
    const Floats past_u = most(u, 0), past_v = most(v, 0);
    Floats outside = root(past_u * past_u + past_v * past_v) - most(-most(u, v), 0) - d.rounding;
    outside += d.ragged * (spot.coarse + 0.3f * spot.fine);
    const Floats blur = (u > v ? spot.u_footprint : spot.v_footprint) + d.feather;
    const auto within = [&](Floats distance) { return saturate(0.5f - distance / blur); };
    return d.opacity *
           (d.outline > 0 ? within(outside) - within(outside + d.outline) : within(outside));
  }
};

// Octaves of noise over the ground, which all of its decals share.
CVCS_INLINE void weather_ground(Floats x, Floats y, Floats footprint, Spot& spot) {
  const auto octave = [&](float size, float cosine, float sine) {
    const Floats strength = sharpness(size, footprint);
    if (!any_positive(strength)) return Floats{};
    cosine /= size, sine /= size;
    return strength * noise(x * cosine + y * sine, y * cosine - x * sine);
  };
  spot.coarse = 0.6f * octave(6.1f, 0.8f, 0.6f) + 0.45f * octave(1.4f, 0.28f, 0.96f);
  spot.fine = 0.5f * octave(0.33f, 0.92f, -0.38f) + 0.6f * octave(0.08f, 0.6f, 0.8f) +
              0.6f * octave(0.021f, 0.96f, 0.28f);
}

}  // namespace cvcs::render::CVCS_ISA
