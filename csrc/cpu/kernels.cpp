// Built once for each instruction set, into the namespace that CVCS_ISA names.
#include "api.h"
#include "fuse.h"
#include "splat.h"
#include "tabulate.h"

namespace cvcs::cpu::CVCS_ISA {
namespace {

void fuse_any(const Problem& problem, Maps out, uint8_t* winner, Launch launch) {
  with_dtype<Half, BFloat16>(problem.dtype, [&](auto type) {
    fuse<typename decltype(type)::type>(problem, out, winner, launch.threads);
  });
}

void tabulate_any(const Problem& problem, Upstream upstream, Tables tables, Launch launch) {
  with_dtype<Half, BFloat16>(problem.dtype, [&](auto type) {
    tabulate<typename decltype(type)::type>(problem, upstream, tables, launch.threads);
  });
}

void splat_any(const Problem& problem, Upstream upstream, Tables tables, Index, Maps out,
               Launch launch) {
  with_dtype<Half, BFloat16>(problem.dtype, [&](auto type) {
    splat<typename decltype(type)::type>(problem, upstream, tables, out, launch.threads);
  });
}

void interleave_any(Dtype dtype, const void* from, void* to, int64_t count, int64_t channels,
                    int64_t pixels, Launch launch) {
  with_dtype<Half, BFloat16>(dtype, [&](auto type) {
    using T = typename decltype(type)::type;
    const int64_t pieces = ceil_div(pixels, 2048);
    parallel_for(count * pieces, launch.threads, 0, [&](int64_t task, void*) {
      const int64_t map = task / pieces * channels * pixels;
      const int64_t first = task % pieces * pixels / pieces;
      const int64_t last = (task % pieces + 1) * pixels / pieces;
      transpose(static_cast<const T*>(from) + map + first, pixels,
                static_cast<T*>(to) + map + first * channels, channels, channels, last - first);
    });
  });
}

}  // namespace

const Kernels kKernels = {fuse_any, tabulate_any, splat_any, interleave_any};

}  // namespace cvcs::cpu::CVCS_ISA
