"""The whole model: extract, project and weigh, pool over views, decode."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..geometry import Cameras, GroundGrid
from ..geometry.grid import grid_of
from ..ops import fuse_views, visibility
from ..ops.backends import check_backend_name
from ..ops.functional import geometry_on
from ..ops.problem import DTYPES, Problem, check_operand, check_tensors
from .config import SMALLEST_SIDE, ModelConfig
from .convolutions import Decoder, Extractor
from .randomness import Draws, seeded
from .selection import ScalePyramid, ViewWeights
from .storage import read_model, write_model

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # mean and deviation


class CVCS(nn.Module):
    """Counts people on the ground from any number of calibrated views, in any order.

    Args:
        config: its settings; `changes` replace some of them. The default is the paper's model.
        view_chunk: if not 0, this many pictures go through the extractor at a time, and again in
            the backward pass. That saves most of the memory, and changes no result.
        backend: of the fused op.
    """

    statistics: Tensor

    def __init__(
        self,
        config: ModelConfig | None = None,
        *,
        view_chunk: int = 0,
        backend: str = "auto",
        **changes: Any,
    ) -> None:
        super().__init__()
        self.config = config = dataclasses.replace(config or ModelConfig(), **changes)
        check_backend_name(backend)
        if view_chunk < 0:
            raise ValueError(f"view_chunk must be 0 or more, got {view_chunk}")
        self.view_chunk, self.backend = view_chunk, backend
        self.register_buffer("statistics", torch.tensor(_IMAGENET))
        # First, so that variants which share a seed start with the same weights in these two.
        self.extractor = Extractor(config.extractor_width, config.dropout)
        self.decoder = Decoder(self.extractor.channels * max(len(config.heights), 1), config.width)
        self.view_weights = ViewWeights(config.selection, config.normalise)
        self.pyramid = ScalePyramid() if config.mvms else None
        separate = config.noise in ("F", "G")
        self.noise_extractor = Extractor(config.extractor_width) if separate else None
        self.to(memory_format=torch.channels_last)

    def forward(
        self,
        images: Tensor,
        cameras: Cameras,
        grid: GroundGrid,
        view_mask: Tensor | None = None,
        *,
        where: Tensor | None = None,
        seeds: Sequence[int] | None = None,
    ) -> Tensor:
        """The density [B, (P,) h, w] in people per cell, whose sum is the count.

        It is 0 at cells that no view sees.

        Args:
            images: RGB [B, V, 3, H, W], uint8 or from 0 to 1. Each covers its camera's picture.
            cameras: [V] or [B, V].
            grid: at head height; one grid, or planes [P] or [B, P].
            view_mask: bool [B, V]; False leaves a view out.
            where: bool [B, (P,) h, w]; False makes a cell count as unseen.
            seeds: in training, one for each sample's noise. By default torch draws them.
        """
        fused, seen = self.fuse(images, cameras, grid, view_mask, where=where, seeds=seeds)
        density = self.decoder(fused.flatten(0, -4)).view(seen.shape)
        return torch.where(seen, density, 0)

    def fuse(
        self,
        images: Tensor,
        cameras: Cameras,
        grid: GroundGrid,
        view_mask: Tensor | None = None,
        *,
        where: Tensor | None = None,
        seeds: Sequence[int] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The view-pooled features [B, (P,) C, h, w], and which cells [B, (P,) h, w] are seen."""
        shape = _check(images, cameras, grid, view_mask, where)
        batch, views = images.shape[:2]
        device, heights = images.device, max(len(self.config.heights), 1)
        if view_mask is None:
            view_mask = torch.ones(batch, views, dtype=torch.bool, device=device)
        cameras = _per_sample(cameras.to(device), batch)
        basis = grid.to(device).basis.expand(batch, shape[1] if len(shape) > 3 else 1, 3, 3)
        layers = [grid_of(basis, grid.shape).at_height(z).basis for z in self.config.heights]
        planes = grid_of(torch.stack(layers or [basis], 2).flatten(1, 2), grid.shape)

        seen = visibility(cameras, planes, backend=self.backend) & view_mask[:, None, :, None, None]
        if where is not None:
            seen &= where.reshape(batch, -1, 1, *grid.shape).repeat_interleave(heights, 1)
        size = images.shape[3] // 4, images.shape[4] // 4
        weights = self.view_weights(cameras, planes, seen, heights, size, self.backend)

        # A masked picture may hold anything, and NaN would reach the extractor's gradients.
        images = self.normalise(images.where(view_mask[..., None, None, None], 0))
        rig = _Rig(cameras, weights, view_mask, basis[:, 0, 0, 2])
        random = self.training and (self.config.noise != "none" or self.config.dropout > 0)
        fused = self._pool(images, rig, planes, Draws.of(view_mask, seeds) if random else None)

        # The heights of one patch become its channels, still channels-last.
        fused = fused.unflatten(1, (-1, heights)).movedim((2, 3), (-2, -1)).flatten(-2)
        fused = fused.reshape(*shape, -1).movedim(-1, -3)
        return fused, seen.unflatten(1, (-1, heights)).flatten(2, 3).any(2).reshape(shape)

    def normalise(self, images: Tensor) -> Tensor:
        """Pictures [..., 3, H, W] as the extractor takes them."""
        mean, deviation = self.statistics[..., None, None]
        levels = 255 if images.dtype == torch.uint8 else 1
        return (images.to(mean.dtype) - mean * levels) / (deviation * levels)

    def _pool(self, images: Tensor, rig: _Rig, planes: GroundGrid, draws: Draws | None) -> Tensor:
        """[B, P·heights, C, h, w], with the paper's noise of type A to G if there are `draws`."""
        pool = partial(_Rig.pool, planes=planes, backend=self.backend)
        extract = partial(self._extract, self.extractor)
        if draws is None:
            return pool(rig, extract(images, rig))
        noise, seeds = self.config.noise, draws.pictures
        if noise == "A":
            each = seeded(torch.randn, list(itertools.chain(*seeds)), images.flatten(0, 1))
            images = torch.maximum(images, each.view_as(images))
        if noise in ("none", "A", "B"):
            fused = pool(rig, extract(images, rig, seeds))
            return fused.maximum(seeded(torch.randn, draws.noise, fused)) if noise == "B" else fused

        views = torch.arange(images.shape[1], device=images.device).expand(len(images), -1)
        both = rig.select(torch.cat([views, draws.camera[:, None]], 1))
        picture = seeded(torch.randn, draws.noise, images[:, :1])
        if noise == "D":  # as one more picture, which spares a copy of the features
            seeds = [[*real, own] for real, own in zip(seeds, draws.noise_picture, strict=True)]
            return pool(both, extract(_join([images, picture], 1), both, seeds))
        features, copied = extract(images, rig, seeds), rig.select(draws.camera[:, None])
        if noise == "C":
            made = seeded(torch.randn, draws.noise, features[:, :1])
        else:
            own = [[seed] for seed in draws.noise_picture]
            made = self._extract(self.noise_extractor or self.extractor, picture, copied, own)
        if noise in ("E", "G"):
            return pool(rig, features) + pool(copied, made)
        return pool(both, _join([features, made], 1))

    def _extract(
        self, extractor: Extractor, images: Tensor, rig: _Rig, seeds: list[list[int]] | None = None
    ) -> Tensor:
        """[B, V, 3, H, W] to channels-last [B, V, C, H/4, W/4]."""
        pictures = images.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        each = list(itertools.chain(*seeds)) if seeds and extractor.dropout else None

        def run(part: slice) -> Tensor:
            extract = partial(extractor, seeds=each and each[part])
            if self.pyramid is None:
                return extract(pictures[part])
            order = torch.arange(len(pictures), device=images.device)[part]
            sample, view = order // images.shape[1], order % images.shape[1]
            return self.pyramid(extract, pictures[part], rig.cameras[sample, view], rig.z[sample])

        return self.in_chunks(run, len(pictures)).unflatten(0, images.shape[:2])

    def in_chunks(self, run: Callable[[slice], Tensor], pictures: int) -> Tensor:
        """The maps that `run` makes of that many pictures, `view_chunk` at a time."""
        if not 0 < self.view_chunk < pictures:
            return run(slice(None))
        parts = (slice(n, n + self.view_chunk) for n in range(0, pictures, self.view_chunk))
        again = partial(checkpoint, run, use_reentrant=False, preserve_rng_state=False)
        return _join(list(map(again if torch.is_grad_enabled() else run, parts)), 0)

    def load_vgg16(self, file: str | os.PathLike[str] | None = None) -> CVCS:
        """Starts the extractor from ImageNet weights: from the hub (550 MB), or a local file."""
        self.extractor.load_vgg16(file)
        if self.noise_extractor is not None:
            self.noise_extractor.load_state_dict(self.extractor.state_dict())
        return self

    def save(self, file: str | os.PathLike[str]) -> None:
        """Writes one safetensors file, with the configuration in it."""
        write_model(Path(file), self.config, self.state_dict())

    @classmethod
    def load(
        cls, file: str | os.PathLike[str], *, view_chunk: int = 0, backend: str = "auto"
    ) -> CVCS:
        """What `save` wrote, on the CPU, in float32 and eval mode. Runs nothing from the file."""
        config, weights = read_model(Path(file))
        with torch.device("meta"):  # so that nothing is allocated on the configuration's word
            model = cls(config, view_chunk=view_chunk, backend=backend)
        try:
            model.load_state_dict({name: w.float() for name, w in weights.items()}, assign=True)
        except RuntimeError as error:
            raise ValueError(f"{file}: its weights do not fit its configuration") from error
        return model.to(memory_format=torch.channels_last).eval()


