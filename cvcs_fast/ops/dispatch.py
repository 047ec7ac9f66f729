"""From a problem to the registered op of a tuned backend."""

from collections.abc import Collection

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from . import library
from .coordinates import as_table
from .problem import Problem


def fuse(problem: Problem, backend: str, lenses: Collection[int] = ()) -> Tensor:
    """`lenses` are those that the cameras may have."""
    problem = _differentiable(problem, lenses)
    training = _needs_grad(problem.features, problem.coordinates, problem.scores, problem.weights)
    run = library.EagerFuse.apply if training and not is_transformed() else library.fuse
    return run(*problem, backend, training)[0]


def select(problem: Problem, backend: str, lenses: Collection[int]) -> Tensor:
    _, *geometry, scores, _, view_mask = _differentiable(problem, lenses)[:8]
    return library.select(scores, *geometry, view_mask, backend)


def is_transformed() -> bool:
    """Whether tensors stand in for others: under the compiler, a trace, `vmap` or the like."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()  # type: ignore[attr-defined]
        or torch._C._are_functorch_transforms_active()
    )


def has_tangent(*operands: object) -> bool:
    """Whether any operand carries a forward-mode derivative."""
    return any(isinstance(t, Tensor) and unpack_dual(t).tangent is not None for t in operands)


def _differentiable(problem: Problem, lenses: Collection[int]) -> Problem:
    if has_tangent(*problem):  # torch would drop it without a word
        raise NotImplementedError(
            'cvcs_fast kernels have no forward-mode derivative; use backend="reference"'
        )
    if not problem.is_tabled and _needs_grad(problem.coordinates, problem.basis):
        return as_table(problem.check(), lenses)
    return problem


def _needs_grad(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and library.requires_grad(*tensors)
