"""A scene as seen by only some of its cameras."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..geometry import Cameras
from .area import Area
from .scene import Image, Scene, Source


@dataclasses.dataclass(frozen=True)
class _Unlabelled(Source):
    whole: Source
    views: Sequence[int]

    def image(self, frame: int, view: int, size: tuple[int, int]) -> Image:
        return self.whole.image(frame, self.views[view], size)

    def mask(self, view: int) -> NDArray[np.bool_] | None:
        return self.whole.mask(self.views[view])

    def camera(self, frame: int, view: int) -> Cameras | None:
        return self.whole.camera(frame, self.views[view])

    def area(self, frame: int) -> Area | None:
        return self.whole.area(frame)


def unlabelled(scene: Scene, views: Sequence[int]) -> Scene:
    """With just those views, and no way to its labels."""
    names, source = [scene.views[view] for view in views], _Unlabelled(scene.source, views)
    return dataclasses.replace(
        scene, views=names, cameras=scene.cameras[list(views)], source=source
    )
