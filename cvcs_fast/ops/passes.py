"""The forward and backward passes, as sequences of the kernels that every backend provides."""

from typing import NamedTuple

import torch
from torch import Tensor

from .backends.kernels import Index, Kernels, Tables, Upstream
from .problem import Problem, empty_maps
from .staging import Stage, cut, is_interleaved, samples, split_batch


class Wanted(NamedTuple):
    """Which gradients to compute."""

    features: bool
    weighting: bool  # the scores or the weights
    coordinates: bool


def winner_shape(problem: Problem, training: bool) -> tuple[int, ...]:
    """Of the bytes that say which view each maximum came from; (0,) if none are needed."""
    if not training or problem.reduce != "max":
        return (0,)
    *layers, channels, height, width = problem.out_shape
    return (*layers, height, width, channels)


def fuse_results(problem: Problem, training: bool) -> tuple[Tensor, Tensor]:
    out = problem.empty_out()
    return out, out.new_empty(winner_shape(problem, training), dtype=torch.uint8)


def fuse(kernels: Kernels, problem: Problem, out: Tensor, winner: Tensor) -> None:
    if not out.numel():
        return
    copies = not kernels.reads_in_place(problem)
    parts = split_batch(kernels, *[problem.features] * copies)
    stage = Stage(kernels, parts) if copies else None
    out, winner = kernels.fresh(out), kernels.fresh(winner)
    with kernels.running(problem):
        for part in parts:
            ready = _ready(samples(problem, part), stage)
            kernels.fuse(ready, cut(out, part), cut(winner, part) if winner.numel() else None)


def gradient_results(
    problem: Problem, channels_last: bool, wanted: Wanted
) -> tuple[Tensor, Tensor, Tensor]:
    """Room for each gradient, in the order of `wanted`; empty if it is not."""
    features = problem.features
    weighting = problem.weights if problem.scores is None else problem.scores

    def dense(like: Tensor | None, needed: bool) -> Tensor:
        return like.new_empty(like.shape) if needed and like is not None else features.new_empty(0)

    return (
        empty_maps(features, features.shape if wanted.features else (0, 0, 0), channels_last),
        dense(weighting, wanted.weighting),
        dense(problem.coordinates, wanted.coordinates),
    )


def fuse_backward(
    kernels: Kernels,
    problem: Problem,
    grad: Tensor,
    winner: Tensor,
    channels_last: bool,
    wanted: Wanted,
) -> tuple[Tensor, ...]:
    if not grad.numel():
        return tuple(result.zero_() for result in gradient_results(problem, channels_last, wanted))

    reads_features = wanted.weighting or wanted.coordinates
    copies_features = reads_features and not kernels.reads_in_place(problem)
    copies_grad = not is_interleaved(grad)
    parts = split_batch(kernels, *[problem.features] * copies_features, *[grad] * copies_grad)
    feature_stage, grad_stage = (
        Stage(kernels, parts) if copies else None for copies in (copies_features, copies_grad)
    )
    results: list[Tensor] = []

    with kernels.running(problem):
        for part in parts:
            piece = samples(problem, part)
            upstream = Upstream(
                grad_stage.copy(cut(grad, part)) if grad_stage else cut(grad, part),
                _aligned(cut(winner, part)) if problem.reduce == "max" else None,
            )
            ready = _ready(piece, feature_stage)
            tables = _tabulate(kernels, ready, upstream, wanted)
            ready = ready._replace(features=piece.features)  # frees any channels-last copy
            # Sorted before the gradients are allocated, so that the two peaks do not add up.
            index = kernels.sort(ready, tables) if wanted.features else None
            if not results:
                results = list(map(kernels.fresh, gradient_results(problem, channels_last, wanted)))
            own = [cut(result, part) for result in results]
            _write_gradients(kernels, ready, upstream, tables, index, wanted, *own)
    return tuple(results)


def _tabulate(kernels: Kernels, problem: Problem, upstream: Upstream, wanted: Wanted) -> Tables:
    moves_scores = wanted.coordinates and problem.scores is not None
    tables = Tables(
        _table(problem, 2),
        _table(problem),
        _table(problem) if wanted.weighting or moves_scores else None,
        _table(problem, 2) if wanted.coordinates else None,
    )
    kernels.tabulate(problem, upstream, tables)
    return tables


