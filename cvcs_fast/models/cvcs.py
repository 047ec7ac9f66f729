"""The whole model: extract, project and weigh, pool over views, decode."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..geometry import Cameras, GroundGrid
from ..geometry.grid import grid_of
from ..ops import visibility
from ..ops.backends import check_backend_name
from ..ops.functional import geometry_on
from ..ops.problem import DTYPES, Problem, check_operand, check_tensors
from ..runtime.files import File
from .config import SMALLEST_SIDE, ModelConfig
from .convolutions import Decoder, Extractor
from .ground import Ground
from .randomness import Draws, seeded
from .selection import ScalePyramid, ViewWeights
from .storage import read_model, write_model

BUNDLED = Path(__file__).with_name("bundled.safetensors")
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # mean and deviation


class CVCS(nn.Module):
    """Counts people on the ground from any number of calibrated views, in any order.

    Args:
        config: its settings; `changes` replace some of them. The default is the paper's model.
        view_chunk: if not 0, this many pictures go through the extractor at a time, and patches
            through the decoder, and again in the backward pass. That saves most of the memory, and
            changes no result.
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
        self.extractor = Extractor(config)
        self.decoder = Decoder(self.extractor.channels * config.levels, config)
        self.view_weights = ViewWeights(config)
        self.pyramid = ScalePyramid() if config.mvms else None
        separate = config.noise in ("F", "G")
        self.noise_extractor = (
            Extractor(dataclasses.replace(config, dropout=0)) if separate else None
        )
        self.to(memory_format=torch.channels_last)

    def forward(
        self,
        images: Tensor,
        cameras: Cameras,
        grid: GroundGrid,
        view_mask: Tensor | None = None,
        *,
        where: Tensor | None = None,
        unmasked: Tensor | None = None,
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
            unmasked: bool [B, (P,) L, V, h, w], for the model's L heights; False hides a cell from
                one view.
            seeds: in training, one for each sample's noise. By default torch draws them.
        """
        return self.decode(
            *self.fuse(
                images, cameras, grid, view_mask, where=where, unmasked=unmasked, seeds=seeds
            )
        )

    def fuse(
        self,
        images: Tensor,
        cameras: Cameras,
        grid: GroundGrid,
        view_mask: Tensor | None = None,
        *,
        where: Tensor | None = None,
        unmasked: Tensor | None = None,
        seeds: Sequence[int] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The view-pooled features [B, (P,) C, h, w], and which cells [B, (P,) h, w] are seen."""
        shape = _check(images, cameras, grid, view_mask, where)
        if unmasked is not None:
            pairs = (*shape[:-2], self.config.levels, images.shape[1], *shape[-2:])
            check_tensors(unmasked=unmasked)
            check_operand(
                "unmasked", unmasked, "[B, (P,) L, V, h, w]", pairs, [torch.bool], images.device
            )
        if view_mask is None:
            view_mask = torch.ones(images.shape[:2], dtype=torch.bool, device=images.device)
        if where is None:
            where = view_mask.new_ones(shape)
        rigs, grid = _per_sample(cameras.to(images.device), len(images)), grid.to(images.device)
        patches = math.prod(shape[1:-2])
        z = grid.basis.expand(len(images), patches, 3, 3)[:, 0, 0, 2]
        # A masked picture may hold anything, and NaN would reach the extractor's gradients.
        images = self.normalise(images.where(view_mask[..., None, None, None], 0))
        random = self.training and (self.config.noise != "none" or self.config.dropout > 0)
        draws = Draws.of(view_mask, seeds) if random else None
        sets = self._look(images, rigs, z, draws)
        # Only now, so that a GPU is busy with the extractor while these many small ops are queued.
        ground = self.lay_out(rigs, grid, view_mask, where, unmasked, images.shape[3:])
        pooled, *others = (
            (ground if views is None else ground.select(views)).pool(features, self.backend)
            for features, views in sets
        )
        pooled = sum(others, pooled)
        if draws and self.config.noise == "B":
            pooled = pooled.maximum(seeded(torch.randn, draws.noise, pooled))
        return ground.stack_heights(pooled), ground.seen

    def decode(self, fused: Tensor, seen: Tensor) -> Tensor:
        """What `fuse` gives, to the density."""
        patches = fused.flatten(0, -4)
        decoded = self.in_chunks(lambda part: self.decoder(patches[part])[:, None], len(patches))
        density = decoded.view(seen.shape)
        if self.config.haze and not self.training:  # faint doubt adds up over much empty ground
            density = density * density.square() / (density.square() + self.config.haze**2)
        return torch.where(seen, density, 0)

    def lay_out(
        self,
        cameras: Cameras,
        grid: GroundGrid,
        view_mask: Tensor,
        where: Tensor,
        unmasked: Tensor | None,
        size: Sequence[int],
    ) -> Ground:
        """The half of `fuse` that needs only the pictures' `size`. It checks nothing."""
        batch, device, heights = len(where), where.device, self.config.levels
        cameras = _per_sample(cameras.to(device), batch)
        patches = where.reshape(batch, -1, 1, *grid.shape)
        basis = grid.to(device).basis.expand(*patches.shape[:2], 3, 3)
        layers = [grid_of(basis, grid.shape).at_height(z).basis for z in self.config.heights]
        planes = grid_of(torch.stack(layers or [basis], 2).flatten(1, 2), grid.shape)

        seen = visibility(cameras, planes, backend=self.backend) & view_mask[:, None, :, None, None]
        seen &= patches.repeat_interleave(heights, 1)
        if unmasked is not None:
            seen &= unmasked.reshape(seen.shape)
        maps = size[0] // 4, size[1] // 4
        weights = self.view_weights(cameras, planes, seen, heights, maps, self.backend)
        by_any = seen.unflatten(1, (-1, heights)).flatten(2, 3).any(2).reshape(where.shape)
        return Ground(cameras, view_mask, planes, weights, by_any)

    def viewer(
        self, cameras: Cameras, size: Sequence[int], z: Tensor, extractor: Extractor | None = None
    ) -> Callable[..., Tensor]:
        """A function from the normalised pictures [N, 3, *size] of `cameras` [N] to their features.

        Their geometry is worked out once, here. `z` [N] is the height of the grid.
        """
        network, pyramid, (height, width) = extractor or self.extractor, self.pyramid, size
        sizes = pyramid.sizes((height, width)) if pyramid else [(height, width)]
        hints = {own[0]: network.hints(cameras, own) for own in sizes}
        maps = network.map_side(height), network.map_side(width)
        shares = pyramid and pyramid.shares(cameras, maps, z)

        def view(pictures: Tensor, seeds: Sequence[int] | None = None) -> Tensor:
            def extract(scaled: Tensor) -> Tensor:
                return network(scaled, hints[scaled.shape[2]], seeds)

            return pyramid(extract, pictures, shares) if pyramid else extract(pictures)

        return view

    def normalise(self, images: Tensor) -> Tensor:
        """Pictures [..., 3, H, W] as the extractor takes them."""
        mean, deviation = self.statistics[..., None, None]
        levels = 255 if images.dtype == torch.uint8 else 1
        return (images.to(mean.dtype) - mean * levels) / (deviation * levels)

    def _look(
        self, images: Tensor, rigs: Cameras, z: Tensor, draws: Draws | None
    ) -> list[tuple[Tensor, Tensor | None]]:
        """Sets of features, to be pooled each on its own and added up, with the paper's noise if
        there are `draws`. Each comes with the cameras [B, K] of its views, or None for all."""
        extract = partial(self._extract, self.extractor)
        if draws is None:
            return [(extract(images, rigs, z), None)]
        noise, seeds = self.config.noise, draws.pictures
        if noise == "A":
            each = seeded(torch.randn, list(itertools.chain(*seeds)), images.flatten(0, 1))
            images = torch.maximum(images, each.view_as(images))
        if noise in ("none", "A", "B"):
            return [(extract(images, rigs, z, seeds), None)]

        samples, views = (torch.arange(n, device=images.device) for n in images.shape[:2])
        copied = draws.camera[:, None]
        both = torch.cat([views.expand(len(images), -1), copied], 1)
        picture = seeded(torch.randn, draws.noise, images[:, :1])
        if noise == "D":  # as one more picture, which spares a copy of the features
            seeds = [[*real, own] for real, own in zip(seeds, draws.noise_picture, strict=True)]
            pictures = _join([images, picture], 1)
            return [(extract(pictures, rigs[samples[:, None], both], z, seeds), both)]
        features = extract(images, rigs, z, seeds)
        if noise == "C":
            made = seeded(torch.randn, draws.noise, features[:, :1])
        else:
            own, rig = [[seed] for seed in draws.noise_picture], rigs[samples[:, None], copied]
            made = self._extract(self.noise_extractor or self.extractor, picture, rig, z, own)
        if noise in ("E", "G"):
            return [(features, None), (made, copied)]
        return [(_join([features, made], 1), both)]

    def _extract(
        self,
        extractor: Extractor,
        images: Tensor,
        rigs: Cameras,
        z: Tensor,
        seeds: list[list[int]] | None = None,
    ) -> Tensor:
        """[B, V, 3, H, W] to channels-last [B, V, C, H/4, W/4]."""
        pictures = images.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        each = list(itertools.chain(*seeds)) if seeds and extractor.dropout else None
        cameras, heights = rigs.flatten(), z[:, None].expand(rigs.shape).flatten()

        def run(part: slice) -> Tensor:
            viewer = self.viewer(cameras[part], images.shape[3:], heights[part], extractor)
            return viewer(pictures[part], each and each[part])

        return self.in_chunks(run, len(pictures)).unflatten(0, images.shape[:2])

    def in_chunks(self, run: Callable[[slice], Tensor], count: int) -> Tensor:
        """The maps that `run` makes of that many pictures or patches, `view_chunk` at a time."""
        if not 0 < self.view_chunk < count:
            return run(slice(None))
        parts = (slice(n, n + self.view_chunk) for n in range(0, count, self.view_chunk))
        again = partial(checkpoint, run, use_reentrant=False, preserve_rng_state=False)
        return _join(list(map(again if torch.is_grad_enabled() else run, parts)), 0)

    def load_vgg16(self, file: File | None = None, pictures: Tensor | None = None) -> CVCS:
        """Starts the extractor from ImageNet weights: from the hub (550 MB), or a local file.

        A narrower extractor is fitted to them on some typical `pictures` [N, 3, H, W].
        """
        self.extractor.load_vgg16(file, None if pictures is None else self.normalise(pictures))
        if self.noise_extractor is not None:
            self.noise_extractor.load_state_dict(self.extractor.state_dict())
        return self

    def save(self, file: File) -> None:
        """Writes one safetensors file, with the configuration in it."""
        write_model(Path(file), self.config, self.state_dict())

    @classmethod
    def load(
        cls,
        file: File | None = None,
        *,
        view_chunk: int = 0,
        backend: str = "auto",
    ) -> CVCS:
        """What `save` wrote, or else the bundled weights: on the CPU, in float32 and eval mode.

        Runs nothing from the file.
        """
        file = BUNDLED if file is None else file
        config, weights = read_model(Path(file))
        with torch.device("meta"):  # so that nothing is allocated on the configuration's word
            model = cls(config, view_chunk=view_chunk, backend=backend)
        try:
            model.load_state_dict({name: w.float() for name, w in weights.items()}, assign=True)
        except RuntimeError as error:
            raise ValueError(f"{file}: its weights do not fit its configuration") from error
        return model.to(memory_format=torch.channels_last).eval()


def _join(maps: Sequence[Tensor], axis: int) -> Tensor:
    """`torch.cat` of maps [..., C, H, W] that gives a channels-last result."""
    return torch.cat([part.movedim(-3, -1) for part in maps], axis).movedim(-1, -3)


def _per_sample(cameras: Cameras, batch: int) -> Cameras:
    """[B, V], from any axes that `fuse_views` takes."""
    rigs = cameras[(None,) * (2 - len(cameras.shape))]
    return rigs if len(rigs) == batch else rigs[torch.arange(batch, device=rigs.device) % len(rigs)]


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
