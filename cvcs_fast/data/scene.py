"""One site's calibrated, synchronised views, whatever they are read or drawn from.

Every scene is in metres, with z up and the ground at z = 0. Frames go by their number, and views by
their index in `Scene.views`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..geometry import Cameras
from .area import Area

Image = NDArray[np.uint8]  # [height, width, 3], RGB


class UnreadableFrame(ValueError):
    """One view's frame is missing or corrupt; the message names the file."""


class People(NamedTuple):
    """Everyone who is labelled in one frame. They stand on the ground below their heads."""

    heads: Tensor  # float64 [N, 3]
    seen: Tensor  # bool [V, N]: who is in each of the views that were asked for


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

    @abstractmethod
    def image(self, frame: int, view: int, size: tuple[int, int]) -> Image:
        """The whole picture at (height, width), as a new array. Raises `UnreadableFrame`."""

    def labelled_frames(self) -> Iterable[int]:
        return ()

    def people(self, frame: int, views: Sequence[int]) -> People | None:
        """None if the frame has no labels. The scene unmarks heads outside a picture or mask."""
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
    labelled_view: int | None = None  # if set, only the ground that this view sees is counted

    def read(
        self, frame: int, views: Iterable[int] | None = None, size: tuple[int, int] | None = None
    ) -> Instant:
        """The pictures of one frame, at `size` (height, width) or as stored. Reads no labels.

        Views that cannot be read are left out; if none can, this raises `UnreadableFrame`.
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
        if people is None:
            return None
        return People(people.heads, people.seen & self.sees(frame, views, people.heads))

    def labelled_frames(self) -> list[int]:
        return sorted(frame for frame in self.source.labelled_frames() if frame in self.frames)

    def camera(self, frame: int, view: int) -> Cameras:
        own = self.source.camera(frame, view)
        return self.cameras[view] if own is None else own

    def sees(self, frame: int, views: Sequence[int], points: Tensor) -> Tensor:
        """Which of `points` [..., 3] lie in each view's picture and mask: bool [V, ...]."""
        return Cameras.stack(self.camera(frame, view) for view in views).project(points)[1]

    def _check(self, frame: int, views: Iterable[int] | None) -> list[int]:
        if frame not in self.frames:
            raise IndexError(f"{self.name} has no frame {frame}")
        views = list(range(len(self.views)) if views is None else map(int, views))
        if not views or not all(0 <= view < len(self.views) for view in views):
            raise IndexError(f"views must be from 0 to {len(self.views) - 1}, got {views}")
        return views

    def __repr__(self) -> str:
        return f"Scene({self.name!r}, views={len(self.views)}, frames={len(self.frames)})"
