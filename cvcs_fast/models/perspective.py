"""What calibration says of each pixel: how large a person is there, and how steeply seen."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry import Cameras

_BODY = 0, 0.9, 1.75  # metres above the ground: feet, waist and head
_SCALES = 2, 20, 400  # pixels per metre: the least, a usual one and the most
_LEAST_SLOPE = 0.02
_STRIDE = 16  # pixels between the rays that are traced; the rest are interpolated
CHANNELS = len(_BODY) + 2


def perspective_maps(cameras: Cameras, picture: tuple[int, int], size: tuple[int, int]) -> Tensor:
    """float32 [N, CHANNELS, *size], roughly within ±2, for pictures of (height, width) `picture`.

    For each part of a body, the log of the pixels per metre if that part is what a pixel shows;
    then the sine of the ray's dip, and its log. The ground is at z = 0.
    """
    rows, columns = (max(side // _STRIDE, 1) + 1 for side in picture)
    v, u = (
        torch.linspace(-0.5, side - 0.5, count, dtype=torch.float64, device=cameras.device)
        for side, count in zip(picture, (rows, columns), strict=True)
    )
    pixels = torch.stack(torch.meshgrid(u, v, indexing="xy"), -1).flatten(0, 1)
    rays = F.normalize(cameras.resize(picture).rays(pixels), dim=-1).unflatten(1, (rows, columns))
    down, across = torch.gradient(
        rays, spacing=(picture[0] / (rows - 1), picture[1] / (columns - 1)), dim=(1, 2)
    )
    focal = torch.linalg.cross(down, across).norm(dim=-1).clamp_min(1e-12).rsqrt()  # px per radian
    coarse = torch.stack([focal, -rays[..., 2]], 1).float()
    focal, dip = F.interpolate(coarse, size, mode="bilinear", align_corners=True).split(1, 1)

    height = cameras.centers[:, 2, None, None, None].float()
    drops = torch.cat([height - z for z in _BODY], 1)
    scales = focal * dip / torch.where(drops.abs() < 0.05, 0.05, drops)  # negative if it misses
    least, usual, most = _SCALES
    slope = dip.abs().clamp_min(_LEAST_SLOPE).log() + 1.5
    maps = torch.cat([(scales.clamp(least, most) / usual).log(), 3 * dip, slope], 1)
    return maps.contiguous(memory_format=torch.channels_last)
