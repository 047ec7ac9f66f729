// Vectors of values that lie apart in memory. Plain loads beat the gather instructions.
#pragma once

#include "simd.h"

namespace cvcs::cpu::CVCS_ISA {

// Joins kCount words of `Word` at `from + offsets[k]`, as values of T.
template <class Word, int kCount, class T, int... k>
CVCS_INLINE auto gather_words(const T* from, const int64_t* offsets,
                              std::integer_sequence<int, k...>) {
  const auto word = [](const T* at) {
    Word bits;
    std::memcpy(&bits, at, sizeof bits);
    return bits;
  };
  const Vector<Word, kCount> words{word(from + offsets[k])...};
  T values[sizeof words / sizeof(T)];
  std::memcpy(values, &words, sizeof words);
  return load<sizeof words / sizeof(T)>(values);
}

template <class T>
CVCS_INLINE Lanes<RealFor<T>> gather(const T* from, const int64_t* offsets) {
  constexpr int N = kLanes<RealFor<T>>;
  using Word = std::conditional_t<sizeof(T) == 2, uint16_t, T>;
  return gather_words<Word, N>(from, offsets, std::make_integer_sequence<int, N>{});
}

struct Pairs {
  Lanes<float> low, high;
};

template <int... k>
CVCS_INLINE Pairs evens_and_odds(Lanes<float> a, Lanes<float> b, std::integer_sequence<int, k...>) {
  return {shuffle<2 * k...>(a, b), shuffle<2 * k + 1 ...>(a, b)};
}

// The value at each offset and the one after it, in one load.
template <class T>
CVCS_INLINE Pairs gather_pairs(const T* from, const int64_t* offsets) {
  constexpr int kHalf = kLanes<float> / 2;
  using Word = std::conditional_t<sizeof(T) == 2, float, double>;
  constexpr auto kEach = std::make_integer_sequence<int, kHalf>{};
  return evens_and_odds(gather_words<Word, kHalf>(from, offsets, kEach),
                        gather_words<Word, kHalf>(from, offsets + kHalf, kEach),
                        std::make_integer_sequence<int, 2 * kHalf>{});
}

}  // namespace cvcs::cpu::CVCS_ISA
