// Which views sample a run of adjacent cells, and where. Vectors go across the cells here.
#pragma once

#include "../geometry.h"
#include "reads.h"

namespace cvcs::cpu::CVCS_ISA {

// A view that sees some cells of a run.
template <class Real>
struct Sight {
  Reads<Real> reads;       // of the features, weighted
  PerCell<Real> x, y;      // Positions
  PerCell<Real> gap;       // its score; once weighed, how far that is above the least score
  PerCell<Real> weight;    // 0 where it does not see
  PerCell<Real> gradient;  // of the weight, and then of the score
  uint64_t cells;          // those that it sees
  int64_t start;           // of its features
  int view;
  bool is_noise;

  CVCS_INLINE bool sees(int i) const { return Position<Real>{x[i], 0}.seen(); }
  CVCS_INLINE auto sees_vector(int i) const { return load<kLanes<Real>>(x + i) >= -1; }
  CVCS_INLINE bool sees_any_from(int i) const { return cells >> i & ((1 << kLanes<Real>)-1); }
};

template <class Real>
struct alignas(64) Run {
  PerCell<Real> row, column;
  PerCell<Real> members;  // how many views take part and are not noise
  PerCell<Real> share;    // what each weighted sample is further multiplied by
  // Blank views take part, but have no sample. Each of these two is kMaxViews if there is none.
  PerCell<IntFor<Real>> first_seeing, first_blank;
  PerCell<Real> blanks;  // their weighted sum: 0, or NaN

  Layer layer;
  int64_t first;                    // row·w + column of its first cell
  int64_t output;                   // the same cell in [layers, h, w]
  int count;                        // of cells
  Sight<Real>*sights, *sights_end;  // in view order, so noise views come last

  CVCS_INLINE Sight<Real>* begin() const { return sights; }
  CVCS_INLINE Sight<Real>* end() const { return sights_end; }

  // Copies a view's entries from a table [B, P, V, h, w].
  template <class Entry>
  CVCS_INLINE void read(const Problem& problem, const void* table, int view, Entry* to) const {
    std::memcpy(to, static_cast<const Entry*>(table) + problem.pair(layer, view, first),
                count * sizeof(Entry));
  }

