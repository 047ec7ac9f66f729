// NCHW to channels-last, through squares in shared memory so that both sides are coalesced.
#include "api.h"
#include "launch.cuh"

namespace cvcs::cuda {
namespace {

constexpr int kSide = 64;  // sixteen loads in flight per thread

template <class Bits>
__global__ void __launch_bounds__(kMaxThreads)
    interleave_kernel(const Bits* from, Bits* to, const int64_t channels, const int64_t pixels) {
  auto* square = shared_as<Bits[kSide + 1]>();  // [channel][pixel]
  const unsigned deep = ceil_div(channels, kSide), across = ceil_div(pixels, kSide);
  const int64_t channel = int64_t(blockIdx.x % deep) * kSide;
  const int64_t pixel = int64_t(blockIdx.x / deep % across) * kSide;
  const int64_t map = blockIdx.x / deep / across * channels * pixels;
  const int fast = threadIdx.x % kSide, first = threadIdx.x / kSide;
  constexpr int kStep = kMaxThreads / kSide;

  from += map + (channel + first) * pixels + pixel + fast;
  Bits values[kSide / kStep] = {};
  CVCS_UNROLL
  for (int i = 0; i < kSide; i += kStep) {
    if (channel + first + i < channels && pixel + fast < pixels)
      values[i / kStep] = from[i * pixels];
  }
  CVCS_UNROLL
  for (int i = 0; i < kSide; i += kStep) square[first + i][fast] = values[i / kStep];
  __syncthreads();

  to += map + (pixel + first) * channels + channel + fast;
  CVCS_UNROLL
  for (int i = 0; i < kSide; i += kStep) {
    if (pixel + first + i < pixels && channel + fast < channels)
      to[i * channels] = square[fast][first + i];
  }
}

}  // namespace

void interleave(Dtype dtype, const void* from, void* to, int64_t count, int64_t channels,
                int64_t pixels, Launch launch) {
  with_dtype<uint16_t, uint16_t>(dtype, [&](auto type) {
    using Bits = typename decltype(type)::type;
    const int64_t blocks = count * ceil_div(channels, kSide) * ceil_div(pixels, kSide);
    launch_kernel(interleave_kernel<Bits>, blocks, kMaxThreads, kSide * (kSide + 1) * sizeof(Bits),
                  launch, static_cast<const Bits*>(from), static_cast<Bits*>(to), channels, pixels);
  });
}

}  // namespace cvcs::cuda
