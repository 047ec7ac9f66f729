// Which views sample a run of adjacent cells, and where. Vectors go across the cells here.
#pragma once

#include "../selection.h"
#include "simd.h"

namespace cvcs::cpu::CVCS_ISA {

constexpr int kRunLength = 64;  // at most

// Loops here run on to the end of their last vector, and take settings as constants so as not to
// branch.
template <class Real>
CVCS_INLINE int whole_vectors(int count) {
  return int(ceil_div(count, kLanes<Real>)) * kLanes<Real>;
}

template <Source kSource, Lens kLens = Lens::OpenCV, class Real>
void project_run(const View<Real> view, Real row, int left, int count, Position<Real>* at) {
  const int end = whole_vectors<Real>(count);
#pragma omp simd
  for (int i = 0; i < end; ++i) {
    const Real column = Real(left + i);
    const auto [x, y] =
        kSource == Source::Cameras ? project(view, kLens, row, column) : warp(view, row, column);
    at[i].x = x;
    at[i].y = y;
  }
}

template <Source kSource, Padding kPadding, bool kNearest, class Real>
void pad_run(bool align_corners, const MapSize map, int count, Position<Real>* at) {
  constexpr bool kSpreadsNan = kPadding == Padding::Zeros && !kNearest;  // always, on the CPU
  const Sampling sampling{kSource, kPadding, kNearest, align_corners, kSpreadsNan};
  const int end = whole_vectors<Real>(count);
#pragma omp simd
  for (int i = 0; i < end; ++i) {
    const auto [x, y] = pad(sampling, at[i].x, at[i].y, map);
    at[i].x = x;
    at[i].y = y;
  }
}

// Locates `count` adjacent cells, the first of which is pair number `pair`.
template <class Real>
void locate_run(const Problem& problem, const View<Real>& view, int64_t pair, Real row, int left,
                int count, Position<Real>* at) {
  const Sampling sampling = problem.sampling;
  if (sampling.is_tabled()) {
    const auto* table = static_cast<const Position<Real>*>(problem.coordinates);
    std::memcpy(at, table + pair, count * sizeof *at);
  } else if (sampling.source == Source::Homographies) {
    project_run<Source::Homographies>(view, row, left, count, at);
  } else {
    with_constant<Lens::OpenCV, Lens::Fisheye, Lens::Tsai>(view.lens, [&](auto lens) {
      project_run<Source::Cameras, lens>(view, row, left, count, at);
    });
  }
  if (!sampling.pads()) return;
  const Source units = sampling.is_tabled() ? sampling.source : Source::Pixels;
  with_constant<Source::Pixels, Source::Normalised>(units, [&](auto source) {
    with_constant<Padding::Zeros, Padding::Border, Padding::Reflection>(
        sampling.padding, [&](auto padding) {
          constexpr Source kSource = decltype(source)::value;
          const auto run = sampling.nearest ? pad_run<kSource, padding, true, Real>
                                            : pad_run<kSource, padding, false, Real>;
          run(sampling.align_corners, problem.feature_map, count, at);
        });
  });
}

// Finds the samples of `count` cells from `left` on in a row.
template <class Real>
void locate_cells(const Problem& problem, const Layer& layer, const View<Real>* composed,
                  int64_t row, int64_t left, int count, Sample<Real>* samples, Cell<Real>* cells) {
  const int views = problem.views_per_layer();
  for (int i = 0; i < count; ++i) {
    cells[i] = {layer, row * problem.grid.width + left + i, samples + i * views};
  }
  const bool pads = problem.sampling.pads();
  Position<Real> at[kRunLength] = {};
  for (int v = 0; v < views; ++v) {
    const int view = layer.first_view + v;
    if (!composed[v].kept) continue;
    const bool ordinary = view < problem.views - problem.noise_views;
    const int64_t pair = problem.pair(layer, view, cells[0].index);
    locate_run(problem, composed[v], pair, Real(row), int(left), count, at);
    for (int i = 0; i < count; ++i) {
      if (at[i].seen()) {
        const Real score = problem.scores ? sample_score(problem, layer, view, at[i]) : 0;
        cells[i].samples[cells[i].count++] = {at[i], score, 0, view};
        cells[i].ordinary += ordinary;
      } else if (pads) {
        cells[i].add_blank(problem, view, at[i]);
        ++cells[i].ordinary;
      }
    }
  }
}

}  // namespace cvcs::cpu::CVCS_ISA
