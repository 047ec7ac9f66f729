// Kernel launches that report their errors, and the shared memory that they grant.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "../problem.h"

namespace cvcs::cuda {

constexpr int kWarp = 32, kMaxThreads = 256;
constexpr unsigned kWholeWarp = 0xffffffff;

template <class Value>
__device__ __forceinline__ Value* shared_as() {
  extern __shared__ uint4 shared_memory[];
  return reinterpret_cast<Value*>(shared_memory);
}

template <class... Parameters, class... Arguments>
void launch_kernel(void (*kernel)(Parameters...), int64_t blocks, int threads, size_t shared_bytes,
                   const Launch& launch, const Arguments&... arguments) {
  if (blocks > INT32_MAX) throw std::runtime_error("the problem is too large for one CUDA launch");
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(unsigned(blocks));
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = static_cast<cudaStream_t>(launch.stream);
  const cudaError_t status = cudaLaunchKernelEx(&config, kernel, arguments...);
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("CUDA launch failed: ") + cudaGetErrorString(status));
  }
}

}  // namespace cvcs::cuda
