// The features' gradient as a gather: no atomics, no zeroing, no float32 copy, and deterministic.
//
// Pairs are sorted by the pixel of their top left tap, so the pairs that touch a pixel are two
// runs of that order: one from its own row and one from the row above. A warp owns a pixel. It
// looks up 32 pairs at a time, one per lane, and passes them round by shuffles while the lanes
// sum their channels in registers. Where C is small, spare lanes take different pairs.
#include "../geometry.h"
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
  const int64_t key = map * size.pixels() + footprint(at, size, size.width, 1, Real(1)).offset;
  keys[pair] = int32_t(at.seen() ? key : problem.batch * views * size.pixels());
}

// The share of pixel number `pixel` in a sample at `fraction` of the axis, one of whose taps it is.
template <class Real>
__device__ __forceinline__ Real share_of(int pixel, Real fraction, int64_t size) {
  const Split<Real> taps = split(fraction, size);
  return pixel == taps.pixel ? 1 - taps.share : taps.share;
}

constexpr int kPairsInFlight = 4;

// `lanes`, a power of two, is how many lanes share out one pair's channels.
template <class T, int N>
__global__ void __launch_bounds__(kMaxThreads)
    splat_kernel(const Problem problem, const Upstream upstream, const Tables tables,
                 const Index index, const Maps out, const int lanes) {
  using Real = RealFor<T>;
  const MapSize size = problem.feature_map;
  const unsigned width = size.width, maps = problem.batch * problem.views;
  const int lane = threadIdx.x % kWarp;

  // Rows go slowest: the top ones are far away and collect most pairs, so they should start first.
  const unsigned warp = blockIdx.x * (kMaxThreads / kWarp) + threadIdx.x / kWarp;
  const int x = warp % width, y = warp / width / maps;
  const unsigned map = warp / width % maps;
  if (y >= size.height) return;
  const uint32_t claim = Won<T, N>::claim(upstream, map % problem.views);
  const int64_t pixel = int64_t(y) * width + x;

  const int64_t* own = index.starts + map * size.pixels() + pixel;
  const int64_t* above = y > 0 ? own - width : own;
  const int left = x > 0 ? -1 : 0;
  const int above_start = above[left], above_count = y > 0 ? above[1] - above_start : 0;
  const int own_start = own[left], count = above_count + int(own[1] - own_start);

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
        my_weight = share_of(x, at.x, size.width) * share_of(y, at.y, size.height);
        if (tables.weight) my_weight *= static_cast<const Real*>(tables.weight)[pair];
        my_cell = problem.cell_of(pair);
      }

      for (int next = 0; next < batch; next += groups * kPairsInFlight) {
        Won<T, N> grads[kPairsInFlight];
        Real weights[kPairsInFlight];
        CVCS_UNROLL
        for (int i = 0; i < kPairsInFlight; ++i) {
          const int source = lesser(next + i * groups + group, batch - 1);
          const unsigned cell = __shfl_sync(kWholeWarp, my_cell, source);
          weights[i] = __shfl_sync(kWholeWarp, my_weight, source);
          grads[i] = Won<T, N>(upstream, cell * problem.channels + c);
        }
        CVCS_UNROLL
        for (int i = 0; i < kPairsInFlight; ++i) {
          const uint32_t live = next + i * groups + group < batch ? claim : Won<T, N>::kNoClaim;
          CVCS_UNROLL
          for (int j = 0; j < N; ++j) {
            if (grads[i].by(live, j)) sums[j] = fma(weights[i], grads[i].values[j], sums[j]);
          }
        }
      }
    }

    for (int step = lanes; step < kWarp; step *= 2) {
      CVCS_UNROLL
      for (int j = 0; j < N; ++j) sums[j] += __shfl_xor_sync(kWholeWarp, sums[j], step);
    }
    if (group == 0 && has_channels) {
      store_channels<T>(out, map, size.pixels(), problem.channels, pixel, c, sums);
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
    launch_kernel(splat_kernel<typename decltype(type)::type, N>,
                  ceil_div(pixels, kMaxThreads / kWarp), kMaxThreads, 0, launch, problem, upstream,
                  tables, index, out, lanes);
  });
}

}  // namespace cvcs::cuda
