// The features' gradient on the CPU, without atomics and without a float32 copy of it.
//
// Pairs are sorted by the map row of their upper taps. A task sweeps down a band of rows of one
// map with two rows of sums in cache, and stores each row once it is complete. The order of every
// sum is fixed by the sort, so the result does not depend on the number of threads.
#pragma once

#include "cells.h"
#include "transpose.h"

namespace cvcs::cpu::CVCS_ISA {

// A counting sort of each map's pairs.
template <class Real>
void sort(const Problem& problem, Tables tables, Index index, int threads) {
  const auto* position = static_cast<const Position<Real>*>(tables.position);
  const int64_t rows = problem.feature_map.height, cells = problem.grid.pixels();
  const int64_t maps = problem.batch * problem.views;

  const auto for_pairs = [&](int64_t map, auto body) {
    const int64_t sample = map / problem.views;
    for (int64_t p = 0; p < problem.planes; ++p) {
      const Layer layer{sample, sample * problem.planes + p, 0};
      const int64_t first = problem.pair(layer, int(map % problem.views), 0);
      for (int64_t pair = first; pair < first + cells; ++pair) {
        if (position[pair].seen())
          body(pair, split(problem.sampling, position[pair].y, rows).pixel);
      }
    }
  };

  std::memset(index.starts, 0, (maps * rows + 1) * sizeof(int64_t));
  parallel_for(maps, threads, 0, [&](int64_t map, void*) {
    for_pairs(map, [&](int64_t, int row) { ++index.starts[map * rows + row + 1]; });
  });
  for (int64_t i = 0; i < maps * rows; ++i) index.starts[i + 1] += index.starts[i];
  parallel_for(maps, threads, rows * sizeof(int64_t), [&](int64_t map, void* scratch) {
    int64_t* next = static_cast<int64_t*>(scratch);
    std::memcpy(next, index.starts + map * rows, rows * sizeof(int64_t));
    for_pairs(map, [&](int64_t pair, int row) { index.order[next[row]++] = pair; });
  });
}

// The first row of band `band` of `bands`. Far rows collect most pairs, so bands share out work.
inline int64_t band_start(const int64_t* starts, MapSize map, int64_t band, int64_t bands) {
  const auto work_above = [&](int64_t row) { return starts[row] - starts[0] + row * map.width; };
  int64_t row = 0;
  while (work_above(row) * bands < work_above(map.height) * band) ++row;
  return row;
}

// Adds the pairs in [begin, end), which share a row, to that row's sums and the next one's.
template <class T, bool kNearest, class Real>
void splat_pairs(const Problem& problem, Upstream upstream, Tables tables, int view,
                 const int64_t* begin, const int64_t* end, Real* upper, Real* lower) {
  const int64_t channels = problem.channels;
  const T* grad = static_cast<const T*>(upstream.grad);

  for (const int64_t* entry = begin; entry < end; ++entry) {
    const int64_t pair = *entry, first = problem.cell_of(pair) * channels;
    const int64_t ahead =
        problem.cell_of(entry[lesser<int64_t>(kAhead, end - entry - 1)]) * channels;
    const Position<Real> at = static_cast<const Position<Real>*>(tables.position)[pair];
    const Real weight = tables.weight ? static_cast<const Real*>(tables.weight)[pair] : 1;
    const Footprint<Real> reads =
        footprint(problem.sampling, at, problem.feature_map, 0, channels, weight);
    const Taps<Real> taps = reads.taps(0, channels);
    Real* below = reads.has_down ? lower : upper;

    for_vectors<Real>(channels, [=](auto n, int64_t c) {
      __builtin_prefetch(grad + ahead + c);  // the hardware cannot foresee which cell is next
      if (upstream.winner) __builtin_prefetch(upstream.winner + ahead + c);
      const auto values =
          where_won<n, Real>(upstream.winner, first + c, view, load<n>(grad + first + c));
      CVCS_UNROLL
      for (int tap = 0; tap < (kNearest ? 1 : 4); ++tap) {
        Real* sums = (tap < 2 ? upper : below) + taps.offset[tap] + c;
        store<n>(sums, multiply_add(kNearest ? weight : taps.weight[tap], values, load<n>(sums)));
      }
    });
  }
}

template <class T>
void splat(const Problem& problem, Upstream upstream, Tables tables, Index index, Maps out,
           int threads) {
  using Real = RealFor<T>;
  const MapSize size = problem.feature_map;
  const int64_t maps = problem.batch * problem.views, row_values = size.width * problem.channels;
  const int64_t bands = lesser(ceil_div(4 * threads, maps), size.height);
  const size_t bytes = maps * size.height * row_values * sizeof(T);
  const bool stream = outgrows_cache(bytes);
  const auto add_pairs =
      problem.sampling.nearest ? splat_pairs<T, true, Real> : splat_pairs<T, false, Real>;

  parallel_for(
      maps * bands, threads, 2 * row_values * sizeof(Real), [&](int64_t task, void* scratch) {
        const int64_t map = task / bands;
        const int64_t* starts = index.starts + map * size.height;
        const int64_t top = band_start(starts, size, task % bands, bands);
        const int64_t bottom = band_start(starts, size, task % bands + 1, bands);
        if (top == bottom) return;

        Real* sums = static_cast<Real*>(scratch);
        std::memset(sums, 0, 2 * row_values * sizeof(Real));
        // The row above the band is swept too, for its lower taps.
        for (int64_t row = greater<int64_t>(top - 1, 0); row < bottom; ++row) {
          Real *upper = sums + row % 2 * row_values, *lower = sums + (row + 1) % 2 * row_values;
          add_pairs(problem, upstream, tables, int(map % problem.views), index.order + starts[row],
                    index.order + starts[row + 1], upper, lower);
          T* target = static_cast<T*>(out.data) + map * size.height * row_values;
          if (row >= top && out.planar) {
            transpose(upper, problem.channels, target + row * size.width, size.pixels(), size.width,
                      problem.channels);
          } else if (row >= top) {
            for_vectors<Real>(row_values, [=](auto n, int64_t i) {
              store_result<n>(target + row * row_values + i, load<n>(upper + i), stream);
            });
          }
          std::memset(upper, 0, row_values * sizeof(Real));
        }
      });
}

}  // namespace cvcs::cpu::CVCS_ISA
