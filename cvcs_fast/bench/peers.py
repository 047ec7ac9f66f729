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
from .workloads import Inputs

Fusion: TypeAlias = Callable[[Tensor, Tensor], Tensor]  # (features, scores) -> [1, P, C, h, w]


class Contender(NamedTuple):
    fuse: Fusion
    inputs: Inputs  # in the layout that suits it


class Sampling(NamedTuple):
    position: Tensor  # float32 [V, P·h, w, 2], from -1 to 1
    seen: Tensor  # [V, P·h, w]
    planes: int


def plan_sampling(cameras: Cameras, grid: GroundGrid) -> Sampling:
    points = grid.points().reshape(-1, *grid.shape, 3)
    pixels, seen = cameras.project(points.flatten(0, 1))
    position = (pixels + 0.5) / cameras.image_size.flip(-1)[:, None, None] * 2 - 1
    return Sampling(torch.where(seen[..., None], position, 0).float(), seen, len(points))


def _sample(maps: Tensor, sampling: Sampling) -> Tensor:
    return F.grid_sample(maps.float(), sampling.position, "bilinear", "border", False)


def _weights(scores: Tensor, sampling: Sampling) -> Tensor:
    m = _sample(scores[0, :, None], sampling)[:, 0]
    least = torch.where(sampling.seen, m, 1e4).amin(0)
    return torch.where(sampling.seen, -((m - least) ** 2), -1e30).softmax(0)


def _pool(samples: Tensor, weights: Tensor, seen: Tensor) -> Tensor:
    return torch.where(seen.any(0), torch.where(seen, samples * weights, -math.inf).amax(0), 0)


def by_grid_sample(features: Tensor, scores: Tensor, sampling: Sampling) -> Tensor:
    weights = _weights(scores, sampling)
    fused = _pool(_sample(features[0], sampling), weights[:, None], sampling.seen[:, None])
    return fused.to(features.dtype).unflatten(1, (sampling.planes, -1)).transpose(0, 1)[None]


def taps(sampling: Sampling, height: int, width: int) -> list[tuple[Tensor, Tensor]]:
    """For each of the four taps: its pixel in [V, H, W] and its share, both [V, P·h, w]."""
    x = (((sampling.position[..., 0] + 1) * width - 1) / 2).clamp(0, width - 1)
    y = (((sampling.position[..., 1] + 1) * height - 1) / 2).clamp(0, height - 1)
    first = torch.arange(len(x), device=x.device)[:, None, None] * height
    return [
        ((first + row.long()) * width + column.long(), row_share * column_share)
        for row, row_share in ((y.floor(), 1 - y.frac()), (y.ceil(), y.frac()))
        for column, column_share in ((x.floor(), 1 - x.frac()), (x.ceil(), x.frac()))
    ]


def by_index_gather(features: Tensor, scores: Tensor, sampling: Sampling) -> Tensor:
    pixels = features[0].movedim(1, -1).flatten(0, 2).float()
    terms = [pixels[at] * share[..., None] for at, share in taps(sampling, *features.shape[-2:])]
    samples = terms[0] + terms[1] + terms[2] + terms[3]
    fused = _pool(samples, _weights(scores, sampling)[..., None], sampling.seen[..., None])
    return fused.to(features.dtype).unflatten(0, (sampling.planes, -1)).movedim(-1, 1)[None]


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
