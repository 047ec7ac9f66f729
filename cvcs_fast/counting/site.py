"""What a counter is told about its site, checked."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ..data import Area, Scene
from ..data.placement import check_zone
from ..data.scene import Image, Source, UnreadableFrame
from ..geometry import Cameras
from ..geometry.arrays import ArrayLike, as_float64, require_finite
from ..ops.problem import MAX_VIEWS
from ..runtime.errors import blaming


class _Live(Source):
    def __init__(self, masks: Sequence[NDArray[np.bool_] | None]) -> None:
        self.masks = masks

    def image(self, frame: int, view: int, size: tuple[int, int]) -> Image:
        raise UnreadableFrame("live cameras have no recording")

    def mask(self, view: int) -> NDArray[np.bool_] | None:
        return self.masks[view]


def as_rig(cameras: Cameras) -> Cameras:
    """[V], on the CPU."""
    if not isinstance(cameras, Cameras):
        raise TypeError(f"cameras must be Cameras, got {type(cameras).__name__}")
    cameras = cameras.to("cpu") if cameras.shape else cameras.to("cpu")[None]
    if len(cameras.shape) != 1 or not 0 < len(cameras) <= MAX_VIEWS:
        raise ValueError(f"cameras must be a row of 1 to {MAX_VIEWS}, got {list(cameras.shape)}")
    if (cameras.centers[:, 2] <= 0).any():
        raise ValueError("cameras must be above the ground at z = 0; does z point down?")
    return cameras


def describe_site(
    cameras: Cameras,
    area: Sequence[float],
    zones: Mapping[str, ArrayLike],
    masks: Sequence[ArrayLike | None] | None,
) -> Scene:
    """The arguments, checked, as a scene with no footage."""
    cameras = as_rig(cameras)
    if np.shape(area) != (4,):
        raise ValueError(f"area must be x_min, y_min, x_max, y_max, got {area!r}")
    ground, polygons = Area(*map(float, area)), {}
    for name, corners in zones.items():
        with blaming(f"zone {name!r}"):
            polygons[name] = as_float64("corners", corners, 2).reshape(-1, 2)
            require_finite(corners=polygons[name])
            check_zone(polygons[name], ground)
    masks = [None] * len(cameras) if masks is None else masks
    kept = [None if mask is None else np.asarray(mask) != 0 for mask in masks]
    if len(kept) != len(cameras) or any(m is not None and m.ndim != 2 for m in kept):
        raise ValueError(
            f"masks must hold None or an [H, W] array for each of {len(cameras)} cameras"
        )
    names = list(map(str, range(len(cameras))))
    return Scene("live", names, cameras, ground, range(1), _Live(kept), polygons)
