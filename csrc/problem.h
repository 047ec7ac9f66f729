// What Python hands to the kernels, and the kernels that every native backend provides.
//
// Axes: B batch, P planes, V views, C channels, H×W feature map, h×w ground grid.
// `T` is the features' type. `Real` is double where T is double, and float otherwise.
// Nothing is checked on this side: cvcs_fast/ops/problem.py does that.
#pragma once

#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define CVCS_INLINE __host__ __device__ __forceinline__
#define CVCS_KERNEL_INLINE __device__ __forceinline__
#define CVCS_UNROLL _Pragma("unroll")
#define CVCS_ROLLED _Pragma("unroll 1")  // where unrolling would spill registers
#else
// Always inlined, so that no copy built for one instruction set is linked into another.
#define CVCS_INLINE inline __attribute__((always_inline))
#define CVCS_KERNEL_INLINE CVCS_INLINE
#define CVCS_UNROLL _Pragma("GCC unroll 16")
#define CVCS_ROLLED
#endif

namespace cvcs {

constexpr int kMaxViews = 255;  // the winning view of each output value is kept in a byte

enum class Dtype { Float32, Float16, BFloat16, Float64 };
enum class Reduce { Max, Sum, Mean, None };
enum class Padding { Zeros, Border, Reflection };

// What `Problem::coordinates` holds.
enum class Source {
  Cameras,       // double [B or 1, V, kCameraColumns], which look at the planes of `basis`
  Fractions,     // Real [B, P, V, h, w, 2]: the Positions that cameras would give
  Homographies,  // double [B, P, V, 3, 3], from feature pixels to cells
  Pixels,        // Real [B, P, V, h, w, 2]: (x, y) in feature pixels
  Normalised,    // the same from -1 to 1, as for torch's grid_sample
};

// How cells find their place in a feature map. The defaults are those of cameras.
struct Sampling {
  Source source = Source::Cameras;
  Padding padding = Padding::Border;
  bool nearest = false, align_corners = false;
  bool spreads_nan = false;  // a coordinate that is not finite samples NaN, not the padding

  // Whether a view counts at every cell, as in torch's grid_sample, or only at those it sees.
  CVCS_INLINE bool pads() const { return source >= Source::Homographies; }
  CVCS_INLINE bool is_tabled() const {
    return source != Source::Cameras && source != Source::Homographies;
  }
};

struct MapSize {
  int64_t height, width;

  CVCS_INLINE int64_t pixels() const { return height * width; }
};

// One h×w slice of the output. It fuses all views, or under Reduce::None holds a single one.
struct Layer {
  int64_t sample;  // b
  int64_t plane;   // b·P + p
  int first_view;
};

struct Problem {
  Dtype dtype;
  Reduce reduce;
  int64_t batch, planes, channels;
  int views, noise_views;
  MapSize grid, feature_map, score_map;

  Sampling sampling;
  const void* coordinates;
  const double* basis;  // with cameras, [B or 1, P, 3, 3]: origin, row step, column step
  bool cameras_per_sample, basis_per_sample;

  const void* features;  // T [B, V, C, H, W], or null if they are not read
  int64_t sample_stride, view_stride, row_stride, pixel_stride;
  int64_t channel_stride;

  const void* scores;     // Real [B, V, H', W'], or null
  const void* weights;    // Real [B, P, V, h, w], or null
  const bool* view_mask;  // [B, V], or null

  CVCS_INLINE int views_per_layer() const { return reduce == Reduce::None ? 1 : views; }
  CVCS_INLINE int64_t layers() const { return batch * planes * (views / views_per_layer()); }

  // In the index's own width, since a GPU divides 32-bit numbers much sooner.
  template <class Int>
  CVCS_INLINE Layer layer(Int index) const {
    const Int layers_per_plane = reduce == Reduce::None ? views : 1;
    const Int plane = index / layers_per_plane;
    return {plane / Int(planes), plane, int(index % layers_per_plane)};
  }

