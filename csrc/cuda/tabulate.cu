// Positions, weights and their gradients per (cell, view) pair.
#include "api.h"
#include "cells.cuh"

namespace cvcs::cuda {
namespace {

template <class T, int N>
__global__ void __launch_bounds__(kMaxThreads, sizeof(T) == 8 ? 1 : 3)
    tabulate_kernel(const Problem problem, const Tiling tiling, const Upstream upstream,
                    const Tables tables) {
  using Real = RealFor<T>;
  const Team team;
  Cell<Real> cell;
  int64_t layer;
  if (!weigh_own_cell(problem, tiling, team, cell, layer)) return;
  const int64_t first = (layer * problem.grid.pixels() + cell.index) * problem.channels;

  // Σ over the channels that the view won of the upstream gradient times the features it read.
  tabulate_cell(problem, team, cell, upstream, tables, [&](int k) {
    const Footprint<Real> place = cell.reads(problem, k, Real(1));
    const Taps<Real> taps = place.taps(problem.row_stride, problem.pixel_stride);
    const uint32_t claim = Won<T, N>::claim(upstream, place.view);
    Real total = 0;
#pragma unroll 1  // unrolled, it spills registers
    for (int64_t c = team.lane * N; c < problem.channels; c += Team::kSize * N) {
      const Won<T, N> grad(upstream, first + c);
      Real values[N];
      blend(static_cast<const T*>(problem.features) + c, taps, values);
      CVCS_UNROLL
      for (int i = 0; i < N; ++i) {
        if (grad.by(claim, i)) total = fma(grad.values[i], values[i], total);
      }
    }
    return team.sum(total);
  });
}

}  // namespace

void tabulate(const Problem& problem, Upstream upstream, Tables tables, Launch launch) {
  with_pack(problem, upstream.grad, [&](auto type, auto pack) {
    using T = typename decltype(type)::type;
    const Tiling tiling = plan_tiles<RealFor<T>>(problem);
    launch_kernel(tabulate_kernel<T, decltype(pack)::value>, tiling.blocks(problem),
                  tiling.threads(), tiling.shared_bytes(), launch, problem, tiling, upstream,
                  tables);
  });
}

}  // namespace cvcs::cuda
