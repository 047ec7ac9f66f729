// The taps of a run of adjacent cells in one map, and sampling with vectors across those cells.
#pragma once

#include "../taps.h"
#include "gather.h"

namespace cvcs::cpu::CVCS_ISA {

constexpr int kRunLength = 64;  // at most: a set of its cells is one 64-bit mask

// A value for each cell of a run.
template <class Value>
using PerCell = Value[kRunLength];

CVCS_INLINE int whole_vectors(int count) { return (count + kLanes<float> - 1) & -kLanes<float>; }

// Calls `body(i)` for each cell, and on to the end of the last vector. `body` must not branch.
template <class Body>
void for_lanes(int count, Body body) {
  const int end = whole_vectors(count);
#pragma omp simd
  for (int i = 0; i < end; ++i) body(i);
}

// The vector of cells from `i` on, which is a multiple of its length.
template <class Value>
CVCS_INLINE Lanes<Value>& lanes(PerCell<Value>& values, int i) {
  return reinterpret_cast<Lanes<Value>&>(values[i]);
}

// Calls `body(i)` with the first cell of each vector. The last one overlaps its neighbour.
template <class Real, class Body>
void for_cell_vectors(int count, Body body) {
  for (int i = 0; i < count; i += kLanes<Real>) body(greater(lesser(i, count - kLanes<Real>), 0));
}

// Calls `body` with all that `split` takes from a sampling as constants.
template <class Body>
void with_settings(Sampling sampling, Body body) {
  if (!sampling.pads()) return body(Sampling{});
  if (!sampling.nearest) return body(Sampling{Source::Pixels});
  body(Sampling{Source::Pixels, Padding::Border, true});
}

// How many loads a sample takes: four, two that each hold a pair of taps, or one for the nearest.
enum class Loads { Four, Pairs, One };

// How a map lies in memory.
struct Layout {
  MapSize size;
  int64_t row_stride, pixel_stride;
  Loads loads = Loads::Four;

  template <class T>
  CVCS_INLINE Layout with_fewest_loads(bool nearest) const {
    const bool pairs = sizeof(T) <= 4 && pixel_stride == 1 && size.width > 1;
    return {size, row_stride, pixel_stride, nearest ? Loads::One : pairs ? Loads::Pairs : loads};
  }

  // Calls `body` with `loads` as a constant.
  template <class Body>
  void with_loads(Body body) const {
    if (loads == Loads::Pairs) return body(std::integral_constant<Loads, Loads::Pairs>{});
    if (loads == Loads::One) return body(std::integral_constant<Loads, Loads::One>{});
    body(std::integral_constant<Loads, Loads::Four>{});
  }
};

template <class Real>
struct alignas(64) Reads {
  PerCell<int64_t> offset[4];
  PerCell<Real> weight[4];
  PerCell<IntFor<Real>> seconds;  // in pairs: how many of a row's two taps are a word's second half

  // From Positions. Both coordinates of one that is not seen must be kUnseen.
  CVCS_FLATTEN void find(const Sampling given, const Layout layout, int count, const Real* x,
                         const Real* y, const Real* scale) {
    const int last = layout.loads == Loads::Pairs ? int(layout.size.width) - 1 : -1;
    const MapSize size = layout.size;
    alignas(64) PerCell<int> row, column, has_right, has_down;
    with_settings(given, [&](const Sampling sampling) {
      for_lanes(count, [&](int i) {
        const auto across = split(sampling, x[i], size.width);
        const auto down = split(sampling, y[i], size.height);
        const TapWeights<Real> weights(AxisTaps<Real>::weights(across.share, across.has_next),
                                       AxisTaps<Real>::weights(down.share, down.has_next),
                                       scale[i]);
        weight[0][i] = weights.top_left;
        weight[1][i] = weights.top_right;
        weight[2][i] = weights.bottom_left;
        weight[3][i] = weights.bottom_right;
        const int back = across.pixel == last;  // or the word would end past the row
        row[i] = down.pixel;
        column[i] = across.pixel - back;
        has_right[i] = -across.has_next;
        has_down[i] = -down.has_next;
        seconds[i] = 2 * back + across.has_next;
      });
    });
    const int64_t row_stride = layout.row_stride, pixel_stride = layout.pixel_stride;
    for_lanes(count, [&](int i) {
      const int64_t top = row[i] * row_stride + column[i] * pixel_stride;
      const int64_t bottom = top + (has_down[i] & row_stride), across = has_right[i] & pixel_stride;
      offset[0][i] = top;
      offset[1][i] = top + across;
      offset[2][i] = bottom;
      offset[3][i] = bottom + across;
    });
  }

  CVCS_INLINE Taps<Real> of_cell(int i) const {
    return {{offset[0][i], offset[1][i], offset[2][i], offset[3][i]},
            {weight[0][i], weight[1][i], weight[2][i], weight[3][i]}};
  }

  // Asks for most of the lines that the vector of cells from `i` on will read in `map`.
  template <class T>
  CVCS_INLINE void prefetch(const T* map, int i) const {
    CVCS_UNROLL
    for (int k = 0; k < kLanes<Real>; k += 2) __builtin_prefetch(map + offset[k & 2][i + k]);
  }

  // What `map` holds at each tap, for the vector of cells from `i` on.
  template <Loads kLoads, class T>
  CVCS_INLINE void gather_taps(const T* map, int i, Lanes<Real> (&taps)[4]) const {
    if constexpr (kLoads == Loads::Pairs && sizeof(T) <= 4) {
      const auto second = load<kLanes<Real>>(seconds + i);
      CVCS_UNROLL
      for (int tap = 0; tap < 4; tap += 2) {
        const auto [low, high] = gather_pairs(map, offset[tap] + i);
        taps[tap] = second == 2 ? high : low;
        taps[tap + 1] = second == 0 ? low : high;
      }
    } else {
      CVCS_UNROLL
      for (int tap = 0; tap < 4; ++tap) {
        taps[tap] = kLoads == Loads::One && tap > 0 ? taps[0] : gather(map, offset[tap] + i);
      }
    }
  }

  // The weighted samples of those cells.
  template <Loads kLoads, class T>
  CVCS_INLINE Lanes<Real> sample(const T* map, int i) const {
    constexpr int N = kLanes<Real>;
    Lanes<Real> taps[4];
    gather_taps<kLoads>(map, i, taps);
    auto total = load<N>(weight[0] + i) * taps[0];
    CVCS_UNROLL
    for (int tap = 1; tap < 4; ++tap) {
      total = multiply_add(load<N>(weight[tap] + i), taps[tap], total);
    }
    return total;
  }
};

}  // namespace cvcs::cpu::CVCS_ISA
