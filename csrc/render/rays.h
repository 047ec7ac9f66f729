// The ray behind each pixel, under any lens.
#pragma once

#include <vector>

#include "vec3.h"

namespace cvcs::render {

// A ray's direction in the world, of any length, and its change per pixel.
struct RayPatch {
  Point direction, per_column, per_row;
  bool valid;  // false past the lens's reach
};

// The lens is inverted at the nodes of a lattice, between which rays are interpolated.
class Rays {
 public:
  Rays(const double* camera, int height, int width);
  ~Rays();

  // At a place within the picture, in pixels from its top left corner.
  RayPatch at(float x, float y) const;

  Point eye;
  float steepest = 0;  // no two neighbouring pixels are more radians apart

 private:
  struct Node {
    Point direction;
    bool valid;
  };

  int step_, columns_, rows_;
  std::vector<Node> nodes_;
};

}  // namespace cvcs::render
