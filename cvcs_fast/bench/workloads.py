"""The benchmark's scenes: seeded cameras on a ring, looking inwards."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry import Cameras, GroundGrid
from ..ops.problem import empty_maps

HEAD_HEIGHT = 1.75  # metres


def ring_cameras(
    views: int, radius: float, image_size: tuple[int, int], generator: torch.Generator
) -> Cameras:
    """At `radius` ± 20 %, 0.2 to 0.45 of it high, with 55° to 75° lenses aimed near the origin."""

    def uniform(low: float, high: float) -> Tensor:
        return torch.empty(views, dtype=torch.float64).uniform_(low, high, generator=generator)

    bearing = (torch.arange(views) + uniform(-0.3, 0.3)) * (2 * math.pi / views)
    reach = uniform(0.8, 1.2)
    centre = torch.stack([reach * bearing.cos(), reach * bearing.sin(), uniform(0.2, 0.45)], -1)
    target = torch.stack([uniform(-0.15, 0.15), uniform(-0.15, 0.15), uniform(0, 0)], -1)
    forward = F.normalize(target - centre, dim=-1)
    right = F.normalize(torch.linalg.cross(forward, forward.new_tensor([[0, 0, 1]])), dim=-1)
    R = torch.stack([right, torch.linalg.cross(forward, right), forward], -2)

    height, width = image_size
    K = torch.eye(3, dtype=torch.float64).repeat(views, 1, 1)
    K[:, 0, 0] = K[:, 1, 1] = width / 2 / (uniform(55, 75).deg2rad() / 2).tan()
    K[:, 0, 2], K[:, 1, 2] = (width - 1) / 2, (height - 1) / 2
    return Cameras(K, R, -R @ (radius * centre)[..., None], image_size)


@dataclass(frozen=True)
class Inputs:
    features: Tensor  # [1, V, C, H, W]
    scores: Tensor  # [1, V, H, W]
    cameras: Cameras
    grid: GroundGrid
    grad: Tensor  # of the output, [1, P, C, h, w]


@dataclass(frozen=True)
class Workload:
    views: int
    channels: int
    map_size: tuple[int, int]
    planes: int
    grid_shape: tuple[int, int]
    cell: float  # metres
    ring: float  # metres

    def inputs(
        self, device: torch.device, dtype: torch.dtype, channels_last: bool, seed: int = 0
    ) -> Inputs:
        generator = torch.Generator().manual_seed(seed)
        image_size = 4 * self.map_size[0], 4 * self.map_size[1]
        cameras = ring_cameras(self.views, self.ring, image_size, generator)

        extent = self.cell * torch.tensor(self.grid_shape).flip(0)
        shifts = (torch.rand(self.planes, 2, generator=generator) - 0.5) * extent / 4
        corners = shifts - shifts.mean(0) - (extent - self.cell) / 2
        grid = GroundGrid(F.pad(corners, (0, 1), value=HEAD_HEIGHT), self.cell, self.grid_shape)

        def normal(*shape: int) -> Tensor:
            maps = empty_maps(torch.empty(0, device=device, dtype=dtype), shape, channels_last)
            return maps.copy_(torch.randn(shape, generator=generator))

        scores = torch.randn(1, self.views, *self.map_size, generator=generator) / 2
        return Inputs(
            normal(1, self.views, self.channels, *self.map_size).requires_grad_(),
            scores.to(device).requires_grad_(),
            cameras.to(device),
            grid.to(device),
            normal(1, self.planes, self.channels, *self.grid_shape),
        )


WORKLOADS = {
    "small": Workload(3, 256, (72, 96), 1, (152, 177), 0.25, 25),
    "cvcs": Workload(6, 256, (90, 160), 5, (160, 180), 0.5, 35),
    "plaza": Workload(7, 512, (90, 160), 1, (120, 360), 0.1, 18),
    "venue": Workload(32, 256, (90, 160), 1, (400, 400), 0.25, 45),
}
