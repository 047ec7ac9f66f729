"""Per-pixel distance to the ground: the input of camera selection."""

import math

import torch
from torch import Tensor

from .arrays import ArrayLike, Size, as_float64, as_size, require_finite
from .cameras import Cameras

NEAREST, FARTHEST = 0.1, 1000.0  # metres


def _plane_heights(z: ArrayLike, cameras: Cameras) -> Tensor | float:
    """`z` as a number, which needs no copy to the device, or else as [..., 1]."""
    if isinstance(z, int | float):
        if not -math.inf < z < math.inf:
            raise ValueError(f"z must be finite, got {z}")
        return z
    z = as_float64("z", z)
    if z.is_cpu and not torch.compiler.is_compiling():  # elsewhere the check would synchronise
        require_finite(z=z)
    if z.ndim > len(cameras.shape) or any(
        given not in (1, wanted) for given, wanted in zip(z.shape, cameras.shape, strict=False)
    ):
        raise ValueError(f"z must fit the first axes of {list(cameras.shape)}, got {list(z.shape)}")
    return z.to(cameras.device).reshape(*z.shape, *[1] * (len(cameras.shape) - z.ndim), 1)


def distance_maps(cameras: Cameras, size: Size, z: ArrayLike) -> Tensor:
    """The log of the metres from each camera to where each pixel's ray meets the plane at `z`.

    Distances are clamped to 0.1 to 1,000 m, and rays that miss the plane get 1,000 m.

    Args:
        size: (height, width) of the maps, which cover the whole image.
        z: the plane's height: one number, or one per entry of the cameras' first axes.

    Returns:
        float32 [..., height, width].
    """
    if not isinstance(cameras, Cameras):
        raise TypeError(f"cameras must be Cameras, got {type(cameras).__name__}")
    height, width = as_size("size", size)
    z = _plane_heights(z, cameras)

    rows, columns = (
        (torch.arange(side, dtype=torch.float64, device=cameras.device) + 0.5) / side
        for side in (height, width)
    )
    image_height, image_width = cameras.image_size.split(1, -1)
    u = columns.repeat(height) * image_width - 0.5
    v = rows.repeat_interleave(width) * image_height - 0.5
    rays = cameras.rays(torch.stack([u, v], -1)).mT  # [..., 3, N]

    rise, drop = rays[..., 2, :], z - cameras.centers[..., 2:]
    hits = (rise * drop >= 0) & (rise != 0)
    metres = drop / torch.where(hits, rise, 1) * rays.square().sum(-2).sqrt()
    metres = torch.where(hits, metres, FARTHEST).clamp(NEAREST, FARTHEST)
    return metres.log().float().reshape(*cameras.shape, height, width)
