// The walk over the ground grid that `fuse` and `tabulate` share.
#pragma once

#include "locate.h"
#include "runtime.h"
#include "simd.h"

namespace cvcs::cpu::CVCS_ISA {

// A task is a tile of cells, so that neighbouring rows find each other's taps in the L2 cache.
constexpr int64_t kTileRows = 8, kTileColumns = kRunLength;
constexpr int kAhead = 3;  // how many cells or pairs before its use memory is asked for

struct Solo {
  static constexpr int kSize = 1, lane = 0;

  template <class Value>
  CVCS_INLINE auto sum(Value value) const {
    if constexpr (std::is_arithmetic_v<Value>) {
      return value;
    } else {  // the lanes of a vector stand in for those of a team
      using Real = std::decay_t<decltype(value[0])>;
      return sum_lanes<kLanes<Real>, Real>(value);
    }
  }
  template <class Value>
  CVCS_INLINE Value min(Value value) const {
    return value;
  }
  CVCS_INLINE void sync() const {}
};

// Asks the caches for feature pixels, each once: nearby cells mostly read the same ones.
template <class T>
class PixelFetcher {
 public:
  CVCS_INLINE explicit PixelFetcher(const Problem& problem)
      : features_(static_cast<const T*>(problem.features)),
        bytes_(lesser<int64_t>(problem.channels * sizeof(T), 2048)) {}  // the hardware goes on

  template <class Real>
  CVCS_INLINE void fetch(const Taps<Real>& taps) {
    if (bytes_ <= 64 || !is_new(~taps.offset[0])) return;  // ~ tells all four from the one pixel
    CVCS_UNROLL
    for (const int64_t offset : taps.offset) {
      if (!is_new(offset)) continue;
      const char* pixel = reinterpret_cast<const char*>(features_ + offset);
      for (int64_t byte = 0; byte < bytes_; byte += 64) __builtin_prefetch(pixel + byte);
    }
  }

 private:
  CVCS_INLINE bool is_new(int64_t key) {
    const uint32_t hash = uint32_t(key) * 2654435761u;
    return std::exchange(recent_[hash >> 21], hash) != hash;
  }

  const T* features_;
  int64_t bytes_;
  uint32_t recent_[2048] = {};
};

// A weighed cell, in a run of cells that are adjacent in a row.
template <class Real>
struct Visit {
  const Cell<Real>& cell;
  const Taps<Real>* taps;  // of each sample, weighted; only if the problem has features
  int64_t layer;
  int place, run_length;
  void* scratch;  // the thread's own
};

// Calls `body(visit)` for every cell. Cells are weighed, and their pixels fetched, a few cells
// before their visit, so that this arithmetic hides the wait for memory.
template <class T, class Body>
void for_cells(const Problem& problem, int threads, size_t scratch_bytes, const Body& body) {
  using Real = RealFor<T>;
  const MapSize grid = problem.grid;
  const int views = problem.views_per_layer();
  const int64_t across = ceil_div(grid.width, kTileColumns),
                down = ceil_div(grid.height, kTileRows);
  const int64_t slots = kTileColumns * views;

  const auto run_tile = [&](int64_t tile, void* scratch) {
    auto* taps = static_cast<Taps<Real>*>(scratch);
    auto* samples = reinterpret_cast<Sample<Real>*>(taps + slots);
    const int64_t layer_index = tile / (across * down);
    const Layer layer = problem.layer(layer_index);
    const int64_t top = tile / across % down * kTileRows;
    const int64_t left = tile % across * grid.width / across;
    const int count = int((tile % across + 1) * grid.width / across - left);

    View<Real> composed[kMaxViews];
    for (int v = 0; v < views; ++v) compose(problem, layer, layer.first_view + v, composed[v]);
    PixelFetcher<T> fetcher(problem);

    const auto prepare = [&](Cell<Real>& cell, Taps<Real>* cell_taps) {
      weigh(problem, Solo{}, cell);
      for (int k = 0; k < cell.count && problem.features; ++k) {
        const Real scale = cell.samples[k].weight * cell.share(problem);
        cell_taps[k] = cell.reads(problem, k, scale).taps(problem.row_stride, problem.pixel_stride);
        fetcher.fetch(cell_taps[k]);
      }
    };
    Cell<Real> cells[kTileColumns];
    for (int64_t row = top; row < lesser(top + kTileRows, grid.height); ++row) {
      locate_cells(problem, layer, composed, row, left, count, samples, cells);
      for (int i = -kAhead; i < count; ++i) {
        if (i + kAhead < count) prepare(cells[i + kAhead], taps + (i + kAhead) * views);
        if (i >= 0)
          body(Visit<Real>{cells[i], taps + i * views, layer_index, i, count, samples + slots});
      }
    }
  };
  scratch_bytes += slots * (sizeof(Taps<Real>) + sizeof(Sample<Real>));
  parallel_for(problem.layers() * across * down, threads, scratch_bytes, run_tile);
}

// The bilinear sample of N channels, from `channel` on.
template <int N, class T, class Real>
CVCS_INLINE Vector<Real, N> blend(const T* channel, const Taps<Real>& taps) {
  auto total = taps.weight[0] * load<N>(channel + taps.offset[0]);
  CVCS_UNROLL
  for (int tap = 1; tap < 4; ++tap) {
    total = multiply_add(taps.weight[tap], load<N>(channel + taps.offset[tap]), total);
  }
  return total;
}

// `values` in the channels that `view` won, and 0 in the others. With no `winner`, it won all.
template <int N, class Real>
CVCS_INLINE Vector<Real, N> where_won(const uint8_t* winner, int64_t first, int view,
                                      Vector<Real, N> values) {
  if (!winner) return values;
  return load_widened<IntFor<Real>, N>(winner + first) == view ? values : 0;
}

}  // namespace cvcs::cpu::CVCS_ISA
