"""The rectangle of ground that people are counted on, and its grid."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..geometry import GroundGrid
from ..geometry.arrays import MAX_SIDE

HEAD_HEIGHT = 1.75  # metres: the plane that views are projected on
CELL = 0.5  # metres
MAX_CELLS = 25_000_000  # 2.5 km square, in cells of 0.5 m


class Area(NamedTuple):
    """In metres, on the ground z = 0."""

    x_min: float
    y_min: float
    x_max: float
    y_max: float

    @property
    def center(self) -> tuple[float, float]:
        return (self.x_min + self.x_max) / 2, (self.y_min + self.y_max) / 2

    @property
    def extent(self) -> tuple[float, float]:
        """Its lengths along x and y."""
        return self.x_max - self.x_min, self.y_max - self.y_min

    def contains(self, points: Tensor) -> Tensor:
        """Which of `points` [..., 2 or 3] stand on it, edges included."""
        x, y = points[..., 0], points[..., 1]
        return (x >= self.x_min) & (x <= self.x_max) & (y >= self.y_min) & (y <= self.y_max)

    def grid(self, cell: float = CELL, z: float = HEAD_HEIGHT, angle: float = 0) -> GroundGrid:
        """The fewest cells that cover it, centred on it.

        Rows advance along y and columns along x, both turned anticlockwise by `angle` radians.
        """
        if not (cell > 0 and all(0 < length < math.inf for length in self.extent)):
            raise ValueError(f"a grid needs a positive cell and area, got {cell} m and {self}")
        cos, sin = math.cos(angle), math.sin(angle)
        axes = np.array([[-sin, cos, 0], [cos, sin, 0]])
        # Less a little, so that rounding adds no row to an area that is a whole number of cells.
        spans = np.abs(axes[:, :2]) @ self.extent / cell - 1e-6
        rows, columns = (max(math.ceil(span), 1) for span in spans)
        if rows * columns > MAX_CELLS or max(rows, columns) > MAX_SIDE:
            raise ValueError(
                f"{self.extent[0]:,.0f} m by {self.extent[1]:,.0f} m needs {columns:,} by {rows:,} "
                f"cells of {cell:g} m, but the limit is {MAX_CELLS:,} cells, {MAX_SIDE:,} a side"
            )
        origin = np.array([*self.center, z]) - np.array([rows - 1, columns - 1]) / 2 @ axes * cell
        return GroundGrid(origin, axes * cell, (rows, columns))

    def lattice(self, z: float, side: int = 65) -> Tensor:
        """Points [side, side, 3] spread evenly over it, edges included, at height `z`."""
        x = torch.linspace(self.x_min, self.x_max, side, dtype=torch.float64)
        y = torch.linspace(self.y_min, self.y_max, side, dtype=torch.float64)
        x, y = torch.meshgrid(x, y, indexing="xy")
        return torch.stack([x, y, torch.full_like(x, z)], -1)
