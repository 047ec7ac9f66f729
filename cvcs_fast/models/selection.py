"""Camera selection, and the scale selection of MVMS that the paper sets it against."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..geometry import Cameras, GroundGrid, distance_maps
from ..geometry.distance import FARTHEST, NEAREST
from ..geometry.grid import cell_centers, grid_of
from ..ops import project_views
from ..ops.backends.reference import closeness_of
from .config import ModelConfig
from .convolutions import he_convolutions

_TIE = 1e-4  # of log distance: on a regular rig, rounding must not choose between equals
_SCALES = 1, 2, 4  # what MVMS divides a picture's sides by
_REFERENCE_DISTANCE = 30  # metres at which MVMS starts by preferring the full picture


def _affine(weight: float, bias: float = 0) -> nn.Conv2d:
    """A 1×1 convolution of one channel."""
    layer = nn.Conv2d(1, 1, 1)
    assert layer.bias is not None
    nn.init.constant_(layer.weight, weight)
    nn.init.constant_(layer.bias, bias)
    return layer


def _apply(affine: nn.Conv2d, values: Tensor) -> Tensor:
    """To a tensor of any shape, in its own precision even under autocast."""
    assert affine.bias is not None
    return values * affine.weight.reshape(()) + affine.bias.reshape(())


class ViewWeights(nn.Module):
    """The weight of each view at each cell, from the log of their distance.

    The paper samples that from a map over the picture. Here it is taken at the cell itself, which
    is the same for a raised camera, and is still right for one that is level with the plane.
    "conv3" adds to it what three convolutions make of the map.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.selection, self.normalise, self.nearest = (
            config.selection,
            config.normalise,
            config.nearest,
        )
        if self.selection == "conv1":
            self.affine = _affine(1)
        if self.selection == "conv3":
            self.layers = he_convolutions([1, 128, 64, 1])
            nn.init.zeros_(self.layers.get_parameter("2.weight"))

    def forward(
        self,
        cameras: Cameras,
        grid: GroundGrid,
        seen: Tensor,
        heights: int,
        size: tuple[int, int],
        backend: str,
    ) -> Tensor:
        """float32 [B, P, V, h, w], like `seen`. The planes take turns at being at each height."""
        limited = 0 < self.nearest < seen.shape[2]
        if self.selection == "none" and not limited:
            return seen.float()
        # Subtracted in float64, where map coordinates in the millions cancel.
        origin, row, column = grid.basis[:, :, None].unbind(-2)
        start = (origin - cameras.centers[:, None]).float()[..., None, None, :]
        steps = F.pad(torch.stack([row, column], -2).float(), (0, 0, 1, 0))
        offsets = start + cell_centers(steps, *grid.shape)
        scores = offsets.norm(dim=-1).clamp(NEAREST, FARTHEST).log()
        if limited:  # a maximum over more views than training had would grow, and the count with it
            ranked = scores.where(seen, math.inf).topk(self.nearest, 2, largest=False).values
            seen = seen & (scores <= ranked[:, :, -1:] + _TIE)
        if self.selection == "none":
            return seen.float()
        if self.selection == "conv1":
            scores = _apply(self.affine, scores)
        if self.selection == "conv3":
            layers = (grid_of(grid.basis[:, n::heights], grid.shape) for n in range(heights))
            changes = [self._change(cameras, planes, size, backend) for planes in layers]
            scores = scores + torch.stack(changes, 2).flatten(1, 2)
        closeness = closeness_of(scores, seen, seen)
        if self.normalise == "max":
            return closeness
        return closeness / closeness.sum(2, keepdim=True).clamp_min(1)  # the nearest has 1

    def _change(
        self, cameras: Cameras, grid: GroundGrid, size: tuple[int, int], backend: str
    ) -> Tensor:
        maps = distance_maps(cameras, size, grid.basis[:, 0, 0, 2]).flatten(0, 1)[:, None]
        maps = maps.to(next(self.parameters()).dtype)
        for layer in self.layers[:-1]:
            maps = layer(maps).relu_()
        change = self.layers[-1](maps).float().unflatten(0, cameras.shape)
        return project_views(change, cameras, grid, backend=backend)[:, :, :, 0]


class ScalePyramid(nn.Module):
    """MVMS (Zhang and Chan, CVPR 2019): near parts of a picture take a shrunk copy's features."""

    def __init__(self) -> None:
        super().__init__()
        self.affine = _affine(-1)

    @staticmethod
    def sizes(size: tuple[int, int]) -> list[tuple[int, int]]:
        return [(size[0] // scale, size[1] // scale) for scale in _SCALES]

    def shares(self, cameras: Cameras, size: tuple[int, int], z: Tensor) -> Tensor:
        """Of each scale [N, 3, *size], for `cameras` [N] that look at planes at heights `z` [N]."""
        octaves = (distance_maps(cameras, size, z) - math.log(_REFERENCE_DISTANCE)) / math.log(2)
        level = _apply(self.affine, octaves)[:, None]
        levels = torch.arange(len(_SCALES), device=level.device)[:, None, None]
        return (-((level - levels) ** 2)).softmax(1)

    def forward(
        self, extract: Callable[[Tensor], Tensor], images: Tensor, shares: Tensor
    ) -> Tensor:
        """The blended features of `images` [N, 3, H, W]."""
        full = extract(images)
        size, sizes = full.shape[2:], self.sizes((images.shape[2], images.shape[3]))
        first, *others = shares.to(full.dtype).split(1, 1)
        blend = full * first
        for smaller, share in zip(sizes[1:], others, strict=True):
            small = F.adaptive_avg_pool2d(images, smaller)
            blend = (
                blend + F.interpolate(extract(small), size, mode="bilinear").to(full.dtype) * share
            )
        return blend
