// The scheduler behind cuda_runtime.h, and the unchanged CUDA sources built on it.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>

#include "cuda/fuse.cu"
#include "cuda/interleave.cu"
#include "cuda/splat.cu"
#include "cuda/tabulate.cu"

constexpr size_t kSharedLimit = 48 << 10;

namespace cvcs::cuda {
uint4 shared_memory[2 * kSharedLimit / sizeof(uint4)];
}

namespace emulator {
namespace {

constexpr char kRunnable = 0, kDone = 'd', kAtBarrier = 't';

struct Fibre {
  jmp_buf resume;  // not a ucontext, each switch of which is a system call
  bool started;
  char state;  // one of the above, or the kind of warp collective that it waits in
  unsigned mask;
  uint64_t sent, received[32];
  alignas(16) char stack[64 << 10];
};

Fibre fibres[cvcs::cuda::kMaxThreads];
jmp_buf scheduler;
std::function<void()> body;

void wait() {
  if (!_setjmp(fibres[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

void run_fibre() {
  for (;; wait()) {
    body();
    fibres[threadIdx.x].state = kDone;
  }
}

__attribute__((noinline)) void switch_to(Fibre& fibre) {
  if (_setjmp(scheduler)) return;
  if (fibre.started) _longjmp(fibre.resume, 1);
  fibre.started = true;
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {fibre.stack, 0, sizeof fibre.stack};
  start.uc_link = nullptr;
  makecontext(&start, run_fibre, 0);
  setcontext(&start);
}

void run_block(int threads) {
  for (Fibre* fibre = fibres; fibre < fibres + threads; ++fibre) {
    fibre->started &= fibre->state == kDone;  // one that a fault left waiting starts again
    fibre->state = kRunnable;
  }
  // Always the first thread that can run, so that it gets as far ahead of the others as it may.
  for (int turn = 0; turn < threads;) {
    threadIdx.x = blockIdx.x % 2 ? threads - 1 - turn : turn;
    if (fibres[threadIdx.x].state != kRunnable) {
      ++turn;
      continue;
    }
    switch_to(fibres[threadIdx.x]);
    turn = fibres[threadIdx.x].state == kRunnable ? 0 : turn + 1;
  }
  if (!std::all_of(fibres, fibres + threads, [](const Fibre& f) { return f.state == kDone; })) {
    fault = "deadlock: some threads wait for others that never come";
  }
}

}  // namespace

const uint64_t* exchange(char kind, unsigned mask, uint64_t value) {
  Fibre &self = fibres[threadIdx.x], *warp = fibres + threadIdx.x / 32 * 32;
  if (!(mask >> threadIdx.x % 32 & 1)) fault = "a lane is not in its own mask";
  self.state = kind;
  self.mask = mask;
  self.sent = value;

  bool complete = true;
  uint64_t values[32];
  for (int lane = 0; lane < 32; ++lane) {
    values[lane] = warp[lane].sent;
    if (mask >> lane & 1) complete &= warp[lane].state == kind && warp[lane].mask == mask;
  }
  for (int lane = 0; complete && lane < 32; ++lane) {
    if (!(mask >> lane & 1)) continue;
    std::copy_n(values, 32, warp[lane].received);
    warp[lane].state = kRunnable;
  }
  wait();
  return self.received;
}

cudaError_t launch(const cudaLaunchConfig_t& config, std::function<void()> thread) {
  const unsigned threads = config.blockDim.x;
  if (config.gridDim.x == 0 || threads == 0 || threads % 32 || threads > std::size(fibres) ||
      config.dynamicSmemBytes > kSharedLimit) {
    return "invalid configuration";
  }
  body = thread;
  blockDim = config.blockDim;
  fault = cudaSuccess;
  char* shared = reinterpret_cast<char*>(cvcs::cuda::shared_memory);
  char* guard = shared + config.dynamicSmemBytes;
  for (blockIdx.x = 0; blockIdx.x < config.gridDim.x && !fault; ++blockIdx.x) {
    std::memset(shared, 0x7f, config.dynamicSmemBytes + 4096);
    run_block(threads);
    if (std::count(guard, guard + 4096, 0x7f) != 4096) fault = "write past shared memory";
  }
  return fault;
}

}  // namespace emulator

void __syncthreads() {
  using namespace emulator;
  fibres[threadIdx.x].state = kAtBarrier;
  if (std::all_of(fibres, fibres + blockDim.x, [](Fibre& f) { return f.state == kAtBarrier; })) {
    for (unsigned thread = 0; thread < blockDim.x; ++thread) fibres[thread].state = kRunnable;
  }
  wait();
}
