// A thread's share of a pixel's channels: 16 bytes where alignment allows, or else one value.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <type_traits>

#include "../problem.h"

namespace cvcs::cuda {

// The built-in type that moves `kBytes` in one instruction.
template <int kBytes>
using Word = std::conditional_t<
    kBytes == 16, uint4,
    std::conditional_t<kBytes == 8, uint2,
                       std::conditional_t<kBytes == 4, uint32_t,
                                          std::conditional_t<kBytes == 2, uint16_t, uint8_t>>>>;

// N values, kept as the registers that they were loaded into. Unpacking them any sooner than
// their use would make the thread wait for each load before it issues the next.
template <class T, int N>
struct Pack {
  static constexpr int kWords = (sizeof(T) * N + 3) / 4;
  uint32_t words[kWords] = {};

  Pack() = default;
  __device__ __forceinline__ explicit Pack(const T* from) {
    const auto loaded = __ldg(reinterpret_cast<const Word<sizeof(T) * N>*>(from));
    if constexpr (sizeof loaded < 4) {
      words[0] = loaded;
    } else {
      memcpy(words, &loaded, sizeof loaded);
    }
  }

  __device__ __forceinline__ RealFor<T> operator[](int i) const {
    if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      return __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
    } else if constexpr (std::is_same_v<T, __half>) {
      return float(__ushort_as_half(uint16_t(words[i / 2] >> i % 2 * 16)));
    } else {
      T value;
      memcpy(&value, words + i * (sizeof(T) / 4), sizeof value);
      return value;
    }
  }
};

// Converts N values to T and stores them in one instruction.
template <class T, int N, class Value>
__device__ __forceinline__ void store(T* to, const Value (&values)[N]) {
  T converted[N];
  CVCS_UNROLL
  for (int i = 0; i < N; ++i) converted[i] = T(values[i]);
  Word<sizeof converted> word;
  memcpy(&word, converted, sizeof word);
  *reinterpret_cast<decltype(word)*>(to) = word;
}

// N channels of the upstream gradient, and which view won each.
template <class T, int N>
struct Won {
  Pack<T, N> values;
  Pack<uint8_t, N> winner;

  Won() = default;
  __device__ __forceinline__ Won(const Upstream& upstream, int64_t first)
      : values(static_cast<const T*>(upstream.grad) + first) {
    if (upstream.winner) winner = Pack<uint8_t, N>(upstream.winner + first);
  }

  // What `by` takes for a view: its number in every byte. With no winners, all are view 0.
  __device__ __forceinline__ static uint32_t claim(const Upstream& upstream, int view) {
    return upstream.winner ? view * 0x01010101u : 0;
  }
  static constexpr uint32_t kNoClaim = 0xffffffff;  // no view is number 255

  __device__ __forceinline__ bool by(uint32_t claim, int i) const {
    return ((winner.words[i / 4] ^ claim) & 0xffu << i % 4 * 8) == 0;
  }
};

// Calls `body(Type<T>{}, N)`: with 16-byte packs if every pixel of the features and of `other`
// starts on such a boundary and has adjacent channels, or else with N = 1. Our own outputs are
// always aligned.
template <class Body>
void with_pack(const Problem& problem, const void* other, Body body) {
  with_dtype<__half, __nv_bfloat16>(problem.dtype, [&](auto type) {
    constexpr int N = 16 / sizeof(typename decltype(type)::type);
    const int64_t strides = problem.channels | problem.pixel_stride | problem.row_stride |
                            problem.view_stride | problem.sample_stride;
    const uintptr_t addresses = uintptr_t(problem.features) | uintptr_t(other);
    if (problem.channel_stride == 1 && strides % N == 0 && addresses % 16 == 0) {
      body(type, std::integral_constant<int, N>{});
    } else {
      body(type, std::integral_constant<int, 1>{});
    }
  });
}

}  // namespace cvcs::cuda
