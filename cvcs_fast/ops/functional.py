"""The public functions. Axes: B batch, V views, C channels, H×W map, P planes, h×w grid."""

import operator

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from ..geometry import Cameras, GroundGrid
from ..geometry.arrays import common_device
from . import library
from .backends import choose_backend, reference
from .problem import Problem, check_reduce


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
    _check_tensors(features=features)
    _check_tensors(optional=True, scores=scores, weights=weights, view_mask=view_mask)
    if not isinstance(noise_views, int | torch.SymInt):
        try:
            noise_views = operator.index(noise_views)
        except TypeError:
            raise TypeError(f"noise_views must be an integer, got {noise_views!r}") from None
    geometry = _geometry(cameras, grid, features.device)
    return _fuse(
        Problem(features, *geometry, scores, weights, view_mask, noise_views, reduce), backend
    )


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
    _check_tensors(features=features)
    _check_tensors(optional=True, view_mask=view_mask)
    geometry = _geometry(cameras, grid, features.device)
    return _fuse(Problem(features, *geometry, None, None, view_mask, 0, "none"), backend)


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
    _check_tensors(scores=scores)
    _check_tensors(optional=True, view_mask=view_mask)
    table, basis, height, width = _geometry(cameras, grid, scores.device)
    operands = (scores, table, basis, height, width, view_mask)
    backend = choose_backend(backend, scores.device, _needs_grad(table, basis))
    if backend == "reference":
        return reference.select(Problem.of_selection(*operands).check())
    _refuse_tangents(scores, table, basis)
    return library.select(*operands, backend)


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


def _fuse(problem: Problem, backend: str) -> Tensor:
    geometry_grad = _needs_grad(problem.cameras, problem.basis)
    backend = choose_backend(backend, problem.features.device, geometry_grad)
    if backend == "reference":
        return reference.fuse(problem.check())
    _refuse_tangents(*problem)
    training = _needs_grad(problem.features, problem.scores, problem.weights)
    return library.fuse(*problem, backend, training)[0]


def _needs_grad(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


def _refuse_tangents(*operands: object) -> None:
    """torch would drop them without a word."""
    for operand in operands:
        if isinstance(operand, Tensor) and unpack_dual(operand).tangent is not None:
            raise NotImplementedError("cvcs_fast kernels have no forward-mode derivative")


def _check_tensors(optional: bool = False, **arguments: object) -> None:
    for name, value in arguments.items():
        if not (isinstance(value, Tensor) or (optional and value is None)):
            raise TypeError(f"{name} must be a torch.Tensor, got {type(value).__name__}")


def _check_geometry(cameras: Cameras, grid: GroundGrid) -> None:
    if not isinstance(cameras, Cameras):
        raise TypeError(f"cameras must be Cameras, got {type(cameras).__name__}")
    if not isinstance(grid, GroundGrid):
        raise TypeError(f"grid must be a GroundGrid, got {type(grid).__name__}")


def _geometry(
    cameras: Cameras, grid: GroundGrid, device: torch.device
) -> tuple[Tensor, Tensor, int, int]:
    """The camera table, the grid's basis and its shape; copied to `device` if on the CPU."""
    _check_geometry(cameras, grid)
    table, basis = cameras.table, grid.basis
    if device.type != "cpu":
        table = table.to(device) if table.is_cpu else table
        basis = basis.to(device) if basis.is_cpu else basis
    return (table if table.ndim > 1 else table[None], basis, *grid.shape)
