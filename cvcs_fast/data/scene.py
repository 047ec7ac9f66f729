"""One site's calibrated, synchronised views, whatever they are read or drawn from.

Every scene is in metres, with z up and the ground at z = 0. Frames go by their number, and views by
their index in `Scene.views`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ..geometry import Cameras, GroundGrid
from ..ops import visibility
from .area import HEAD_HEIGHT, Area

Image = NDArray[np.uint8]  # [height, width, 3], RGB
SPLITS = "train", "test"
Split = Literal["train", "test"] | None  # None for everything
MASKED = 124, 116, 104  # ImageNet's mean colour, which an extractor takes for nothing


def painted(image: Image, mask: NDArray[np.bool_] | None) -> Image:
    """With all that is False in `mask` painted over; `image` is left as it is."""
    if mask is None:
        return image
    paint = np.tile(np.array(MASKED * mask.shape[1], np.uint8), len(mask)).reshape(image.shape)
    return np.asarray(cv2.copyTo(image, mask.view(np.uint8), paint), np.uint8)


class UnreadableFrame(ValueError):
    """One view's frame is missing or corrupt; the message names the file."""


class People(NamedTuple):
    """Everyone who is labelled in one frame. They stand on the ground below their heads."""

    heads: Tensor  # float64 [N, 3]
    seen: Tensor  # bool [V, N]: who is in each of the views that were asked for

    def counted(self, area: Area) -> Tensor:
        """The heads that make the true count: of those who stand in `area` and in some view."""
        return self.heads[self.seen.any(0) & area.contains(self.heads)]


class Instant(NamedTuple):
    """One frame of the views that could be read."""

    frame: int
    views: list[int]
    images: list[Tensor]  # uint8 [3, height, width], RGB
    cameras: Cameras  # [V], of these images
    area: Area
    left_out: dict[int, str]  # the other views that were asked for, and why


