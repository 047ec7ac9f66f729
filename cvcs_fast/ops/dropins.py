"""Replacements for torch's and kornia's samplers, on the kernels of `fuse_views`."""

import torch
from torch import Tensor

from ..geometry.arrays import Size, as_size
from ..runtime.errors import check_choice
from . import dispatch, payoff, plain
from .backends import choose_backend
from .modes import has_tangent
from .problem import (
    DTYPES,
    MODES,
    PADDINGS,
    Problem,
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
    if backend != "auto":
        choose_backend(backend, input.device)  # raises if it cannot run, even if it need not
    if _autocast_widens(input, grid):
        input = input.float()
    if input.ndim == grid.ndim == 4 and mode in MODES and payoff.fits(input, grid):
        check_maps("input", input, "NCHW")
        _, height, width, _ = grid.shape
        shape = input.shape[0], height, width, 2
        check_operand("grid", grid, "[N, h, w, 2]", shape, DTYPES, input.device)
        backend = _choose(backend, input, height * width, mode, True, grid)
        if backend != "reference":
            problem = _one_view(
                input, grid, (height, width), "normalised", mode, padding_mode, align
            )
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
    padding, size = "zeros" if fills else padding_mode, as_size("dsize", dsize)
    problem = _one_view(src, M, size, "homographies", mode, padding, bool(align_corners))
    out = _warp(problem, backend, reduces=False)
    if not fills or fill_value is None:
        return out

    ones = src.new_ones((src.shape[0], 1, 1, *src.shape[2:]), dtype=real_for(src.dtype))
    outside = 1 - _warp(problem._replace(features=ones), backend, reduces=False)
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
        M: [B, V, 3, 3], or [B, P, V, 3, 3] to warp onto several planes. B may be 1, for one rig.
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
    if weights is not None and not (weights.is_floating_point() or weights.is_complex()):
        weights = weights.float()  # a mask
    if M.ndim > 3 and M.shape[0] == 1:
        M = M.expand(src.shape[0], *M.shape[1:])
    height, width = as_size("dsize", dsize)
    problem = Problem(
        src,
        M,
        basis=None,
        height=height,
        width=width,
        weights=weights,
        view_mask=view_mask,
        reduce=reduce,
        source="homographies",
        mode=mode,
        padding=padding_mode,
        align_corners=bool(align_corners),
    )
    return _warp(problem.check(), backend, reduces=True)


def _one_view(
    maps: Tensor,
    coordinates: Tensor,
    size: tuple[int, int],
    source: str,
    mode: str,
    padding: str,
    align: bool,
) -> Problem:
    """Each map as a sample with a single view, whose sum is the contiguous [N, C, h, w]."""
    return Problem(
        maps.unsqueeze(1),
        coordinates.unsqueeze(1),
        None,
        *size,
        source=source,
        mode=mode,
        padding=padding,
        align_corners=align,
        contiguous=True,
    )


def _warp(problem: Problem, backend: str, reduces: bool) -> Tensor:
    M, cells = problem.coordinates, problem.planes * problem.height * problem.width
    tabled = dispatch.needs_grad(M)
    backend = _choose(backend, problem.features, cells, problem.mode, tabled, M, problem.weights)
    if backend == "reference" or problem.mode not in MODES:
        return plain.warp(problem, reduces)
    # A copy, since kornia lets callers change M before the backward pass.
    return dispatch.fuse(problem._replace(coordinates=M.to(torch.float64, copy=True)), backend)


def _choose(
    backend: str, maps: Tensor, cells: int, mode: str, tabled: bool, *others: Tensor | None
) -> str:
    """`auto` leaves to torch what it does sooner, and derivatives and formats that only it has."""
    if backend == "auto" and (
        torch.jit.is_tracing()  # type: ignore[attr-defined]
        or (torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export())
        or not payoff.kernels_pay(maps, cells, mode == "nearest", tabled)
        or torch._C._are_functorch_transforms_active()
        or has_tangent(maps, *others)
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
