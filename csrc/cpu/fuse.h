// The forward pass on the CPU: vectors of channels, one cell at a time.
#pragma once

#include "cells.h"

namespace cvcs::cpu::CVCS_ISA {

// Reduces the cell's weighted samples into `out` [C], and notes in `winner` [C], if given, which
// view each maximum came from.
template <class T, class Out, class Real>
void fuse_cell(const Problem& problem, const Cell<Real>& cell, Out* out, uint8_t* winner) {
  const int64_t channels = problem.channels;
  const int count = cell.count;
  if (count == 0) {
    std::memset(out, 0, channels * sizeof(Out));
    if (winner) std::memset(winner, 0, channels);
    return;
  }
  Taps<Real> taps[kMaxViews];
  const Real share = cell.share(problem);
  for (int k = 0; k < count; ++k) {
    const Footprint<Real> place = cell.reads(problem, k, cell.samples[k].weight * share);
    taps[k] = place.taps(problem.row_stride, problem.pixel_stride);
  }
  const T* features = static_cast<const T*>(problem.features);
  const Sample<Real>* samples = cell.samples;

  if (problem.reduce != Reduce::Max) {
    return for_vectors<Real>(channels, [&](auto n, int64_t c) {
      auto total = blend<n>(features + c, taps[0]);
      for (int k = 1; k < count; ++k) total += blend<n>(features + c, taps[k]);
      store<n>(out + c, total);
    });
  }
  for_vectors<Real>(channels, [&](auto n, int64_t c) {
    auto best = blend<n>(features + c, taps[0]);
    auto best_view = Vector<IntFor<Real>, n>{} + samples[0].view;
    for (int k = 1; k < count; ++k) {
      const auto value = blend<n>(features + c, taps[k]);
      const auto wins = beats(value, best);
      best = wins ? value : best;
      best_view = wins ? samples[k].view : best_view;
    }
    store<n>(out + c, best);
    if (winner) store_narrowed<n>(winner + c, best_view);
  });
}

template <class T>
void fuse(const Problem& problem, Maps out, uint8_t* winner, int threads) {
  using Real = RealFor<T>;
  const int64_t channels = problem.channels, cells_per_layer = problem.grid.pixels();
  const size_t values = problem.layers() * cells_per_layer * channels;
  prefer_huge_pages(out.data, values * sizeof(T));
  prefer_huge_pages(winner, values);

  const auto fuse_run = [&](const Cell<Real>* cells, int count, int64_t layer, void* scratch) {
    Real* rows = static_cast<Real*>(scratch);  // [count, C], on their way to a planar output
    for (int i = 0; i < count; ++i) {
      const int64_t first = (layer * cells_per_layer + cells[i].index) * channels;
      uint8_t* winners = winner ? winner + first : nullptr;
      if (out.planar) {
        fuse_cell<T>(problem, cells[i], rows + i * channels, winners);
      } else {
        fuse_cell<T>(problem, cells[i], static_cast<T*>(out.data) + first, winners);
      }
    }
    if (out.planar) store_pixels<T>(rows, count, channels, out, layer, problem.grid, cells[0].index);
  };
  const size_t scratch_bytes = out.planar ? kTileColumns * channels * sizeof(Real) : 0;
  for_cell_runs<Real>(problem, threads, scratch_bytes, fuse_run);
}

}  // namespace cvcs::cpu::CVCS_ISA
