"""Regular grids on planes of the world."""

from __future__ import annotations

import torch
from torch import Tensor

from .arrays import (
    ArrayLike,
    Destination,
    Size,
    as_float64,
    as_size,
    common_device,
    common_shape,
    move,
    require,
    require_finite,
)


def cell_centers(basis: Tensor, height: int, width: int) -> Tensor:
    """World points [..., height, width, 3] of the grids in `basis` [..., 3, 3]."""
    origin, row_step, column_step = basis[..., None, None, :, :].unbind(-2)
    rows = torch.arange(height, device=basis.device)[:, None, None]
    columns = torch.arange(width, device=basis.device)[:, None]
    return origin + rows * row_step + columns * column_step


class GroundGrid:
    """One grid, several planes `[P]`, or planes per sample `[B, P]`. Immutable, always float64.

    Args:
        origin: world (x, y, z) [..., 3] of the centre of cell [0, 0], in metres.
        cell: the side of a cell, so that cell [i, j] is at `origin + (j·cell, i·cell, 0)`; or
            [..., 2, 3], the world steps of one row and of one column.
        shape: (rows, columns).
    """

    basis: Tensor  # [..., 3, 3]: origin, row step, column step
    shape: tuple[int, int]

    def __init__(self, origin: ArrayLike, cell: ArrayLike, shape: Size) -> None:
        origin, steps = as_float64("origin", origin, 3), as_float64("cell", cell)
        require_finite(origin=origin, cell=steps)
        if steps.ndim == 0:
            require(steps > 0, "cell must be positive", steps)
            steps = steps * steps.new_tensor([[0, 1, 0], [1, 0, 0]])
        steps = as_float64("cell, unless it is one number,", steps, 2, 3)
        area = torch.linalg.cross(*steps.unbind(-2)).norm(dim=-1)
        spans_plane = area > 1e-9 * steps.norm(dim=-1).prod(-1)
        require(spans_plane, "cell must hold two steps that are neither zero nor parallel", steps)

        planes = common_shape(origin=origin.shape[:-1], cell=steps.shape[:-2])
        device = common_device(origin, steps)
        rows = origin[..., None, :].expand(*planes, 1, 3), steps.expand(*planes, 2, 3)
        self.basis = torch.cat([part.to(device) for part in rows], -2)
        self.shape = as_size("shape", shape)

    @property
    def origin(self) -> Tensor:
        return self.basis[..., 0, :].clone()

    @property
    def steps(self) -> Tensor:
        """[..., 2, 3]: the world steps of one row and of one column."""
        return self.basis[..., 1:, :].clone()

    @property
    def device(self) -> torch.device:
        return self.basis.device

    def to(self, device: Destination, non_blocking: bool = False) -> GroundGrid:
        return grid_of(move(self.basis, device, non_blocking), self.shape)

    def at_height(self, z: float) -> GroundGrid:
        """The same cells, moved up or down so that every origin is at `z`."""
        basis = self.basis.clone()
        basis[..., 0, 2].fill_(z)
        return grid_of(basis, self.shape)

    def points(self) -> Tensor:
        """The world coordinates of every cell's centre: [..., h, w, 3]."""
        return cell_centers(self.basis, *self.shape)

    def to_cell(self, xy: ArrayLike) -> Tensor:
        """World (x, y) [N, 2] to fractional (row, column) [..., N, 2]; round to get the cell.

        N may be several axes. The grid must not be vertical.
        """
        xy = as_float64("xy", xy, 2)
        device = common_device(xy, self.basis)
        basis = self.basis.to(device)[..., :2]
        offsets = xy.to(device).reshape(-1, 2) - basis[..., :1, :]
        to_steps, singular = torch.linalg.inv_ex(basis[..., 1:, :])
        require(singular == 0, "to_cell needs a grid whose steps are not vertical", self.steps)
        return (offsets @ to_steps).reshape(*basis.shape[:-2], *xy.shape)

    def __repr__(self) -> str:
        planes = list(self.basis.shape[:-2])
        return f"GroundGrid(planes={planes}, shape={self.shape}, device='{self.device}')"


def grid_of(basis: Tensor, shape: tuple[int, int]) -> GroundGrid:
    """A grid of planes that are known to be sound: no check, and so no synchronisation."""
    grid = object.__new__(GroundGrid)
    grid.basis, grid.shape = basis, shape
    return grid
