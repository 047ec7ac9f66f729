// The features' gradient on the CPU, without atomics, a sort or a float32 copy of it.
//
// A task sweeps down one map, a strip of rows at a time, with that strip's sums in cache. It picks
// out the pairs whose upper taps are in the strip, in their order in the tables. The strips follow
// from the shape alone, so the result does not depend on the number of threads.
#pragma once

#include "transpose.h"
#include "walk.h"

namespace cvcs::cpu::CVCS_ISA {

constexpr int64_t kStripBytes = 256 << 10;  // within the L2 cache

// The pairs of one map, in runs. Each run knows the next row that it reaches, so a sweep down the
// map looks into it only where it has pairs, however they are scattered.
template <class Real>
class PairRuns {
 public:
  CVCS_INLINE static int64_t count(const Problem& problem) {
    return problem.planes * ceil_div(problem.grid.pixels(), kRunLength);
  }

  CVCS_INLINE PairRuns(const Problem& problem, Tables tables, int64_t map, unsigned* next_rows)
      : problem_(problem), tables_(tables), map_(map), next_rows_(next_rows) {
    std::memset(next_rows, 0, count(problem) * sizeof *next_rows);
  }

  // Calls `body(first pair, its cell, mask)` for the pairs with upper taps in rows [top, bottom).
  template <class Body>
  CVCS_FLATTEN void for_pairs(int top, int bottom, Body body) {
    const int64_t cells = problem_.grid.pixels(), sample = map_ / problem_.views;
    unsigned* next_row = next_rows_;
    for (int64_t p = 0; p < problem_.planes; ++p) {
      const Layer layer{sample, sample * problem_.planes + p, 0};
      const int64_t pair = problem_.pair(layer, int(map_ % problem_.views), 0);
      const int64_t cell = problem_.cell_of(pair);
      for (int64_t i = 0; i < cells; i += kRunLength, ++next_row) {
        if (*next_row >= unsigned(bottom)) continue;
        find_rows(pair + i, int(lesser<int64_t>(kRunLength, cells - i)));
        body(pair + i, cell + i, within(top, bottom));
        *next_row = first_from(bottom);
      }
    }
  }

 private:
  CVCS_INLINE uint64_t within(int top, int bottom) const {
    uint64_t bits = 0;
    for (int i = 0; i < kRunLength; i += kLanes<float>) {
      const auto rows = load<kLanes<float>>(rows_ + i);
      bits |= to_bits((rows >= top) & (rows < bottom)) << i;
    }
    return bits;
  }

  // The least row from `row` on; past any map's last if there is none.
  CVCS_INLINE unsigned first_from(int row) const {
    unsigned least = 1u << 30;
#pragma omp simd reduction(min : least)
    for (int i = 0; i < kRunLength; ++i) least = lesser(least, unsigned(rows_[i] - row));
    return least + row;
  }

  // Of the upper taps; -1 for pairs that have none.
  void find_rows(int64_t pair, int length) {
    const auto* at = static_cast<const Position<Real>*>(tables_.position) + pair;
    const int64_t height = problem_.feature_map.height;
    if (length < kRunLength) std::memset(rows_, 0xff, sizeof rows_);
    with_settings(problem_.sampling, [&](const Sampling sampling) {
#pragma omp simd
      for (int i = 0; i < length; ++i) {
        const Real x = at[i].x, y = at[i].y;
        const int row = split(sampling, y, height).pixel;
        rows_[i] = x >= -1 ? row : -1;
      }
    });
  }

  alignas(64) PerCell<int> rows_;
  const Problem& problem_;
  Tables tables_;
  int64_t map_;
  unsigned* next_rows_;
};

// Collects pairs, to find their taps by whole vectors, and adds their gradients to a strip's sums.
template <class T, class Real = RealFor<T>>
class Splatter {
 public:
  CVCS_INLINE Splatter(const Problem& problem, Upstream upstream, Tables tables, int view)
      : problem_(problem), upstream_(upstream), tables_(tables), view_(view) {}

  // `sums` [rows, W, C] start at row `top`.
  CVCS_INLINE void aim(Real* sums, int64_t top) {
    sums_ = sums;
    start_ = top * problem_.feature_map.width * problem_.channels;
  }

  // Takes those of a run's pairs that are `chosen`.
  CVCS_INLINE void add(int64_t pair, int64_t cell, uint64_t chosen) {
    const auto* at = static_cast<const Position<Real>*>(tables_.position) + pair;
    const Real* weight = tables_.weight ? static_cast<const Real*>(tables_.weight) + pair : nullptr;
    int count = count_;
    for (; chosen; chosen &= chosen - 1) {
      const int i = __builtin_ctzll(chosen);
      x_[count] = at[i].x;
      y_[count] = at[i].y;
      weight_[count] = weight ? weight[i] : 1;
      cell_[count] = cell + i;
      if (++count == kRunLength) flush(std::exchange(count, 0));
    }
    count_ = count;
  }

