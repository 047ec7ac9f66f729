// A thread's share of a pixel's channels: 16 bytes where alignment allows, or else one value.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <type_traits>

#include "../problem.h"

namespace cvcs::cuda {

template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
  T values[N];

  __device__ __forceinline__ T& operator[](int i) { return values[i]; }
  __device__ __forceinline__ const T& operator[](int i) const { return values[i]; }
};

// The built-in type that moves `kBytes` in one instruction.
template <int kBytes>
using Word = std::conditional_t<
    kBytes == 16, uint4,
    std::conditional_t<
        kBytes == 8, uint2,
        std::conditional_t<kBytes == 4, uint32_t, std::conditional_t<kBytes == 2, uint16_t, uint8_t>>>>;

template <int N, class T>
__device__ __forceinline__ Pack<T, N> load(const T* from) {
  const auto word = __ldg(reinterpret_cast<const Word<sizeof(T) * N>*>(from));
  Pack<T, N> pack;
  memcpy(&pack, &word, sizeof word);
  return pack;
}

template <int N, class T>
__device__ __forceinline__ void store(T* to, const Pack<T, N>& pack) {
  Word<sizeof(T) * N> word;
  memcpy(&word, &pack, sizeof word);
  *reinterpret_cast<decltype(word)*>(to) = word;
}

// N channels of the upstream gradient, and which view won each. All zeros unless loaded.
template <class T, int N>
struct Won {
  Pack<T, N> values{};
  Pack<uint8_t, N> winner{};

  Won() = default;
  __device__ __forceinline__ Won(const Upstream& upstream, int64_t first) {
    values = load<N>(static_cast<const T*>(upstream.grad) + first);
    if (upstream.winner) winner = load<N>(upstream.winner + first);
  }

  // Whether channel `i` of the gradient goes to `view`.
  __device__ __forceinline__ bool by(const Upstream& upstream, int view, int i) const {
    return !upstream.winner || winner[i] == view;
  }
};

// Stores channels [channel, channel + N) of one pixel of map number `map`.
template <class T, int N, class Real>
__device__ __forceinline__ void store_channels(const Maps& maps, int64_t map, int64_t pixels,
                                               int64_t channels, int64_t pixel, int64_t channel,
                                               const Real (&values)[N]) {
  T* out = static_cast<T*>(maps.data) + map * pixels * channels;
  Pack<T, N> pack;
CVCS_UNROLL
  for (int i = 0; i < N; ++i) pack[i] = T(values[i]);
  if (!maps.planar) return store(out + pixel * channels + channel, pack);
CVCS_UNROLL
  for (int i = 0; i < N; ++i) out[(channel + i) * pixels + pixel] = pack[i];
}

// Calls `body(Type<T>{}, N)`: with 16-byte packs if every pixel of the features and of `other`
// starts on such a boundary, or else with N = 1. Our own outputs are always aligned.
template <class Body>
void with_pack(const Problem& problem, const void* other, Body body) {
  with_dtype<__half, __nv_bfloat16>(problem.dtype, [&](auto type) {
    constexpr int N = 16 / sizeof(typename decltype(type)::type);
    const int64_t strides = problem.channels | problem.pixel_stride | problem.row_stride |
                            problem.view_stride | problem.sample_stride;
    if (strides % N == 0 && (uintptr_t(problem.features) | uintptr_t(other)) % 16 == 0) {
      body(type, std::integral_constant<int, N>{});
    } else {
      body(type, std::integral_constant<int, 1>{});
    }
  });
}

}  // namespace cvcs::cuda
