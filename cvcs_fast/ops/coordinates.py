"""Where each cell lies in each view, in plain PyTorch: the specification of csrc/geometry.h.

Kernels differentiate only tables of coordinates. Cameras, grids and homographies that need a
gradient are therefore turned into such a table here, and autograd does the rest.
"""

import math
from collections.abc import Collection

import torch
from torch import Tensor

from ..geometry.grid import cell_centers
from ..geometry.projection import project
from ..geometry.table import IMAGE_SIZE
from .problem import UNSEEN, Problem


def camera_fractions(problem: Problem, lenses: Collection[int]) -> tuple[Tensor, Tensor]:
    """(x, y) [B, P, V, h·w, 2] as fractions of the image, and which are seen [B, P, V, h·w]."""
    assert problem.basis is not None
    batch, views = problem.features.shape[:2]
    table = problem.coordinates.expand(batch, views, -1)[:, None]
    basis = problem.basis.expand(batch, problem.planes, 3, 3)
    points = cell_centers(basis, problem.height, problem.width).flatten(2, 3)[:, :, None]
    pixels, seen = project(table, points, lenses)
    return (pixels + 0.5) / table[..., None, IMAGE_SIZE].flip(-1), seen


def warped_pixels(
    M: Tensor, height: int, width: int, dtype: torch.dtype, view_mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The source pixels x and y [..., h, w] that homographies `M` [..., 3, 3] take to the cells."""
    M = M.float() if M.is_mps else M.double()
    if view_mask is not None:  # a view that is left out may be singular, and must give no NaN
        kept = view_mask if M.ndim == 4 else view_mask[:, None]
        M = torch.where(kept[..., None, None], M, torch.eye(3, device=M.device))
    adjugate = torch.linalg.cross(M.roll(-1, -2), M.roll(1, -2)).transpose(-1, -2)
    depth = adjugate.detach()[..., 2:, :]
    singular = (depth * M.detach()[..., None, :, 2]).sum(-1, keepdim=True) == 0
    # Scaled so that an affine map divides by exactly ±1.
    inverse = adjugate / depth.abs().amax(-1, keepdim=True).masked_fill(singular, math.nan)

    per_column, per_row, start = inverse.to(dtype)[..., None, None].unbind(-3)
    rows = torch.arange(height, dtype=dtype, device=M.device)[:, None]
    columns = torch.arange(width, dtype=dtype, device=M.device)
    x, y, depth = (start + per_row * rows + per_column * columns).unbind(-3)
    depth = depth.masked_fill(depth == 0, 1e-12)  # a cell on the horizon goes far away
    return x / depth, y / depth


def as_table(problem: Problem, lenses: Collection[int]) -> Problem:
    """The same problem with tabled coordinates, through which gradients flow."""
    if problem.source == "homographies":
        size = problem.height, problem.width
        pixels = warped_pixels(problem.coordinates, *size, problem.real, problem.view_mask)
        return problem._replace(coordinates=torch.stack(pixels, -1), source="pixels")
    fractions, seen = camera_fractions(problem, lenses)
    table = torch.where(seen[..., None], fractions, UNSEEN).reshape(*problem.pair_shape, 2)
    return problem._replace(coordinates=table.to(problem.real), basis=None, source="fractions")
