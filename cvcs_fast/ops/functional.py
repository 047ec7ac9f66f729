"""The public functions on calibrated cameras.

Axes: B batch, V views, C channels, H×W map, P planes, h×w grid.
"""

import operator

import torch
from torch import Tensor

from ..geometry import Cameras, GroundGrid
from ..geometry.arrays import common_device
from . import dispatch
from .backends import choose_backend, reference
from .problem import Problem, check_reduce, check_tensors


def fuse_views(
    features: Tensor,
    cameras: Cameras,
    grid: GroundGrid,
    *,
    scores: Tensor | None = None,
    weights: Tensor | None = None,
    view_mask: Tensor | None = None,
    noise_views: int = 0,
    reduce: str = "max",
    backend: str = "auto",
) -> Tensor:
    """Projects each view onto the grid, weights it and pools over the views, in one pass.

    At each cell, S is the views that see it and are True in `view_mask`. The result is the
    reduction over S of weight × bilinear sample, and 0 where S is empty.

    Args:
        features: [B, V, C, H, W]; each map covers its camera's whole image.
        cameras: [V] or [B, V].
        grid: one grid, or planes [P] or [B, P].
        scores: [B, V, H', W'], sampled like features to give m. The weights are then the softmax
            over S of -(m - min m)², so the view with the least score weighs most.
        weights: [B, (P,) V, h, w], instead of scores. With neither, every weight is 1.
        view_mask: bool [B, V]; False leaves a view out.
        noise_views: how many of the last views are noise. They count only where an ordinary view
            does, and change neither the others' weights nor the divisor of "mean".
        reduce: "max", "sum" or "mean".
        backend: "auto", or a name from `available_backends`.

    Returns:
        [B, (P,) C, h, w] in the features' dtype; channels-last if they are.
    """
    check_reduce(reduce)
    check_tensors(features=features)
    check_tensors(optional=True, scores=scores, weights=weights, view_mask=view_mask)
    if not isinstance(noise_views, int | torch.SymInt):
        try:
            noise_views = operator.index(noise_views)
        except TypeError:
            raise TypeError(f"noise_views must be an integer, got {noise_views!r}") from None
    geometry = geometry_on(cameras, grid, features.device)
    problem = Problem(features, *geometry, scores, weights, view_mask, noise_views, reduce)
    return _fuse(problem, cameras, backend)


def project_views(
    features: Tensor,
    cameras: Cameras,
    grid: GroundGrid,
    *,
    view_mask: Tensor | None = None,
    backend: str = "auto",
) -> Tensor:
    """Projects each view onto the grid: [B, V, C, H, W] to [B, (P,) V, C, h, w].

    A view is 0 where it does not see the cell, and everywhere if it is False in `view_mask` [B, V].
    """
    check_tensors(features=features)
    check_tensors(optional=True, view_mask=view_mask)
    geometry = geometry_on(cameras, grid, features.device)
    return _fuse(Problem(features, *geometry, view_mask=view_mask, reduce="none"), cameras, backend)


def selection_weights(
    scores: Tensor,
    cameras: Cameras,
    grid: GroundGrid,
    *,
    view_mask: Tensor | None = None,
    backend: str = "auto",
) -> Tensor:
    """The weights that `fuse_views` makes of `scores`: [B, V, H, W] to [B, (P,) V, h, w].

    They sum to 1 over the views that see a cell, and are 0 for the others.
    """
    check_tensors(scores=scores)
    check_tensors(optional=True, view_mask=view_mask)
    problem = Problem.of_selection(scores, *geometry_on(cameras, grid, scores.device), view_mask)
    backend = choose_backend(backend, scores.device)
    if backend == "reference":
        return reference.select(problem.check())
    return dispatch.select(problem, backend, cameras.active_lenses)


def visibility(cameras: Cameras, grid: GroundGrid, *, backend: str = "auto") -> Tensor:
    """Which views see which cells: bool [(B,) (P,) V, h, w], with B if cameras or grid have it."""
    _check_geometry(cameras, grid)
    batches = (*cameras.shape[:-1], *grid.basis.shape[:-3])
    batch = next((size for size in batches if size != 1), 1)
    views = cameras.shape[-1] if cameras.shape else 1
    device = common_device(cameras.table, grid.basis)
    scores = torch.zeros(batch, views, 1, 1, dtype=torch.float32, device=device)
    with torch.no_grad():
        seen = selection_weights(scores, cameras, grid, backend=backend) > 0
    return seen if batches else seen[0]


def _fuse(problem: Problem, cameras: Cameras, backend: str) -> Tensor:
    backend = choose_backend(backend, problem.features.device)
    if backend == "reference":
        return reference.fuse(problem.check())
    return dispatch.fuse(problem, backend, cameras.active_lenses)


def _check_geometry(cameras: Cameras, grid: GroundGrid) -> None:
    if not isinstance(cameras, Cameras):
        raise TypeError(f"cameras must be Cameras, got {type(cameras).__name__}")
    if not isinstance(grid, GroundGrid):
        raise TypeError(f"grid must be a GroundGrid, got {type(grid).__name__}")


def geometry_on(
    cameras: Cameras, grid: GroundGrid, device: torch.device
) -> tuple[Tensor, Tensor, int, int]:
    """The camera table, the grid's basis and its shape; copied to `device` if on the CPU."""
    _check_geometry(cameras, grid)
    table, basis = cameras.table, grid.basis
    if device.type != "cpu":
        table = table.to(device) if table.is_cpu else table
        basis = basis.to(device) if basis.is_cpu else basis
    return (table if table.ndim > 1 else table[None], basis, *grid.shape)
