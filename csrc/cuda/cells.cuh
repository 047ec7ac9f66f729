// The walk over the ground grid that `fuse` and `tabulate` share.
//
// A block takes a tile of cells, up to 8×4, and a team of eight lanes takes each cell. The team
// first shares out the views, projecting each once and keeping those that see the cell in shared
// memory. Then it shares out the channels: eight 16-byte packs are one cache line of each tap,
// and the tile's teams go through the same lines at about the same time.
#pragma once

#include "launch.cuh"
#include "pack.cuh"
#include "selection.cuh"

namespace cvcs::cuda {

struct Team {
  static constexpr int kSize = 8;
  int lane;
  int first;  // the team's first lane in its warp

  __device__ Team() : lane(threadIdx.x % kSize), first(threadIdx.x % kWarp - lane) {}

  __device__ __forceinline__ unsigned mask() const { return ((1u << kSize) - 1) << first; }
  __device__ __forceinline__ void sync() const { __syncwarp(mask()); }

  // Bit i tells whether lane i said yes.
  __device__ __forceinline__ unsigned vote(bool yes) const {
    return (__ballot_sync(mask(), yes) & mask()) >> first;
  }

  template <class Value>
  __device__ __forceinline__ Value sum(Value value) const {
    CVCS_UNROLL
    for (int step = 1; step < kSize; step *= 2) value += __shfl_xor_sync(mask(), value, step);
    return value;
  }

  template <class Value>
  __device__ __forceinline__ Value min(Value value) const {
    CVCS_UNROLL
    for (int step = 1; step < kSize; step *= 2) {
      value = lesser(value, __shfl_xor_sync(mask(), value, step));
    }
    return value;
  }
};

constexpr int kViewsAtOnce = 32;  // composed cameras in shared memory at a time

// How the grid is cut into blocks. Shared memory holds, per cell, `cell_bytes` for its samples.
struct Tiling {
  int columns, rows;  // of cells in a tile
  int across, down;   // tiles in a layer
  int view_bytes, cell_bytes;

