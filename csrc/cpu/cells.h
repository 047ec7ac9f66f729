// The walk over the ground grid that `fuse` and `tabulate` share.
#pragma once

#include "../selection.h"
#include "runtime.h"
#include "simd.h"

namespace cvcs::cpu::CVCS_ISA {

// A task is a tile of cells, so that neighbouring rows find each other's taps in the L2 cache.
constexpr int64_t kTileRows = 8, kTileColumns = 64;

struct Solo {
  static constexpr int kSize = 1, lane = 0;

  template <class Value>
  CVCS_INLINE Value sum(Value value) const {
    return value;
  }
  template <class Value>
  CVCS_INLINE Value min(Value value) const {
    return value;
  }
  CVCS_INLINE void sync() const {}
};

// Calls `body(cells, count, layer_index, scratch)` for runs of weighed cells, adjacent in a row.
template <class Real, class Body>
void for_cell_runs(const Problem& problem, int threads, size_t scratch_bytes, const Body& body) {
  const MapSize grid = problem.grid;
  const int views = problem.views_per_layer();
  const int64_t across = ceil_div(grid.width, kTileColumns), down = ceil_div(grid.height, kTileRows);
  const size_t samples_bytes = kTileColumns * views * sizeof(Sample<Real>);

  const auto run_tile = [&](int64_t tile, void* scratch) {
    const int64_t layer_index = tile / (across * down);
    const Layer layer = problem.layer(layer_index);
    const int64_t top = tile / across % down * kTileRows;
    const int64_t left = tile % across * grid.width / across;
    const int count = int((tile % across + 1) * grid.width / across - left);

    View<Real> composed[kMaxViews];
    for (int v = 0; v < views; ++v) compose(problem, layer, layer.first_view + v, composed[v]);

    for (int64_t row = top; row < lesser(top + kTileRows, grid.height); ++row) {
      Cell<Real> cells[kTileColumns];
      for (int i = 0; i < count; ++i) {
        Sample<Real>* samples = static_cast<Sample<Real>*>(scratch) + i * views;
        cells[i] = {layer, row * grid.width + left + i, samples, 0, 0};
      }
      for (int v = 0; v < views; ++v) {
        const int view = layer.first_view + v;
        const bool ordinary = view < problem.views - problem.noise_views;
        for (int i = 0; i < count; ++i) {
          Position<Real> at;
          if (!locate(composed[v], Real(row), Real(left + i), at)) continue;
          cells[i].samples[cells[i].count++] = {at, 0, 0, view};
          cells[i].ordinary += ordinary;
        }
      }
      for (int i = 0; i < count; ++i) weigh(problem, Solo{}, cells[i]);
      body(cells, count, layer_index, static_cast<char*>(scratch) + samples_bytes);
    }
  };
  parallel_for(problem.layers() * across * down, threads, samples_bytes + scratch_bytes, run_tile);
}

// The bilinear sample of N channels, from `channel` on.
template <int N, class T, class Real>
CVCS_INLINE Vector<Real, N> blend(const T* channel, const Taps<Real>& taps) {
  const auto tap = [&](int i) { return taps.weight[i] * load<N>(channel + taps.offset[i]); };
  return (tap(0) + tap(1)) + (tap(2) + tap(3));
}

// `values` in the channels that `view` won, and 0 in the others. With no `winner`, it won all.
template <int N, class Real>
CVCS_INLINE Vector<Real, N> where_won(const uint8_t* winner, int64_t first, int view,
                                      Vector<Real, N> values) {
  if (!winner) return values;
  return load_widened<IntFor<Real>, N>(winner + first) == view ? values : 0;
}

// Stores `count` rows of C channels as the pixels from `pixel` on of map number `map`.
template <class T, class Real>
void store_pixels(const Real* rows, int64_t count, int64_t channels, Maps maps, int64_t map,
                  MapSize size, int64_t pixel) {
  T* out = static_cast<T*>(maps.data) + map * size.pixels() * channels;
  if (maps.planar) return transpose(rows, channels, out + pixel, size.pixels(), count, channels);
  out += pixel * channels;
  for_vectors<Real>(count * channels, [=](auto n, int64_t i) { store<n>(out + i, load<n>(rows + i)); });
}

}  // namespace cvcs::cpu::CVCS_ISA
