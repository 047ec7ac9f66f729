"""What a tuned backend provides. csrc/problem.h gives the same contract to C++ and CUDA."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from torch import Tensor

from ..problem import Problem


class BackendUnavailable(RuntimeError):
    """A backend cannot run; the message says why."""


class Upstream(NamedTuple):
    """The gradient that reaches the output."""

    grad: Tensor | None  # dense and channels-last
    winner: Tensor | None  # uint8 [..., h, w, C] under "max"


class Tables(NamedTuple):
    """[B, (P,) V, h, w] in `Problem.real`: an entry per (cell, view) pair. None is not wanted."""

    position: Tensor | None  # [..., 2]: (x, y) as fractions of the image; -1 if the view is out
    weight: Tensor | None  # what the view's sample is multiplied by; 0 if it is out
    gradient: Tensor | None  # of the weight or, where there are scores, of the sampled score


class Index(NamedTuple):
    """The pairs, grouped by the place in a feature map that they sample."""

    order: Tensor  # int64 pair indices, ascending within a group
    starts: Tensor  # int64: where each group begins in `order`, and where the last one ends


class Kernels(ABC):
    """Problems arrive checked, not empty, with adjacent channels and every other tensor dense."""

    description: str

    def running(self, problem: Problem) -> AbstractContextManager[object]:
        """The context that a pass over `problem` runs in."""
        return nullcontext()

    def channels_last(self, maps: Tensor) -> Tensor:
        """`maps` [..., C, H, W], dense and with adjacent channels; a copy only if need be."""
        return maps.movedim(-3, -1).contiguous().movedim(-1, -3)

    @abstractmethod
    def fuse(self, problem: Problem, out: Tensor, winner: Tensor | None) -> None:
        """The forward pass; `out` is dense, in either layout."""

    @abstractmethod
    def tabulate(self, problem: Problem, upstream: Upstream, tables: Tables) -> None:
        """Fills the tables. Without `upstream.grad`, `gradient` arrives holding the weights'."""

    @abstractmethod
    def sort(self, problem: Problem, tables: Tables) -> Index:
        """Groups the pairs as `splat` needs them."""

    @abstractmethod
    def splat(
        self, problem: Problem, upstream: Upstream, tables: Tables, index: Index, out: Tensor
    ) -> None:
        """The adjoint of sampling: writes the gradient of every feature pixel, once."""