  // The index of a (cell, view) pair in tables of shape [B, P, V, h, w].
  CVCS_INLINE int64_t pair(const Layer& layer, int view, int64_t cell) const {
    return (layer.plane * views + view) * grid.pixels() + cell;
  }

  // The index in [layers, h, w] of the output cell that a pair adds to, in the pair's own width.
  template <class Int>
  CVCS_INLINE Int cell_of(Int pair) const {
    const Int cells = Int(grid.pixels());
    return reduce == Reduce::None ? pair : pair / (cells * Int(views)) * cells + pair % cells;
  }

  CVCS_INLINE bool keeps(const Layer& layer, int view) const {
    return !view_mask || view_mask[layer.sample * views + view];
  }

  CVCS_INLINE int64_t view_offset(const Layer& layer, int view) const {
    return layer.sample * sample_stride + view * view_stride;
  }
};

// A dense stack of maps: [N, height, width, C], or [N, C, height, width] if planar.
struct Maps {
  void* data;
  bool planar;
};

// The gradient that reaches the output.
struct Upstream {
  const void* grad;       // T [layers, h, w, C], or null
  const uint8_t* winner;  // [layers, h, w, C] under Reduce::Max, else null
};

// Real [B, P, V, h, w]: one entry per (cell, view) pair. Those that are null are not wanted.
struct Tables {
  void* position;  // [..., 2]: a Position, unseen where the view reads no features
  void* weight;    // what the view's sample is multiplied by; 0 where it reads no features
  void* gradient;  // of the weight or, where there are scores, of the sampled score
  void* coordinate_gradient;  // [..., 2]: of tabled coordinates, through the features alone
};

// On a GPU: the pairs, grouped by the place in a feature map that they sample.
struct Index {
  int64_t* order;   // pair indices, ascending within a group
  int64_t* starts;  // where each group begins in `order`, and where the last one ends
};

struct Launch {
  int threads;   // on the CPU
  void* stream;  // on a GPU, whose device must be current
};

struct Kernels {
  // The forward pass. `winner` may be null.
  void (*fuse)(const Problem&, Maps out, uint8_t* winner, Launch);

  // Fills the tables. Without `upstream.grad`, `gradient` must arrive holding the weights' own.
  void (*tabulate)(const Problem&, Upstream upstream, Tables tables, Launch);

  // The adjoint of sampling: writes the gradient of every feature pixel, once.
  void (*splat)(const Problem&, Upstream upstream, Tables tables, Index index, Maps out, Launch);

  // Copies `count` dense maps of `pixels` from [C, pixels] to [pixels, C].
  void (*interleave)(Dtype, const void* from, void* to, int64_t count, int64_t channels,
                     int64_t pixels, Launch);
};

template <class T>
struct Type {
  using type = T;
};

template <class T>
struct RealOf : Type<float> {};
template <>
struct RealOf<double> : Type<double> {};
template <class T>
using RealFor = typename RealOf<T>::type;

// Calls `body(Type<T>{})` with the platform's type for `dtype`.
template <class Half, class BFloat16, class Body>
inline void with_dtype(Dtype dtype, Body body) {
  switch (dtype) {
    case Dtype::Float32:
      return body(Type<float>{});
    case Dtype::Float16:
      return body(Type<Half>{});
    case Dtype::BFloat16:
      return body(Type<BFloat16>{});
    case Dtype::Float64:
      return body(Type<double>{});
  }
}

// Calls `body` with `value`, which is one of `kValues`, as a compile-time constant.
template <auto... kValues, class Value, class Body>
CVCS_KERNEL_INLINE void with_constant(Value value, Body body) {
  ((value == kValues ? body(std::integral_constant<Value, kValues>{}) : void()), ...);
}

template <class T>
CVCS_INLINE T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
CVCS_INLINE T greater(T a, T b) {
  return b > a ? b : a;
}

CVCS_INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace cvcs
