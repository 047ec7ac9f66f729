"""The CUDA backend: csrc/cuda, on torch's current stream."""

from typing import Any

import torch
from torch import Tensor

from ..problem import Problem
from .gpu import GpuKernels
from .kernels import BackendUnavailable, Tables
from .native import NativeKernels, addresses, load_extension


class CudaKernels(NativeKernels, GpuKernels):
    def __init__(self, extension: Any) -> None:
        super().__init__(extension, extension.cuda)
        self.description = extension.cuda.build

    def launch(self) -> tuple[int, int]:
        return 0, torch.cuda.current_stream().cuda_stream

    def bucket(self, problem: Problem, tables: Tables, keys: Tensor) -> None:
        self.module.bucket(
            self.describe(problem), addresses(tables), keys.data_ptr(), self.launch()
        )


def load_cuda(device: torch.device) -> CudaKernels:
    if device.type != "cuda" or torch.version.hip:
        raise BackendUnavailable("it needs tensors on an NVIDIA GPU")
    extension = load_extension()
    if extension.cuda is None:
        raise BackendUnavailable("cvcs_fast was built without nvcc; set CUDA_HOME and reinstall")
    with torch.cuda.device(device):
        if reason := extension.cuda.why_unusable():
            raise BackendUnavailable(f"{reason} (built by {extension.cuda.build})")
    return CudaKernels(extension)
