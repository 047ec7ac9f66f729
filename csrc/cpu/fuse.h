// The forward pass on the CPU: vectors of channels, one cell at a time.
#pragma once

#include "cells.h"
#include "transpose.h"

namespace cvcs::cpu::CVCS_ISA {

// Reduces the cell's weighted samples into `out` [C], and notes in `winner` [C], if given, which
// view each maximum came from.
template <class T, class Out, class Real>
void fuse_cell(const Problem& problem, const Visit<Real>& visit, Out* out, uint8_t* winner,
               bool stream) {
  const int64_t channels = problem.channels;
  const Cell<Real> cell = visit.cell;
  const int count = cell.count;
  if (cell.is_blank()) {
    // All bits set is a NaN in every floating-point type.
    std::memset(out, cell.blanks == 0 ? 0 : 0xff, channels * sizeof(Out));
    if (winner) std::memset(winner, cell.first_blank, channels);
    return;
  }
  const Taps<Real>* taps = visit.taps;
  const T* features = static_cast<const T*>(problem.features);
  const Sample<Real>* samples = cell.samples;
  const bool takes_max = problem.reduce == Reduce::Max;

  for_blocks<Real>(channels, [&](auto n, auto m, int64_t c) {
    constexpr int kVectors = m;
    Vector<Real, n> fused[kVectors];
    Vector<IntFor<Real>, n> best_view[kVectors];
    CVCS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      fused[i] = blend<n>(features + c + i * n, taps[0]);
      best_view[i] = Vector<IntFor<Real>, n>{} + samples[0].view;
    }
    for (int k = 1; k < count && takes_max; ++k) {
      CVCS_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        offer(blend<n>(features + c + i * n, taps[k]), samples[k].view, fused[i], best_view[i]);
      }
    }
    if (takes_max && cell.has_blanks()) {
      CVCS_UNROLL
      for (int i = 0; i < kVectors; ++i) cell.offer_blank(fused[i], best_view[i]);
    }
    for (int k = 1; k < count && !takes_max; ++k) {
      CVCS_UNROLL
      for (int i = 0; i < kVectors; ++i) fused[i] += blend<n>(features + c + i * n, taps[k]);
    }
    CVCS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      store_result<n>(out + c + i * n, fused[i], stream);
      if (winner) store_narrowed<n>(winner + c + i * n, best_view[i]);
    }
  });
}

template <class T>
void fuse(const Problem& problem, Maps out, uint8_t* winner, int threads) {
  using Real = RealFor<T>;
  const int64_t channels = problem.channels, cells_per_layer = problem.grid.pixels();
  const size_t values = problem.layers() * cells_per_layer * channels;
  const bool stream = outgrows_cache(values * sizeof(T));
  const size_t scratch_bytes = out.planar ? kTileColumns * channels * sizeof(Real) : 0;
  for_cells<T>(problem, threads, scratch_bytes, [&](const Visit<Real>& visit) {
    const int64_t first = (visit.layer * cells_per_layer + visit.cell.index) * channels;
    uint8_t* winners = winner ? winner + first : nullptr;
    if (!out.planar)
      return fuse_cell<T>(problem, visit, static_cast<T*>(out.data) + first, winners, stream);

    Real* run = static_cast<Real*>(visit.scratch);  // [cells, C], transposed once it is full
    fuse_cell<T>(problem, visit, run + visit.place * channels, winners, false);
    if (visit.place + 1 == visit.run_length) {
      T* run_start = static_cast<T*>(out.data) + visit.layer * channels * cells_per_layer +
                     visit.cell.index - visit.place;
      transpose(run, channels, run_start, cells_per_layer, visit.run_length, channels);
    }
  });
}

}  // namespace cvcs::cpu::CVCS_ISA
