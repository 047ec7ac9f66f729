// Positions, weights and their gradients per (cell, view) pair, on the CPU.
#pragma once

#include "cells.h"

namespace cvcs::cpu::CVCS_ISA {

// Σ over the channels that the view won of `grad` [C] times the features read at `place`.
template <class T, class Real>
Real upstream_dot(const Problem& problem, const Footprint<Real>& place, const T* grad,
                  const uint8_t* winner) {
  constexpr int kWide = kLanes<Real>;
  const T* features = static_cast<const T*>(problem.features);
  const Taps<Real> taps = place.taps(problem.row_stride, problem.pixel_stride);
  Vector<Real, kWide> wide{};
  Real total = 0;
  for_vectors<Real>(problem.channels, [&](auto n, int64_t c) {
    const auto product = load<n>(grad + c) * blend<n>(features + c, taps);
    const auto terms = where_won<n, Real>(winner, c, place.view, product);
    if constexpr (n == kWide) {
      wide += terms;
    } else {
      for (int lane = 0; lane < n; ++lane) total += terms[lane];
    }
  });
  for (int lane = 0; lane < kWide; ++lane) total += wide[lane];
  return total;
}

template <class T>
void tabulate(const Problem& problem, Upstream upstream, Tables tables, int threads) {
  using Real = RealFor<T>;
  const auto tabulate_run = [&](const Cell<Real>* cells, int count, int64_t layer, void*) {
    for (int i = 0; i < count; ++i) {
      const int64_t first = (layer * problem.grid.pixels() + cells[i].index) * problem.channels;
      tabulate_cell(problem, Solo{}, cells[i], upstream, tables, [&](const Footprint<Real>& place) {
        const uint8_t* winner = upstream.winner ? upstream.winner + first : nullptr;
        return upstream_dot(problem, place, static_cast<const T*>(upstream.grad) + first, winner);
      });
    }
  };
  for_cell_runs<Real>(problem, threads, 0, tabulate_run);
}

}  // namespace cvcs::cpu::CVCS_ISA
