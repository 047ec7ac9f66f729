#!/usr/bin/env bash
# Runs the tests of the C++ kernels and the renderer under AddressSanitizer and UBSan, on a copy.
#
#   scripts/check_memory.sh [PYTEST_OPTION...]
#
# It needs GCC on Linux, and an install with the test dependencies, CMake and Ninja.
set -euo pipefail
cd "$(dirname "$0")/.."
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
git ls-files -z | xargs -0 cp --parents -t "$copy"
cd "$copy"

export CVCS_FAST_CUDA=OFF
CXXFLAGS="-g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all" \
  python3 setup.py --quiet build_ext --inplace
grep -q __asan_report cvcs_fast/_C*.so

# Python leaks on purpose, and exceptions need libstdc++ to be there when the sanitizer starts.
export ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=$copy CVCS_FAST_SEEDS=${CVCS_FAST_SEEDS:-1000}
LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" \
  python3 -m pytest -q --capture=sys -k 'cpu or test_synth_render' "$@" \
  tests/test_{memory_safety,cpu_routes,fuse,properties,grid_sample,warp,errors,synth_render}.py
