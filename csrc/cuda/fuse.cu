// The forward pass: projection, selection and pooling in one kernel.
#include "api.h"
#include "cells.cuh"

namespace cvcs::cuda {
namespace {

// Overwrites the cell's samples with their footprints, which is all that the channel loop needs.
// Footprints are no smaller, so going from last to first never overwrites an unread sample.
template <class Real>
__device__ __forceinline__ const Footprint<Real>* to_footprints(const Problem& problem,
                                                                const Team& team,
                                                                const Cell<Real>& cell) {
  auto* places = reinterpret_cast<Footprint<Real>*>(cell.samples);
  const Real share = cell.count ? cell.share(problem) : 0;
  for (int end = cell.count; end > 0; end -= Team::kSize) {
    const int k = end - 1 - team.lane;
    Footprint<Real> place{};
    if (k >= 0) place = cell.reads(problem, k, cell.samples[k].weight * share);
    team.sync();
    if (k >= 0) places[k] = place;
  }
  team.sync();
  return places;
}

// Four blocks on a multiprocessor, to hide the latency of the taps; float64 needs more registers.
template <class T, int N, bool kMax>
__global__ void __launch_bounds__(kMaxThreads, sizeof(T) == 8 ? 1 : 4)
    fuse_kernel(const Problem problem, const Tiling tiling, const Maps out, uint8_t* winner) {
  using Real = RealFor<T>;
  const Team team;
  Cell<Real> cell;
  int64_t layer;
  if (!weigh_own_cell(problem, tiling, team, cell, layer)) return;
  if (cell.is_blank()) cell.count = 0;
  const Footprint<Real>* places = to_footprints(problem, team, cell);
  const int64_t channels = problem.channels, cells = problem.grid.pixels();

  for (int64_t c = team.lane * N; c < channels; c += Team::kSize * N) {
    Real fused[N];
    int best_view[N];
    CVCS_UNROLL
    for (int i = 0; i < N; ++i) {
      fused[i] = kMax && cell.count ? -INFINITY : cell.blanks;
      best_view[i] = kMax && cell.count ? places[0].view : cell.first_blank;
    }
    for (int k = 0; k < cell.count; ++k) {
      const Footprint<Real> place = places[k];
      const Taps<Real> taps = place.taps(problem.row_stride, problem.pixel_stride);
      const Corners<T, N> corners(problem, taps.offset, c);
      CVCS_UNROLL
      for (int i = 0; i < N; ++i) {
        Real value = taps.weight[0] * corners.at[0][i];
        CVCS_UNROLL
        for (int tap = 1; tap < 4; ++tap) value = fma(taps.weight[tap], corners.at[tap][i], value);
        if constexpr (kMax) {
          offer(value, place.view, fused[i], best_view[i]);
        } else {
          fused[i] += value;
        }
      }
    }
    if (kMax && cell.has_blanks()) {
      CVCS_UNROLL
      for (int i = 0; i < N; ++i) offer_blank(cell.first_blank, fused[i], best_view[i]);
    }
    T* maps = static_cast<T*>(out.data) + layer * cells * channels;
    if (out.planar) {
      CVCS_UNROLL
      for (int i = 0; i < N; ++i) maps[(c + i) * cells + cell.index] = T(fused[i]);
    } else {
      store(maps + cell.index * channels + c, fused);
    }
    if (kMax && winner) store(winner + (layer * cells + cell.index) * channels + c, best_view);
  }
}

}  // namespace

void fuse(const Problem& problem, Maps out, uint8_t* winner, Launch launch) {
  with_pack(problem, nullptr, [&](auto type, auto pack) {
    using T = typename decltype(type)::type;
    constexpr int N = decltype(pack)::value;
    const Tiling tiling = plan_tiles<RealFor<T>>(problem);
    launch_kernel(
        problem.reduce == Reduce::Max ? fuse_kernel<T, N, true> : fuse_kernel<T, N, false>,
        tiling.blocks(problem), tiling.threads(), tiling.shared_bytes(), launch, problem, tiling,
        out, winner);
  });
}

const char* why_unusable() {
  cudaFuncAttributes attributes;
  const cudaError_t status = cudaFuncGetAttributes(&attributes, fuse_kernel<float, 4, true>);
  if (status == cudaSuccess) return nullptr;
  cudaGetLastError();  // clears it
  return cudaGetErrorString(status);
}

}  // namespace cvcs::cuda
