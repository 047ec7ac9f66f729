// The walk over the ground grid that `fuse` and `tabulate` share.
//
// A block takes a tile of cells, up to 8×4, and a team of eight lanes takes each cell. The team
// first shares out the views, projecting each once and keeping those that see the cell in shared
// memory. Then it shares out the channels: eight 16-byte packs are one cache line of each tap,
// and the tile's teams go through the same lines at about the same time.
#pragma once

#include "../selection.h"
#include "launch.cuh"
#include "pack.cuh"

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

// Finds and weighs the samples of this team's cell. Every thread of the block must call it.
// Returns false if the cell lies past the grid's edge.
template <class Real>
__device__ __forceinline__ bool weigh_own_cell(const Problem& problem, const Tiling& tiling,
                                               const Team& team, Cell<Real>& cell,
                                               int64_t& layer_index) {
  extern __shared__ uint4 shared_memory[];
  char* shared = reinterpret_cast<char*>(shared_memory);
  View<Real>* composed = reinterpret_cast<View<Real>*>(shared);

  const int place = threadIdx.x / Team::kSize;
  const unsigned band = blockIdx.x / tiling.across;
  const int row = band % tiling.down * tiling.rows + place / tiling.columns;
  const int column = blockIdx.x % tiling.across * tiling.columns + place % tiling.columns;
  const bool inside = row < problem.grid.height && column < problem.grid.width;

  layer_index = band / tiling.down;
  cell.layer = problem.layer(layer_index);
  cell.index = row * problem.grid.width + column;
  cell.samples =
      reinterpret_cast<Sample<Real>*>(shared + tiling.view_bytes + place * tiling.cell_bytes);
  cell.count = cell.ordinary = 0;

  const int end = cell.layer.first_view + problem.views_per_layer();
  for (int begin = cell.layer.first_view; begin < end; begin += kViewsAtOnce) {
    const int count = lesser(end - begin, int(kViewsAtOnce));
    if (begin > cell.layer.first_view) __syncthreads();
    if (int(threadIdx.x) < count)
      compose(problem, cell.layer, begin + threadIdx.x, composed[threadIdx.x]);
    __syncthreads();

    for (int v = team.lane; v - team.lane < count; v += Team::kSize) {
      Position<Real> at{-1, -1};
      if (inside && v < count) at = locate(composed[v], composed[v].lens, Real(row), Real(column));
      const bool seen = at.seen();
      const unsigned votes = team.vote(seen);
      const int before = __popc(votes & ((1u << team.lane) - 1));
      Real score = 0;
      if (seen && problem.scores) {
        score =
            sample_score(scores_of<Real>(problem, cell.layer, begin + v), problem.score_map, at);
      }
      if (seen) cell.samples[cell.count + before] = {at, score, 0, begin + v};
      cell.count += __popc(votes);
      cell.ordinary += __popc(team.vote(seen && begin + v < problem.views - problem.noise_views));
    }
  }
  if (!inside) return false;
  team.sync();
  weigh(problem, team, cell);
  return true;
}

// The bilinear sample of N channels, from `channel` on. All four loads go out before any is used.
template <int N, class T, class Real>
__device__ __forceinline__ void blend(const T* channel, const Taps<Real>& taps, Real (&values)[N]) {
  Pack<T, N> packs[4];
  CVCS_UNROLL
  for (int tap = 0; tap < 4; ++tap) packs[tap] = Pack<T, N>(channel + taps.offset[tap]);
  CVCS_UNROLL
  for (int i = 0; i < N; ++i) {
    values[i] = taps.weight[0] * packs[0][i];
    CVCS_UNROLL
    for (int tap = 1; tap < 4; ++tap) values[i] = fma(taps.weight[tap], packs[tap][i], values[i]);
  }
}

}  // namespace cvcs::cuda
