"""From a problem to the registered op of a tuned backend."""

from collections.abc import Collection

import torch
from torch import Tensor

from . import library
from .coordinates import as_table
from .modes import are_plain, has_tangent
from .problem import Problem


def fuse(problem: Problem, backend: str, lenses: Collection[int] = ()) -> Tensor:
    """`lenses` are those that the cameras may have."""
    problem = _differentiable(problem, lenses)
    training = needs_grad(problem.features, problem.coordinates, problem.scores, problem.weights)
    if are_plain(problem):
        return library.eager_fuse(training, *problem, backend, training)[0]
    return library.fuse(*problem, backend, training)[0]


def select(problem: Problem, backend: str, lenses: Collection[int]) -> Tensor:
    problem = _differentiable(problem, lenses)
    geometry = problem.coordinates, problem.basis, problem.height, problem.width
    arguments = problem.scores, *geometry, problem.view_mask, backend
    if are_plain(arguments):
        return library.eager_select(needs_grad(problem.scores, problem.coordinates), *arguments)
    return library.select(*arguments)


def _differentiable(problem: Problem, lenses: Collection[int]) -> Problem:
    if has_tangent(*problem):  # torch would drop it without a word
        raise NotImplementedError(
            'cvcs_fast kernels have no forward-mode derivative; use backend="reference"'
        )
    if not problem.is_tabled and needs_grad(problem.coordinates, problem.basis):
        return as_table(problem.check(), lenses)
    return problem


def needs_grad(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and library.requires_grad(*tensors)
