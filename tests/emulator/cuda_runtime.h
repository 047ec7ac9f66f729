// Enough of CUDA to run csrc/cuda on a CPU, one block at a time, with a fibre for each thread.
//
// A thread runs on alone until it must wait, and every other block
// runs its threads in reverse, so a missing barrier gives a wrong answer. Shared memory starts
// as garbage. A collective that a named lane never reaches, a misaligned vector load and a write
// past the block's shared memory all fail the launch. Unlike on a GPU, a shuffle or a vote also
// orders memory.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};
inline dim3 threadIdx, blockIdx, blockDim;

using cudaStream_t = void*;
using cudaError_t = const char*;
constexpr cudaError_t cudaSuccess = nullptr;
struct cudaFuncAttributes {};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

namespace emulator {
inline cudaError_t fault;
cudaError_t launch(const cudaLaunchConfig_t& config, std::function<void()> thread);
// Waits for the lanes in `mask` to reach the same kind of call; returns the value of every lane.
const uint64_t* exchange(char kind, unsigned mask, uint64_t value);
}  // namespace emulator

inline const char* cudaGetErrorString(cudaError_t error) { return error; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, Kernel) {
  return cudaSuccess;
}

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel kernel, Arguments... args) {
  return emulator::launch(*config, [=] { kernel(args...); });
}

void __syncthreads();
inline void __syncwarp(unsigned mask) { emulator::exchange('w', mask, 0); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

inline unsigned __ballot_sync(unsigned mask, bool yes) {
  const uint64_t* votes = emulator::exchange('b', mask, yes);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= unsigned(votes[lane] != 0) << lane;
  return bits & mask;
}

template <class Value>
Value __shfl_sync(unsigned mask, Value value, int source) {
  if (!(mask >> source & 1)) emulator::fault = "shuffle from a lane outside the mask";
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  std::memcpy(&value, emulator::exchange('s', mask, bits) + source, sizeof value);
  return value;
}

template <class Value>
Value __shfl_xor_sync(unsigned mask, Value value, int step) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ step);
}

template <class Word>
Word __ldg(const Word* from) {
  if (uintptr_t(from) % sizeof(Word)) emulator::fault = "misaligned load";
  Word word;
  std::memcpy(&word, static_cast<const void*>(from), sizeof word);
  return word;
}
