// Camera selection at one cell, forward and backward, for the CPU and CUDA alike.
// cvcs_fast/ops/backends/reference.py is the specification.
//
// The threads that work on a cell form a `Team`, which has `lane`, `kSize`, and the collective
// calls `sum`, `min` and `sync`. On the CPU a team is one thread.
#pragma once

#include "geometry.h"

namespace cvcs {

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
  int count, ordinary;    // how many samples there are, and how many of them are not noise

  // What each weighted sample is further multiplied by.
  CVCS_KERNEL_INLINE Real share(const Problem& problem) const {
    return problem.reduce == Reduce::Mean ? 1 / Real(ordinary) : Real(1);
  }

  // Where sample `k` reads the features, its taps scaled by `scale`.
  CVCS_KERNEL_INLINE Footprint<Real> reads(const Problem& problem, int k, Real scale) const {
    const int view = samples[k].view;
    Footprint<Real> place = footprint(samples[k].at, problem.feature_map, problem.row_stride,
                                      problem.pixel_stride, scale);
    place.offset += problem.view_offset(layer, view);
    place.view = uint8_t(view);
    return place;
  }
};

// A view's score at a position. Safe where it is not seen, so that loops over cells vectorise.
template <class Real>
CVCS_KERNEL_INLINE Real sample_score(const Real* scores, MapSize map, Position<Real> at) {
  const Taps<Real> taps = footprint(at, map, map.width, 1, Real(1)).taps(map.width, 1);
  const auto tap = [&](int i) { return taps.weight[i] * scores[taps.offset[i]]; };
  return (tap(0) + tap(1)) + (tap(2) + tap(3));
}

template <class Real>
CVCS_KERNEL_INLINE const Real* scores_of(const Problem& problem, const Layer& layer, int view) {
  const int64_t map = layer.sample * problem.views + view;
  return static_cast<const Real*>(problem.scores) + map * problem.score_map.pixels();
}

// Sets each sample's weight. Noise views are dropped where no ordinary view sees the cell.
template <class Real, class Team>
CVCS_KERNEL_INLINE void weigh(const Problem& problem, const Team& team, Cell<Real>& cell) {
  if (cell.ordinary == 0) cell.count = 0;
  Sample<Real>* samples = cell.samples;

  if (!problem.scores) {
    const Real* given = static_cast<const Real*>(problem.weights);
    for (int k = team.lane; k < cell.count; k += Team::kSize) {
      samples[k].weight = given ? given[problem.pair(cell.layer, samples[k].view, cell.index)] : 1;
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
    samples[k].weight = samples[k].gap == 0 ? 1 : exp(-samples[k].gap * samples[k].gap);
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
    // Noise views are not in the softmax's denominator.
    entry = -2 * samples[k].gap * samples[k].weight * (entry - (k < cell.ordinary ? total : 0));
    through_least -= entry;
  }
  through_least = team.sum(through_least);
  if (nearest < cell.count && nearest % Team::kSize == team.lane) {
    gradient[problem.pair(cell.layer, samples[nearest].view, cell.index)] += through_least;
  }
}

// Writes a weighed cell's entries in `tables`. `dot(k)` gives every lane the product of the
// upstream gradient and the features of sample k.
template <class Real, class Team, class Dot>
CVCS_KERNEL_INLINE void tabulate_cell(const Problem& problem, const Team& team,
                                      const Cell<Real>& cell, const Upstream& upstream,
                                      const Tables& tables, Dot dot) {
  auto* position = static_cast<Position<Real>*>(tables.position);
  auto* weight = static_cast<Real*>(tables.weight);
  auto* gradient = static_cast<Real*>(tables.gradient);
  const bool from_features = gradient && upstream.grad;
  const Real share = cell.count ? cell.share(problem) : 0;

  for (int v = team.lane; v < problem.views_per_layer(); v += Team::kSize) {
    const int64_t pair = problem.pair(cell.layer, cell.layer.first_view + v, cell.index);
    if (position) position[pair] = {-1, -1};
    if (weight) weight[pair] = 0;
    if (from_features) gradient[pair] = 0;
  }
  team.sync();
  for (int k = team.lane; k < cell.count; k += Team::kSize) {
    const int64_t pair = problem.pair(cell.layer, cell.samples[k].view, cell.index);
    if (position) position[pair] = cell.samples[k].at;
    if (weight) weight[pair] = cell.samples[k].weight * share;
  }

  // Lane k mod kSize owns sample k's gradient from here on, so no further sync is needed.
  for (int k = 0; from_features && k < cell.count; ++k) {
    const Real product = dot(k) * share;
    if (k % Team::kSize == team.lane) {
      gradient[problem.pair(cell.layer, cell.samples[k].view, cell.index)] = product;
    }
  }
  if (gradient && problem.scores) weigh_backward(problem, team, cell, gradient);
}

// Whether `value` takes the maximum from `best`: ties keep the earlier view, and NaN always wins.
template <class Values>
CVCS_KERNEL_INLINE auto beats(Values value, Values best) {
  const auto ahead = !(value <= best), open = best == best;
  return ahead & open;
}

}  // namespace cvcs