  int threads() const { return columns * rows * Team::kSize; }
  size_t shared_bytes() const { return view_bytes + columns * rows * cell_bytes; }
  int64_t blocks(const Problem& problem) const { return problem.layers() * across * down; }
};

// The largest tile whose samples fit the 48 KiB of shared memory that every GPU grants unasked.
template <class Real>
Tiling plan_tiles(const Problem& problem) {
  constexpr int kSlotBytes = sizeof(Footprint<Real>);
  static_assert(sizeof(Sample<Real>) <= kSlotBytes && sizeof(View<Real>) % 4 == 0);
  static_assert(kViewsAtOnce * sizeof(View<Real>) + 4 * kMaxViews * kSlotBytes <= 48 << 10);
  const int views = problem.views_per_layer();
  Tiling tiling{8, 4, 0, 0, kViewsAtOnce * sizeof(View<Real>), 0};
  tiling.cell_bytes = (views | 1) * kSlotBytes;  // odd, to spread the teams over the banks
  while (tiling.shared_bytes() > 48 << 10) (tiling.rows > 1 ? tiling.rows : tiling.columns) /= 2;
  tiling.across = int(ceil_div(problem.grid.width, tiling.columns));
  tiling.down = int(ceil_div(problem.grid.height, tiling.rows));
  return tiling;
}

// Adds to `cell` those of the `count` views from `begin` on that take part in it. The source is a
// constant here, or the settings of every source would compete for registers.
template <Source kSource, class Real>
__device__ __forceinline__ void find_samples(const Problem& problem, const Team& team,
                                             const View<Real>* composed, int begin, int count,
                                             Real row, Real column, Cell<Real>& cell) {
  Sampling sampling = problem.sampling;
  sampling.source = kSource;
  for (int v = team.lane; v - team.lane < count; v += Team::kSize) {
    const bool kept = v < count && composed[v].kept;
    Position<Real> at{kUnseen, kUnseen};
    if (kept) {
      const int64_t pair = problem.pair(cell.layer, begin + v, cell.index);
      if (sampling.is_tabled()) at = static_cast<const Position<Real>*>(problem.coordinates)[pair];
      if (kSource == Source::Cameras) at = project(composed[v], composed[v].lens, row, column);
      if (kSource == Source::Homographies) at = warp(composed[v], row, column);
      if (sampling.pads()) at = pad(sampling, at.x, at.y, problem.feature_map);
    }
    const bool seen = at.seen(), blank = sampling.pads() && kept && !seen;
    const unsigned votes = team.vote(seen);
    if (seen) {
      const bool scored = !sampling.pads() && problem.scores;
      const Real score = scored ? sample_score(problem, cell.layer, begin + v, at) : 0;
      cell.samples[cell.count + __popc(votes & ((1u << team.lane) - 1))] = {at, score, 0,
                                                                            begin + v};
    }
    if (blank) cell.add_blank(problem, begin + v, at);
    cell.count += __popc(votes);
    const bool ordinary = begin + v < problem.views - problem.noise_views;
    cell.ordinary += __popc(team.vote((seen || blank) && ordinary));
  }
}

// Finds and weighs the samples of this team's cell. Every thread of the block must call it.
// Returns false if the cell lies past the grid's edge.
template <class Real>
__device__ __forceinline__ bool weigh_own_cell(const Problem& problem, const Tiling& tiling,
                                               const Team& team, Cell<Real>& cell,
                                               int64_t& layer_index) {
  char* shared = shared_as<char>();
  View<Real>* composed = shared_as<View<Real>>();

  const int spot = threadIdx.x / Team::kSize;
  const unsigned band = blockIdx.x / tiling.across;
  const int row = band % tiling.down * tiling.rows + spot / tiling.columns;
  const int column = blockIdx.x % tiling.across * tiling.columns + spot % tiling.columns;
  const bool inside = row < problem.grid.height && column < problem.grid.width;

  layer_index = band / tiling.down;
  cell.layer = problem.layer(band / tiling.down);
  cell.index = row * problem.grid.width + column;
  cell.samples =
      reinterpret_cast<Sample<Real>*>(shared + tiling.view_bytes + spot * tiling.cell_bytes);

  const int end = cell.layer.first_view + problem.views_per_layer();
  for (int begin = cell.layer.first_view; begin < end; begin += kViewsAtOnce) {
    const int count = lesser(end - begin, int(kViewsAtOnce));
    if (begin > cell.layer.first_view) __syncthreads();
    if (int(threadIdx.x) < count)
      compose(problem, cell.layer, begin + threadIdx.x, composed[threadIdx.x]);
    __syncthreads();

    if (!inside) continue;
    with_constant<Source::Cameras, Source::Fractions, Source::Homographies, Source::Pixels,
                  Source::Normalised>(problem.sampling.source, [&](auto source) {
      find_samples<decltype(source)::value>(problem, team, composed, begin, count, Real(row),
                                            Real(column), cell);
    });
  }
  if (!inside) return false;
  if (problem.sampling.pads()) {
    cell.blanks = team.sum(cell.blanks);
    cell.first_blank = team.min(cell.first_blank);
  }
  team.sync();
  weigh(problem, team, cell);
  return true;
}

// N channels at each tap, from channel `c` on. All four loads go out before any is used.
template <class T, int N>
struct Corners {
  Pack<T, N> at[4];

  __device__ __forceinline__ Corners(const Problem& problem, const int64_t (&offsets)[4],
                                     int64_t c) {
    const T* channel =
        static_cast<const T*>(problem.features) + (N > 1 ? c : c * problem.channel_stride);
    CVCS_UNROLL
    for (int tap = 0; tap < 4; ++tap) at[tap] = Pack<T, N>(channel + offsets[tap]);
  }
};

}  // namespace cvcs::cuda
