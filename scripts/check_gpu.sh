#!/usr/bin/env bash
# Builds, tests, sanitises and benchmarks on a GPU machine that has no network.
#
#   scripts/check_gpu.sh [LOG_FOLDER [STEP...]]      steps: build test sanitise bench
#
# The dependencies, pytest-benchmark, pytest-xdist, setuptools, pybind11, CMake and Ninja must be installed.
# Without kornia, the tests of the warps are skipped, and the sweep fails.
set -uo pipefail
logs=$(realpath -m "${1:-build/gpu}") && mkdir -p "$logs" && cd "$(dirname "$0")/.." || exit
steps=("${@:2}")
((${#steps[@]})) || steps=(build test sanitise bench)

step_build() {
  CUDAARCHS=${CUDAARCHS:-native} python3 setup.py build_ext --inplace &&
    python3 -m cvcs_fast info &&
    python3 -c 'import cvcs_fast as cf; assert cf.available_backends("cuda")[:2] == ["cuda", "triton"]'
}

step_test() { python3 -m pytest -q -n auto -k 'cuda or triton or one_graph or test_wrappers'; }

step_sanitise() {
  # Without the caching allocator, every tensor has bounds of its own.
  for tool in memcheck racecheck; do
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$tool" --error-exitcode 1 \
      --kernel-name 'regex=(fuse|tabulate|bucket|splat|dot|interleave)_kernel' \
      python3 -m pytest -q tests/test_{fuse,memory_safety,grid_sample,warp,geometry_gradients}.py \
      -k 'cuda or triton' || return
  done
}

step_bench() {
  python3 -m pytest -q benchmarks --benchmark-json "$logs/bench.json" &&
    python3 benchmarks/sweep.py --csv "$logs/sweep.csv" --plot "$logs/sweep.png"
}

status=0
for step in "${steps[@]}"; do
  PYTHONPATH=$PWD "step_$step" 2>&1 | tee "$logs/$step.log" && continue
  echo "FAILED: $step" && status=1
  [[ $step != build ]] || break
done
exit $status
