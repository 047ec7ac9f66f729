"""What a tuned backend provides. csrc/problem.h gives the same contract to C++ and CUDA."""

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from torch import Tensor

from ..problem import Problem, empty_maps, is_planar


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

    order: Tensor  # int64 pair indices, ascending within a group
    starts: Tensor  # int64: where each group begins in `order`, and where the last one ends


class Kernels(ABC):
    """Problems arrive checked, not empty, with `readable` features and all else dense."""

    description: str

    def running(self, problem: Problem) -> AbstractContextManager[object]:
        """The context that a pass over `problem` runs in."""
        return nullcontext()

    def readable(self, problem: Problem) -> Tensor:
        """The features, in a layout that the kernels read well."""
        features = problem.features
        return self.channels_last(features) if is_planar(features) else features

    def channels_last(self, maps: Tensor) -> Tensor:
        """`maps` [..., C, H, W], dense and with adjacent channels; a copy only if need be."""
        if maps.movedim(-3, -1).is_contiguous():
            return maps
        copy = self.fresh(empty_maps(maps, maps.shape, channels_last=True))
        if not maps.is_contiguous():
            return copy.copy_(maps)
        *stack, channels, height, width = maps.shape
        self.interleave(maps, copy, math.prod(stack), channels, height * width)
        return copy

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

    @abstractmethod
    def sort(self, problem: Problem, tables: Tables) -> Index:
        """Groups the pairs as `splat` needs them."""

    @abstractmethod
    def splat(
        self, problem: Problem, upstream: Upstream, tables: Tables, index: Index, out: Tensor
    ) -> None:
        """The adjoint of sampling: writes the gradient of every feature pixel, once."""
