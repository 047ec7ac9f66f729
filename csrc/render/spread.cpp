// Keeps people out of each other and out of things.
#include <algorithm>
#include <utility>
#include <vector>

#include "api.h"

namespace cvcs::render {
namespace {

constexpr float kSlack = 0.01f;  // metres of overlap that may remain
constexpr float kNear = 0.6f;    // pairs further apart than this are left out of a round
constexpr int kRounds = 20, kSweeps = 12;

bool are_near(const Disc& a, const Disc& b) {
  const float x = a.x - b.x, y = a.y - b.y, reach = a.radius + b.radius + kNear;
  return x * x + y * y < reach * reach;
}

// The step that takes `a` clear of `b`; 0 if it is clear.
Point escape(const Disc& a, const Disc& b) {
  const Point away{a.x - b.x + 1e-4f, a.y - b.y + 2e-4f, 0};  // equal places part too
  const float distance = std::max(length(away), 1e-6f), overlap = a.radius + b.radius - distance;
  return away * (overlap > kSlack ? (overlap + kSlack) / distance : 0);
}

bool move(Disc& disc, const Point& step) {
  disc.x += step.x, disc.y += step.y;
  return step.x != 0 || step.y != 0;
}

}  // namespace

void spread(Disc* people, int count, Rows<Disc> obstacles, const float* bounds) {
  std::vector<std::pair<Disc*, Disc*>> neighbours;
  std::vector<std::pair<Disc*, const Disc*>> contacts;
  for (int round = 0; round < kRounds; ++round) {
    neighbours.clear(), contacts.clear();
    for (Disc* person = people; person < people + count; ++person) {
      for (Disc* other = people; other < person; ++other)
        if (are_near(*person, *other)) neighbours.emplace_back(person, other);
      for (const Disc& obstacle : obstacles)
        if (are_near(*person, obstacle)) contacts.emplace_back(person, &obstacle);
    }
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
      bool moved = false;
      for (const auto& [person, other] : neighbours) {
        const Point step = escape(*person, *other) * 0.6f;  // over half, to settle sooner
        moved |= move(*person, step);
        move(*other, step * -1.f);
      }
      for (const auto& [person, obstacle] : contacts)
        moved |= move(*person, escape(*person, *obstacle));
      for (Disc* person = people; person < people + count; ++person) {
        const float x = std::min(std::max(person->x, bounds[0]), bounds[2]);
        const float y = std::min(std::max(person->y, bounds[1]), bounds[3]);
        moved |= x != person->x || y != person->y;
        person->x = x, person->y = y;
      }
      if (!moved && sweep == 0) return;
      if (!moved) break;
    }
  }
}

}  // namespace cvcs::render
