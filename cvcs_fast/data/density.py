"""Density maps whose sum is the count."""

import math

import torch
from torch import Tensor

from ..geometry import Cameras, GroundGrid
from .scene import People

SIGMA = 2.0  # cells
_REACH = 3  # sigmas


def density_map(
    places: Tensor, shape: tuple[int, int], sigma: float = SIGMA, where: Tensor | None = None
) -> Tensor:
    """float32 [h, w]: a Gaussian of unit mass for each of `places` [N, 2], as (row, column).

    A Gaussian that a border cuts is scaled up, and a place past a border counts as on it. The
    edges of `where` [h, w] are borders too, unless that would leave a Gaussian no cell at all.
    """
    if not 0 < sigma < math.inf:
        raise ValueError(f"sigma must be positive, got {sigma}")
    if not places.isfinite().all():
        raise ValueError("places must be finite")
    last = torch.tensor(shape) - 1
    places = torch.minimum(places.double().clamp_min(-0.5), last + 0.5)
    reach = min(math.ceil(_REACH * sigma), max(shape))
    cells = places.round().long()[..., None] + torch.arange(-reach, reach + 1)  # [N, 2, window]
    inside = torch.minimum(cells.clamp_min(0), last[:, None])
    logs = torch.where(
        cells == inside, -0.5 * ((cells - places[..., None]) / sigma) ** 2, -math.inf
    )

    logs = (logs[:, 0, :, None] + logs[:, 1, None, :]).flatten(1)
    indices = (inside[:, 0, :, None] * shape[1] + inside[:, 1, None, :]).flatten(1)
    if where is not None:
        confined = torch.where(where.flatten()[indices], logs, -math.inf)
        logs = torch.where(confined.isfinite().any(1, keepdim=True), confined, logs)
    total = torch.zeros(shape[0] * shape[1], dtype=torch.float64)
    return total.index_add_(0, indices.flatten(), logs.softmax(1).flatten()).view(shape).float()


def ground_density(
    heads: Tensor, grid: GroundGrid, sigma: float = SIGMA, where: Tensor | None = None
) -> Tensor:
    """[..., h, w] for a grid's planes [...]: those of `heads` [N, 3] that stand in each one."""
    planes = grid.basis.shape[:-2]
    places = grid.to_cell(heads[:, :2]).reshape(planes.numel(), len(heads), 2)
    slack = 1e-6  # cells: keeps a person on the very edge, whichever way it was rounded
    inside = ((places >= -0.5 - slack) & (places <= torch.tensor(grid.shape) - 0.5 + slack)).all(-1)
    masks = [None] * len(places) if where is None else where.reshape(-1, *grid.shape).unbind()
    maps = [
        density_map(own[kept], grid.shape, sigma, mask)
        for own, kept, mask in zip(places, inside, masks, strict=True)
    ]
    return torch.stack(maps).view(*planes, *grid.shape)


def image_density(
    people: People, cameras: Cameras, size: tuple[int, int], sigma: float = SIGMA
) -> Tensor:
    """[V, height, width]: the heads that each view sees, on maps that cover its whole picture."""
    pixels = cameras.resize(size).project(people.heads)[0].nan_to_num()
    maps = zip(pixels.flip(-1), people.seen, strict=True)
    return torch.stack([density_map(places[seen], size, sigma) for places, seen in maps])
