// Splits the picture into 4 × 4 blocks, again and again, and hands each what may show in it.
// Culling by rays, not by projected outlines, serves every lens and needs no near plane.
#pragma once

#include "packet.h"

namespace cvcs::render::CVCS_ISA {

class Tracer {
 public:
  Tracer(const World& world, const Shot& shot)
      : world_(world),
        shot_(shot),
        rays_(shot.camera, shot.height, shot.width),
        stage_(world, rays_.eye),
        film_(shot) {}

  void draw() {
    int levels = 1, side = kTile;
    while (side * kSplit < shot_.height || side * kSplit < shot_.width) side *= kSplit, ++levels;
    levels_.resize(levels);
    split(0, 0, side, stage_.items, levels - 1);
    film_.develop();
  }

 private:
  static constexpr int kSplit = 4, kBlocks = kSplit * kSplit, kGroups = kBlocks / kLanes;

  struct Level {
    Items items[kBlocks][kLayers];
  };

  // Radians from a tile's middle to its outermost sample, or a little more.
  static float tile_spread(const RayPatch& patch) {
    const Point rising = patch.per_column + patch.per_row,
                falling = patch.per_column - patch.per_row;
    const float diagonal = most(dot(rising, rising), dot(falling, falling));
    return kTile / 2 * sqrtf(diagonal / dot(patch.direction, patch.direction));
  }

  // The blocks from (left, top) on, each `side` pixels wide.
  void split(int left, int top, int side, const Items* items, int level) {
    RayPatch patches[kBlocks];
    Points axes[kGroups] = {};
    Floats spreads[kGroups] = {};
    unsigned present = 0;
    for (int block = 0; block < kBlocks; ++block) {
      const int x = left + block % kSplit * side, y = top + block / kSplit * side;
      if (x >= shot_.width || y >= shot_.height) continue;
      present |= 1u << block;
      // A last tile keeps its own middle, which the lattice covers.
      const auto middle = [&](int from, int size) {
        return level ? least(from + side / 2, size) : from + side / 2;
      };
      const RayPatch& patch = patches[block] =
          rays_.at(middle(x, shot_.width), middle(y, shot_.height));
      set_lane(axes[block / kLanes], block % kLanes, patch.direction);
      spreads[block / kLanes][block % kLanes] =
          level ? rays_.steepest * side * 0.75f : tile_spread(patch);
    }
    for (Points& axis : axes) axis = unit(axis);

    auto& lists = levels_[level].items;
    for (int layer = 0; layer < kLayers; ++layer) {
      for (auto& list : lists) list[layer].clear();
      for (const Item& item : items[layer]) {
        unsigned met = 0;
        for (int g = 0; g < kGroups; ++g)
          met |= may_meet(*item.box, rays_.eye, axes[g], spreads[g], item.farthest) << g * kLanes;
        for (met &= present; met; met &= met - 1) lists[__builtin_ctz(met)][layer].push_back(item);
      }
    }

    for (; present; present &= present - 1) {
      const int block = __builtin_ctz(present);
      const int x = left + block % kSplit * side, y = top + block / kSplit * side;
      if (level) {
        split(x, y, side / kSplit, lists[block], level - 1);
      } else {
        for (int row = 0; row < kTile; row += kLanes / kTile)
          trace(x, y, row, patches[block], lists[block]);
      }
    }
  }

  // The packet that starts at `row` of the tile at (left, top).
  void trace(int left, int top, int row, const RayPatch& patch, const Items* items) {
    const Floats x = to_floats(lane_numbers() % kTile) + 0.5f;
    const Floats y = to_floats(lane_numbers() / kTile + row) + 0.5f;
    const Points photo = shot_.background ? read_background(left, top + row) : Points{};
    Points total = photo * photo;
    if (patch.valid) {
      Packet packet(world_, stage_, rays_.eye, patch, x - kTile / 2.f, y - kTile / 2.f);
      total = Points{};
      const Floats rest = packet.add_bodies(items[kBodies], total);
      if (any_positive(rest)) {
        const Items &patches = items[kPatches], &shadows = items[kShadows];
        total = total + (shot_.background ? packet.over_photo(patches, shadows, photo)
                                          : packet.ground_and_sky(patches, shadows, rest)) *
                            rest;
      }
    }
    film_.expose(left, top + row, x + float(left), y + float(top), total);
  }

  Points read_background(int left, int top) const {
    Points photo{};
    for (int lane = 0; lane < kLanes; ++lane) {
      const int x = left + lane % kTile, y = top + lane / kTile;
      if (x >= shot_.width || y >= shot_.height) continue;
      const uint8_t* rgb = shot_.background + 3 * (size_t(y) * shot_.width + x);
      set_lane(photo, lane, vec3<float>(rgb[0], rgb[1], rgb[2]) * (1 / 255.f));
    }
    return photo;
  }

  const World& world_;
  const Shot& shot_;
  const Rays rays_;
  Stage stage_;
  Film film_;
  std::vector<Level> levels_;
};

}  // namespace cvcs::render::CVCS_ISA
