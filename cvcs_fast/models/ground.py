"""What calibration alone decides about the ground: who sees each cell, and with what weight."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from ..geometry import Cameras, GroundGrid
from ..ops import fuse_views


class Ground(NamedTuple):
    """It is made by `CVCS.lay_out`, and holds for any pictures of the same cameras."""

    cameras: Cameras  # [B, V]
    kept: Tensor  # bool [B, V]
    planes: GroundGrid  # [B, P·heights]
    weights: Tensor  # [B, P·heights, V, h, w], 0 where a view does not count
    seen: Tensor  # bool [B, (P,) h, w]: by some view, at some height

    def select(self, views: Tensor) -> Ground:
        """By their indices [B, K]."""
        index = torch.arange(len(views), device=views.device)[:, None], views
        weights = self.weights.take_along_dim(views[:, None, :, None, None], 2)
        return self._replace(cameras=self.cameras[index], kept=self.kept[index], weights=weights)

    def pool(self, features: Tensor, backend: str) -> Tensor:
        """[B, V, C, H, W] to [B, P·heights, C, h, w]."""
        rig = self.cameras, self.planes
        return fuse_views(
            features, *rig, weights=self.weights, view_mask=self.kept, backend=backend
        )

    def stack_heights(self, pooled: Tensor) -> Tensor:
        """The heights of one patch become its channels, still channels-last: [B, (P,) C, h, w]."""
        patches = self.seen.shape[1:-2].numel()
        pooled = pooled.unflatten(1, (patches, -1)).movedim((2, 3), (-2, -1)).flatten(-2)
        return pooled.reshape(*self.seen.shape, -1).movedim(-1, -3)
