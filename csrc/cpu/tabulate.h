// Positions, weights and their gradients per (cell, view) pair, on the CPU.
#pragma once

#include "cells.h"

namespace cvcs::cpu::CVCS_ISA {

// Σ over the channels that the view won of `grad` [C] times the features at `taps`.
template <class T, class Real>
Real upstream_dot(const Problem& problem, const Taps<Real> taps, int view, const T* grad,
                  const uint8_t* winner) {
  constexpr int kWide = kLanes<Real>;
  const T* features = static_cast<const T*>(problem.features);
  Vector<Real, kWide> wide{};
  Real total = 0;
  for_vectors<Real>(problem.channels, [&](auto n, int64_t c) {
    __builtin_prefetch(grad + c + kAhead * problem.channels);
    const auto product = load<n>(grad + c) * blend<n>(features + c, taps);
    const auto terms = where_won<n, Real>(winner, c, view, product);
    if constexpr (n == kWide) {
      wide += terms;
    } else {
      total += sum_lanes<n, Real>(terms);
    }
  });
  return total + sum_lanes<kWide, Real>(wide);
}

template <class T>
void tabulate(const Problem& problem, Upstream upstream, Tables tables, int threads) {
  using Real = RealFor<T>;
  const Reads reads = problem.features ? Reads::Features : Reads::Nothing;
  for_cells<T>(problem, reads, threads, 0, [&](const Visit<Real>& visit) {
    const int64_t first =
        (visit.layer * problem.grid.pixels() + visit.cell.index) * problem.channels;
    tabulate_cell(problem, Solo{}, visit.cell, upstream, tables, [&](int k) {
      return upstream_dot(problem, visit.taps[k], visit.cell.samples[k].view,
                          static_cast<const T*>(upstream.grad) + first,
                          upstream.winner ? upstream.winner + first : nullptr);
    });
  });
}

}  // namespace cvcs::cpu::CVCS_ISA
