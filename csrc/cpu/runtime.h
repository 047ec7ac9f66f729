// Threads and memory for the CPU kernels. Built once, for the baseline instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../problem.h"

namespace cvcs::cpu {

using Task = void (*)(const void* body, int64_t task, void* scratch);

void run_tasks(int64_t tasks, int threads, size_t scratch_bytes, Task task, const void* body);

// Calls `body(task, scratch)` for each task, in any order. `scratch` is the thread's own.
template <class Body>
CVCS_INLINE void parallel_for(int64_t tasks, int threads, size_t scratch_bytes, const Body& body) {
  const Task call = [](const void* erased, int64_t task, void* scratch) {
    (*static_cast<const Body*>(erased))(task, scratch);
  };
  run_tasks(tasks, threads, scratch_bytes, call, &body);
}

// Whether a result of that many rows should bypass the cache: it would be evicted before the next
// layer reads it, and its rows are whole cache lines.
CVCS_INLINE bool streams(int64_t rows, size_t row_bytes) {
  return rows * row_bytes > 16 << 20 && row_bytes % 64 == 0;
}

// Call before filling a fresh buffer: faulting it in 4 KiB at a time takes longer than the kernel.
void prefer_huge_pages(void* data, size_t bytes);

// Whether `count` floats, or doubles if `width` is 8, are all smaller than `limit` and not NaN.
bool all_within(const void* values, int64_t count, int width, float limit);

}  // namespace cvcs::cpu