  template <class Entry>
  CVCS_INLINE void write(const Problem& problem, void* table, int view, const Entry* from) const {
    std::memcpy(static_cast<Entry*>(table) + problem.pair(layer, view, first), from,
                count * sizeof(Entry));
  }
};

// Loops take their settings as constants, so as not to branch.
template <Source kSource, Lens kLens = Lens::OpenCV, class Real>
CVCS_FLATTEN void project_run(const View<Real> view, const Run<Real>& run, Sight<Real>& sight) {
  for_lanes(run.count, [&](int i) {
    const Real row = run.row[i], column = run.column[i];
    const auto [x, y] =
        kSource == Source::Cameras ? project(view, kLens, row, column) : warp(view, row, column);
    sight.x[i] = x;
    sight.y[i] = y;
  });
}

template <Source kSource, Padding kPadding, bool kNearest, class Real>
CVCS_FLATTEN void pad_run(bool align_corners, const MapSize map, int count, Sight<Real>& sight) {
  constexpr bool kSpreadsNan = kPadding == Padding::Zeros && !kNearest;  // always, on the CPU
  const Sampling sampling{kSource, kPadding, kNearest, align_corners, kSpreadsNan};
  for_lanes(count, [&](int i) {
    const auto [x, y] = pad(sampling, sight.x[i], sight.y[i], map);
    sight.x[i] = x;
    sight.y[i] = y;
  });
}

// Sets the sight's positions.
template <class Real>
CVCS_FLATTEN void place_run(const Problem& problem, const View<Real>& view, const Run<Real>& run,
                            Sight<Real>& sight) {
  const Sampling sampling = problem.sampling;
  if (sampling.is_tabled()) {
    PerCell<Position<Real>> given;
    run.read(problem, problem.coordinates, sight.view, given);
    for_lanes(run.count, [&](int i) {
      sight.x[i] = given[i].x;
      sight.y[i] = given[i].y;
    });
  } else if (sampling.source == Source::Homographies) {
    project_run<Source::Homographies>(view, run, sight);
  } else {
    with_constant<Lens::OpenCV, Lens::Fisheye, Lens::Tsai>(
        view.lens, [&](auto lens) { project_run<Source::Cameras, lens>(view, run, sight); });
  }
  if (!sampling.pads()) return;
  const Source units = sampling.is_tabled() ? sampling.source : Source::Pixels;
  with_constant<Source::Pixels, Source::Normalised>(units, [&](auto source) {
    with_constant<Padding::Zeros, Padding::Border, Padding::Reflection>(
        sampling.padding, [&](auto padding) {
          constexpr Source kSource = decltype(source)::value;
          const auto pad = sampling.nearest ? pad_run<kSource, padding, true, Real>
                                            : pad_run<kSource, padding, false, Real>;
          pad(sampling.align_corners, problem.feature_map, run.count, sight);
        });
  });
}

// Finds the run's sights, with the weights that were given for them, or 1.
template <class Real>
CVCS_FLATTEN void locate(const Problem& problem, const View<Real>* composed, Run<Real>& run) {
  using Int = IntFor<Real>;
  const int count = run.count;
  const Int width = Int(problem.grid.width), top = Int(run.first / width),
            left = Int(run.first % width);
  const float per_row = width < kRunLength ? 1 / float(width) : 0;  // only such rows wrap
  for_lanes(count, [&](int i) {
    const int wraps = int((float(int(left) + i) + 0.5f) * per_row);
    run.row[i] = Real(int(top) + wraps);
    run.column[i] = Real(int(left) + i - wraps * int(width));
    run.members[i] = run.blanks[i] = 0;
    run.first_seeing[i] = run.first_blank[i] = kMaxViews;
  });

  run.sights_end = run.sights;
  for (int v = 0; v < problem.views_per_layer(); ++v) {
    if (!composed[v].kept) continue;
    Sight<Real>& sight = *run.sights_end;
    const Int view = sight.view = run.layer.first_view + v;
    sight.is_noise = view >= problem.views - problem.noise_views;
    place_run(problem, composed[v], run, sight);
    if (problem.weights) run.read(problem, problem.weights, sight.view, sight.weight);
    const Lanes<Real> zero = {}, one = zero + 1;
    uint64_t cells = 0;
    for (int i = 0; i < whole_vectors(count); i += kLanes<Real>) {
      auto &x = lanes(sight.x, i), &y = lanes(sight.y, i), &members = lanes(run.members, i);
      const auto weight = problem.weights ? lanes(sight.weight, i) : one;
      const auto seen = (sight.is_noise ? (members > 0 ? x : kUnseen) : x) >= -1;
      if (problem.sampling.pads()) {
        auto& first = lanes(run.first_blank, i);
        first = seen ? first : first > view ? view : first;
        lanes(run.blanks, i) += seen ? 0 : 0 * x * weight;
        members += 1;
      } else if (!sight.is_noise) {
        members += seen ? one : 0;
      }
      auto& first = lanes(run.first_seeing, i);
      first = seen ? (first > view ? view : first) : first;
      lanes(sight.weight, i) = seen ? weight : 0;
      x = seen ? x : kUnseen;
      y = seen ? y : kUnseen;
      cells |= to_bits(seen) << i;
    }
    sight.cells = cells & ~uint64_t(0) >> (kRunLength - count);
    run.sights_end += sight.cells != 0;
  }
  if (problem.reduce == Reduce::Mean) {
    for_lanes(count, [&](int i) { run.share[i] = 1 / greater(run.members[i], Real(1)); });
  } else {
    for_lanes(count, [&](int i) { run.share[i] = 1; });
  }
}

}  // namespace cvcs::cpu::CVCS_ISA
