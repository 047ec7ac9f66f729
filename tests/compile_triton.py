"""Compiles, with no GPU, the Triton kernels that real calls would launch on an H100.

test_gpu_builds.py runs this as a script, since the tests' own process has the interpreter on.
It prints one JSON object per kernel, with the assembler's resource report.
"""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import torch
import triton
from cases import make_case
from triton.backends.compiler import GPUTarget

import cvcs_fast as cf
from cvcs_fast.ops.backends import LOADERS
from cvcs_fast.ops.backends.triton import TritonKernels


class AbsentGpu:
    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)


class CompileOnly(TritonKernels):
    def __init__(self):
        super().__init__(interpreted=False)
        self.compiled = {}

    def launch(self, kernel, blocks, *arguments, **constants):
        binary = kernel.warmup(*arguments, **constants, grid=(blocks,))
        self.compiled[binary.hash] = binary


def resources(binary):
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        cubin.write_bytes(binary.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin]
        report = subprocess.check_output(command, text=True)
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", report).groups())
    narrow = len(re.findall(r"ld\.global\S*\.[bu](?:8|16) ", binary.asm["ptx"]))
    return {"name": binary.name, "registers": registers, "stack": stack, "narrow_loads": narrow}


def main():
    triton.runtime.driver.set_active(AbsentGpu())
    kernels = CompileOnly()
    LOADERS["triton"] = lambda device: kernels
    backend = "triton", "cpu"

    make_case(channels=256, size=(16, 32), grid=(16, 16), dtype=torch.bfloat16).run(backend)
    make_case(
        channels=5,
        dtype=torch.float64,
        weighting="weights",
        reduce="mean",
        masked=True,
        planes=(2, 2),
    ).run(backend, layout=torch.Tensor.contiguous)
    make_case(channels=64, dtype=torch.float16, reduce="none", weighting=None).run(backend)
    # Triton turns every integer argument that is 1 into a constant, which takes other paths.
    make_case(batch=1, views=1, channels=1, size=(1, 1), grid=(1, 1)).run(backend)
    case = make_case(views=255, rig_per_sample=True)
    cf.visibility(case.cameras, case.grid, backend="triton")
    for mode, padding in ("bilinear", "zeros"), ("nearest", "reflection"):
        settings = {"mode": mode, "padding_mode": padding, "backend": "triton"}
        for size in 8, 32:  # NCHW maps are copied, and then read in place
            src = torch.zeros(2, 2, 128, size, 32, requires_grad=True)
            M = torch.eye(3).repeat(2, 2, 1, 1).requires_grad_(size == 8)
            cf.warp_reduce(src, M, (16, 32), **settings).sum().backward()
        grid = torch.zeros(2, 16, 32, 2, requires_grad=True)
        cf.grid_sample(src[0].half(), grid, **settings).backward(torch.zeros(2, 128, 16, 32))

    for binary in kernels.compiled.values():
        print(json.dumps(resources(binary)))


if __name__ == "__main__":
    main()
