"""The CPU backend: csrc/cpu, in the widest instruction set that the processor has."""

from typing import Any

import torch
from torch import Tensor

from ..problem import Problem
from .kernels import BackendUnavailable
from .native import NativeKernels, load_extension

# What going through a channels-last copy costs, in bilinear samples of a planar map.
_PER_CELL, _PER_COPIED_VALUE = 18, 0.2


class CpuKernels(NativeKernels):
    staging_bytes = 2**23  # within a last-level cache

    def __init__(self, extension: Any, instruction_set: str) -> None:
        super().__init__(extension, extension.cpu[instruction_set])
        threads = "OpenMP" if extension.openmp else "one thread (built without OpenMP)"
        self.description = f"{instruction_set} (of {', '.join(extension.cpu)}), {threads}"

    def launch(self) -> tuple[int, int]:
        return torch.get_num_threads(), 0

    def fresh(self, buffer: Tensor) -> Tensor:
        self.module.prefer_huge_pages(buffer.data_ptr(), buffer.nbytes)
        return buffer

    def reads_in_place(self, problem: Problem) -> bool:
        """Planar maps are read a channel at a time, which pays if those or the cells are few."""
        if super().reads_in_place(problem):
            return True
        channels, height, width = problem.features.shape[2:]
        cells = problem.planes * problem.height * problem.width
        copying = cells * _PER_CELL + (cells + height * width) * channels * _PER_COPIED_VALUE
        # float64 has half the lanes, and loads each tap on its own.
        loads = 0.5 if problem.mode == "nearest" else 2 if problem.real == torch.float64 else 1
        return cells * channels * loads < copying


def load_cpu(device: torch.device) -> CpuKernels:
    if device.type != "cpu":
        raise BackendUnavailable("it needs tensors on the CPU")
    extension = load_extension()
    return CpuKernels(extension, next(iter(extension.cpu)))