def _write_gradients(
    kernels: Kernels,
    problem: Problem,
    upstream: Upstream,
    tables: Tables,
    index: Index | None,
    wanted: Wanted,
    of_features: Tensor,
    of_weighting: Tensor,
    of_coordinates: Tensor,
) -> None:
    if index is not None:
        kernels.splat(problem, upstream, tables, index, of_features)
    if wanted.weighting and problem.scores is not None:
        same_size = problem.scores.shape[-2:] == problem.features.shape[-2:]
        _splat_scores(kernels, problem, tables, index if same_size else None, of_weighting)
    elif tables.gradient is not None and problem.weights is not None:
        of_weighting.copy_(tables.gradient)
    if tables.coordinate_gradient is not None:
        of_coordinates.copy_(tables.coordinate_gradient)
        if problem.scores is not None:
            of_coordinates += _move_scores(kernels, problem, tables)
        elif problem.spreads_nan:  # in torch, to the gradient of the other coordinate
            of_coordinates += problem.coordinates.flip(-1) * 0


def select(kernels: Kernels, problem: Problem) -> Tensor:
    weight = _table(problem)
    if weight.numel():
        with kernels.running(problem):
            tables = Tables(weight=weight)
            kernels.tabulate(_ready(problem), Upstream(None, None), tables)
    return weight.to(problem.features.dtype)


def select_backward(
    kernels: Kernels, problem: Problem, grad: Tensor, for_coordinates: bool
) -> tuple[Tensor, Tensor]:
    wanted = Wanted(False, True, for_coordinates)
    _, of_scores, of_coordinates = gradient_results(problem, False, wanted)
    if not grad.numel():
        return of_scores.zero_(), of_coordinates
    with kernels.running(problem):
        ready = _ready(problem)
        tables = Tables(_table(ready, 2), gradient=_table(ready).copy_(grad))
        kernels.tabulate(ready, Upstream(None, None), tables)
        _splat_scores(kernels, ready, tables, None, of_scores)
        if for_coordinates:
            of_coordinates.copy_(_move_scores(kernels, ready, tables))
    return of_scores, of_coordinates


def _sampling_of_scores(problem: Problem, tables: Tables) -> tuple[Problem, Upstream]:
    """Scores were sampled as one channel of views kept apart: that step, and its gradient."""
    assert problem.scores is not None
    assert tables.position is not None
    geometry = tables.position, None, problem.height, problem.width
    step = Problem(problem.scores.unsqueeze(2), *geometry, reduce="none", source="fractions")
    return step, Upstream(tables.gradient, None)


def _splat_scores(
    kernels: Kernels, problem: Problem, tables: Tables, index: Index | None, out: Tensor
) -> None:
    problem, upstream = _sampling_of_scores(problem, tables)
    positions = Tables(tables.position)
    sums = out if out.dtype == problem.real else torch.empty_like(out, dtype=problem.real)
    index = index or kernels.sort(problem, positions)
    kernels.splat(problem, upstream, positions, index, sums.unsqueeze(2))
    if sums is not out:
        out.copy_(sums)


def _move_scores(kernels: Kernels, problem: Problem, tables: Tables) -> Tensor:
    """The gradient that reaches the coordinates through the sampled scores."""
    problem, upstream = _sampling_of_scores(problem, tables)
    result = _table(problem, 2)
    kernels.tabulate(problem, upstream, Tables(_table(problem, 2), coordinate_gradient=result))
    return result


def _table(problem: Problem, *entry: int) -> Tensor:
    return problem.features.new_empty((*problem.pair_shape, *entry), dtype=problem.real)


def _aligned(winner: Tensor) -> Tensor:
    """Saved-tensor hooks may hand back any layout; kernels read 8 bytes at a time."""
    winner = winner.contiguous()
    return winner.clone() if winner.data_ptr() % 8 else winner


def _ready(problem: Problem, stage: Stage | None = None) -> Problem:
    """The problem as kernels need it: all but the features dense, and of the type they read."""
    features, coordinates, basis, height, width, scores, weights, view_mask, *_ = problem
    real = problem.real
    return Problem(
        stage.copy(features) if stage else features,
        coordinates.to(real if problem.is_tabled else torch.float64).contiguous(),
        None if basis is None else basis.contiguous(),
        height,
        width,
        None if scores is None else scores.to(real).contiguous(),
        None if weights is None else weights.to(real).contiguous(),
        None if view_mask is None else view_mask.contiguous(),
        *problem[8:],
    )