class _Rig(NamedTuple):
    """All that there is to know of some views, but their pictures."""

    cameras: Cameras  # [B, V]
    weights: Tensor  # [B, P, V, h, w]
    kept: Tensor  # bool [B, V]
    z: Tensor  # [B]: the height of the grid

    def select(self, views: Tensor) -> _Rig:
        """By their indices [B, K]."""
        index = torch.arange(len(views), device=views.device)[:, None], views
        weights = self.weights.take_along_dim(views[:, None, :, None, None], 2)
        return _Rig(self.cameras[index], weights, self.kept[index], self.z)

    def pool(self, features: Tensor, planes: GroundGrid, backend: str) -> Tensor:
        cameras, weights, kept, _ = self
        return fuse_views(
            features, cameras, planes, weights=weights, view_mask=kept, backend=backend
        )


def _join(maps: Sequence[Tensor], axis: int) -> Tensor:
    """`torch.cat` of maps [..., C, H, W] that gives a channels-last result."""
    return torch.cat([part.movedim(-3, -1) for part in maps], axis).movedim(-1, -3)


def _per_sample(cameras: Cameras, batch: int) -> Cameras:
    """[B, V], from any axes that `fuse_views` takes."""
    rigs = cameras[(None,) * (2 - len(cameras.shape))]
    return rigs[torch.arange(batch, device=rigs.device) % len(rigs)]