  CVCS_INLINE void finish() { flush(std::exchange(count_, 0)); }

 private:
  CVCS_FLATTEN void flush(int count) {
    const int64_t channels = problem_.channels;
    const MapSize size = problem_.feature_map;
    reads_.find(problem_.sampling, {size, size.width * channels, channels}, count, x_, y_, weight_);
    if (problem_.sampling.nearest) return spread<1>(count, channels);
    if (channels == 1) return spread<4>(count, 1);  // scores, and pictures
    if (channels == 3) return spread<4>(count, 3);
    spread<4>(count, channels);
  }

  // With one tap, that one has the weight of all four.
  template <int kTaps>
  void spread(int count, int64_t channels) {
    const T* grad = static_cast<const T*>(upstream_.grad);
    const uint8_t* winner = upstream_.winner;
    const int view = view_;
    Real* const sums = sums_;
    const int64_t start = start_;
    for (int i = 0; i < count; ++i) {
      const int64_t first = cell_[i] * channels;
      const int64_t ahead = cell_[lesser(i + kAhead, count - 1)] * channels;
      const Taps<Real> taps = reads_.of_cell(i);
      for_vectors<Real>(channels, [&](auto n, int64_t c) {
        if constexpr (n == kLanes<Real>) {  // the hardware cannot foresee which cell is next
          __builtin_prefetch(grad + ahead + c);
          if (winner) __builtin_prefetch(winner + ahead + c);
        }
        const auto values = where_won<n, Real>(winner, first + c, view, load<n>(grad + first + c));
        CVCS_UNROLL
        for (int tap = 0; tap < kTaps; ++tap) {
          Real* sum = sums + (taps.offset[tap] - start) + c;
          store<n>(sum, multiply_add(4 / kTaps * taps.weight[tap], values, load<n>(sum)));
        }
      });
    }
  }

  Reads<Real> reads_;
  PerCell<Real> x_ = {}, y_ = {}, weight_ = {};
  PerCell<int64_t> cell_;  // in [layers, h, w]
  const Problem& problem_;
  Upstream upstream_;
  Tables tables_;
  Real* sums_;
  int64_t start_;
  int view_, count_ = 0;
};

template <class T>
void splat(const Problem& problem, Upstream upstream, Tables tables, Maps out, int threads) {
  using Real = RealFor<T>;
  const MapSize size = problem.feature_map;
  const int64_t channels = problem.channels, row_values = size.width * channels;
  const int64_t maps = problem.batch * problem.views;
  const int64_t fitting = greater<int64_t>(kStripBytes / (row_values * sizeof(Real)), 1);
  const int64_t strip = lesser(fitting, ceil_div(size.height, 4));  // rows
  const int64_t strips = ceil_div(size.height, strip);
  const int64_t bands = lesser(ceil_div(2 * threads, maps), strips);  // tasks for each map
  const bool stream = streams(maps * size.height, row_values * sizeof(T));
  const int64_t sum_values = (strip + 1) * row_values;  // the last row takes lower taps

  const auto sweep = [&](int64_t task, void* scratch) {
    const int64_t map = task / bands, band = task % bands;
    const int first = int(band * strips / bands * strip);
    const int end = int(lesser((band + 1) * strips / bands * strip, size.height));
    Real* sums = static_cast<Real*>(scratch);
    PairRuns<Real> runs(problem, tables, map, reinterpret_cast<unsigned*>(sums + sum_values));
    Splatter<T> splatter(problem, upstream, tables, int(map % problem.views));
    T* target = static_cast<T*>(out.data) + map * size.height * row_values;

    std::memset(sums, 0, sum_values * sizeof(Real));
    // The row above the band is swept too, for its lower taps.
    for (int top = greater(first - 1, 0), bottom; top < end; top = bottom) {
      bottom = top < first ? first : int(lesser<int64_t>(top + strip, end));
      splatter.aim(sums, top);
      runs.for_pairs(top, bottom, [&](auto... pairs) { splatter.add(pairs...); });
      splatter.finish();
      const int64_t done = (bottom - top) * row_values;
      if (top >= first && out.planar) {
        transpose(sums, channels, target + top * size.width, size.pixels(), done / channels,
                  channels);
      } else if (top >= first) {
        for_vectors<Real>(done, [=](auto n, int64_t i) {
          store_result<n>(target + top * row_values + i, load<n>(sums + i), stream);
        });
      }
      std::memcpy(sums, sums + done, row_values * sizeof(Real));
      std::memset(sums + row_values, 0, done * sizeof(Real));
    }
  };
  const size_t run_bytes = PairRuns<Real>::count(problem) * sizeof(unsigned);
  parallel_for(maps * bands, threads, sum_values * sizeof(Real) + run_bytes, sweep);
}

}  // namespace cvcs::cpu::CVCS_ISA
