// The walk over the ground grid that `fuse` and `tabulate` share.
#pragma once

#include "runtime.h"
#include "weigh.h"

namespace cvcs::cpu::CVCS_ISA {

// A task is a tile of runs, so that neighbouring rows find each other's taps in the L2 cache.
constexpr int64_t kTileRows = 16;
constexpr int kAhead = 3;  // how many cells or pairs before its use memory is asked for

// Whether vectors go across the features' channels. If those are few or apart, they go across
// cells.
CVCS_INLINE bool along_channels(const Problem& problem) {
  return problem.channel_stride == 1 && problem.channels >= 8;
}

template <class T>
CVCS_INLINE Layout feature_layout(const Problem& problem) {
  const Layout layout{problem.feature_map, problem.row_stride, problem.pixel_stride};
  return along_channels(problem) ? layout : layout.with_fewest_loads<T>(problem.sampling.nearest);
}

// Asks the caches for feature pixels, each once: nearby cells mostly read the same ones.
template <class T>
class PixelFetcher {
 public:
  CVCS_INLINE explicit PixelFetcher(const Problem& problem)
      : features_(static_cast<const T*>(problem.features)),
        bytes_(lesser<int64_t>(problem.channels * sizeof(T), 2048)) {  // the hardware goes on
    if (!features_ || !along_channels(problem) || bytes_ < 64) bytes_ = 0;
    if (bytes_) std::memset(recent_, 0, sizeof recent_);
  }

  template <class Real>
  CVCS_INLINE void fetch(const Taps<Real>& taps) {
    if (!bytes_ || !is_new(~taps.offset[0])) return;  // ~ tells all four from the one pixel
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
  uint32_t recent_[2048];
};

// One view of one cell.
template <class Real>
struct Sample {
  Taps<Real> taps;  // from the start of all features
  int view, sight;
};

// A weighed run, and the thread's means to work on it.
template <class T, class Real = RealFor<T>>
struct Visit {
  const Run<Real>& run;
  PixelFetcher<T>& fetcher;
  Sample<Real>* lists;  // [kAhead + 1, views]
  void* scratch;

  // Calls `body(i, samples, count)` for each cell. Its pixels were asked for a few cells before.
  template <class Body>
  void for_cells(const Problem& problem, Body body) const {
    constexpr unsigned kLists = kAhead + 1;
    const int sights = int(run.end() - run.begin());
    int counts[kLists];
    for (int i = 0; i < run.count + kAhead; ++i) {
      if (i < run.count) {
        Sample<Real>* list = lists + i % kLists * sights;
        int count = 0;
        for (int k = 0; k < sights; ++k) {
          const Sight<Real>& sight = run.sights[k];
          if (!(sight.cells >> i & 1)) continue;
          Taps<Real> taps = sight.reads.of_cell(i);
          CVCS_UNROLL
          for (int64_t& offset : taps.offset) offset += sight.start;
          fetcher.fetch(taps);
          list[count++] = {taps, sight.view, k};
        }
        counts[i % kLists] = count;
      }
      const int due = i - kAhead;
      if (due >= 0) body(due, lists + due % kLists * sights, counts[due % kLists]);
    }
  }
};

// Calls `body(visit)` for every run. Sights have their `reads` if the problem has features.
template <class T, class Body>
void for_runs(const Problem& problem, int threads, size_t scratch_bytes, const Body& body) {
  using Real = RealFor<T>;
  const int views = problem.views_per_layer();
  // The rows of a narrow grid are joined, to fill the vectors.
  const int64_t cells = problem.grid.pixels();
  const int64_t pitch = greater<int64_t>(problem.grid.width, kRunLength);
  const int64_t across = ceil_div(pitch, kRunLength), down = ceil_div(cells, pitch * kTileRows);
  const auto edge = [=](int64_t tile) {  // at a whole number of the widest vectors
    return lesser(tile * ceil_div(pitch, 16) / across * 16, pitch);
  };
  const size_t list_bytes = ceil_div((kAhead + 1) * views * sizeof(Sample<Real>), 64) * 64;
  const Layout layout = feature_layout<T>(problem);

  const auto run_tile = [&](int64_t tile, void* scratch) {
    const int64_t layer = tile / (across * down), top = tile / across % down * kTileRows;
    const int64_t left = edge(tile % across), length = edge(tile % across + 1) - left;
    Run<Real> run;
    run.layer = problem.layer(layer);
    run.sights = static_cast<Sight<Real>*>(scratch);
    View<Real> composed[kMaxViews];
    for (int v = 0; v < views; ++v)
      compose(problem, run.layer, run.layer.first_view + v, composed[v]);
    PixelFetcher<T> fetcher(problem);
    auto* lists = reinterpret_cast<Sample<Real>*>(run.sights + views);
    const Visit<T> visit{run, fetcher, lists, reinterpret_cast<char*>(lists) + list_bytes};

    for (int64_t row = top; row < top + kTileRows && row * pitch < cells; ++row) {
      run.first = row * pitch + left;
      run.output = layer * cells + run.first;
      run.count = int(lesser(length, cells - run.first));
      locate(problem, composed, run);
      if (problem.scores) weigh(problem, run);
      for (Sight<Real>& sight : run) {
        if (!problem.features) break;
        alignas(64) PerCell<Real> scale;
        for_lanes(run.count, [&](int i) { scale[i] = sight.weight[i] * run.share[i]; });
        sight.reads.find(problem.sampling, layout, run.count, sight.x, sight.y, scale);
        sight.start = problem.view_offset(run.layer, sight.view);
      }
      body(visit);
    }
  };
  scratch_bytes += views * sizeof(Sight<Real>) + list_bytes;
  parallel_for(problem.layers() * across * down, threads, scratch_bytes, run_tile);
}

// `values` in the channels that `view` won, and 0 in the others. With no `winner`, it won all.
template <int N, class Real>
CVCS_INLINE Vector<Real, N> where_won(const uint8_t* winner, int64_t first, int view,
                                      Vector<Real, N> values) {
  if (!winner) return values;
  return load_widened<IntFor<Real>, N>(winner + first) == view ? values : 0;
}

}  // namespace cvcs::cpu::CVCS_ISA
