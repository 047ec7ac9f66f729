"""What a model is given and trained on: one sample, or a padded batch of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..geometry import Cameras, GroundGrid
from ..geometry.arrays import Destination
from ..geometry.grid import grid_of


class Batch(NamedTuple):
    """B samples. A dataset yields batches of one, which `collate` joins."""

    images: Tensor  # uint8 [B, V, 3, H, W], RGB, channels-last
    cameras: Cameras  # [B, V]
    grid: GroundGrid  # planes [B, P]: the patches, or one for the whole area
    view_mask: Tensor  # bool [B, V]: False for padding
    counted: Tensor  # bool [B, P, h, w]: the cells to count and take a loss on
    unmasked: Tensor  # bool [B, P, L, V, h, w]: False where a mask hides a cell at one of L heights
    density: Tensor | None  # float32 [B, P, h, w], in people per cell; None without labels
    image_density: Tensor | None  # float32 [B, V, H', W'], if it was asked for
    cover: Tensor | None  # float32 [B, 1, h, w]: of merged patches, the weight in a mean over them
    origins: tuple[tuple[str, int, tuple[int, ...]], ...]  # each sample's scene, frame and views

    def to(self, device: Destination, non_blocking: bool = False) -> Batch:
        *movable, origins = self
        moved: list[Any] = [
            None if part is None else part.to(device, non_blocking=non_blocking)  # type: ignore[attr-defined]
            for part in movable
        ]
        return Batch._make([*moved, origins])


def collate(batches: Sequence[Batch]) -> Batch:
    """Joins samples of any scenes, padding their views, patches and grids to the largest.

    Padded views are False in `view_mask`, and padded cells in `counted`.
    """
    if len(sizes := {batch.images.shape[-2:] for batch in batches}) != 1:
        raise ValueError(f"a batch needs pictures of one size, got {sorted(map(tuple, sizes))}")

    def joined(part: Callable[[Batch], Tensor | None]) -> Any:
        tensors = [tensor for tensor in map(part, batches) if tensor is not None]
        if 0 < len(tensors) < len(batches):
            raise ValueError("a batch needs the same targets for all of its samples")
        return _pad_and_join(tensors) if tensors else None

    view_mask, counted = joined(lambda b: b.view_mask), joined(lambda b: b.counted)
    views, planes = view_mask.shape[1], counted.shape[1]
    # Padding repeats the last camera and plane, so that all geometry stays valid.
    rigs = [rig[_up_to(views, len(rig))] for batch in batches for rig in batch.cameras]
    bases = torch.cat([b.grid.basis[:, _up_to(planes, b.counted.shape[1])] for b in batches])
    return Batch(
        joined(lambda b: b.images.movedim(2, -1)).movedim(-1, 2),
        Cameras.stack(rigs),
        grid_of(bases, tuple(counted.shape[2:])),
        view_mask,
        counted,
        joined(lambda b: b.unmasked),
        joined(lambda b: b.density),
        joined(lambda b: b.image_density),
        joined(lambda b: b.cover),
        tuple(origin for batch in batches for origin in batch.origins),
    )


def _up_to(wanted: int, count: int) -> Tensor:
    return torch.arange(wanted).clamp_max(count - 1)


def _pad_and_join(tensors: Sequence[Tensor]) -> Tensor:
    """Along the first axis, with zeros after the end of each other one."""
    sides = [max(sizes) for sizes in zip(*(tensor.shape[1:] for tensor in tensors), strict=True)]
    result = tensors[0].new_zeros(sum(map(len, tensors)), *sides)
    for part, tensor in zip(result.split(list(map(len, tensors))), tensors, strict=True):
        part[tuple(map(slice, tensor.shape))] = tensor
    return result
