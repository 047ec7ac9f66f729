"""Channels-last copies of NCHW maps, made a few samples at a time.

Copying a whole batch would double its memory, and faulting that memory in takes the CPU longer
than the kernels do. One small buffer, used again for each part of the batch, also stays in cache.
"""

import math

from torch import Tensor

from .backends.kernels import Kernels
from .problem import Problem, empty_maps

WHOLE = slice(None)


def split_batch(kernels: Kernels, *copied: Tensor) -> list[slice]:
    """Parts of the batch, in each of which the `copied` maps are small."""
    size = sum(maps.nbytes for maps in copied)
    if size <= kernels.staging_bytes:
        return [WHOLE]
    batch = len(copied[0])
    step = max(batch * kernels.staging_bytes // size, 1)
    return [slice(first, first + step) for first in range(0, batch, step)]


def cut(tensor: Tensor, part: slice) -> Tensor:
    return tensor if part is WHOLE else tensor[part]


def samples(problem: Problem, part: slice) -> Problem:
    """The problem of one part of the batch."""
    if part is WHOLE:
        return problem
    names = ["features", "scores", "weights", "view_mask"]
    names += ["coordinates"] * (problem.basis is None or problem.cameras_per_sample)
    names += ["basis"] * problem.basis_per_sample
    operands = {name: getattr(problem, name) for name in names}
    return problem._replace(**{name: t[part] for name, t in operands.items() if t is not None})


def is_interleaved(maps: Tensor) -> bool:
    """Whether `maps` [..., C, H, W] are dense and have adjacent channels."""
    return maps.movedim(-3, -1).is_contiguous()


class Stage:
    """Room for one part's copy of some maps. The first part must be the largest."""

    def __init__(self, kernels: Kernels, parts: list[slice]) -> None:
        self.kernels, self.reused = kernels, len(parts) > 1
        self.buffer: Tensor | None = None

    def copy(self, maps: Tensor) -> Tensor:
        """`maps` [B, ..., C, H, W], dense and with adjacent channels."""
        if self.buffer is None:
            copy = self.kernels.fresh(empty_maps(maps, maps.shape, channels_last=True))
            self.buffer = copy if self.reused else None
        else:
            copy = self.buffer[: len(maps)]
        if not maps.is_contiguous():
            return copy.copy_(maps)
        *stack, channels, height, width = maps.shape
        self.kernels.interleave(maps, copy, math.prod(stack), channels, height * width)
        return copy
