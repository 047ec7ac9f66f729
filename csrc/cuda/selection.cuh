// Camera selection at one cell, forward and backward, by the `Team` of threads that works on it.
#pragma once

#include "../geometry.h"
#include "../selection.h"

namespace cvcs::cuda {

// A view that sees the cell.
template <class Real>
struct Sample {
  Position<Real> at;
  Real gap;  // its score; once weighed, how far that is above the least score
  Real weight;
  int view;
};

template <class Real>
struct Cell {
  Layer layer;
  int64_t index;          // row·w + column
  Sample<Real>* samples;  // in view order, so noise views come last
  int count = 0;          // of samples
  int ordinary = 0;       // how many views take part and are not noise

  // Views that sample nothing but zero padding are blank: they take part, but are not in `samples`.
  int first_blank = kMaxViews;
  Real blanks = 0;  // their weighted sum: 0, or NaN

  CVCS_KERNEL_INLINE void add_blank(const Problem& problem, int view, Position<Real> at) {
    first_blank = lesser(first_blank, view);
    blanks += 0 * at.x * given_weight(problem, view);
  }

  CVCS_KERNEL_INLINE Real given_weight(const Problem& problem, int view) const {
    const Real* given = static_cast<const Real*>(problem.weights);
    return given ? given[problem.pair(layer, view, index)] : 1;
  }

  CVCS_KERNEL_INLINE bool has_blanks() const { return first_blank < kMaxViews; }

  // Whether the result is `blanks`, whatever the features hold.
  CVCS_KERNEL_INLINE bool is_blank() const { return count == 0 || blanks != 0; }

  // What each weighted sample is further multiplied by.
  CVCS_KERNEL_INLINE Real share(const Problem& problem) const {
    return problem.reduce == Reduce::Mean ? 1 / Real(ordinary) : Real(1);
  }

