// The camera's part: exposure and colour, then blur, falling rain or snow, and noise.
#pragma once

#include <vector>

#include "noise.h"

namespace cvcs::render::CVCS_ISA {

constexpr int kTile = 4;  // a packet holds whole rows of a square of this many pixels a side

class Film {
 public:
  // With a border of one pixel, and room for the last tile and the last vector of a row.
  explicit Film(const Shot& shot)
      : shot_(shot),
        stride_(shot.width + 2 + 2 * kLanes),
        pixels_(stride_ * (shot.height + 2 + kTile)) {}

  // Records a packet whose first pixel is (left, top); `x` and `y` are the pixels' middles.
  CVCS_INLINE void expose(int left, int top, Floats x, Floats y, const Points& radiance) {
    const Look& look = shot_.look;
    x = x * (2.f / shot_.width) - 1, y = y * (2.f / shot_.height) - 1;
    const Points light =
        radiance * look.gain * (1 - look.vignette / 2 * (x * x + y * y)) + look.flare;
    Points color{root(light.x), root(light.y), root(light.z)};
    const Floats grey = dot(color, Point{0.3f, 0.55f, 0.15f});
    color = (color - grey) * look.saturation + grey;
    const auto quantise = [&](Floats value) {
      value = saturate(value);
      return truncated(mix(value, ease(value), look.contrast) * 1020 + 0.5f);
    };
    const Ints packed = quantise(color.x) | quantise(color.y) << 10 | quantise(color.z) << 20;
    for (int row = 0; row < kLanes / kTile; ++row) {
      const char* from = reinterpret_cast<const char*>(&packed) + row * kTile * sizeof(Pixel);
      std::memcpy(at(left, top + row), from, kTile * sizeof(Pixel));
    }
  }

  void develop() {
    const int height = shot_.height, width = shot_.width;
    for (int y = 0; y < height; ++y) *at(-1, y) = *at(0, y), *at(width, y) = *at(width - 1, y);
    std::memcpy(at(-1, -1), at(-1, 0), stride_ * sizeof(Pixel));
    std::memcpy(at(-1, height), at(-1, height - 1), stride_ * sizeof(Pixel));
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; x += kLanes) {
        const Ints packed = finish(x, y);
        uint8_t bytes[3 * kLanes + 1];
        CVCS_UNROLL
        for (int lane = 0; lane < kLanes; ++lane) put(bytes + 3 * lane, packed[lane]);
        uint8_t* to = shot_.picture + 3 * (size_t(y) * width + x);
        if (width - x >= kLanes)
          std::memcpy(to, bytes, 3 * kLanes);
        else
          std::memcpy(to, bytes, 3 * (width - x));
      }
    }
  }

 private:
  struct Pixel {
    int32_t rgb;  // 10 bits each, in quarters of a level
  };

  CVCS_INLINE static void put(uint8_t* to, int32_t rgb) { std::memcpy(to, &rgb, sizeof rgb); }

  CVCS_INLINE Pixel* at(int x, int y) { return &pixels_[(y + 1) * stride_ + (x + 1)]; }

  CVCS_INLINE Points read(int x, int y) {
    Ints packed;
    std::memcpy(&packed, at(x, y), sizeof packed);
    return {to_floats(packed & 1023), to_floats(packed >> 10 & 1023), to_floats(packed >> 20)};
  }

  // The bytes (red, green, blue, 0) of the pixels from (x, y) on.
  CVCS_INLINE Ints finish(int x, int y) {
    const Look& look = shot_.look;
    const Points around = read(x - 1, y) + read(x + 1, y) + read(x, y - 1) + read(x, y + 1);
    Points color = mix(read(x, y), around * 0.25f, look.blur) * 0.25f;
    const Floats columns = to_floats(lane_numbers() + x), rows = all(y);
    const auto random = [&](Bits key) { return scramble(Bits(scramble(key + shot_.seed))); };
    if (look.flakes > 0) {
      const Floats streak = round_down(columns + rows * look.flake_slant);
      const Floats fall = rows / look.flake_length + random(cell_key(streak, all(-1)));
      const Floats luck = (1 + random(cell_key(streak, round_down(fall)) + kStrideZ)) / 2;
      const float opacity = 0.8f / sqrtf(look.flake_length);
      color = mix(color, Point{225, 230, 235}, saturate(1 - luck / look.flakes) * opacity);
    }
    color = color + (0.5f + random(cell_key(columns, rows)) * (1.73f * look.noise));
    const auto level = [](Floats value) { return truncated(least(most(value, 0), all(255))); };
    return level(color.x) | level(color.y) << 8 | level(color.z) << 16;
  }

  const Shot& shot_;
  const int64_t stride_;
  std::vector<Pixel> pixels_;
};

}  // namespace cvcs::render::CVCS_ISA
