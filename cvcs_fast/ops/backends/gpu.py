"""What the CUDA and Triton backends share: the device guard, when to copy, and the sort."""

import math
from abc import abstractmethod
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from ..problem import Problem
from .kernels import Index, Kernels, Tables

MAX_SORTED = 2**31 - 2**10  # keys are int32, and so are the counts in torch's sort


class GpuKernels(Kernels):
    staging_bytes = 2**30  # each part costs launches

    def running(self, problem: Problem) -> AbstractContextManager[object]:
        return torch.cuda.device(problem.features.get_device())

    def reads_in_place(self, problem: Problem) -> bool:
        """With fewer pairs than pixels, a copy would move more bytes than it saves."""
        height, width = problem.features.shape[-2:]
        sparse = problem.planes * problem.height * problem.width < height * width
        return sparse or super().reads_in_place(problem)

    @abstractmethod
    def bucket(self, problem: Problem, tables: Tables, keys: Tensor) -> None:
        """Writes the index in [B, V, H, W] of each pair's top left tap; B·V·H·W if it is out."""

    def sort(self, problem: Problem, tables: Tables) -> Index:
        batch, views, _, height, width = problem.features.shape
        pixels, pairs = batch * views * height * width, math.prod(problem.pair_shape)
        if max(pixels, pairs) > MAX_SORTED:
            raise ValueError(
                f"on a GPU, gradients need B·V·H·W and B·P·V·h·w to be at most {MAX_SORTED:,}, "
                f"got {pixels:,} and {pairs:,}; split the batch or the grid"
            )
        keys = problem.features.new_empty(pairs, dtype=torch.int32)
        self.bucket(problem, tables, keys)
        keys, order = keys.sort(stable=True)  # stable, so that every sum has one fixed order
        every_key = torch.arange(pixels + 1, dtype=torch.int32, device=keys.device)
        return Index(order, torch.searchsorted(keys, every_key))
