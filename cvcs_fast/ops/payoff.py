"""Whether a drop-in call is done sooner by our kernels or by torch's sampler.

The kernels spend less on each channel, but more on each cell and each call. Costs here are counted
in values that torch samples in the same time. Those for the CPU are fitted to
benchmarks/sweep.py; those for a GPU are estimates.
"""

import math

import torch
from torch import Tensor

from ..geometry.arrays import MAX_SIDE
from .backends.gpu import MAX_SORTED

_CPU_CALL, _CPU_CELL = 100_000, 12
_BACKWARD = 3  # how much more there is to gain with a backward pass
_FRESH_BYTES = 2**25  # torch takes twice as long to fill a result this large, which it faults in
_GPU_CALL, _GPU_MAP, _GPU_CELL, _GPU_PIXEL = 2**24, 4096, 32, 8

TINY = _CPU_CALL // _BACKWARD  # values, up to which no grid goes to the kernels


def fits(maps: Tensor, grid: Tensor) -> bool:
    """Whether the kernels can index `maps` [N, C, H, W] and `grid` [N, h, w, 2]."""
    sides = *maps.shape[2:], *grid.shape[1:3]
    counts = () if maps.is_cpu else (maps.shape[0] * sides[0] * sides[1], grid.numel() // 2)
    limits = [side > MAX_SIDE for side in sides] + [count > MAX_SORTED for count in counts]
    return not any(_certainly(exceeded) for exceeded in limits)


def kernels_pay(maps: Tensor, cells: int, nearest: bool, tabled: bool) -> bool:
    """For `cells` samples of each of `maps` [..., C, H, W].

    Unless their coordinates are `tabled` in any case, torch would first have to make that table.
    """
    if not (maps.is_cpu or maps.is_cuda):
        return False
    if not tabled or (maps.is_cuda and torch.are_deterministic_algorithms_enabled()):
        return True  # there, torch's backward pass is not deterministic
    *stack, channels, height, width = maps.shape
    count, pixels = math.prod(stack), height * width
    if maps.is_cuda:
        work = cells * channels // (3 if nearest else 1)
        overhead = cells * _GPU_CELL + pixels * _GPU_PIXEL + _GPU_MAP
        return not _certainly(count * (work - overhead) <= _GPU_CALL)

    backward = maps.requires_grad and torch.is_grad_enabled()
    work = cells * channels * (_BACKWARD if backward else 1) // (10 if nearest else 1)
    for places in () if nearest else (cells, pixels)[: 1 + backward]:  # the result, the gradient
        if not _certainly(count * places * channels * maps.element_size() < _FRESH_BYTES):
            work += places * channels
    return not _certainly(count * (work - cells * _CPU_CELL) <= _CPU_CALL)


def _certainly(holds: bool) -> bool:
    """False if it depends on sizes that the compiler keeps symbolic: one graph serves them all."""
    if not torch.compiler.is_compiling():
        return holds
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(holds)
