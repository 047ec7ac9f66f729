"""The Triton backend: block shapes and launches.

Triton would repeat a cell's geometry in every thread that shares the cell's channels. So one
small kernel tabulates positions and weights, 12 bytes per pair, and the others read those tables.
"""

import math
from typing import Any

import torch
import triton
from torch import Tensor

from ...problem import Problem, is_planar
from ..gpu import GpuKernels
from ..kernels import BackendUnavailable, Index, Tables, Upstream
from .fuse import dot_kernel, fuse_kernel
from .interleave import interleave_kernel
from .splat import bucket_kernel, splat_kernel
from .tabulate import tabulate_kernel


class TritonKernels(GpuKernels):
    def __init__(self, interpreted: bool) -> None:
        self.description = f"Triton {triton.__version__}{', interpreted' if interpreted else ''}"
        self.scale = 16 if interpreted else 1  # the interpreter's cost is per block, of any size

    def launch(self, kernel: Any, blocks: int, *arguments: Any, **constants: Any) -> None:
        kernel[(blocks,)](*arguments, **constants)

    def _block(self, problem: Problem, widest: int, planar: bool = False) -> tuple[int, int]:
        """(rows, channels) of a block of features that fits the registers of four warps."""
        channels = problem.features.shape[2]
        # Triton loads 16 bytes at a time only from strides that it knows to be multiples of 16.
        wide = channels % 16 == 0 and problem.real == torch.float32 and not planar
        values = 2048 if wide else 512
        columns = min(triton.next_power_of_2(channels), widest, values // 8)
        return self.scale * min(values // columns, 128), columns

    def _reading_block(self, problem: Problem) -> tuple[int, int]:
        """Triton spreads lanes over channels first. In planar maps they should go over cells."""
        planar = is_planar(problem.features)
        return self._block(problem, 8 if planar else 128, planar)

    def interleave(self, maps: Tensor, out: Tensor, count: int, channels: int, pixels: int) -> None:
        blocks = count * triton.cdiv(channels, 64) * triton.cdiv(pixels, 64)
        self.launch(interleave_kernel, blocks, maps, out, channels, pixels, SIDE=64)

    def fuse(self, problem: Problem, out: Tensor, winner: Tensor | None) -> None:
        weight = out.new_empty(problem.pair_shape, dtype=problem.real)
        tables = Tables(weight.new_empty((*weight.shape, 2)), weight)
        self._tabulate(problem, tables)
        channels, cells = problem.features.shape[2], problem.height * problem.width
        block_cells, block_channels = self._reading_block(problem)
        layers = math.prod(out.shape[:-3])
        self.launch(
            fuse_kernel,
            layers * triton.cdiv(cells, block_cells) * triton.cdiv(channels, block_channels),
            *_feature_arguments(problem),
            tables.position,
            tables.weight,
            out,
            winner,
            READS=_reads(problem),
            REDUCE=problem.reduce,
            PLANAR=is_planar(out),
            CELLS=block_cells,
            CHANNELS=block_channels,
        )

    def tabulate(self, problem: Problem, upstream: Upstream, tables: Tables) -> None:
        if not tables.need_features(upstream):
            return self._tabulate(problem, tables)
        self._tabulate(problem, Tables(tables.position, tables.weight))
        block_cells, block_channels = self._reading_block(problem)
        self.launch(
            dot_kernel,
            math.prod(problem.out_shape[:-3])
            * triton.cdiv(problem.height * problem.width, block_cells),
            *_feature_arguments(problem),
            tables.position,
            *upstream,
            tables.gradient,
            tables.coordinate_gradient,
            READS=_reads(problem),
            REDUCE=problem.reduce,
            CELLS=block_cells,
            CHANNELS=block_channels,
        )
        self._tabulate(problem, tables._replace(position=None, weight=None))

    def _tabulate(self, problem: Problem, tables: Tables) -> None:
        batch, views = problem.features.shape[:2]
        cells = problem.height * problem.width
        block_views = triton.next_power_of_2(views)
        block_cells = self.scale * 256 // block_views
        self.launch(
            tabulate_kernel,
            batch * problem.planes * triton.cdiv(cells, block_cells),
            problem.coordinates,
            problem.basis,
            problem.scores,
            problem.weights,
            problem.view_mask,
            *tables,
            problem.planes,
            views,
            views - problem.noise_views,
            cells,
            problem.width,
            *((1, 1) if problem.scores is None else problem.scores.shape[2:]),
            *problem.features.shape[3:],
            SOURCE=problem.source,
            MODE=problem.mode,
            PADDING=problem.padding,
            ALIGN=problem.align_corners,
            SPREADS_NAN=problem.spreads_nan,
            CAMERAS_PER_SAMPLE=problem.cameras_per_sample,
            BASIS_PER_SAMPLE=problem.basis_per_sample,
            MEAN=problem.reduce == "mean",
            DOUBLE=problem.real == torch.float64,
            VIEWS=block_views,
            CELLS=block_cells,
            enable_fp_fusion=False,  # its variants must agree on which cells a camera sees
        )

    def bucket(self, problem: Problem, tables: Tables, keys: Tensor) -> None:
        batch, views, _, height, width = problem.features.shape
        self.launch(
            bucket_kernel,
            triton.cdiv(keys.numel(), self.scale * 512),
            tables.position,
            keys,
            keys.numel(),
            batch * views * height * width,
            problem.planes,
            views,
            problem.height * problem.width,
            height,
            width,
            READS=_reads(problem),
            PAIRS=self.scale * 512,
        )

    def splat(
        self, problem: Problem, upstream: Upstream, tables: Tables, index: Index, out: Tensor
    ) -> None:
        batch, views, channels, height, width = problem.features.shape
        # A planar gradient is written in runs of pixels, so its blocks are shallower.
        planar = is_planar(out)
        block_rows, block_channels = self._block(problem, 64 if planar else 256)
        block_pairs = min(block_rows // self.scale, 4 if planar else 32)
        block_pixels = min(block_rows // block_pairs, triton.next_power_of_2(height * width))
        runs = batch * views * triton.cdiv(height * width, block_pixels)
        self.launch(
            splat_kernel,
            runs * triton.cdiv(channels, block_channels),
            *upstream,
            tables.position,
            tables.weight,
            *index,
            out,
            batch * views,
            views,
            channels,
            problem.height * problem.width,
            height,
            width,
            READS=_reads(problem),
            REDUCED=problem.reduce != "none",
            PLANAR=planar,
            PIXELS=block_pixels,
            PAIRS=block_pairs,
            CHANNELS=block_channels,
        )


def _reads(problem: Problem) -> str:
    return problem.mode if problem.pads else "fractions"


def _feature_arguments(problem: Problem) -> tuple[Any, ...]:
    features = problem.features
    cells = problem.height * problem.width
    return (features, *features.stride(), *features.shape[1:], problem.planes, cells)


def load_triton(device: torch.device) -> TritonKernels:
    interpreted = not isinstance(fuse_kernel, triton.JITFunction)
    if device.type != "cuda" and not (interpreted and device.type == "cpu"):
        raise BackendUnavailable("it needs tensors on a GPU, or TRITON_INTERPRET=1")
    return TritonKernels(interpreted)
