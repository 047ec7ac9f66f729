// The extension module. It includes no torch header, so one build serves every torch version:
// tensors arrive as addresses, and the caller keeps them alive.
#include "render/bindings.h"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>

#include "cpu/api.h"
#include "cpu/runtime.h"
#include "cuda/api.h"

namespace py = pybind11;

namespace cvcs {
namespace {

using Address = uintptr_t;
template <size_t N>
using Addresses = std::array<Address, N>;
template <size_t N>
using Sizes = std::array<int64_t, N>;
using MapsArgument = std::pair<Address, bool>;
using LaunchArgument = std::pair<int, Address>;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

template <class T = void>
T* at(Address address) {
  return reinterpret_cast<T*>(address);
}

Maps to_maps(MapsArgument maps) { return {at(maps.first), maps.second}; }
Launch to_launch(LaunchArgument launch) { return {launch.first, at(launch.second)}; }
Upstream to_upstream(Addresses<2> a) { return {at(a[0]), at<uint8_t>(a[1])}; }
Tables to_tables(Addresses<4> a) { return {at(a[0]), at(a[1]), at(a[2]), at(a[3])}; }
Index to_index(Addresses<2> a) { return {at<int64_t>(a[0]), at<int64_t>(a[1])}; }

Problem make_problem(int dtype, int reduce, Sizes<5> feature_shape, Sizes<5> feature_strides,
                     Sizes<3> grid_shape, Sizes<2> score_size, int noise_views,
                     std::tuple<int, int, bool, bool, bool> sampling,
                     std::array<bool, 2> per_sample, Addresses<6> data) {
  const auto [batch, views, channels, map_height, map_width] = feature_shape;
  const auto [planes, grid_height, grid_width] = grid_shape;
  const auto [source, padding, nearest, align_corners, spreads_nan] = sampling;
  Problem problem{};
  problem.dtype = Dtype(dtype);
  problem.reduce = Reduce(reduce);
  problem.batch = batch;
  problem.planes = planes;
  problem.channels = channels;
  problem.views = int(views);
  problem.noise_views = noise_views;
  problem.grid = {grid_height, grid_width};
  problem.feature_map = {map_height, map_width};
  problem.score_map = {score_size[0], score_size[1]};
  problem.sampling = {Source(source), Padding(padding), nearest, align_corners, spreads_nan};
  problem.coordinates = at(data[0]);
  problem.basis = at<double>(data[1]);
  problem.cameras_per_sample = per_sample[0];
  problem.basis_per_sample = per_sample[1];
  problem.features = at(data[2]);
  problem.sample_stride = feature_strides[0];
  problem.view_stride = feature_strides[1];
  problem.channel_stride = feature_strides[2];
  problem.row_stride = feature_strides[3];
  problem.pixel_stride = feature_strides[4];
  problem.scores = at(data[3]);
  problem.weights = at(data[4]);
  problem.view_mask = at<bool>(data[5]);
  return problem;
}

void bind_kernels(py::module_& module, const Kernels kernels) {
  module.def(
      "fuse",
      [=](const Problem& problem, MapsArgument out, Address winner, LaunchArgument launch) {
        kernels.fuse(problem, to_maps(out), at<uint8_t>(winner), to_launch(launch));
      },
      WithoutGil());
  module.def(
      "tabulate",
      [=](const Problem& problem, Addresses<2> upstream, Addresses<4> tables,
          LaunchArgument launch) {
        kernels.tabulate(problem, to_upstream(upstream), to_tables(tables), to_launch(launch));
      },
      WithoutGil());
  module.def(
      "splat",
      [=](const Problem& problem, Addresses<2> upstream, Addresses<4> tables, Addresses<2> index,
          MapsArgument out, LaunchArgument launch) {
        kernels.splat(problem, to_upstream(upstream), to_tables(tables), to_index(index),
                      to_maps(out), to_launch(launch));
      },
      WithoutGil());
  module.def(
      "interleave",
      [=](int dtype, Address from, Address to, Sizes<3> shape, LaunchArgument launch) {
        kernels.interleave(Dtype(dtype), at(from), at(to), shape[0], shape[1], shape[2],
                           to_launch(launch));
      },
      WithoutGil());
}

#ifdef CVCS_WITH_CPU
py::module_ bind_cpu(py::module_& parent, const char* name, const Kernels kernels,
                     const render::Renderer& renderer) {
  py::module_ module = parent.def_submodule(name);
  bind_kernels(module, kernels);
  render::bind(module, renderer);
  module.def("prefer_huge_pages",
             [](Address data, size_t bytes) { cpu::prefer_huge_pages(at(data), bytes); });
  return module;
}

// A submodule for each instruction set that this processor has, widest first.
py::dict bind_instruction_sets(py::module_& module) {
  py::dict sets;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    sets["avx512"] = bind_cpu(module, "avx512", cpu::avx512::kKernels, render::avx512::kRenderer);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {  // these imply F16C
    sets["avx2"] = bind_cpu(module, "avx2", cpu::avx2::kKernels, render::avx2::kRenderer);
  }
#endif
  sets["baseline"] =
      bind_cpu(module, "baseline", cpu::baseline::kKernels, render::baseline::kRenderer);
  return sets;
}
#endif

#ifdef CVCS_CUDA_BUILD
py::module_ bind_cuda(py::module_& parent) {
  py::module_ module = parent.def_submodule("cuda");
  bind_kernels(module, {cuda::fuse, cuda::tabulate, cuda::splat, cuda::interleave});
  module.def(
      "bucket",
      [](const Problem& problem, Addresses<4> tables, Address keys, LaunchArgument launch) {
        cuda::bucket(problem, to_tables(tables), at<int32_t>(keys), to_launch(launch));
      },
      WithoutGil());
  module.def("why_unusable", cuda::why_unusable);
  module.attr("build") = CVCS_CUDA_BUILD;
  return module;
}
#endif

}  // namespace
}  // namespace cvcs

PYBIND11_MODULE(_C, module) {
  py::class_<cvcs::Problem>(module, "Problem", py::module_local())
      .def(py::init(&cvcs::make_problem));
#ifdef CVCS_WITH_CPU
  module.attr("cpu") = cvcs::bind_instruction_sets(module);
  module.def("all_within", [](cvcs::Address values, int64_t count, int width, float limit) {
    return cvcs::cpu::all_within(cvcs::at(values), count, width, limit);
  });
#endif
#ifdef CVCS_CUDA_BUILD
  cvcs::bind_cuda(module);
#else
  module.attr("cuda") = py::none();
#endif
#ifdef _OPENMP
  module.attr("openmp") = true;
#else
  module.attr("openmp") = false;
#endif
}
