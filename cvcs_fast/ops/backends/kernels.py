"""What a tuned backend provides. csrc/problem.h gives the same contract to C++ and CUDA."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from torch import Tensor

from ..problem import Problem, is_planar


class BackendUnavailable(RuntimeError):
    """A backend cannot run; the message says why."""


class Upstream(NamedTuple):
    """The gradient that reaches the output."""

    grad: Tensor | None  # dense and channels-last
    winner: Tensor | None  # uint8 [..., h, w, C] under "max"


class Tables(NamedTuple):
    """[B, (P,) V, h, w] in `Problem.real`: an entry per (cell, view) pair. None is not wanted."""

    position: Tensor | None = None  # [..., 2]: as in csrc/taps.h; x < -1 if nothing is read there
    weight: Tensor | None = None  # what the view's sample is multiplied by
    gradient: Tensor | None = None  # of the weight or, where there are scores, of the sampled score
    coordinate_gradient: Tensor | None = None  # [..., 2]: through the features alone

    def need_features(self, upstream: Upstream) -> bool:
        wanted = self.gradient is not None or self.coordinate_gradient is not None
        return wanted and upstream.grad is not None


class Index(NamedTuple):
    """The pairs, grouped by the place in a feature map that they sample."""

    order: Tensor | None = None  # int64 pair indices, ascending within a group
    starts: Tensor | None = None  # int64: where each group begins in `order`, and the last ends


class Kernels(ABC):
    """Problems arrive checked, not empty, with all but the features dense."""

    description: str
    staging_bytes: int  # how much of a batch to copy to channels-last at a time

    def running(self, problem: Problem) -> AbstractContextManager[object]:
        """The context that a pass over `problem` runs in."""
        return nullcontext()

    def reads_in_place(self, problem: Problem) -> bool:
        """Whether the features are best read as they are, and not from a channels-last copy."""
        return not is_planar(problem.features)

    def fresh(self, buffer: Tensor) -> Tensor:
        """Prepares a new buffer to be filled."""
        return buffer

    @abstractmethod
    def interleave(self, maps: Tensor, out: Tensor, count: int, channels: int, pixels: int) -> None:
        """Copies `count` dense maps from [channels, pixels] to [pixels, channels]."""

    @abstractmethod
    def fuse(self, problem: Problem, out: Tensor, winner: Tensor | None) -> None:
        """The forward pass; `out` is dense, in either layout."""

    @abstractmethod
    def tabulate(self, problem: Problem, upstream: Upstream, tables: Tables) -> None:
        """Fills the tables. Without `upstream.grad`, `gradient` arrives holding the weights'."""

    def sort(self, problem: Problem, tables: Tables) -> Index:
        """Groups the pairs, if `splat` needs that."""
        return Index()

    @abstractmethod
    def splat(
        self, problem: Problem, upstream: Upstream, tables: Tables, index: Index, out: Tensor
    ) -> None:
        """The adjoint of sampling: writes the gradient of every feature pixel, once."""