class Source(ABC):
    """Where a scene's pictures and labels come from. It must pickle, and work after a fork."""

    # Whether `people` has the last word. If not, heads outside a picture or its mask are unmarked.
    knows_who_is_seen = False

    @abstractmethod
    def image(self, frame: int, view: int, size: tuple[int, int]) -> Image:
        """The whole picture at (height, width), as a new array. Raises `UnreadableFrame`."""

    def labelled_frames(self) -> Iterable[int]:
        return ()

    def people(self, frame: int, views: Sequence[int]) -> People | None:
        """None if the frame has no labels."""
        return None

    def mask(self, view: int) -> NDArray[np.bool_] | None:
        """False where a view's pictures are to be ignored. Of any size: it covers the picture."""
        return None

    def camera(self, frame: int, view: int) -> Cameras | None:
        """Only where calibration changes with the frame. Raises `UnreadableFrame`."""
        return None

    def area(self, frame: int) -> Area | None:
        """Only where the area changes with the frame."""
        return None


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    name: str
    views: Sequence[str]  # the cameras' names
    cameras: Cameras  # [V], of the pictures at the size that they are stored in
    area: Area
    frames: Sequence[int]  # ascending
    source: Source
    zones: Mapping[str, Tensor] = field(default_factory=dict)  # polygons, float64 [N, 2]
    labelled_by: Cameras | None = None  # if set, only the ground that this camera sees is counted
    fps: float | None = None  # frame numbers per second, if that is known

    def read(
        self, frame: int, views: Iterable[int] | None = None, size: tuple[int, int] | None = None
    ) -> Instant:
        """The pictures of one frame, at `size` (height, width) or as stored. Reads no labels.

        Masked pixels are painted over. Views that cannot be read are left out; if none can, this
        raises `UnreadableFrame`.
        """
        read, images, cameras, left_out = [], [], [], {}
        for view in self._check(frame, views):
            try:
                camera = self.camera(frame, view)
                height, width = size or camera.image_size.tolist()
                image = self.source.image(frame, view, (height, width))
            except UnreadableFrame as error:
                left_out[view] = str(error)
                continue
            image = painted(image, self.mask(view, (height, width)))
            read.append(view)
            images.append(torch.from_numpy(image).permute(2, 0, 1))
            cameras.append(camera)
        if not read:
            raise UnreadableFrame(next(iter(left_out.values())))
        rig = Cameras.stack(cameras)
        area = self.source.area(frame) or self.area
        return Instant(frame, read, images, rig.resize(size) if size else rig, area, left_out)

    def people(self, frame: int, views: Iterable[int] | None = None) -> People | None:
        """The labels of one frame, or None if it has none."""
        views = self._check(frame, views)
        people = self.source.people(frame, views)
        if people is None or self.source.knows_who_is_seen:
            return people
        return People(people.heads, people.seen & self.sees(frame, views, people.heads))

    def labelled_frames(self) -> list[int]:
        return sorted(frame for frame in self.source.labelled_frames() if frame in self.frames)

    def camera(self, frame: int, view: int) -> Cameras:
        own = self.source.camera(frame, view)
        return self.cameras[view] if own is None else own

    def sees(self, frame: int, views: Sequence[int], points: Tensor) -> Tensor:
        """Which of `points` [..., 3] lie in each view's picture and mask: bool [V, ...]."""
        rig = Cameras.stack(self.camera(frame, view) for view in views)
        pixels, seen = rig.project(points)
        for index, view in enumerate(views):
            seen[index] &= in_mask(self.source.mask(view), pixels[index], rig[index])
        return seen

    def sightlines(
        self,
        frame: int,
        views: Sequence[int],
        cameras: Cameras,
        grid: GroundGrid,
        heights: Sequence[float],
    ) -> Tensor:
        """Which cells each of the views' `cameras` sees past its mask: bool [..., L, V, h, w], at L
        `heights`, or else at head height."""
        masked, layers = self.has_masks(views), []
        for planes in map(grid.at_height, heights or [HEAD_HEIGHT]):
            layers.append(seen := visibility(cameras, planes))
            if masked:
                seen &= self.sees(frame, views, planes.points()).movedim(0, -3)
        return torch.stack(layers, -4)

    def has_masks(self, views: Iterable[int]) -> bool:
        return any(self.source.mask(view) is not None for view in views)

    def counts_at(self, area: Area, points: Tensor) -> Tensor:
        """Whether people who stand at `points` [..., 2 or 3] of an instant's `area` are counted."""
        counted = area.contains(points)
        if self.labelled_by is not None:
            counted &= self.labelled_by.project(F.pad(points[..., :2], (0, 1)))[1]
        return counted

    def mask(self, view: int, size: tuple[int, int]) -> NDArray[np.bool_] | None:
        """False where a view's pictures of (height, width) are ignored; None if nowhere."""
        mask = self.source.mask(view)
        if mask is None:
            return None
        rows, columns = (
            ((np.arange(wanted) + 0.5) * given / wanted).astype(int)
            for wanted, given in zip(size, mask.shape, strict=True)
        )
        return mask[rows][:, columns]

    def _check(self, frame: int, views: Iterable[int] | None) -> list[int]:
        if frame not in self.frames:
            raise IndexError(f"{self.name} has no frame {frame}")
        views = list(range(len(self.views)) if views is None else map(int, views))
        if not views or not all(0 <= view < len(self.views) for view in views):
            raise IndexError(f"views must be from 0 to {len(self.views) - 1}, got {views}")
        return views

    def __repr__(self) -> str:
        return f"Scene({self.name!r}, views={len(self.views)}, frames={len(self.frames)})"


def in_mask(mask: NDArray[np.bool_] | None, pixels: Tensor, camera: Cameras) -> Tensor:
    """Which of a camera's `pixels` (u, v) [..., 2] lie in its picture, and in `mask` if any."""
    fractions = (pixels.flip(-1) + 0.5) / camera.image_size
    inside = ((fractions >= 0) & (fractions < 1)).all(-1)
    if mask is None:
        return inside
    places = torch.where(inside[..., None], fractions, 0) * torch.tensor(mask.shape)
    return inside & torch.as_tensor(mask[tuple(places.long().movedim(-1, 0).numpy())])
