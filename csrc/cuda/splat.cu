// The features' gradient as a gather: no atomics, no zeroing, no float32 copy, and deterministic.
//
// Pairs are sorted by the pixel of their top left tap, so the pairs that touch a pixel are two
// runs of that order: one from its own row and one from the row above. A warp owns a pixel. It
// looks up 32 pairs at a time, one per lane, and passes them round by shuffles while the lanes
// sum their channels in registers. Where C is small, spare lanes take different pairs.
#include "../taps.h"
#include "api.h"
#include "launch.cuh"
#include "pack.cuh"

namespace cvcs::cuda {
namespace {

// Pairs and pixels number under 2³¹ here (cvcs_fast/ops/backends/gpu.py), so 32 bits index them.
template <class Real>
__global__ void __launch_bounds__(kMaxThreads)
    bucket_kernel(const Problem problem, const Position<Real>* position, int32_t* keys) {
  const unsigned cells = problem.grid.pixels(), views = problem.views;
  const unsigned pair = blockIdx.x * blockDim.x + threadIdx.x;
  if (pair >= problem.batch * problem.planes * views * cells) return;
  const unsigned slice = pair / cells;  // in [B, P, V]
  const int64_t map = slice / (unsigned(problem.planes) * views) * views + slice % views;

  const MapSize size = problem.feature_map;
  const Position<Real> at = position[pair];
  const int64_t pixel = footprint(problem.sampling, at, size, size.width, 1, Real(1)).offset;
  keys[pair] =
      int32_t(at.seen() ? map * size.pixels() + pixel : problem.batch * views * size.pixels());
}

// The weight that a sample gives to the pixel of its first tap, or to the next one along the axis.
template <class Real>
__device__ __forceinline__ Real weight_at(int pixel, Split<Real> taps) {
  return pixel == taps.pixel ? 1 - fabs(taps.share) : taps.share;
}

constexpr int kPairsInFlight = 4;
constexpr int kWarps = kMaxThreads / kWarp;
constexpr unsigned kMisses = 1u << 31;  // marks the cell of a listed pair that has no tap here

// The pixel that warp number `warp` of this block owns. Rows go slowest: the top ones are far away
// and collect most pairs, so they should start first. Past the last pixel, y is the map's height.
struct Owned {
  int x, y;
  unsigned map;

