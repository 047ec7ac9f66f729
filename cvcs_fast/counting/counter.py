"""Frames in, counts out, for cameras that stand still."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ..data import Scene
from ..data.area import HEAD_HEIGHT
from ..data.images import describe_size, resized, same_shape, to_rgb
from ..data.opening import open_scene
from ..data.scene import Image, painted
from ..data.sizing import picture_size
from ..geometry import Cameras, GroundGrid
from ..geometry.arrays import ArrayLike, as_size
from ..models import CVCS
from ..models.config import SMALLEST_SIDE
from ..models.ground import Ground
from ..models.layers import allow_fusing
from ..runtime.devices import choose_device, precision_on
from ..runtime.files import File
from ..runtime.limits import require_few_pixels
from .site import as_rig, describe_site
from .tiles import Tile, part_of, tiles_over, windows
from .zones import Zone, lay_zone

TILE, _LARGEST_TILE = 256, 2048  # cells
_FLAT = 4  # levels of 255
_KEPT_WEIGHTS = 2**26  # of views at cells; more are worked out again for each instant
_CPU_PIXELS, _GPU_PIXELS = 2**18, 2**22  # in the extractor at a time

Frame = NDArray[np.uint8] | Tensor


@dataclass(frozen=True)
class Counted:
    count: float  # NaN if the cameras in use see nothing of the area
    zones: dict[str, float]  # NaN for one that the cameras in use see nothing of
    density: Tensor  # float32 [h, w] on the CPU, in people per m², on the counter's grid
    seen: Tensor  # bool [h, w]: the cells that were counted
    cameras: int  # how many were used


class Group(NamedTuple):
    """Views whose pictures go through the extractor together."""

    views: list[int]
    size: tuple[int, int]
    extract: Callable[[Tensor], Tensor]


class _Plan(NamedTuple):
    """What follows from which cameras have a frame."""

    views: tuple[int, ...]
    groups: list[Group]
    counted: Tensor  # bool [h, w]
    tiles: list[Tile]
    grounds: dict[int, Ground]  # of as many tiles as are worth their memory
    zones: dict[str, Zone]  # those in sight


class CrowdCounter:
    """Counts the people on an area, one instant at a time.

    Args:
        cameras: [V], in metres, with z up and the ground at z = 0.
        area: x_min, y_min, x_max, y_max.
        zones: polygons [N, 2], by name.
        masks: for each camera, None or a bool picture that is False where it is to be ignored.
        model: a model, or its file; by default the bundled weights.
        size: (height, width) at which the model sees the pictures; by default it is chosen.
        tile: the grid is decoded at most this many cells square at a time.
        device: by default a GPU, if there is one.
        precision: "float32", "bfloat16", "float16", or "auto" for the quickest.
    """

    _whole: _Plan  # of all cameras
    _latest: _Plan

    def __init__(
        self,
        cameras: Cameras,
        area: Sequence[float],
        *,
        zones: Mapping[str, ArrayLike] | None = None,
        masks: Sequence[ArrayLike | None] | None = None,
        model: CVCS | File | None = None,
        size: tuple[int, int] | None = None,
        tile: int = TILE,
        device: str | None = None,
        precision: str = "float32",
    ) -> None:
        self.site = describe_site(cameras, area, zones or {}, masks)
        if tile < 1:
            raise ValueError(f"tile must be 1 or more, got {tile}")
        self.tile, self.device = tile, choose_device(device)
        self.dtype = precision_on(self.device, precision)
        # A copy, since what is worked out ahead would not follow later changes to the weights.
        own = copy.deepcopy(model) if isinstance(model, CVCS) else CVCS.load(model)
        self.model = own.to(self.device, torch.float32).eval().requires_grad_(False)
        allow_fusing(self.model)
        self.grid = self.site.area.grid(own.config.cell)
        if math.prod(min(tile, side) for side in self.grid.shape) > _LARGEST_TILE**2:
            raise ValueError(
                f"tile must be at most {_LARGEST_TILE} on so large an area, got {tile}"
            )
        self.sizes = self._choose_sizes(size)
        require_few_pixels(max(self.sizes, key=math.prod))
        self._masks = [self.site.mask(view, size) for view, size in enumerate(self.sizes)]
        self.zones = {
            name: lay_zone(corners, self.site.area, self.grid)
            for name, corners in self.site.zones.items()
        }
        self._settle(self.site)
        self._require_sight()

    @classmethod
    def for_scene(cls, scene: Scene | File, **options: Any) -> CrowdCounter:
        """With the cameras, area, zones and masks of a scene, or of a scene file."""
        scene = scene if isinstance(scene, Scene) else open_scene(scene)
        masks = [scene.source.mask(view) for view in range(len(scene.views))]
        parts: dict[str, Any] = {"zones": scene.zones, "masks": masks}
        counter = cls(scene.cameras, scene.area, **(parts | options))
        if scene.labelled_by is not None:
            counter._settle(replace(counter.site, labelled_by=scene.labelled_by))
            counter._require_sight()
        return counter

    def with_cameras(self, cameras: Cameras) -> CrowdCounter:
        """For the same cameras, calibrated anew. It shares the model, and keeps the sizes."""
        if len(rig := as_rig(cameras)) != len(self.sizes):
            raise ValueError(f"cameras must be the same {len(self.sizes)}, got {len(rig)}")
        moved = copy.copy(self)
        moved._settle(replace(self.site, cameras=rig))
        return moved

    @torch.no_grad()
    def __call__(self, frames: Sequence[Frame | None], *, bgr: bool = False) -> Counted:
        """Counts one instant.

        Args:
            frames: for each camera, None or uint8 [H, W, 3], [3, H, W] or [H, W], of any size.
            bgr: whether colours are in OpenCV's order, and not RGB.
        """
        if len(frames) != len(self.sizes):
            raise ValueError(
                f"frames must hold a picture or None for each of {len(self.sizes)} cameras, "
                f"got {len(frames)}"
            )
        pictures = {
            view: self._prepare(view, frame, bgr)
            for view, frame in enumerate(frames)
            if frame is not None
        }
        if not pictures:
            raise ValueError("frames must hold at least one picture")
        # One flat colour is a camera with no signal, which would outvote those that see people.
        pictures = {n: own for n, own in pictures.items() if not _is_flat(own)} or pictures
        pictures = {view: self.painted(view, own) for view, own in pictures.items()}
        plan = self.plan(tuple(pictures))
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            people = self._decode(self._extract(pictures, plan), plan).cpu()
        if not math.isfinite(count := people.sum().item()):
            raise ValueError(f"the model's count is not finite in {self.dtype}")
        zones = dict.fromkeys(self.zones, math.nan)
        zones |= {name: zone.total(people).item() for name, zone in plan.zones.items()}
        density = people.div_(self.model.config.cell**2)
        return Counted(
            count if plan.tiles else math.nan, zones, density, plan.counted, len(pictures)
        )

    def painted(self, view: int, picture: Image) -> Image:
        """A picture of the view's size, with what its mask hides painted over."""
        return painted(picture, self._masks[view])

    def plan(self, views: tuple[int, ...] | None = None) -> _Plan:
        """For those cameras, or for all."""
        if views is None or views == self._whole.views:
            return self._whole
        if views != (plan := self._latest).views:
            plan = self._latest = self._make_plan(views)
        return plan

    def _settle(self, site: Scene) -> None:
        self.site = site
        self._whole = self._latest = self._make_plan(tuple(range(len(self.sizes))))

    def _require_sight(self) -> None:
        if not self._whole.tiles:
            raise ValueError("no camera sees any of the area; is it in metres, with z up?")

    def _choose_sizes(self, size: tuple[int, int] | None) -> list[tuple[int, int]]:
        """Cameras of one shape share a size, and none is stretched to another's shape."""
        cameras = self.site.cameras
        if size is not None:
            if min(size := as_size("size", size)) < SMALLEST_SIDE:
                raise ValueError(
                    f"size must have sides of {SMALLEST_SIDE} or more, got {describe_size(size)}"
                )
            return [size] * len(cameras)
        shapes = cameras.image_size.tolist()
        chosen: dict[int, tuple[int, int]] = {}
        for view, shape in enumerate(shapes):
            if view not in chosen:
                alike = [n for n in range(view, len(shapes)) if same_shape(shapes[n], shape)]
                own = picture_size(self.model.config, cameras[alike], self.site.area)
                chosen = dict.fromkeys(alike, own) | chosen
        return [chosen[view] for view in range(len(shapes))]

    @torch.no_grad()
    def _make_plan(self, views: tuple[int, ...]) -> _Plan:
        groups, at_once = [], _CPU_PIXELS if self.device.type == "cpu" else _GPU_PIXELS
        for size in dict.fromkeys(self.sizes[view] for view in views):
            alike = [view for view in views if self.sizes[view] == size]
            for first in range(0, len(alike), step := max(at_once // math.prod(size), 1)):
                cameras = self.site.cameras[part := alike[first : first + step]].to(self.device)
                z = torch.full((len(part),), HEAD_HEIGHT, device=self.device)
                groups.append(Group(part, size, self.model.viewer(cameras, size, z)))

        counted = torch.zeros(self.grid.shape, dtype=torch.bool)
        for window in windows(self.grid.shape, TILE):
            grid = part_of(self.grid, window)
            counted[window] = self.site.counts_at(self.site.area, grid.points())
            counted[window] &= self._sightlines(list(views), grid).flatten(0, 1).any(0)
        tiles = tiles_over(counted, self.tile, self.model.decoder.reach)
        zones = {name: zone for name, zone in self.zones.items() if zone.total(counted) > 0}
        plan, kept = _Plan(views, groups, counted, tiles, {}, zones), 0
        for index, tile in enumerate(tiles):
            ground = self.lay_out(tile, plan)
            if (kept := kept + ground.weights.numel()) > _KEPT_WEIGHTS:
                break
            plan.grounds[index] = ground
        return plan

    def lay_out(self, tile: Tile, plan: _Plan) -> Ground:
        """With the views in the order of the plan's groups."""
        views = [view for group in plan.groups for view in group.views]
        kept = torch.ones(1, len(views), dtype=torch.bool, device=self.device)
        where = plan.counted[tile.padded][None].to(self.device)
        cameras, grid = self.site.cameras[views], part_of(self.grid, tile.padded)
        unmasked = (
            self._sightlines(views, grid).to(self.device) if self.site.has_masks(views) else None
        )
        with torch.autocast(self.device.type, enabled=False):
            return self.model.lay_out(cameras, grid, kept, where, unmasked, plan.groups[0].size)

    def _sightlines(self, views: list[int], grid: GroundGrid) -> Tensor:
        return self.site.sightlines(
            0, views, self.site.cameras[views], grid, self.model.config.heights
        )

    def _prepare(self, view: int, frame: Frame, bgr: bool) -> Image:
        pixels = frame.cpu().numpy() if isinstance(frame, Tensor) else np.asarray(frame)
        if pixels.dtype != np.uint8:
            raise TypeError(f"frames[{view}] must be uint8, got {pixels.dtype}")
        if pixels.ndim == 2:
            pixels = np.dstack([pixels] * 3)
        elif pixels.ndim == 3 and pixels.shape[0] == 3:
            pixels = pixels.transpose(1, 2, 0)
        size, calibrated = self.sizes[view], self.site.cameras.image_size[view].tolist()
        if (
            pixels.shape[2:] != (3,)
            or not pixels.size
            or not (pixels.shape[:2] == size or same_shape(pixels.shape[:2], calibrated))
        ):
            raise ValueError(
                f"frames[{view}] must be a picture of 3 colours or 1, shaped like its camera's, "
                f"{describe_size(calibrated)}; got shape {list(np.shape(frame))}"
            )
        return (to_rgb if bgr else resized)(pixels, size)

    def _extract(self, pictures: Mapping[int, Image], plan: _Plan) -> Tensor:
        """Channels-last [1, V, C, H, W]."""
        maps = []
        for group in plan.groups:
            batch = np.ascontiguousarray(np.stack([pictures[view] for view in group.views]))
            images = torch.from_numpy(batch).to(self.device).movedim(-1, 1)
            maps.append(group.extract(self.model.normalise(images)))
        return torch.cat([own.movedim(1, -1) for own in at_one_size(maps)]).movedim(-1, 1)[None]

    def _decode(self, features: Tensor, plan: _Plan) -> Tensor:
        """People per cell [h, w]."""
        people = torch.zeros(self.grid.shape, device=self.device)
        for index, tile in enumerate(plan.tiles):
            ground = plan.grounds.get(index) or self.lay_out(tile, plan)
            fused = ground.stack_heights(ground.pool(features, self.model.backend))
            people[tile.core] = self.model.decode(fused, ground.seen)[0][tile.core_in_padded]
        return people


def _is_flat(picture: Image) -> bool:
    """A coarse look settles it for most pictures."""
    return all(np.ptp(picture[::step, ::step], (0, 1)).max() <= _FLAT for step in (64, 4))


def at_one_size(maps: Sequence[Tensor]) -> list[Tensor]:
    """Maps [N, C, H, W] cover their pictures at any size, so they can be enlarged to match."""
    size = tuple(max(own.shape[axis] for own in maps) for axis in (2, 3))
    return [m if m.shape[2:] == size else F.interpolate(m, size, mode="bilinear") for m in maps]
