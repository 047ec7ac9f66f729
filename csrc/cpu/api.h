// The CPU backend as the bindings see it.
#pragma once

#include "../problem.h"

namespace cvcs::cpu {

struct CpuKernels : Kernels {
  // Groups the pairs by (b, v, row of their upper taps): `index.starts` is [B·V·H + 1].
  void (*sort)(const Problem&, Tables tables, Index index, Launch);
};

// kernels.cpp, built once for each instruction set.
namespace baseline {
extern const CpuKernels kKernels;
}
namespace avx2 {
extern const CpuKernels kKernels;
}
namespace avx512 {
extern const CpuKernels kKernels;
}

}  // namespace cvcs::cpu
