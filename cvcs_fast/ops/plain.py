"""The drop-ins on torch's own sampler: their reference, and their path where kernels do not pay."""

import functools
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .backends.kernels import BackendUnavailable
from .backends.native import load_extension
from .coordinates import warped_pixels
from .modes import is_transformed
from .payoff import TINY
from .problem import PADDINGS, Problem, real_for

_MODES = {"bilinear": 0, "nearest": 1, "bicubic": 2}
_PADDINGS = {padding: number for number, padding in enumerate(PADDINGS)}
_REALS = torch.float32, torch.float64
_PLAIN_TENSORS = Tensor, torch.nn.Parameter
_TINY = 2 * TINY  # channels times coordinates
_FAR = 1e30  # in float32, still finite once it is scaled to pixels


def tiny_grid_sample(
    input: Tensor, grid: Tensor, mode: str, padding: str, align: bool
) -> Tensor | None:
    """The result, if the call is too small for our kernels and needs no care; or else None.

    torch answers such a call in a microsecond or two, so each line here counts.
    """
    try:
        if is_dynamo_compiling():
            return None
        values = input.shape[1] * grid.numel()
        if not (type(values) is int and values <= _TINY and (dtype := input.dtype) is grid.dtype):
            return None
        if not input.is_cpu:
            if torch.are_deterministic_algorithms_enabled():
                return None
        elif dtype not in _REALS or (
            padding != "zeros" and mode == "bilinear" and _may_index_by_nan(input, grid)
        ):
            return None
        return torch.grid_sampler(input, grid, _MODES[mode], _PADDINGS[padding], align)
    except (AttributeError, LookupError, RuntimeError):  # the long way names the fault
        return None


def grid_sample(input: Tensor, grid: Tensor, mode: str, padding: str, align: bool) -> Tensor:
    """`F.grid_sample`, but for two faults of its CPU kernels, which both read out of bounds."""
    dtype = input.dtype
    real = real_for(dtype)
    # They overflow their indices in half precision.
    if dtype.is_floating_point and (grid.dtype != dtype or (dtype != real and input.is_cpu)):
        return grid_sample(input.to(real), grid.to(real), mode, padding, align).to(dtype)
    # Their backward pass uses NaN as an index, where the forward pass reads the first pixel.
    exposed = input.is_cpu and dtype in _REALS and padding != "zeros" and mode == "bilinear"
    if exposed and (is_transformed() or _may_index_by_nan(input, grid)):
        usable = grid == grid if padding == "border" else grid.abs() < _FAR
        grid = torch.where(usable, grid, -1)
    return F.grid_sample(input, grid, mode, padding, align)


def _may_index_by_nan(input: Tensor, grid: Tensor) -> bool:
    """False if no backward pass can come, or if every coordinate is known to be within _FAR."""
    if type(grid) not in _PLAIN_TENSORS or torch._C._are_functorch_transforms_active():
        return True  # neither its values nor its need of a gradient can be seen
    if not (torch.is_grad_enabled() and (input.requires_grad or grid.requires_grad)):
        return False
    # The scan takes a fifth of the time of any op, which counts in a tiny call.
    if (
        (scan := _native_scan())
        and grid.is_cpu
        and grid.is_contiguous()
        and (address := grid.data_ptr())
    ):
        return not scan(address, grid.numel(), grid.itemsize, _FAR)
    return not torch.linalg.vector_norm(grid.detach()).item() < _FAR


@functools.cache
def _native_scan() -> Callable[[int, int, int, float], bool] | None:
    try:
        return load_extension().all_within
    except BackendUnavailable:
        return None


def warp(problem: Problem, reduces: bool) -> Tensor:
    """Samples every view by its homography; then weights and reduces them, or gives the one."""
    features, M, _, height, width, _, weights, view_mask, *_ = problem
    batch, views, channels, *size = features.shape
    pixels = warped_pixels(M, height, width, problem.real, view_mask)
    if problem.mode == "nearest":  # now, because normalising would blur the ties
        pixels = pixels[0].round(), pixels[1].round()
    # Only reflection depends on aligned corners, and they would squash a one-pixel axis to a point.
    align = problem.align_corners and problem.padding == "reflection"
    grid = torch.stack([_normalise(pixels[i], size[1 - i], align) for i in range(2)], -1)

    shape = batch, problem.planes, views, height, width
    grid = grid.view(*shape, 2).transpose(1, 2).reshape(batch * views, shape[1] * height, width, 2)
    samples = grid_sample(
        features.flatten(0, 1).to(problem.real), grid, problem.mode, problem.padding, align
    )
    if reduces:
        stack = samples.view(batch, views, channels, shape[1], height, width)
        if weights is not None:
            weights = weights.reshape(shape).transpose(1, 2)[:, :, None].to(problem.real)
        fused = _reduce(stack, weights, view_mask, problem.reduce)
        samples = fused.transpose(1, 2).reshape(problem.out_shape)
    out = samples.to(features.dtype)
    if problem.out_is_channels_last:
        return out.movedim(-3, -1).contiguous().movedim(-1, -3)
    return out.contiguous()


def _normalise(pixel: Tensor, size: int, align: bool) -> Tensor:
    return pixel * (2 / max(size - 1, 1)) - 1 if align else pixel * (2 / size) + (1 / size - 1)


def _reduce(samples: Tensor, weights: Tensor | None, mask: Tensor | None, reduce: str) -> Tensor:
    """Over the views of `samples` [B, V, C, P, h, w]."""
    if mask is None:
        samples = samples if weights is None else samples * weights
        return samples.max(1).values if reduce == "max" else getattr(samples, reduce)(1)
    kept = mask[:, :, None, None, None, None]
    if weights is not None:
        samples = torch.where(kept, samples, 0) * torch.where(kept, weights, 0)
    if reduce == "max":
        return torch.where(kept.any(1), torch.where(kept, samples, -math.inf).max(1).values, 0)
    total = torch.where(kept, samples, 0).sum(1)
    return total / kept.sum(1).clamp_min(1) if reduce == "mean" else total