def _check(
    images: Tensor,
    cameras: Cameras,
    grid: GroundGrid,
    view_mask: Tensor | None,
    where: Tensor | None,
) -> tuple[int, ...]:
    """Returns the shape of the density."""
    check_tensors(images=images)
    check_tensors(optional=True, view_mask=view_mask, where=where)
    if images.dtype not in (torch.uint8, *DTYPES):
        raise TypeError(f"images must be uint8, or floats from 0 to 1, got {images.dtype}")
    if (
        images.ndim != 5
        or images.shape[2] != 3
        or 0 in images.shape[:2]
        or min(images.shape[3:]) < SMALLEST_SIDE
    ):
        raise ValueError(
            f"images must have shape [B, V, 3, H, W], with B and V from 1 and H and W from "
            f"{SMALLEST_SIDE}, got {list(images.shape)}"
        )
    stand_in = images.new_empty((*images.shape[:2], 1, 1, 1), dtype=torch.float32)
    geometry = geometry_on(cameras, grid, images.device)
    *layers, _, height, width = Problem(stand_in, *geometry, view_mask=view_mask).check().out_shape
    shape = (*layers, height, width)
    if where is not None:
        check_operand("where", where, "[B, (P,) h, w]", shape, [torch.bool], images.device)
    return shape
