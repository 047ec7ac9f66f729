"""The CPU backend: csrc/cpu, in the widest instruction set that the processor has."""

import math
from typing import Any

import torch
from torch import Tensor

from ..problem import Problem
from .kernels import BackendUnavailable, Index, Tables
from .native import NativeKernels, addresses, load_extension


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

    def sort(self, problem: Problem, tables: Tables) -> Index:
        batch, views, _, rows, _ = problem.features.shape
        sizes = math.prod(problem.pair_shape), batch * views * rows + 1
        index = Index(*(problem.features.new_empty(size, dtype=torch.int64) for size in sizes))
        self.module.sort(self.describe(problem), addresses(tables), addresses(index), self.launch())
        return index


def load_cpu(device: torch.device) -> CpuKernels:
    if device.type != "cpu":
        raise BackendUnavailable("it needs tensors on the CPU")
    extension = load_extension()
    return CpuKernels(extension, next(iter(extension.cpu)))
