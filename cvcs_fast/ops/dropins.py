"""Replacements for torch's and kornia's samplers, on the kernels of `fuse_views`."""

import torch
from torch import Tensor

from ..geometry.arrays import Size, as_size
from . import dispatch, payoff, plain
from .backends import check_backend_name, choose_backend
from .problem import (
    DTYPES,
    MODES,
    PADDINGS,
    Problem,
    check_choice,
    check_maps,
    check_operand,
    check_reduce,
    check_tensors,
    real_for,
)


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    *,
    backend: str = "auto",
) -> Tensor:
    """`torch.nn.functional.grid_sample`: [N, C, H, W] at `grid` [N, h, w, 2] to [N, C, h, w].

    `grid` may have another floating-point type than `input`. Bicubic sampling, volumes and calls
    too small to gain are passed to torch.
    """
    align = bool(align_corners)
    if backend == "auto":
        out = plain.tiny_grid_sample(input, grid, mode, padding_mode, align)
        if out is not None:
            return out
    check_tensors(input=input, grid=grid)
    check_backend_name(backend)
    if _autocast_widens(input, grid):
        input = input.float()
    if input.ndim == grid.ndim == 4 and mode in MODES and payoff.fits(input, grid):
        check_maps("input", input, "NCHW")
        _, height, width, _ = grid.shape
        shape = input.shape[0], height, width, 2
        check_operand("grid", grid, "[N, h, w, 2]", shape, DTYPES, input.device)
        backend = _choose(backend, payoff.GRID, input, height * width, mode, grid)
        if backend != "reference":
            operands = input.unsqueeze(1), grid.unsqueeze(1), None, height, width
            sampling = "normalised", mode, padding_mode, align
            problem = Problem(*operands, None, None, None, 0, "sum", *sampling, contiguous=True)
            return dispatch.fuse(problem, backend)
    return plain.grid_sample(input, grid, mode, padding_mode, align)


def warp_perspective(
    src: Tensor,
    M: Tensor,
    dsize: Size,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    fill_value: Tensor | None = None,
    *,
    backend: str = "auto",
) -> Tensor:
    """kornia's `warp_perspective`: [N, C, H, W] to [N, C, h, w].

    Args:
        M: [N, 3, 3], from pixels (x, y) of `src` to those of the result; of any float type.
        dsize: (h, w).
        mode: "bilinear", "nearest" or "bicubic".
        padding_mode: "zeros", "border", "reflection" or "fill".
        align_corners: whether "reflection" is about the outer pixels' centres or their edges.
        fill_value: for "fill": one value, one per channel, or any that broadcast to the result.
    """
    check_tensors(src=src, M=M)
    check_maps("src", src, "NCHW")
    check_operand("M", M, "[N, 3, 3]", (src.shape[0], 3, 3), DTYPES, src.device)
    check_choice("mode", mode, (*MODES, "bicubic"))
    check_choice("padding_mode", padding_mode, (*PADDINGS, "fill"))
    fills = padding_mode == "fill"
    operands = src.unsqueeze(1), M.unsqueeze(1), None, *as_size("dsize", dsize)
    sampling = "homographies", mode, "zeros" if fills else padding_mode, bool(align_corners)
    problem = Problem(*operands, None, None, None, 0, "sum", *sampling, contiguous=True)
    out = _warp(problem, payoff.WARP, backend)
    if not fills or fill_value is None:
        return out

    ones = src.new_ones((src.shape[0], 1, 1, *src.shape[2:]), dtype=real_for(src.dtype))
    outside = 1 - _warp(problem._replace(features=ones), payoff.WARP, backend)
    return torch.addcmul(out, outside, _as_fill(fill_value, out)).to(src.dtype)


def warp_reduce(
    src: Tensor,
    M: Tensor,
    dsize: Size,
    *,
    reduce: str = "max",
    weights: Tensor | None = None,
    view_mask: Tensor | None = None,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    backend: str = "auto",
) -> Tensor:
    """`warp_perspective` of each view, times `weights`, reduced over the views in one pass.

    Padding takes part like any other value: zeros count in "max" and in the divisor of "mean".

    Args:
        src: [B, V, C, H, W].
        M: [B, V, 3, 3], or [B, P, V, 3, 3] to warp onto several planes.
        dsize: (h, w).
        reduce: "max", "sum" or "mean".
        weights: [B, (P,) V, h, w].
        view_mask: bool [B, V]; False leaves a view out. A sample with no view left gives 0.
        mode: "bilinear" or "nearest".
        padding_mode: "zeros", "border" or "reflection".

    Returns:
        [B, (P,) C, h, w] in the dtype of `src`; channels-last if that is.
    """
    check_reduce(reduce)
    check_tensors(src=src, M=M)
    check_tensors(optional=True, weights=weights, view_mask=view_mask)
    check_maps("src", src, "BVCHW")
    operands = src, M, None, *as_size("dsize", dsize), None, weights, view_mask, 0, reduce
    problem = Problem(*operands, "homographies", mode, padding_mode, bool(align_corners))
    return _warp(problem.check(), payoff.REDUCED_WARP, backend)


def _warp(problem: Problem, costs: payoff.Costs, backend: str) -> Tensor:
    cells = problem.planes * problem.height * problem.width
    others = problem.coordinates, problem.weights
    backend = _choose(backend, costs, problem.features, cells, problem.mode, *others)
    if backend == "reference" or problem.mode not in MODES:
        return plain.warp(problem)
    return dispatch.fuse(problem, backend)


def _choose(
    backend: str, costs: payoff.Costs, maps: Tensor, cells: int, mode: str, *others: Tensor | None
) -> str:
    """`auto` leaves to torch what it does sooner, and the derivatives that only it has."""
    if backend == "auto" and (
        not payoff.kernels_pay(costs, maps, cells, mode == "nearest")
        or torch._C._are_functorch_transforms_active()
        or dispatch.has_tangent(maps, *others)
    ):
        return "reference"
    return choose_backend(backend, maps.device)


def _autocast_widens(input: Tensor, grid: Tensor) -> bool:
    """torch samples in float32 on the CPU, and elsewhere in the wider of the two types."""
    return (
        input.dtype in (torch.float16, torch.bfloat16)
        and (input.is_cpu or (input.is_cuda and grid.dtype == torch.float32))
        and torch.is_autocast_enabled(input.device.type)
    )


def _as_fill(fill_value: Tensor, out: Tensor) -> Tensor:
    fill = torch.as_tensor(fill_value, dtype=real_for(out.dtype), device=out.device)
    shape = (*fill.shape, 1, 1) if fill.ndim == 1 else fill.shape
    sides = zip(reversed(shape), reversed(out.shape), strict=False)
    if fill.ndim > 4 or any(given not in (1, wanted) for given, wanted in sides):
        raise ValueError(
            f"fill_value must have one value per channel or broadcast to {list(out.shape)}, "
            f"got {list(fill.shape)}"
        )
    return fill.reshape(shape)
