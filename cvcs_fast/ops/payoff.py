"""Whether a drop-in call is done sooner by our kernels or by torch's sampler.

The kernels spread channels over vector lanes, so they need enough channels, and their call costs
more. Costs here are counted in values that torch samples in the same time. Those for the CPU are
fitted to the sweep in benchmarks/bench_dropins.py; those for a GPU are estimates.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..geometry.arrays import MAX_SIDE
from .backends.gpu import MAX_SORTED
from .problem import is_channels_last


class Costs(NamedTuple):
    """What the kernels spend, less what torch would spend on anything but sampling."""

    per_cell: int
    per_cpu_call: int
    per_gpu_call: int


GRID = Costs(32, 2**17, 2**24)
WARP = Costs(16, 2**14, -(2**22))  # torch would first build the grid, in many launches
REDUCED_WARP = WARP._replace(per_cell=8)  # and then go over the stack again

_PER_MAP, _PER_PIXEL = 4096, 8
_SPARSEST = 16  # pixels per cell, past which the CPU spends too long on copying NCHW maps
_FRESH_BYTES = 2**25  # torch takes twice as long to fill a result this large, which it faults in


def fits(maps: Tensor, grid: Tensor) -> bool:
    """Whether the kernels can index `maps` [N, C, H, W] and `grid` [N, h, w, 2]."""
    sides = *maps.shape[2:], *grid.shape[1:3]
    counts = () if maps.is_cpu else (maps.shape[0] * sides[0] * sides[1], grid.numel() // 2)
    limits = [side > MAX_SIDE for side in sides] + [count > MAX_SORTED for count in counts]
    return not any(_certainly(exceeded) for exceeded in limits)


def kernels_pay(costs: Costs, maps: Tensor, cells: int, nearest: bool) -> bool:
    """For `cells` samples of each of `maps` [..., C, H, W]."""
    if not maps.is_cpu and (not maps.is_cuda or torch.are_deterministic_algorithms_enabled()):
        return maps.is_cuda  # where torch's backward pass is not deterministic
    *stack, channels, height, width = maps.shape
    count, pixels = math.prod(stack), height * width
    work = cells * channels // (3 if nearest else 1)
    overhead = cells * costs.per_cell + pixels * _PER_PIXEL + _PER_MAP
    if not maps.is_cpu:
        return not _certainly(count * (work - overhead) <= costs.per_gpu_call)
    if not (nearest or _certainly(count * cells * channels * maps.element_size() < _FRESH_BYTES)):
        work *= 2
    if not is_channels_last(maps) and _certainly(cells * _SPARSEST < pixels):
        return False
    return not _certainly(count * (work - overhead) <= costs.per_cpu_call)


def _certainly(holds: bool) -> bool:
    """False if it depends on sizes that the compiler keeps symbolic: one graph serves them all."""
    if not torch.compiler.is_compiling():
        return holds
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(holds)
