// Positions, weights and their gradients per (cell, view) pair, on the CPU.
#pragma once

#include "cells.h"

namespace cvcs::cpu::CVCS_ISA {

// `grad` and `winner` are the cell's own [C].
template <class T, class Real>
CVCS_INLINE auto tap_dots(const Problem& problem, const Taps<Real>& taps, int view, const T* grad,
                          const uint8_t* winner) {
  constexpr int kWide = kLanes<Real>;
  const T* features = static_cast<const T*>(problem.features);
  TapDots<Vector<Real, kWide>> dots{};
  Real rest[4] = {};
  for_vectors<Real>(problem.channels, [&](auto n, int64_t c) {
    __builtin_prefetch(grad + c + kAhead * problem.channels);
    const auto upstream = where_won<n, Real>(winner, c, view, load<n>(grad + c));
    CVCS_UNROLL
    for (int tap = 0; tap < 4; ++tap) {
      const auto values = load<n>(features + taps.offset[tap] + c);
      if constexpr (n == kWide) {
        dots.of[tap] = multiply_add(upstream, values, dots.of[tap]);
      } else {
        rest[tap] += sum_lanes<n, Real>(upstream * values);
      }
    }
  });
  CVCS_UNROLL
  for (int tap = 0; tap < 4; ++tap) dots.of[tap] += Vector<Real, kWide>{rest[tap]};
  return dots;
}

template <class T>
void tabulate(const Problem& problem, Upstream upstream, Tables tables, int threads) {
  using Real = RealFor<T>;
  for_cells<T>(problem, threads, 0, [&](const Visit<Real>& visit) {
    const int64_t first =
        (visit.layer * problem.grid.pixels() + visit.cell.index) * problem.channels;
    tabulate_cell(problem, Solo{}, visit.cell, upstream, tables,
                  [&](int k, const Footprint<Real>& at) {
                    return tap_dots(problem, visit.taps[k], at.view,
                                    static_cast<const T*>(upstream.grad) + first,
                                    upstream.winner ? upstream.winner + first : nullptr);
                  });
  });
}

}  // namespace cvcs::cpu::CVCS_ISA
