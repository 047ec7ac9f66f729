// The CUDA backend as the bindings see it. Calls throw std::runtime_error if a launch fails.
#pragma once

#include "../problem.h"

namespace cvcs::cuda {

void fuse(const Problem&, Maps out, uint8_t* winner, Launch);
void tabulate(const Problem&, Upstream upstream, Tables tables, Launch);
void splat(const Problem&, Upstream upstream, Tables tables, Index index, Maps out, Launch);
void interleave(Dtype, const void* from, void* to, int64_t count, int64_t channels, int64_t pixels,
                Launch);

// Writes each pair's key for the sort that `splat` needs: the index in [B, V, H, W] of its top
// left tap, or B·V·H·W if the view takes no part.
void bucket(const Problem&, Tables tables, int32_t* keys, Launch);

// Why the kernels cannot run on the current device; null if they can.
const char* why_unusable();

}  // namespace cvcs::cuda
