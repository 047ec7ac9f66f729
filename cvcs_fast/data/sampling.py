"""Seeded draws of views and ground patches from scenes, with their targets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..geometry import Cameras, GroundGrid
from ..ops.problem import MAX_VIEWS
from .area import CELL, HEAD_HEIGHT, Area
from .augmentation import NO_AUGMENTATION, Augmentation
from .batch import Batch
from .density import SIGMA, ground_density, image_density
from .scene import People, Scene, UnreadableFrame

_SIDE_STEP = 4  # cells: cuDNN plans anew for each shape of merged patches


@dataclass(frozen=True)
class Sampling:
    """How a sample is made of a frame."""

    views: int | tuple[int, int] = 5  # or (fewest, most); all of them where there are fewer
    size: tuple[int, int] = (360, 640)  # (height, width) of the pictures
    cell: float = CELL
    heights: tuple[float, ...] = ()  # that the model projects at, if not just at head height
    patches: int = 0  # 0 gives one grid over the whole area
    patch_shape: tuple[int, int] = (160, 180)
    merge_patches: bool = False  # gives one grid around them, so that overlaps are decoded once
    sigma: float = SIGMA  # in cells of the ground or image map
    image_density: tuple[int, int] | None = None  # the size of the image maps, if any are wanted
    labels: bool = True  # if False, none are read
    augmentation: Augmentation = NO_AUGMENTATION

    def __post_init__(self) -> None:
        fewest, most = self.view_range
        if not 1 <= fewest <= most <= MAX_VIEWS:
            raise ValueError(f"views must be from 1 to {MAX_VIEWS}, got {self.views}")
        for name in "size", "patch_shape", "image_density":
            size = getattr(self, name)
            if size is not None and (len(size) != 2 or min(size) < 1):
                raise ValueError(f"{name} must be a positive (height, width), got {size}")
        if not (self.cell > 0 and self.sigma > 0 and self.patches >= 0):
            given = f"{self.cell}, {self.sigma} and {self.patches}"
            raise ValueError(f"cell and sigma must be positive and patches 0 or more, got {given}")

    @property
    def view_range(self) -> tuple[int, int]:
        return (self.views, self.views) if isinstance(self.views, int) else self.views

    def frames(self, scene: Scene) -> Sequence[int]:
        """Those that samples can be made of."""
        return scene.labelled_frames() if self.labels else scene.frames

    def usable(self, scenes: Sequence[Scene]) -> list[Scene]:
        """Those that have any such frame. Raises if none has."""
        if usable := [scene for scene in scenes if self.frames(scene)]:
            return usable
        raise ValueError(f"the scenes have no {'labelled ' * self.labels}frames")

    def draw(self, scene: Scene, frame: int, seed: int | Sequence[int] = 0) -> Batch:
        """One sample, as a batch of one. The views depend on `seed` and on no other setting."""
        choices, changes, ground = np.random.default_rng(seed).spawn(3)
        views, images, cameras, area = self._read(scene, frame, choices, changes)
        grid, cover = self._grid(area, cameras, ground)
        sight = scene.sightlines(frame, views, cameras, grid, self.heights)
        counted = scene.counts_at(area, grid.points()) & sight.flatten(2, 3).any(2)
        density, per_view = None, None
        if self.labels:
            people = self._people(scene, frame, views, cameras)
            density = ground_density(people.counted(area), grid, self.sigma, counted)
            counted |= density > 0  # around anyone who is labelled as seen, far from such ground
            if self.image_density:
                per_view = image_density(people, cameras, self.image_density, self.sigma)[None]
        return Batch(
            torch.stack([image.movedim(0, -1) for image in images]).movedim(-1, 1)[None],
            self.augmentation.jitter(cameras, changes)[None],
            grid,
            torch.ones(1, len(views), dtype=torch.bool),
            counted,
            sight if scene.has_masks(views) else torch.ones_like(sight),
            density,
            per_view,
            cover,
            ((scene.name, frame, tuple(views)),),
        )

    def _read(
        self, scene: Scene, frame: int, choices: np.random.Generator, changes: np.random.Generator
    ) -> tuple[list[int], list[Tensor], Cameras, Area]:
        """Views in a random order until there are enough, passing over any that cannot be read."""
        order = choices.permutation(len(scene.views)).tolist()
        wanted = choices.integers(*self.view_range, endpoint=True)
        views, images, cameras, errors = [], [], [], []
        for view in order:
            try:
                instant = scene.read(frame, [view], self.augmentation.enlarged(self.size, changes))
            except UnreadableFrame as error:
                errors.append(error)
                continue
            whole = instant.images[0], instant.cameras[0]
            image, camera = self.augmentation.apply(*whole, self.size, changes)
            views.append(view)
            images.append(image)
            cameras.append(camera)
            if len(views) == wanted:
                break
        if not views:
            raise errors[0]
        return views, images, Cameras.stack(cameras), instant.area

    def _people(self, scene: Scene, frame: int, views: list[int], cameras: Cameras) -> People:
        people = scene.people(frame, views)
        if people is None:
            raise ValueError(f"frame {frame} of {scene.name} has no labels")
        if not (self.augmentation.zoom or self.augmentation.stretch):
            return people
        return People(people.heads, people.seen & cameras.project(people.heads)[1])

    def _grid(
        self, area: Area, cameras: Cameras, rng: np.random.Generator
    ) -> tuple[GroundGrid, Tensor | None]:
        """Planes [1, P] and any cover. Patches are windows of the whole grid, on seen ground."""
        angle = math.radians(rng.uniform(-1, 1) * self.augmentation.turn)
        whole = area.grid(self.cell, angle=angle)
        if not self.patches:
            return GroundGrid(whole.origin[None, None], whole.steps, whole.shape), None
        spots = area.lattice(HEAD_HEIGHT, side=33).flatten(0, 1)
        in_view = spots[cameras.project(spots)[1].any(0)]
        spots = in_view if len(in_view) else spots
        anchors = whole.to_cell(spots[rng.integers(len(spots), size=self.patches), :2]).numpy()
        corners = anchors.round() - rng.integers(self.patch_shape, size=(self.patches, 2))
        spare = np.subtract(whole.shape, self.patch_shape)  # negative if the area is the smaller
        corners = corners.clip(spare.clip(max=0), spare.clip(min=0))
        shape, cover = self.patch_shape, None
        if self.merge_patches:
            corners, cover = _merged(corners.astype(np.int64), shape, whole.shape)
            shape = cover.shape[2], cover.shape[3]
        origins = whole.origin + torch.from_numpy(corners).double() @ whole.steps
        return GroundGrid(origins[None], whole.steps, shape), cover


def _merged(
    corners: NDArray[np.int64], patch: tuple[int, int], whole: tuple[int, int]
) -> tuple[NDArray[np.int64], Tensor]:
    """The corner [1, 2] of a window around the patches at `corners` [P, 2], and its cover."""
    # Patches are drawn towards the first, until the window is no larger than they are together.
    slack = (np.multiply(patch, math.sqrt(len(corners)) - 1) // 2).astype(np.int64)
    starts = corners.clip(corners[0] - slack, corners[0] + slack)
    starts, ends = starts.clip(0, whole), (starts + patch).clip(0, whole)
    first = starts.min(0)
    sides = -((first - ends.max(0)) // _SIDE_STEP) * _SIDE_STEP
    cover = torch.zeros(1, 1, *sides.tolist())
    for (top, left), (bottom, right) in zip(starts - first, ends - first, strict=True):
        cover[..., top:bottom, left:right] += 1
    return first[None], cover / (len(corners) * math.prod(patch))
