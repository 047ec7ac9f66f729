"""Exactly how much of each cell of an area's grid lies in a polygon."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..data import Area
from ..geometry import GroundGrid


class Zone(NamedTuple):
    window: tuple[slice, slice]  # of the grid
    shares: Tensor  # float32, of each cell in the window

    def total(self, cells: Tensor) -> Tensor:
        return (cells[self.window] * self.shares).sum()


def lay_zone(corners: Tensor, area: Area, grid: GroundGrid) -> Zone:
    """For a polygon [N, 2] that does not cross itself. Zones that tile the area add up to it."""
    start = grid.to_cell(corners)  # (row, column)
    limits = grid.to_cell([area[:2], area[2:]])
    window, borders = [], []
    for axis, side in enumerate(grid.shape):
        first, last = (int(end.round().clamp(0, side - 1)) for end in start[:, axis].aminmax())
        window.append(slice(first, last + 1))
        # The outermost cells overhang the area, and only their part on it counts.
        borders.append((torch.arange(first, last + 2).double() - 0.5).clamp(*limits[:, axis]))
    rows, columns = borders[0][:, None], borders[1]

    # Green's theorem: for each edge, the signed area between it and each column's border.
    before = torch.zeros(len(rows) - 1, len(columns), dtype=torch.float64)
    for (y0, x0), (y1, x1) in zip(start.tolist(), start.roll(-1, 0).tolist(), strict=True):
        if y0 != y1:
            y = rows.clamp(min(y0, y1), max(y0, y1))
            gaps = columns - (x0 + (y - y0) * ((x1 - x0) / (y1 - y0)))
            before += _mean_above_zero(gaps[:-1], gaps[1:]) * y.diff(dim=0) * (1 if y1 > y0 else -1)
    shares = before.diff(dim=1).abs() / (rows.diff(dim=0) * columns.diff())
    return Zone((window[0], window[1]), shares.where(shares > 1e-6, 0).float())


def _mean_above_zero(first: Tensor, second: Tensor) -> Tensor:
    """The mean of max(x, 0) as x runs evenly from `first` to `second`."""
    low, high = first.minimum(second), first.maximum(second)
    crossing = high.clamp_min(0).square() / (2 * (high - low)).clamp_min(1e-300)
    return torch.where(low >= 0, (low + high) / 2, crossing)