  __device__ __forceinline__ Owned(const Problem& problem, int warp) {
    const unsigned width = problem.feature_map.width, maps = problem.batch * problem.views;
    const unsigned number = blockIdx.x * kWarps + warp;
    x = number % width;
    y = lesser(int(number / width / maps), int(problem.feature_map.height));
    map = number / width % maps;
  }
};

// Values per warp in shared memory: its channels, and a few more to spread warps over the banks.
template <int N>
constexpr int kStagedValues = kWarp * N + 4;

// Stores the block's sums of `count` channels, from `base` on, in planar maps. They pass through
// shared memory so that adjacent lanes write adjacent pixels. Every thread must call it.
template <class T, int N, class Real>
__device__ __forceinline__ void store_planar(const Problem& problem, T* out, int64_t base,
                                             int count, const Real (&sums)[N]) {
  auto* staged = shared_as<Real[kStagedValues<N>]>();
  if (base > 0) __syncthreads();
  CVCS_UNROLL
  for (int j = 0; j < N; ++j) staged[threadIdx.x / kWarp][threadIdx.x % kWarp * N + j] = sums[j];
  __syncthreads();

  const MapSize size = problem.feature_map;
  const int warp = threadIdx.x % kWarps;
  const Owned pixel(problem, warp);
  if (pixel.y == size.height) return;
  out += (pixel.map * problem.channels + base) * size.pixels() + pixel.y * size.width + pixel.x;
  for (int c = threadIdx.x / kWarps; c < count; c += kWarp)
    out[c * size.pixels()] = T(staged[warp][c]);
}

// `lanes`, a power of two, is how many lanes share out one pair's channels.
template <class T, int N>
__global__ void __launch_bounds__(kMaxThreads)
    splat_kernel(const Problem problem, const Upstream upstream, const Tables tables,
                 const Index index, const Maps out, const int lanes) {
  using Real = RealFor<T>;
  const MapSize size = problem.feature_map;
  const int lane = threadIdx.x % kWarp;
  const auto [x, y, map] = Owned(problem, threadIdx.x / kWarp);
  const bool exists = y < size.height;
  const uint32_t claim = Won<T, N>::claim(upstream, map % problem.views);
  const int64_t pixel = exists ? (map * size.height + y) * size.width + x : 0;  // in [B, V, H, W]

  int above_start = 0, above_count = 0, own_start = 0, count = 0;
  if (exists) {
    const int64_t* own = index.starts + pixel;
    const int64_t* above = y > 0 ? own - size.width : own;
    const int left = x > 0 ? -1 : 0;
    above_start = above[left];
    above_count = y > 0 ? above[1] - above_start : 0;
    own_start = own[left];
    count = above_count + int(own[1] - own_start);
  }

  const int groups = kWarp / lanes, group = lane / lanes;
  for (int64_t base = 0; base < problem.channels; base += lanes * N) {
    // Lanes and steps with nothing to do repeat a valid load, which is cheaper than a branch.
    const bool has_channels = base + lane % lanes * N < problem.channels;
    const int64_t c = has_channels ? base + lane % lanes * N : base;
    Real sums[N] = {};

    for (int done = 0; done < count; done += kWarp) {
      const int batch = lesser(count - done, int(kWarp));
      unsigned my_cell = 0;  // in [layers, h, w]
      Real my_weight = 0;
      if (lane < batch) {
        const int entry = done + lane;
        const unsigned pair = index.order[entry < above_count ? above_start + entry
                                                              : own_start + (entry - above_count)];
        const Position<Real> at = static_cast<const Position<Real>*>(tables.position)[pair];
        const Split<Real> across = split(problem.sampling, at.x, size.width);
        const Split<Real> down = split(problem.sampling, at.y, size.height);
        my_weight = weight_at(x, across) * weight_at(y, down);
        if (tables.weight) my_weight *= static_cast<const Real*>(tables.weight)[pair];
        const bool hits =
            (x == across.pixel || across.has_next) && (y == down.pixel || down.has_next);
        my_cell = problem.cell_of(pair) | (hits ? 0 : kMisses);
      }

      for (int next = 0; next < batch; next += groups * kPairsInFlight) {
        Won<T, N> grads[kPairsInFlight];
        Real weights[kPairsInFlight];
        bool live[kPairsInFlight];
        CVCS_UNROLL
        for (int i = 0; i < kPairsInFlight; ++i) {
          const int source = lesser(next + i * groups + group, batch - 1);
          const unsigned cell = __shfl_sync(kWholeWarp, my_cell, source);
          weights[i] = __shfl_sync(kWholeWarp, my_weight, source);
          grads[i] = Won<T, N>(upstream, (cell & ~kMisses) * problem.channels + c);
          live[i] = next + i * groups + group < batch && cell < kMisses;
        }
        CVCS_UNROLL
        for (int i = 0; i < kPairsInFlight; ++i) {
          const uint32_t own = live[i] ? claim : Won<T, N>::kNoClaim;
          CVCS_UNROLL
          for (int j = 0; j < N; ++j) {
            if (grads[i].by(own, j)) sums[j] = fma(weights[i], grads[i].values[j], sums[j]);
          }
        }
      }
    }

    for (int step = lanes; step < kWarp; step *= 2) {
      CVCS_UNROLL
      for (int j = 0; j < N; ++j) sums[j] += __shfl_xor_sync(kWholeWarp, sums[j], step);
    }
    T* maps = static_cast<T*>(out.data);
    if (out.planar) {
      store_planar(problem, maps, base, int(lesser<int64_t>(lanes * N, problem.channels - base)),
                   sums);
    } else if (exists && group == 0 && has_channels) {
      store(maps + pixel * problem.channels + c, sums);
    }
  }
}

}  // namespace

void bucket(const Problem& problem, Tables tables, int32_t* keys, Launch launch) {
  with_dtype<__half, __nv_bfloat16>(problem.dtype, [&](auto type) {
    using Real = RealFor<typename decltype(type)::type>;
    const int64_t pairs = problem.batch * problem.planes * problem.views * problem.grid.pixels();
    launch_kernel(bucket_kernel<Real>, ceil_div(pairs, kMaxThreads), kMaxThreads, 0, launch,
                  problem, static_cast<const Position<Real>*>(tables.position), keys);
  });
}

void splat(const Problem& problem, Upstream upstream, Tables tables, Index index, Maps out,
           Launch launch) {
  with_pack(problem, upstream.grad, [&](auto type, auto pack) {
    constexpr int N = decltype(pack)::value;
    int lanes = 1;
    while (lanes < kWarp && lanes * N < problem.channels) lanes *= 2;
    const int64_t pixels = problem.batch * problem.views * problem.feature_map.pixels();
    using T = typename decltype(type)::type;
    const size_t shared_bytes = out.planar ? kWarps * kStagedValues<N> * sizeof(RealFor<T>) : 0;
    launch_kernel(splat_kernel<T, N>, ceil_div(pixels, kWarps), kMaxThreads, shared_bytes, launch,
                  problem, upstream, tables, index, out, lanes);
  });
}

}  // namespace cvcs::cuda
