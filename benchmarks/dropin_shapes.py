"""The shapes that other codebases bring to the drop-ins, and the code that they run on them."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

import cvcs_fast as cf
from cvcs_fast.bench.workloads import ring_cameras


@dataclass(frozen=True)
class Shape:
    views: int
    channels: int
    size: tuple[int, int]
    dsize: tuple[int, int]
    reduce: str | None = None
    planes: int = 1
    batch: int = 1
    weighted: bool = False

    def homographies(self):
        """[B, P, V, 3, 3] onto planes 0.5 m apart, 36 m long, inside a ring of cameras."""
        cameras = ring_cameras(self.views, 18, (720, 1280), torch.Generator().manual_seed(0))
        cameras = cameras.resize(self.size)
        (height, width), cell = self.dsize, 36 / max(self.dsize)
        planes = []
        for plane in range(self.planes):
            x, y, z = -cell * width / 2, -cell * height / 2, plane / 2
            to_world = torch.tensor([[cell, 0, x], [0, cell, y], [0, 0, z], [0, 0, 1]]).double()
            pose = torch.cat([cameras.R, cameras.t[..., None]], -1)
            planes.append((cameras.K @ pose @ to_world).inverse())
        return torch.stack(planes).float().repeat(self.batch, 1, 1, 1, 1)


SHAPES = {
    "mvdet": Shape(7, 512, (270, 480), (120, 360)),
    "mvdetr": Shape(7, 128, (90, 160), (120, 360)),
    "tracktacular": Shape(7, 128, (180, 320), (120, 360), planes=4),
    "gmvd": Shape(7, 512, (270, 480), (120, 360), "mean"),
    "mvselect": Shape(7, 128, (90, 160), (120, 360), "max"),
    "simple-bev": Shape(6, 128, (56, 100), (200, 200), "mean", planes=8, batch=8),
    "weighted": Shape(5, 512, (135, 240), (200, 200), "sum", planes=3, weighted=True),
}


def sampling_grid(M, size, dsize):
    """[..., h, w, 2] for `align_corners=True`, from homographies [..., 3, 3]."""
    rows, columns = torch.meshgrid(*(torch.arange(side) for side in dsize), indexing="ij")
    cells = torch.stack([columns, rows, torch.ones_like(rows)], -1).to(M.device).double()
    points = cells @ M.double().inverse().mT[..., None, :, :]
    last = points.new_tensor([size[1] - 1, size[0] - 1]).clamp_min(1)
    return (points[..., :2] / points[..., 2:] / last * 2 - 1).float()


class Contest:
    """Ways to the same results from `src` [B·V, C, H, W]: a tensor for each plane, or one for all.

    Those that take a grid get it for free.
    """

    def __init__(self, shape, device):
        self.shape = shape
        stack = shape.batch, shape.planes, shape.views
        self.M = shape.homographies().to(device)
        self.grid = sampling_grid(self.M, shape.size, shape.dsize).transpose(1, 2).flatten(0, 1)
        generator = torch.Generator(device).manual_seed(0)

        def normal(*sides):
            return torch.randn(sides, generator=generator, device=device)

        self.src = normal(shape.batch * shape.views, shape.channels, *shape.size).requires_grad_()
        self.weights = normal(*stack, *shape.dsize).requires_grad_() if shape.weighted else None
        self.leaves = [self.src] + [self.weights] * shape.weighted

    def by_warp(self, warp):
        matrices = [M.flatten(0, 1) for M in self.M.unbind(1)]
        return lambda: [
            self._reduce(warp(self.src, M, self.shape.dsize), plane)
            for plane, M in enumerate(matrices)
        ]

    def by_grid(self, sample=F.grid_sample):
        # Unreduced planes are sampled in one call; a whole reduced stack may not fit in memory.
        grids = self.grid.unbind(1) if self.shape.reduce else [self.grid.flatten(1, 2)]
        grids = [grid.contiguous() for grid in grids]
        return lambda: [
            self._reduce(sample(self.src, grid, align_corners=True), plane)
            for plane, grid in enumerate(grids)
        ]

    def by_warp_reduce(self):
        views = self.src.unflatten(0, (self.shape.batch, self.shape.views))
        settings = {"reduce": self.shape.reduce, "weights": self.weights}
        return [cf.warp_reduce(views, self.M, self.shape.dsize, **settings)]

    def _reduce(self, warped, plane):
        if self.shape.reduce is None:
            return warped
        stack = warped.unflatten(0, (self.shape.batch, self.shape.views))
        if self.shape.weighted:
            stack = stack * self.weights[:, plane, :, None]
        return (
            stack.max(1).values
            if self.shape.reduce == "max"
            else getattr(stack, self.shape.reduce)(1)
        )
