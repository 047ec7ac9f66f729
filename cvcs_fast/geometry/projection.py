"""World points to pixels in plain PyTorch: the specification of csrc/geometry.h."""

from collections.abc import Collection

import torch
from torch import Tensor

from .lenses import distort
from .table import FOLD, IMAGE_SIZE, INTRINSICS, ROTATION, TRANSLATION


def project(table: Tensor, points: Tensor, lenses: Collection[int]) -> tuple[Tensor, Tensor]:
    """Pixels [..., N, 2] as (u, v), and which are seen [..., N], of world points [..., N, 3]."""
    R = table[..., ROTATION].unflatten(-1, (3, 3))
    x, y, depth = (R @ points.mT + table[..., TRANSLATION, None]).unbind(-2)
    divisor = torch.where(depth == 0, 1, depth)
    x, y = x / divisor, y / divisor
    seen = (depth > 0) & (x * x + y * y < table[..., FOLD])

    x, y = distort(table, x, y, lenses)
    fx, skew, cx, shear, fy, cy = table[..., INTRINSICS].split(1, -1)
    u, v = fx * x + skew * y + cx, shear * x + fy * y + cy
    height, width = table[..., IMAGE_SIZE].split(1, -1)
    seen = seen & (u >= -0.5) & (u < width - 0.5) & (v >= -0.5) & (v < height - 0.5)
    return torch.stack([u, v], -1), seen
