# Builds cvcs_fast._C. setup.py drives this; docs/install.md lists the settings.
cmake_minimum_required(VERSION 3.24)
project(cvcs_fast LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)

option(CVCS_FAST_CUDA "Build the CUDA kernels if nvcc is found" ON)
if(CVCS_FAST_CUDA)
  find_program(NVCC nvcc HINTS "$ENV{CUDA_HOME}/bin" PATHS /usr/local/cuda/bin)
  if(NVCC AND NOT DEFINED ENV{CUDACXX})
    set(ENV{CUDACXX} "${NVCC}")
  endif()
  # An nvcc that cannot compile with this host compiler counts as none.
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(CVCS_FAST_CUDA AND CMAKE_CUDA_COMPILER)
  if(NOT DEFINED ENV{CUDAARCHS})
    # sm_80 code also runs on sm_86 and sm_89; GPUs after sm_90 compile the PTX.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  enable_language(CUDA)
endif()

pybind11_add_module(_C NO_EXTRAS csrc/bindings.cpp csrc/cpu/runtime.cpp csrc/render/bindings.cpp
                                 csrc/render/rays.cpp csrc/render/spread.cpp)
target_compile_definitions(_C PRIVATE CVCS_WITH_CPU)
set_source_files_properties(csrc/bindings.cpp csrc/render/bindings.cpp
                            PROPERTIES COMPILE_OPTIONS -O1)
if(OpenMP_CXX_FOUND)
  target_link_libraries(_C PRIVATE OpenMP::OpenMP_CXX)
endif()

# Multiplies and adds are never fused behind our back, here or in CUDA: the forward and backward
# kernels must agree to the last bit on which cells a camera sees.
function(add_cpu_kernels isa)
  add_library(cpu_${isa} OBJECT csrc/cpu/kernels.cpp csrc/render/renderer.cpp)
  target_compile_definitions(cpu_${isa} PRIVATE CVCS_ISA=${isa})
  target_compile_options(cpu_${isa} PRIVATE -O2 -fopenmp-simd -ffp-contract=off
                                            -fno-math-errno -fno-trapping-math ${ARGN})
  # Or loops over cells would not vectorise: GCC turns their clamps into branches, and Clang leaves
  # calls in them.
  target_compile_options(cpu_${isa} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-thread-jumps>
    "$<$<CXX_COMPILER_ID:Clang,AppleClang>:SHELL:-mllvm -inline-threshold=1500>")
  target_link_libraries(_C PRIVATE cpu_${isa})
endfunction()

add_cpu_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_kernels(avx2 -mavx2 -mfma -mf16c)
  add_cpu_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
endif()

if(CMAKE_CUDA_COMPILER_LOADED)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.0)
    message(WARNING "nvcc ${CMAKE_CUDA_COMPILER_VERSION} is older than 12.0: GPUs will use Triton")
    return()
  endif()
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
  target_sources(_C PRIVATE csrc/cuda/fuse.cu csrc/cuda/tabulate.cu csrc/cuda/splat.cu
                            csrc/cuda/interleave.cu)
  target_compile_options(_C PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>)
  set_source_files_properties(
    csrc/bindings.cpp PROPERTIES COMPILE_DEFINITIONS
    "CVCS_CUDA_BUILD=\"nvcc ${CMAKE_CUDA_COMPILER_VERSION} for ${architectures}\"")
endif()
