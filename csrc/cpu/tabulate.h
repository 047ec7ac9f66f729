// Positions, weights and their gradients per (cell, view) pair, on the CPU.
#pragma once

#include "transpose.h"
#include "walk.h"

namespace cvcs::cpu::CVCS_ISA {

// Both ways to the TapDots leave them in place of the sights' tap weights, which are spent.
// `grad` and `winner` are the run's own [cells, C].
template <class T>
CVCS_FLATTEN void dots_along_channels(const Problem& problem, const Visit<T>& visit, const T* grad,
                                      const uint8_t* winner) {
  using Real = RealFor<T>;
  const T* features = static_cast<const T*>(problem.features);
  const int64_t channels = problem.channels;
  visit.for_cells(problem, [&](int cell, const Sample<Real>* samples, int count) {
    const int64_t first = cell * channels;
    for (const Sample<Real>* sample = samples; sample < samples + count; ++sample) {
      Lanes<Real> dots[4] = {};
      Real rest[4] = {};
      for_vectors<Real>(channels, [&](auto n, int64_t c) {
        __builtin_prefetch(grad + first + c + kAhead * channels);
        const auto upstream =
            where_won<n, Real>(winner, first + c, sample->view, load<n>(grad + first + c));
        CVCS_UNROLL
        for (int tap = 0; tap < 4; ++tap) {
          const auto values = load<n>(features + sample->taps.offset[tap] + c);
          if constexpr (n == kLanes<Real>) {
            dots[tap] = multiply_add(upstream, values, dots[tap]);
          } else {
            rest[tap] += sum_lanes<n, Real>(upstream * values);
          }
        }
      });
      CVCS_UNROLL
      for (int tap = 0; tap < 4; ++tap) {
        visit.run.sights[sample->sight].reads.weight[tap][cell] =
            sum_lanes<kLanes<Real>, Real>(dots[tap]) + rest[tap];
      }
    }
  });
}

template <Loads kLoads, class T>
CVCS_FLATTEN void dots_along_cells(const Problem& problem, const Visit<T>& visit, const T* grad,
                                   const uint8_t* winner) {
  using Real = RealFor<T>;
  constexpr int N = kLanes<Real>;
  const Run<Real>& run = visit.run;
  const int64_t channels = problem.channels, step = problem.channel_stride;
  Real* grads = static_cast<Real*>(visit.scratch);  // both [C, kRunLength]
  uint8_t* winners = winner ? reinterpret_cast<uint8_t*>(grads + channels * kRunLength) : nullptr;
  transpose(grad, channels, grads, kRunLength, run.count, channels);
  for (int64_t c = 0; c < channels && winner; ++c) {
    for (int i = 0; i < run.count; ++i) winners[c * kRunLength + i] = winner[i * channels + c];
  }

  for (Sight<Real>& sight : run) {
    const T* features = static_cast<const T*>(problem.features) + sight.start;
    for (int i = 0; i < run.count; i += N) {
      Lanes<Real> dots[4] = {}, values[4];
      for (int64_t c = 0; c < channels && sight.sees_any_from(i); ++c) {
        const int64_t at = c * kRunLength + i;
        const auto upstream = where_won<N, Real>(winners, at, sight.view, load<N>(grads + at));
        sight.reads.template gather_taps<kLoads>(features + c * step, i, values);
        CVCS_UNROLL
        for (int tap = 0; tap < 4; ++tap)
          dots[tap] = multiply_add(upstream, values[tap], dots[tap]);
      }
      CVCS_UNROLL
      for (int tap = 0; tap < 4; ++tap) store<N>(sight.reads.weight[tap] + i, dots[tap]);
    }
  }
}

// From a sight's TapDots to the gradients of its weights and, if `of_position`, of its positions.
template <class Real>
CVCS_FLATTEN void differentiate(const Problem& problem, const Run<Real>& run, Sight<Real>& sight,
                                Position<Real>* of_position) {
  using Axis = AxisTaps<Real>;
  const MapSize size = problem.feature_map;
  alignas(64) PerCell<Real> by_x, by_y;
  with_settings(problem.sampling, [&](const Sampling sampling) {
    for_lanes(run.count, [&](int i) {
      const auto& dot = sight.reads.weight;
      const TapDots<Real> dots{{dot[0][i], dot[1][i], dot[2][i], dot[3][i]}};
      const auto across = split(sampling, sight.x[i], size.width);
      const auto down = split(sampling, sight.y[i], size.height);
      const Axis x = Axis::weights(across.share, across.has_next);
      const Axis y = Axis::weights(down.share, down.has_next);
      const Real gradient = dots.weighted(x, y) * run.share[i];
      sight.gradient[i] = sight.sees(i) ? gradient : 0;
      by_x[i] = dots.weighted(Axis::slopes(across.share, across.has_next), y);
      by_y[i] = dots.weighted(x, Axis::slopes(down.share, down.has_next));
    });
  });
  if (!of_position) return;
  run.read(problem, problem.coordinates, sight.view, of_position);
  for (int i = 0; i < run.count; ++i) {
    const Real scale = sight.weight[i] * run.share[i];
    const auto [x, y] = of_position[i];
    of_position[i] = {0, 0};
    if (!sight.sees(i)) continue;
    of_position[i] = {by_coordinate(problem.sampling, by_x[i], x, size.width, scale),
                      by_coordinate(problem.sampling, by_y[i], y, size.height, scale)};
  }
}

// Writes the entries of the views that have no sight.
template <class Real>
CVCS_FLATTEN void tabulate_unseen(const Problem& problem, const Run<Real>& run, Tables tables) {
  const PerCell<Position<Real>> zeros = {};
  PerCell<Position<Real>> unseen;
  for_lanes(run.count, [&](int i) { unseen[i].x = unseen[i].y = kUnseen; });
  const Sight<Real>* sight = run.begin();
  for (int v = 0; v < problem.views_per_layer(); ++v) {
    const int view = run.layer.first_view + v;
    if (sight < run.end() && sight->view == view) {
      ++sight;
      continue;
    }
    if (tables.position) run.write(problem, tables.position, view, unseen);
    if (tables.weight) run.write(problem, tables.weight, view, &zeros[0].x);
    if (tables.gradient) run.write(problem, tables.gradient, view, &zeros[0].x);
    if (tables.coordinate_gradient) run.write(problem, tables.coordinate_gradient, view, zeros);
  }
}

template <class Real>
CVCS_FLATTEN void tabulate_run(const Problem& problem, const Run<Real>& run, Tables tables) {
  tabulate_unseen(problem, run, tables);
  alignas(64) PerCell<Position<Real>> positions;
  alignas(64) PerCell<Real> weights;
  for (Sight<Real>& sight : run) {
    for_lanes(run.count, [&](int i) {
      positions[i].x = sight.x[i];
      positions[i].y = sight.y[i];
      weights[i] = sight.weight[i] * run.share[i];
    });
    if (tables.position) run.write(problem, tables.position, sight.view, positions);
    if (tables.weight) run.write(problem, tables.weight, sight.view, weights);
    if (problem.features) {
      differentiate(problem, run, sight, tables.coordinate_gradient ? positions : nullptr);
    } else if (tables.gradient) {
      run.read(problem, tables.gradient, sight.view, sight.gradient);
    }
    if (tables.coordinate_gradient) {
      run.write(problem, tables.coordinate_gradient, sight.view, positions);
    }
  }
  if (!tables.gradient) return;
  if (problem.scores) weigh_backward(run);
  for (const Sight<Real>& sight : run)
    run.write(problem, tables.gradient, sight.view, sight.gradient);
}

// The problem has features only if a gradient is to be made from them.
template <class T>
void tabulate(const Problem& problem, Upstream upstream, Tables tables, int threads) {
  const bool transposes = problem.features && !along_channels(problem);
  const size_t scratch_bytes =
      transposes ? kRunLength * problem.channels * (sizeof(RealFor<T>) + 1) : 0;
  for_runs<T>(problem, threads, scratch_bytes, [&](const Visit<T>& visit) {
    if (problem.features && visit.run.begin() < visit.run.end()) {
      const int64_t first = visit.run.output * problem.channels;
      auto dots = dots_along_channels<T>;
      if (transposes) {
        feature_layout<T>(problem).with_loads(
            [&](auto loads) { dots = dots_along_cells<loads, T>; });
      }
      dots(problem, visit, static_cast<const T*>(upstream.grad) + first,
           upstream.winner ? upstream.winner + first : nullptr);
    }
    tabulate_run(problem, visit.run, tables);
  });
}

}  // namespace cvcs::cpu::CVCS_ISA
