"""Calls into the extension module, for the CPU and CUDA backends alike."""

import importlib
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from torch import Tensor

from ..problem import DTYPES, PADDINGS, REDUCTIONS, SOURCES, Problem, is_planar
from .kernels import BackendUnavailable, Index, Kernels, Tables, Upstream


def load_extension() -> Any:
    try:
        return importlib.import_module("cvcs_fast._C")  # after torch, to share its OpenMP threads
    except ModuleNotFoundError as error:
        raise BackendUnavailable(
            f"{Path(__file__).parents[2]} holds no compiled extension. If that is a source "
            "checkout, it hides any installed copy: run from another folder, or `pip install -e .`"
        ) from error
    except ImportError as error:
        raise BackendUnavailable(f"the compiled extension does not load: {error}") from error


def describe_build() -> str:
    try:
        cuda = load_extension().cuda
    except BackendUnavailable as error:
        return f"nothing usable ({error})"
    return f"CPU kernels; CUDA kernels {'left out' if cuda is None else f'by {cuda.build}'}"


def addresses(tensors: Iterable[Tensor | None]) -> list[int]:
    return [0 if tensor is None else tensor.data_ptr() for tensor in tensors]


def _maps(maps: Tensor) -> tuple[int, bool]:
    return maps.data_ptr(), is_planar(maps)


class NativeKernels(Kernels):
    def __init__(self, extension: Any, module: Any) -> None:
        self.extension, self.module = extension, module

    @abstractmethod
    def launch(self) -> tuple[int, int]:
        """How many CPU threads to use, and which CUDA stream."""

    def describe(self, problem: Problem, reads_features: bool = False) -> Any:
        """The problem as a `cvcs::Problem`, which holds addresses, not references."""
        features, coordinates, basis, height, width, scores, weights, view_mask, *_ = problem
        read = features if reads_features else None
        return self.extension.Problem(
            DTYPES.index(features.dtype),
            REDUCTIONS.index(problem.reduce),
            features.shape,
            features.stride() if reads_features else (0, 0, 1, 0, 0),
            (problem.planes, height, width),
            (0, 0) if scores is None else scores.shape[2:],
            problem.noise_views,
            (
                SOURCES.index(problem.source),
                PADDINGS.index(problem.padding),
                problem.mode == "nearest",
                problem.align_corners,
                problem.spreads_nan,
            ),
            (problem.cameras_per_sample, problem.basis_per_sample),
            addresses((coordinates, basis, read, scores, weights, view_mask)),
        )

    def interleave(self, maps: Tensor, out: Tensor, count: int, channels: int, pixels: int) -> None:
        dtype, shape = DTYPES.index(maps.dtype), (count, channels, pixels)
        self.module.interleave(dtype, *addresses((maps, out)), shape, self.launch())

    def fuse(self, problem: Problem, out: Tensor, winner: Tensor | None) -> None:
        described = self.describe(problem, reads_features=True)
        self.module.fuse(described, _maps(out), *addresses([winner]), self.launch())

    def tabulate(self, problem: Problem, upstream: Upstream, tables: Tables) -> None:
        described = self.describe(problem, tables.need_features(upstream))
        self.module.tabulate(described, addresses(upstream), addresses(tables), self.launch())

    def splat(
        self, problem: Problem, upstream: Upstream, tables: Tables, index: Index, out: Tensor
    ) -> None:
        buffers = map(addresses, (upstream, tables, index))
        self.module.splat(self.describe(problem), *buffers, _maps(out), self.launch())
