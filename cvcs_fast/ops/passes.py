"""The forward and backward passes, as sequences of the kernels that every backend provides."""

import torch
from torch import Tensor

from .backends.kernels import Index, Kernels, Tables, Upstream
from .problem import Problem, empty_maps, is_channels_last, is_planar


def winner_shape(problem: Problem, training: bool) -> tuple[int, ...]:
    """Of the bytes that say which view each maximum came from; (0,) if none are needed."""
    if not training or problem.reduce != "max":
        return (0,)
    *layers, channels, height, width = problem.out_shape
    return (*layers, height, width, channels)


def fuse_results(problem: Problem, training: bool) -> tuple[Tensor, Tensor]:
    features = problem.features
    out = empty_maps(features, problem.out_shape, is_channels_last(features))
    return out, features.new_empty(winner_shape(problem, training), dtype=torch.uint8)


def fuse(kernels: Kernels, problem: Problem, out: Tensor, winner: Tensor) -> None:
    if out.numel():
        with kernels.running(problem):
            kernels.fuse(_ready(kernels, problem, True), out, winner if winner.numel() else None)


def gradient_results(
    problem: Problem, channels_last: bool, for_features: bool, for_weighting: bool
) -> tuple[Tensor, Tensor]:
    """Room for the gradients of the features and of the scores or weights; empty if not wanted."""
    features = problem.features
    weighting = problem.weights if problem.scores is None else problem.scores
    return (
        empty_maps(features, features.shape, channels_last)
        if for_features
        else features.new_empty(0),
        weighting.new_empty(weighting.shape)
        if for_weighting and weighting is not None
        else features.new_empty(0),
    )


def fuse_backward(
    kernels: Kernels,
    problem: Problem,
    grad: Tensor,
    winner: Tensor,
    channels_last: bool,
    for_features: bool,
    for_weighting: bool,
) -> tuple[Tensor, Tensor]:
    results = channels_last, for_features, for_weighting
    if not grad.numel():
        of_features, of_weighting = gradient_results(problem, *results)
        return of_features.zero_(), of_weighting.zero_()

    with kernels.running(problem):
        ready = _ready(kernels, problem, for_weighting)
        upstream = Upstream(
            kernels.channels_last(grad), _aligned(winner) if problem.reduce == "max" else None
        )
        gradient = _table(ready) if for_weighting else None
        tables = Tables(_table(ready, 2), _table(ready), gradient)
        kernels.tabulate(ready, upstream, tables)
        ready = ready._replace(features=problem.features)  # frees any channels-last copy

        # Sorted before the gradients are allocated, so that the two peaks do not add up.
        index = kernels.sort(ready, tables) if for_features else None
        of_features, of_weighting = gradient_results(problem, *results)
        if index is not None:
            kernels.splat(ready, upstream, tables, index, of_features)
        if gradient is not None and problem.scores is not None:
            same_size = problem.scores.shape[-2:] == problem.features.shape[-2:]
            _splat_scores(kernels, ready, tables, index if same_size else None, of_weighting)
        elif gradient is not None and problem.weights is not None:
            of_weighting.copy_(gradient)
    return of_features, of_weighting


def select(kernels: Kernels, problem: Problem) -> Tensor:
    weight = _table(problem)
    if weight.numel():
        with kernels.running(problem):
            tables = Tables(None, weight, None)
            kernels.tabulate(_ready(kernels, problem, False), Upstream(None, None), tables)
    return weight.to(problem.features.dtype)


def select_backward(kernels: Kernels, problem: Problem, grad: Tensor) -> Tensor:
    assert problem.scores is not None
    of_scores = problem.scores.new_empty(problem.scores.shape)
    if not grad.numel():
        return of_scores.zero_()
    with kernels.running(problem):
        ready = _ready(kernels, problem, False)
        tables = Tables(_table(ready, 2), None, _table(ready).copy_(grad))
        kernels.tabulate(ready, Upstream(None, None), tables)
        _splat_scores(kernels, ready, tables, None, of_scores)
    return of_scores


def _splat_scores(
    kernels: Kernels, problem: Problem, tables: Tables, index: Index | None, out: Tensor
) -> None:
    """Scores were sampled as one channel of views kept apart; this is that step's backward."""
    assert problem.scores is not None
    features = problem.scores.unsqueeze(2)
    problem = problem._replace(features=features, scores=None, noise_views=0, reduce="none")
    positions = Tables(tables.position, None, None)
    sums = out if out.dtype == problem.real else torch.empty_like(out, dtype=problem.real)
    index = index or kernels.sort(problem, positions)
    kernels.splat(problem, Upstream(tables.gradient, None), positions, index, sums.unsqueeze(2))
    if sums is not out:
        out.copy_(sums)


def _table(problem: Problem, *entry: int) -> Tensor:
    return problem.features.new_empty((*problem.pair_shape, *entry), dtype=problem.real)


def _aligned(winner: Tensor) -> Tensor:
    """Saved-tensor hooks may hand back any layout; kernels read 8 bytes at a time."""
    winner = winner.contiguous()
    return winner.clone() if winner.data_ptr() % 8 else winner


def _ready(kernels: Kernels, problem: Problem, reads_features: bool) -> Problem:
    """The problem as kernels need it: channels adjacent, and all else dense and of type `real`."""
    features, cameras, basis, height, width, scores, weights, view_mask, noise, reduce = problem
    if reads_features and is_planar(features):
        features = kernels.channels_last(features)
    return Problem(
        features,
        cameras.contiguous(),
        basis.contiguous(),
        height,
        width,
        None if scores is None else scores.to(problem.real).contiguous(),
        None if weights is None else weights.to(problem.real).contiguous(),
        None if view_mask is None else view_mask.contiguous(),
        noise,
        reduce,
    )
