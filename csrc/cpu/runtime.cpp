#include "runtime.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <memory>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace cvcs::cpu {

void run_tasks(int64_t tasks, int threads, size_t scratch_bytes, Task task, const void* body) {
  struct alignas(64) CacheLine {
    char bytes[64];
  };
  // A smaller team would make OpenMP end and restart threads that torch is about to use again.
  threads = tasks > 1 ? std::max(threads, 1) : 1;
  const int64_t workers = std::min<int64_t>(threads, tasks);
  const size_t lines = scratch_bytes / sizeof(CacheLine) + 1;
  // Allocated out here because an exception must not leave a parallel region.
  const std::unique_ptr<CacheLine[]> scratch(new CacheLine[lines * workers]);
  // Neighbouring tasks share cache lines, so they had better share a thread.
  const int64_t handful = tasks / (16 * threads) + 1;
  std::atomic<int64_t> next_worker{0}, next_task{0};

#pragma omp parallel num_threads(threads) if (threads > 1)
  if (const int64_t worker = next_worker++; worker < workers) {
    for (int64_t first; (first = next_task.fetch_add(handful)) < tasks;) {
      for (int64_t mine = first; mine < std::min(first + handful, tasks); ++mine) {
        task(body, mine, &scratch[lines * worker]);
      }
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);  // publishes stores that bypass the cache
  }
}

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t first = (uintptr_t(data) + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t last = (uintptr_t(data) + bytes) / kHugePage * kHugePage;
  if (data && first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

bool all_within(const void* values, int64_t count, int width, float limit) {
  const auto scan = [&](const auto* first) {
    int outside = 0;
    for (int64_t i = 0; i < count; ++i) outside |= !(std::abs(first[i]) < limit);
    return !outside;
  };
  return width == 8 ? scan(static_cast<const double*>(values))
                    : scan(static_cast<const float*>(values));
}

}  // namespace cvcs::cpu
