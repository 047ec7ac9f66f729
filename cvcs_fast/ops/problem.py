"""One call's operands, and every check on them. Kernels trust what has passed `Problem.check`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..geometry.arrays import MAX_SIDE
from ..geometry.table import COLUMNS

# In the order of the enums in csrc/problem.h.
DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
REDUCTIONS = ("max", "sum", "mean", "none")
MAX_VIEWS = 255  # the winning view of each output value is kept in a byte


def check_reduce(reduce: str, allowed: Sequence[str] = REDUCTIONS[:-1]) -> None:
    if reduce not in allowed:
        raise ValueError(f"reduce must be one of {allowed}, got {reduce!r}")


def check_maps(name: str, maps: Tensor, axes: str) -> None:
    """Checks a stack of float maps with the named axes, of which the last two are its size."""
    if maps.dtype not in DTYPES:
        raise TypeError(f"{name} must be float32, float16, bfloat16 or float64, got {maps.dtype}")
    shape = maps.shape
    if len(shape) != len(axes):
        raise ValueError(f"{name} must have shape [{', '.join(axes)}], got {list(shape)}")
    if not (0 < shape[-2] <= MAX_SIDE and 0 < shape[-1] <= MAX_SIDE):
        raise ValueError(f"{name} must have H and W from 1 to {MAX_SIDE}, got {list(shape)}")
    if not 0 < shape[1] <= MAX_VIEWS:
        raise ValueError(f"{name} must have 1 to {MAX_VIEWS} views, got {shape[1]}")


def check_operand(
    name: str,
    tensor: Tensor,
    axes: str,
    shape: Sequence[int],
    dtypes: Sequence[torch.dtype],
    device: torch.device,
) -> None:
    if tensor.dtype not in dtypes:
        raise TypeError(f"{name} must be {' or '.join(map(str, dtypes))}, got {tensor.dtype}")
    if tensor.shape != shape:
        raise ValueError(f"{name} must have shape {axes} = {list(shape)}, got {list(tensor.shape)}")
    if tensor.device != device:
        raise ValueError(f"{name} must be on {device} like the other inputs, got {tensor.device}")


class Problem(NamedTuple):
    features: Tensor  # [B, V, C, H, W]
    cameras: Tensor  # float64 [(B,) V, COLUMNS]
    basis: Tensor  # float64 [(B,) (P,) 3, 3]
    height: int  # of the grid
    width: int
    scores: Tensor | None  # [B, V, H', W']
    weights: Tensor | None  # [B, (P,) V, h, w]
    view_mask: Tensor | None  # bool [B, V]
    noise_views: int
    reduce: str

    @staticmethod
    def of_selection(
        scores: Tensor,
        cameras: Tensor,
        basis: Tensor,
        height: int,
        width: int,
        view_mask: Tensor | None,
    ) -> Problem:
        """Selection alone: the scores double as one channel of features."""
        check_maps("scores", scores, "BVHW")
        features = scores.unsqueeze(2)
        return Problem(features, cameras, basis, height, width, scores, None, view_mask, 0, "sum")

    @property
    def real(self) -> torch.dtype:
        """The type that positions, weights and sums are computed in."""
        return torch.float64 if self.features.dtype == torch.float64 else torch.float32

    @property
    def planes(self) -> int:
        return self.basis.shape[-3] if self.basis.ndim > 2 else 1

    @property
    def pair_shape(self) -> tuple[int, ...]:
        """[B, (P,) V, h, w]: one entry for each view of each cell."""
        batch, views = self.features.shape[:2]
        return (batch, *self.basis.shape[-3:-2], views, self.height, self.width)

    @property
    def out_shape(self) -> tuple[int, ...]:
        """[B, (P,) C, h, w], with V before C if the views are kept apart."""
        layers = self.pair_shape[: -2 if self.reduce == "none" else -3]
        return (*layers, self.features.shape[2], self.height, self.width)

    @property
    def cameras_per_sample(self) -> bool:
        return self.cameras.ndim == 3 and self.cameras.shape[0] != 1

    @property
    def basis_per_sample(self) -> bool:
        return self.basis.ndim == 4 and self.basis.shape[0] != 1

    def check(self) -> Problem:
        features, cameras, basis, height, width, scores, weights, view_mask, noise, reduce = self
        check_maps("features", features, "BVCHW")
        check_reduce(reduce, REDUCTIONS)
        batch, views = features.shape[:2]
        device, float64 = features.device, (torch.float64,)

        rigs = (batch if self.cameras_per_sample else 1,) if cameras.ndim > 2 else ()
        if cameras.shape[:-1] != (*rigs, views):
            raise ValueError(
                f"cameras must have shape [V] = [{views}] or [B, V] = [{batch}, {views}], "
                f"got {list(cameras.shape[:-1])}"
            )
        if self.basis_per_sample and basis.shape[0] != batch:
            raise ValueError(
                f"grid must have planes [P] or [B = {batch}, P], got {list(basis.shape[:-2])}"
            )
        check_operand("cameras", cameras, "of a table", (*rigs, views, COLUMNS), float64, device)
        check_operand("grid", basis, "of a basis", (*basis.shape[-4:-2], 3, 3), float64, device)
        if not (0 <= height <= MAX_SIDE and 0 <= width <= MAX_SIDE):
            raise ValueError(f"grid must have sides from 0 to {MAX_SIDE}, got {(height, width)}")

        if scores is not None:
            if weights is not None:
                raise ValueError("pass scores or weights, not both")
            check_maps("scores", scores, "BVHW")
            shape = (batch, views, *scores.shape[2:])
            check_operand("scores", scores, "[B, V, H', W']", shape, DTYPES, device)
        if weights is not None:
            check_operand("weights", weights, "[B, (P,) V, h, w]", self.pair_shape, DTYPES, device)
        if view_mask is not None:
            check_operand("view_mask", view_mask, "[B, V]", (batch, views), (torch.bool,), device)
        if not 0 <= noise < views:
            raise ValueError(f"noise_views must be from 0 to V - 1 = {views - 1}, got {noise}")
        if reduce == "none" and (noise or scores is not None or weights is not None):
            raise ValueError("views that are kept apart take no scores, weights or noise views")
        return self


def empty_maps(like: Tensor, shape: Sequence[int], channels_last: bool) -> Tensor:
    """A dense tensor [..., C, height, width] in either layout, on `like`'s device, of its dtype."""
    if not channels_last:
        return like.new_empty(shape)
    *stack, channels, height, width = shape
    strides = [1, width * channels, channels]
    step = height * width * channels
    for size in reversed(stack):
        strides.insert(0, step)
        step = step * size
    return like.new_empty_strided(shape, strides)


def is_channels_last(maps: Tensor) -> bool:
    return maps.stride(-3) == 1


def is_planar(maps: Tensor) -> bool:
    """Whether a pixel's channels lie apart. A single channel suits either layout."""
    return maps.shape[-3] > 1 and not is_channels_last(maps)
