"""Per-pixel distance to the ground: the input of camera selection."""

import math

import torch
from torch import Tensor

from .arrays import ArrayLike, Size, as_float64, as_size, require_finite
from .cameras import Cameras
from .table import IMAGE_SIZE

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

    table = cameras.table
    v, u = (
        (torch.arange(side, dtype=torch.float64, device=table.device) + 0.5) / side * whole - 0.5
        for side, whole in zip((height, width), table[..., IMAGE_SIZE].split(1, -1), strict=True)
    )
    drop = (z - cameras.centers[..., 2:])[..., None]
    drop = drop.masked_fill(drop == 0, -1e-9)  # a camera in the plane counts as just above it
    if cameras.active_lenses:
        pixels = torch.stack(torch.broadcast_tensors(u[..., None, :], v[..., None]), -1)
        rays = cameras.rays(pixels.flatten(-3, -2)).mT.unflatten(-1, (height, width))
        approach, squares = (rays[..., 2, :, :] / drop).float(), rays.float().square().sum(-3)
    else:  # a ray is the sum of one for its column and one for its row
        per_u, per_v, start = torch.linalg.inv_ex(cameras.K @ cameras.R)[0].split(1, -1)
        of_column, of_row = per_u * u[..., None, :], torch.addcmul(start, per_v, v[..., None, :])
        approach = (of_column[..., 2:, :] / drop).float() + (of_row[..., 2:, :].mT / drop).float()
        squares = (of_column.float()[..., None, :] + of_row.float()[..., None]).square().sum(-3)
    # `approach` is the share of the way to the plane that a ray covers: 0 or less if it misses.
    return (squares.sqrt() / approach.clamp_min(1e-6)).clamp(NEAREST, FARTHEST).log()
