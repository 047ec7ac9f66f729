// The forward pass on the CPU, with vectors across a cell's channels or across a channel's cells.
#pragma once

#include "transpose.h"
#include "walk.h"

namespace cvcs::cpu::CVCS_ISA {

// The bilinear sample of N channels, from `channel` on.
template <int N, class T, class Real>
CVCS_INLINE Vector<Real, N> blend(const T* channel, const Taps<Real>& taps) {
  auto total = taps.weight[0] * load<N>(channel + taps.offset[0]);
  CVCS_UNROLL
  for (int tap = 1; tap < 4; ++tap) {
    total = multiply_add(taps.weight[tap], load<N>(channel + taps.offset[tap]), total);
  }
  return total;
}

// Reduces each cell's weighted samples into `out` [cells, C], and notes in `winners` [cells, C], if
// given, which view each maximum came from.
template <class T, class Out>
CVCS_FLATTEN void fuse_along_channels(const Problem& problem, const Visit<T>& visit, Out* outs,
                                      uint8_t* winners, bool stream) {
  using Real = RealFor<T>;
  const int64_t channels = problem.channels;
  const T* features = static_cast<const T*>(problem.features);
  const bool takes_max = problem.reduce == Reduce::Max;

  visit.for_cells(problem, [&](int cell, const Sample<Real>* samples, int count) {
    Out* out = outs + cell * channels;
    uint8_t* winner = winners ? winners + cell * channels : nullptr;
    const int first_blank = int(visit.run.first_blank[cell]);
    if (const bool spoilt = visit.run.blanks[cell] != 0; spoilt || count == 0) {
      // All bits set is a NaN in every floating-point type.
      std::memset(out, spoilt ? 0xff : 0, channels * sizeof(Out));
      if (winner) std::memset(winner, first_blank, channels);
      return;
    }
    for_blocks<Real>(channels, [&](auto n, auto m, int64_t c) {
      constexpr int kVectors = m;
      Vector<Real, n> fused[kVectors];
      Vector<IntFor<Real>, n> best_view[kVectors];
      CVCS_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        fused[i] = blend<n>(features + c + i * n, samples[0].taps);
        best_view[i] = Vector<IntFor<Real>, n>{} + samples[0].view;
      }
      for (int k = 1; k < count && takes_max; ++k) {
        CVCS_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          const auto value = blend<n>(features + c + i * n, samples[k].taps);
          offer(value, samples[k].view, fused[i], best_view[i]);
        }
      }
      if (takes_max && first_blank < kMaxViews) {
        CVCS_UNROLL
        for (int i = 0; i < kVectors; ++i) offer_blank(first_blank, fused[i], best_view[i]);
      }
      for (int k = 1; k < count && !takes_max; ++k) {
        CVCS_UNROLL
        for (int i = 0; i < kVectors; ++i)
          fused[i] += blend<n>(features + c + i * n, samples[k].taps);
      }
      CVCS_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        store_result<n>(out + c + i * n, fused[i], stream);
        if (winner) store_narrowed<n>(winner + c + i * n, best_view[i]);
      }
    });
  });
}

// The same into `out`, whose channels and cells are the given strides apart.
template <Loads kLoads, bool kMax, class T, class Real = RealFor<T>>
CVCS_FLATTEN void fuse_along_cells(const Problem& problem, const Run<Real>& run, T* out,
                                   int64_t channel_stride, int64_t cell_stride, uint8_t* winners) {
  constexpr int N = kLanes<Real>;
  const bool pads = problem.sampling.pads();
  const int64_t channels = problem.channels, step = problem.channel_stride;
  const int lanes = lesser(run.count, N);
  const auto neutral = Lanes<Real>{} + (kMax ? -INFINITY : 0);

  for (int64_t c = 0; c < channels; ++c) {
    const T* features = static_cast<const T*>(problem.features) + c * step;
    for_cell_vectors<Real>(run.count, [&](int i) {
      // Each channel is another stream, too short for the hardware to follow.
      __builtin_prefetch(out + (c + kAhead) * channel_stride + i + N - 1, 1);
      auto fused = neutral;
      auto best_view = load<N>(run.first_seeing + i);
      const auto unseen = best_view == kMaxViews;
      for (const Sight<Real>& sight : run) {
        if (!sight.sees_any_from(i)) continue;
        sight.reads.prefetch(features + sight.start + kAhead * step, i);
        const auto sample = sight.reads.template sample<kLoads>(features + sight.start, i);
        const auto value = sight.sees_vector(i) ? sample : neutral;
        kMax ? offer(value, sight.view, fused, best_view) : void(fused += value);
      }
      if (kMax) fused = unseen ? 0 : fused;
      if (pads) {
        const auto first_blank = load<N>(run.first_blank + i);
        const auto blanks = load<N>(run.blanks + i);
        if (kMax) {
          auto with_blank = fused;
          auto view = best_view;
          offer_blank(first_blank, with_blank, view);
          fused = first_blank < kMaxViews ? with_blank : fused;
          best_view = blanks != 0 ? first_blank : first_blank < kMaxViews ? view : best_view;
        }
        fused += blanks;
      }
      store_apart(out + c * channel_stride + i * cell_stride, cell_stride, lanes, fused);
      if (kMax && winners) store_apart(winners + c + i * channels, channels, lanes, best_view);
    });
  }
}

template <class T>
void fuse(const Problem& problem, Maps out, uint8_t* winner, int threads) {
  using Real = RealFor<T>;
  const int64_t channels = problem.channels, cells = problem.grid.pixels();
  const bool stream = streams(problem.layers() * cells, channels * sizeof(T));
  const bool transposes = out.planar && along_channels(problem);
  const size_t scratch_bytes = transposes ? kRunLength * channels * sizeof(Real) : 0;

  for_runs<T>(problem, threads, scratch_bytes, [&](const Visit<T>& visit) {
    const Run<Real>& run = visit.run;
    const int64_t channel_stride = out.planar ? cells : 1, cell_stride = out.planar ? 1 : channels;
    T* target =
        static_cast<T*>(out.data) + (run.output - run.first) * channels + run.first * cell_stride;
    uint8_t* winners = winner ? winner + run.output * channels : nullptr;
    if (transposes) {
      Real* staged = static_cast<Real*>(visit.scratch);
      fuse_along_channels(problem, visit, staged, winners, false);
      transpose(staged, channels, target, cells, run.count, channels);
    } else if (along_channels(problem)) {
      fuse_along_channels(problem, visit, target, winners, stream);
    } else {
      feature_layout<T>(problem).with_loads([&](auto loads) {
        const auto fuse = problem.reduce == Reduce::Max ? fuse_along_cells<loads, true, T>
                                                        : fuse_along_cells<loads, false, T>;
        fuse(problem, run, target, channel_stride, cell_stride, winners);
      });
    }
  });
}

}  // namespace cvcs::cpu::CVCS_ISA