  // Where sample `k` reads the features, its taps scaled by `scale`.
  CVCS_KERNEL_INLINE Footprint<Real> reads(const Problem& problem, int k, Real scale) const {
    const int view = samples[k].view;
    Footprint<Real> found = footprint(problem.sampling, samples[k].at, problem.feature_map,
                                      problem.row_stride, problem.pixel_stride, scale);
    found.offset += problem.view_offset(layer, view);
    found.view = uint8_t(view);
    return found;
  }
};

template <class Real>
CVCS_KERNEL_INLINE Real sample_score(const Problem& problem, const Layer& layer, int view,
                                     Position<Real> at) {
  const MapSize map = problem.score_map;
  const Real* scores = static_cast<const Real*>(problem.scores) +
                       (layer.sample * problem.views + view) * map.pixels();
  const Taps<Real> taps = footprint(Sampling{}, at, map, map.width, 1, Real(1)).taps(map.width, 1);
  const auto tap = [&](int i) { return taps.weight[i] * scores[taps.offset[i]]; };
  return (tap(0) + tap(1)) + (tap(2) + tap(3));
}

// Sets each sample's weight. Noise views are dropped where no ordinary view sees the cell.
template <class Real, class Team>
CVCS_KERNEL_INLINE void weigh(const Problem& problem, const Team& team, Cell<Real>& cell) {
  if (cell.ordinary == 0) cell.count = 0;
  Sample<Real>* samples = cell.samples;

  if (!problem.scores) {
    for (int k = team.lane; k < cell.count; k += Team::kSize) {
      samples[k].weight = cell.given_weight(problem, samples[k].view);
    }
    return team.sync();
  }

  Real least = INFINITY;  // passes over NaN, which reaches every weight through `total`
  for (int k = team.lane; k < cell.count; k += Team::kSize) {
    if (k < cell.ordinary) least = lesser(least, samples[k].gap);
  }
  least = team.min(least);

  Real total = 0;
  for (int k = team.lane; k < cell.count; k += Team::kSize) {
    samples[k].gap -= least;
    samples[k].weight = closeness(samples[k].gap);
    if (k < cell.ordinary) total += samples[k].weight;
  }
  const Real per_total = 1 / team.sum(total);
  for (int k = team.lane; k < cell.count; k += Team::kSize) samples[k].weight *= per_total;
  team.sync();
}

// Turns the gradients of the cell's weights into those of its sampled scores, in place.
template <class Real, class Team>
CVCS_KERNEL_INLINE void weigh_backward(const Problem& problem, const Team& team,
                                       const Cell<Real>& cell, Real* gradient) {
  const Sample<Real>* samples = cell.samples;
  Real total = 0;
  int nearest = kMaxViews;  // the first sample with the least score
  for (int k = team.lane; k < cell.count; k += Team::kSize) {
    total += samples[k].weight * gradient[problem.pair(cell.layer, samples[k].view, cell.index)];
    if (k < cell.ordinary && samples[k].gap == 0) nearest = lesser(nearest, k);
  }
  total = team.sum(total);
  nearest = team.min(nearest);

  Real through_least = 0;
  for (int k = team.lane; k < cell.count; k += Team::kSize) {
    Real& entry = gradient[problem.pair(cell.layer, samples[k].view, cell.index)];
    entry = by_gap(samples[k].gap, samples[k].weight, entry, k < cell.ordinary ? total : 0);
    through_least -= entry;
  }
  through_least = team.sum(through_least);
  if (nearest < cell.count && nearest % Team::kSize == team.lane) {
    gradient[problem.pair(cell.layer, samples[nearest].view, cell.index)] += through_least;
  }
}

// Writes a weighed cell's entries in `tables`. `dots(k, footprint)` gives sample k's TapDots.
template <class Real, class Team, class Dots>
CVCS_KERNEL_INLINE void tabulate_cell(const Problem& problem, const Team& team,
                                      const Cell<Real>& cell, const Upstream& upstream,
                                      const Tables& tables, Dots dots) {
  auto* position = static_cast<Position<Real>*>(tables.position);
  auto* weight = static_cast<Real*>(tables.weight);
  auto* gradient = static_cast<Real*>(tables.gradient);
  auto* coordinate_gradient = static_cast<Position<Real>*>(tables.coordinate_gradient);
  const bool from_features = upstream.grad && (gradient || coordinate_gradient);
  const Real share = cell.count ? cell.share(problem) : 0;

  for (int v = team.lane; v < problem.views_per_layer(); v += Team::kSize) {
    const int64_t pair = problem.pair(cell.layer, cell.layer.first_view + v, cell.index);
    if (position) position[pair] = {kUnseen, kUnseen};
    if (weight) weight[pair] = 0;
    if (from_features && gradient) gradient[pair] = 0;
    if (coordinate_gradient) coordinate_gradient[pair] = {0, 0};
  }
  team.sync();
  for (int k = team.lane; k < cell.count; k += Team::kSize) {
    const int64_t pair = problem.pair(cell.layer, cell.samples[k].view, cell.index);
    if (position) position[pair] = cell.samples[k].at;
    if (weight) weight[pair] = cell.samples[k].weight * share;
  }

  // Lane k mod kSize owns sample k's gradient from here on, so no further sync is needed.
  for (int k = 0; from_features && k < cell.count; ++k) {
    using Axis = AxisTaps<Real>;
    const Footprint<Real> at = cell.reads(problem, k, cell.samples[k].weight * share);
    const auto sums = dots(k, at);
    const Axis x = Axis::weights(at.right, at.has_right), y = Axis::weights(at.down, at.has_down);
    const int64_t pair = problem.pair(cell.layer, at.view, cell.index);
    const bool owner = k % Team::kSize == team.lane;
    if (gradient) {
      const Real product = team.sum(sums.weighted(x, y)) * share;
      if (owner) gradient[pair] = product;
    }
    if (coordinate_gradient) {
      const Real by_x = team.sum(sums.weighted(Axis::slopes(at.right, at.has_right), y));
      const Real by_y = team.sum(sums.weighted(x, Axis::slopes(at.down, at.has_down)));
      if (!owner) continue;
      const Position<Real> given = static_cast<const Position<Real>*>(problem.coordinates)[pair];
      const MapSize map = problem.feature_map;
      coordinate_gradient[pair] = {
          by_coordinate(problem.sampling, by_x, given.x, map.width, at.scale),
          by_coordinate(problem.sampling, by_y, given.y, map.height, at.scale)};
    }
  }
  if (gradient && problem.scores) weigh_backward(problem, team, cell, gradient);
}

}  // namespace cvcs::cuda
