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

  tabulate_cell(problem, team, cell, upstream, tables, [&](int, const Footprint<Real>& at) {
    const Taps<Real> taps = at.taps(problem.row_stride, problem.pixel_stride);
    const uint32_t claim = Won<T, N>::claim(upstream, at.view);
    TapDots<Real> dots{};
    CVCS_ROLLED
    for (int64_t c = team.lane * N; c < problem.channels; c += Team::kSize * N) {
      const Won<T, N> grad(upstream, first + c);
      const Corners<T, N> corners(problem, taps.offset, c);
      CVCS_UNROLL
      for (int i = 0; i < N; ++i) {
        if (!grad.by(claim, i)) continue;
        CVCS_UNROLL
        for (int tap = 0; tap < 4; ++tap) {
          dots.of[tap] = fma(grad.values[i], corners.at[tap][i], dots.of[tap]);
        }
      }
    }
    return dots;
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
