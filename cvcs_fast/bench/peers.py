"""The same fusion in plain PyTorch, written for speed.

Peers get the projection for free: where each cell lies in each view is worked out beforehand.
They sample in float32, since a half-precision grid cannot address pixels.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry import Cameras, GroundGrid
from ..ops.problem import real_for
from .workloads import Inputs

Fusion: TypeAlias = Callable[[Tensor, Tensor], Tensor]  # (features, scores) -> [B, P, C, h, w]


class Contender(NamedTuple):
    fuse: Fusion
    inputs: Inputs  # in the layout that suits it


class Sampling(NamedTuple):
    position: Tensor  # float32 [B, V, P·h, w, 2], from -1 to 1
    seen: Tensor  # [B, V, P·h, w]
    planes: int


def plan_sampling(cameras: Cameras, grid: GroundGrid, batch: int = 1) -> Sampling:
    points = grid.points().reshape(-1, *grid.shape, 3)
    pixels, seen = cameras.project(points.flatten(0, 1))
    position = (pixels + 0.5) / cameras.image_size.flip(-1)[..., None, None, :] * 2 - 1
    position = torch.where(seen[..., None], position, 0).float()
    shape = batch, *seen.shape[-3:]
    return Sampling(position.expand(*shape, 2).contiguous(), seen.expand(shape), len(points))


def sample(maps: Tensor, sampling: Sampling) -> Tensor:
    """[B, V, C, H, W] to [B, V, C, P·h, w]."""
    real = real_for(maps.dtype)
    inputs = maps.flatten(0, 1).to(real), sampling.position.flatten(0, 1).to(real)
    return F.grid_sample(*inputs, "bilinear", "border", False).unflatten(0, maps.shape[:2])


def weigh(scores: Tensor, sampling: Sampling) -> Tensor:
    """[B, V, H, W] to [B, V, P·h, w]."""
    m = sample(scores[:, :, None], sampling)[:, :, 0]
    least = torch.where(sampling.seen, m, 1e4).amin(1, keepdim=True)
    return torch.where(sampling.seen, -((m - least) ** 2), -1e30).softmax(1)


def pool(samples: Tensor, seen: Tensor) -> Tensor:
    return torch.where(seen.any(1), torch.where(seen, samples, -math.inf).amax(1), 0)


def by_grid_sample(features: Tensor, scores: Tensor, sampling: Sampling) -> Tensor:
    weights = weigh(scores, sampling)[:, :, None]
    fused = pool(sample(features, sampling) * weights, sampling.seen[:, :, None])
    return fused.to(features.dtype).unflatten(2, (sampling.planes, -1)).transpose(1, 2)


def taps(sampling: Sampling, height: int, width: int) -> list[tuple[Tensor, Tensor]]:
    """For each of the four taps: its pixel in [B, V, H, W] and its share, both [B, V, P·h, w]."""
    x = (((sampling.position[..., 0] + 1) * width - 1) / 2).clamp(0, width - 1)
    y = (((sampling.position[..., 1] + 1) * height - 1) / 2).clamp(0, height - 1)
    first = torch.arange(x.shape[:2].numel(), device=x.device).view(*x.shape[:2], 1, 1) * height
    return [
        ((first + row.long()) * width + column.long(), row_share * column_share)
        for row, row_share in ((y.floor(), 1 - y.frac()), (y.ceil(), y.frac()))
        for column, column_share in ((x.floor(), 1 - x.frac()), (x.ceil(), x.frac()))
    ]


def by_index_gather(features: Tensor, scores: Tensor, sampling: Sampling) -> Tensor:
    pixels = features.movedim(2, -1).flatten(0, 3).float()
    terms = [pixels[at] * share[..., None] for at, share in taps(sampling, *features.shape[-2:])]
    samples = terms[0] + terms[1] + terms[2] + terms[3]
    fused = pool(samples * weigh(scores, sampling)[..., None], sampling.seen[..., None])
    return fused.to(features.dtype).unflatten(1, (sampling.planes, -1)).movedim(-1, 2)


def peers(planar: Inputs, channels_last: Inputs, compiled: bool) -> dict[str, Contender]:
    """Every peer, by name. The two inputs hold the same values."""
    sampling = plan_sampling(planar.cameras, planar.grid)
    layouts = {"NCHW": planar, "channels-last": channels_last}
    eager = partial(by_grid_sample, sampling=sampling)
    found = {f"grid_sample, {name}": Contender(eager, inputs) for name, inputs in layouts.items()}
    if compiled:
        torch.compiler.reset()  # past a few recompilations, torch falls back to eager mode
        for name, (fuse, inputs) in list(found.items()):
            found[f"compiled {name}"] = Contender(torch.compile(fuse, dynamic=False), inputs)
        gather = torch.compile(partial(by_index_gather, sampling=sampling), dynamic=False)
        found["compiled index gather"] = Contender(gather, channels_last)
    return found
