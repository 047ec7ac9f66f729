"""One call's operands, and every check on them. Kernels trust what has passed `Problem.check`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..geometry.arrays import MAX_SIDE
from ..geometry.table import COLUMNS
from ..runtime.errors import check_choice

# In the order of the enums in csrc/problem.h.
DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
REDUCTIONS = ("max", "sum", "mean", "none")
PADDINGS = ("zeros", "border", "reflection")
SOURCES = ("cameras", "fractions", "homographies", "pixels", "normalised")
MODES = ("bilinear", "nearest")
UNSEEN = -2  # the x of a position at which a view reads no features
MAX_VIEWS = 255  # the winning view of each output value is kept in a byte


def check_reduce(reduce: str) -> None:
    check_choice("reduce", reduce, REDUCTIONS[:-1])


def check_tensors(optional: bool = False, **arguments: object) -> None:
    for name, value in arguments.items():
        if not (isinstance(value, Tensor) or (optional and value is None)):
            raise TypeError(f"{name} must be a torch.Tensor, got {type(value).__name__}")


def check_maps(name: str, maps: Tensor, axes: str) -> None:
    """Checks a stack of float maps with the named axes, of which the last two are its size."""
    if maps.dtype not in DTYPES:
        raise TypeError(f"{name} must be float32, float16, bfloat16 or float64, got {maps.dtype}")
    shape = maps.shape
    if len(shape) != len(axes):
        raise ValueError(f"{name} must have shape [{', '.join(axes)}], got {list(shape)}")
    if not (0 < shape[-2] <= MAX_SIDE and 0 < shape[-1] <= MAX_SIDE):
        raise ValueError(f"{name} must have H and W from 1 to {MAX_SIDE}, got {list(shape)}")
    if axes[1] == "V" and not 0 < shape[1] <= MAX_VIEWS:
        raise ValueError(f"{name} must have 1 to {MAX_VIEWS} views, got {shape[1]}")


def check_operand(
    name: str,
    tensor: Tensor,
    axes: str,
    shape: Sequence[int],
    dtypes: Sequence[torch.dtype],
    device: torch.device,
) -> None:
    if tensor.dtype not in dtypes:
        raise TypeError(f"{name} must be {' or '.join(map(str, dtypes))}, got {tensor.dtype}")
    if tensor.shape != shape:
        raise ValueError(f"{name} must have shape {axes} = {list(shape)}, got {list(tensor.shape)}")
    if tensor.device != device:
        raise ValueError(f"{name} must be on {device} like the other inputs, got {tensor.device}")


def real_for(dtype: torch.dtype) -> torch.dtype:
    """The type that positions, weights and sums are computed in, for features of `dtype`."""
    return torch.float64 if dtype == torch.float64 else torch.float32


class Problem(NamedTuple):
    """`source` says what `coordinates` holds.

    Under the first two, a view counts only at the cells that it sees:

        cameras       float64 [(B,) V, COLUMNS], which look at the planes of `basis`
        fractions     [B, (P,) V, h, w, 2]: (x, y) as fractions of the image, or UNSEEN

    Under the others it counts everywhere, and is sampled as by torch's `grid_sample`:

        homographies  [B, (P,) V, 3, 3], from feature pixels to cells
        pixels        [B, (P,) V, h, w, 2]: (x, y) in feature pixels
        normalised    the same from -1 to 1
    """

    features: Tensor  # [B, V, C, H, W]
    coordinates: Tensor
    basis: Tensor | None  # float64 [(B,) (P,) 3, 3]
    height: int  # of the grid
    width: int
    scores: Tensor | None = None  # [B, V, H', W']
    weights: Tensor | None = None  # [B, (P,) V, h, w]
    view_mask: Tensor | None = None  # bool [B, V]
    noise_views: int = 0
    reduce: str = "sum"
    source: str = "cameras"
    mode: str = "bilinear"
    padding: str = "border"
    align_corners: bool = False
    contiguous: bool = False  # whether the output is so even if the features are channels-last

    @staticmethod
    def of_selection(
        scores: Tensor,
        coordinates: Tensor,
        basis: Tensor | None,
        height: int,
        width: int,
        view_mask: Tensor | None,
    ) -> Problem:
        """Selection alone: the scores double as one channel of features."""
        check_maps("scores", scores, "BVHW")
        geometry = coordinates, basis, height, width
        source = "fractions" if basis is None else "cameras"
        return Problem(scores.unsqueeze(2), *geometry, scores, None, view_mask, source=source)

    @property
    def real(self) -> torch.dtype:
        return real_for(self.features.dtype)

    @property
    def pads(self) -> bool:
        return self.source not in ("cameras", "fractions")

    @property
    def is_tabled(self) -> bool:
        """Whether `coordinates` has an entry for each pair."""
        return self.source not in ("cameras", "homographies")

    @property
    def spreads_nan(self) -> bool:
        """torch samples NaN at a coordinate that is not finite in just this case, and else pads."""
        return self.padding == "zeros" and self.mode == "bilinear" and self.features.is_cpu

    @property
    def plane_axis(self) -> tuple[int, ...]:
        """(P,), or () if results have no such axis."""
        if self.basis is not None:
            return tuple(self.basis.shape[-3:-2])
        return tuple(self.coordinates.shape[1 : -4 if self.is_tabled else -3][:1])

    @property
    def planes(self) -> int:
        return (*self.plane_axis, 1)[0]

    @property
    def pair_shape(self) -> tuple[int, ...]:
        """[B, (P,) V, h, w]: one entry for each view of each cell."""
        batch, views = self.features.shape[:2]
        return (batch, *self.plane_axis, views, self.height, self.width)

    @property
    def out_shape(self) -> tuple[int, ...]:
        """[B, (P,) C, h, w], with V before C if the views are kept apart."""
        layers = self.pair_shape[: -2 if self.reduce == "none" else -3]
        return (*layers, self.features.shape[2], self.height, self.width)

    @property
    def cameras_per_sample(self) -> bool:
        return self.coordinates.ndim == 3 and self.coordinates.shape[0] != 1

    @property
    def basis_per_sample(self) -> bool:
        return self.basis is not None and self.basis.ndim == 4 and self.basis.shape[0] != 1

    @property
    def out_is_channels_last(self) -> bool:
        return is_channels_last(self.features) and not self.contiguous

    def empty_out(self) -> Tensor:
        return empty_maps(self.features, self.out_shape, self.out_is_channels_last)

    def check(self) -> Problem:
        features, _, _, height, width, scores, weights, view_mask, noise, reduce, *_ = self
        check_maps("features", features, "BVCHW")
        check_choice("reduce", reduce, REDUCTIONS)
        if not (0 <= height <= MAX_SIDE and 0 <= width <= MAX_SIDE):
            raise ValueError(f"grid must have sides from 0 to {MAX_SIDE}, got {(height, width)}")
        self._check_sampling()
        batch, views = features.shape[:2]
        device = features.device

        if scores is not None:
            if weights is not None:
                raise ValueError("pass scores or weights, not both")
            check_maps("scores", scores, "BVHW")
            shape = (batch, views, *scores.shape[2:])
            check_operand("scores", scores, "[B, V, H', W']", shape, DTYPES, device)
        if weights is not None:
            check_operand("weights", weights, "[B, (P,) V, h, w]", self.pair_shape, DTYPES, device)
        if view_mask is not None:
            check_operand("view_mask", view_mask, "[B, V]", (batch, views), (torch.bool,), device)
        if not 0 <= noise < views:
            raise ValueError(f"noise_views must be from 0 to V - 1 = {views - 1}, got {noise}")
        if reduce == "none" and (noise or scores is not None or weights is not None):
            raise ValueError("views that are kept apart take no scores, weights or noise views")
        return self

    def _check_sampling(self) -> None:
        check_choice("source", self.source, SOURCES)
        if self.pads:
            check_choice("mode", self.mode, MODES)
            check_choice("padding_mode", self.padding, PADDINGS)
            if self.noise_views or self.scores is not None:
                raise ValueError("views that are padded take no scores or noise views")
        elif (self.mode, self.padding, self.align_corners) != ("bilinear", "border", False):
            raise ValueError("cameras take no mode, padding or align_corners")
        if (self.basis is None) == (self.source == "cameras"):
            raise ValueError("cameras need a basis, and no other source takes one")

        if self.basis is not None:
            return self._check_cameras(self.basis)
        if self.is_tabled:
            name, axes, shape = "grid", "[B, (P,) V, h, w, 2]", (*self.pair_shape, 2)
        else:
            name, axes, shape = "M", "[B, (P,) V, 3, 3]", (*self.pair_shape[:-2], 3, 3)
        check_operand(name, self.coordinates, axes, shape, DTYPES, self.features.device)

    def _check_cameras(self, basis: Tensor) -> None:
        cameras, (batch, views) = self.coordinates, self.features.shape[:2]
        device, float64 = self.features.device, (torch.float64,)
        rigs = (batch if self.cameras_per_sample else 1,) if cameras.ndim > 2 else ()
        if cameras.shape[:-1] != (*rigs, views):
            raise ValueError(
                f"cameras must have shape [V] = [{views}] or [B, V] = [{batch}, {views}], "
                f"got {list(cameras.shape[:-1])}"
            )
        if self.basis_per_sample and basis.shape[0] != batch:
            raise ValueError(
                f"grid must have planes [P] or [B = {batch}, P], got {list(basis.shape[:-2])}"
            )
        check_operand("cameras", cameras, "of a table", (*rigs, views, COLUMNS), float64, device)
        check_operand("grid", basis, "of a basis", (*basis.shape[-4:-2], 3, 3), float64, device)


def empty_maps(like: Tensor, shape: Sequence[int], channels_last: bool) -> Tensor:
    """A dense tensor [..., C, height, width] in either layout, on `like`'s device, of its dtype."""
    if not channels_last:
        return like.new_empty(shape)
    *stack, channels, height, width = shape
    strides = [1, width * channels, channels]
    step = height * width * channels
    for size in reversed(stack):
        strides.insert(0, step)
        step = step * size
    return like.new_empty_strided(shape, strides)


def is_channels_last(maps: Tensor) -> bool:
    return maps.stride(-3) == 1


def is_planar(maps: Tensor) -> bool:
    """Whether a pixel's channels lie apart. A single channel suits either layout."""
    return maps.shape[-3] > 1 and not is_channels_last(maps)
