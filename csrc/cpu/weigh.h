// Camera selection over a run of cells, forward and backward.
#pragma once

#include "../selection.h"
#include "locate.h"

namespace cvcs::cpu::CVCS_ISA {

// Samples each sight's scores, and turns them into its weights.
template <class Real>
CVCS_FLATTEN void weigh(const Problem& problem, const Run<Real>& run) {
  const int count = run.count;
  const MapSize size = problem.score_map;
  const Layout layout = Layout{size, size.width, 1}.with_fewest_loads<Real>(false);
  // `least` passes over NaN, which reaches every weight through `total`.
  alignas(64) PerCell<Real> least, total;
  for_lanes(count, [&](int i) {
    least[i] = INFINITY;
    total[i] = 0;
  });

  for (Sight<Real>& sight : run) {
    const Real* scores = static_cast<const Real*>(problem.scores) +
                         (run.layer.sample * problem.views + sight.view) * size.pixels();
    sight.reads.find(Sampling{}, layout, count, sight.x, sight.y, sight.weight);
    layout.with_loads([&](auto loads) {
      for (int i = 0; i < whole_vectors(count); i += kLanes<Real>) {
        lanes(sight.gap, i) = sight.reads.template sample<loads>(scores, i);
      }
    });
    if (sight.is_noise) continue;
    for_lanes(count, [&](int i) {
      const Real score = sight.gap[i];
      least[i] = lesser(least[i], sight.sees(i) ? score : Real(INFINITY));
    });
  }
  for (Sight<Real>& sight : run) {
    for_lanes(count, [&](int i) {
      const Real gap = sight.gap[i] - least[i], weight = closeness(gap);
      sight.gap[i] = gap;
      sight.weight[i] = sight.sees(i) ? weight : 0;
    });
    if (!sight.is_noise) for_lanes(count, [&](int i) { total[i] += sight.weight[i]; });
  }
  for_lanes(count, [&](int i) { total[i] = 1 / total[i]; });
  for (Sight<Real>& sight : run) {
    for_lanes(count, [&](int i) {
      const Real weight = sight.weight[i] * total[i];
      sight.weight[i] = sight.sees(i) ? weight : 0;
    });
  }
}

// Turns the gradients of the sights' weights into those of their sampled scores, in place.
template <class Real>
CVCS_FLATTEN void weigh_backward(const Run<Real>& run) {
  const int count = run.count;
  alignas(64) PerCell<Real> total, through_least;
  for_lanes(count, [&](int i) { total[i] = through_least[i] = 0; });
  for (const Sight<Real>& sight : run) {
    for_lanes(count, [&](int i) {
      const Real term = sight.weight[i] * sight.gradient[i];
      total[i] += sight.sees(i) ? term : 0;
    });
  }
  for (Sight<Real>& sight : run) {
    if (sight.is_noise) for_lanes(count, [&](int i) { total[i] = 0; });
    for_lanes(count, [&](int i) {
      const Real gradient = by_gap(sight.gap[i], sight.weight[i], sight.gradient[i], total[i]);
      through_least[i] -= sight.gradient[i] = sight.sees(i) ? gradient : 0;
    });
  }
  for (Sight<Real>& sight : run) {  // the first with the least score takes that score's gradient
    if (sight.is_noise) break;
    for_lanes(count, [&](int i) {
      const bool nearest = sight.sees(i) & (sight.gap[i] == 0);
      const Real left = through_least[i];
      sight.gradient[i] += nearest ? left : 0;
      through_least[i] = nearest ? 0 : left;
    });
  }
}

}  // namespace cvcs::cpu::CVCS_ISA
