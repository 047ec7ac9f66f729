"""The GPU kernels compile for sm_90 and keep to their registers; no GPU is needed."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cvcs_fast.ops.backends.native import load_extension

TESTS = Path(__file__).parent


@pytest.mark.parametrize("source", ["fuse.cu", "tabulate.cu", "splat.cu", "interleave.cu"])
def test_cuda_compiles_without_spills(source, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("no nvcc on the PATH")
    flags = "-std=c++17 -arch=sm_90 -cubin --fmad=false -Xptxas=-v -Werror=all-warnings"
    command = ["nvcc", *flags.split(), TESTS.parent / "csrc" / "cuda" / source]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert set(re.findall(r"(\d+) bytes stack frame", result.stderr)) == {"0"}
    # Three blocks of 256 threads fit a multiprocessor, except in float64.
    kernels = re.findall(r"entry function '\w+_kernelI([^d]\w+)'.*?Used (\d+)", result.stderr, re.S)
    assert max(int(registers) for _, registers in kernels) <= 80


def test_the_install_built_cuda_where_there_is_nvcc():
    if not shutil.which("nvcc") or os.environ.get("CVCS_FAST_CUDA") == "OFF":
        pytest.skip("the install had no nvcc to use")
    assert load_extension().cuda is not None


def test_triton_compiles_without_spills():
    pytest.importorskip("triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, TESTS / "compile_triton.py"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    kernels = [json.loads(line) for line in result.stdout.splitlines()]
    stems = "tabulate", "fuse", "dot", "bucket", "splat", "interleave"
    assert {kernel["name"] for kernel in kernels} == {f"{stem}_kernel" for stem in stems}
    for kernel in kernels:
        # Only the slow path of sine and cosine, in the fisheye lens, may use the stack.
        assert kernel["stack"] <= (64 if kernel["name"] == "tabulate_kernel" else 0), kernel
    for name in "fuse_kernel", "dot_kernel", "splat_kernel":  # the first call has aligned channels
        assert next(kernel for kernel in kernels if kernel["name"] == name)["narrow_loads"] == 0
