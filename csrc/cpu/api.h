// The CPU backend as the bindings see it.
#pragma once

#include "../problem.h"

namespace cvcs::cpu {

// kernels.cpp, built once for each instruction set.
namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

}  // namespace cvcs::cpu
