"""The size at which a model is shown a site's pictures."""

import math

from ..geometry import Cameras
from ..models.config import SMALLEST_SIDE, ModelConfig
from .area import Area

_SCALES = 32, 64  # pixels per metre between which the size is left alone
_ZOOMS = 0.6, 3


def fitted_size(cameras: Cameras, size: tuple[int, int], zoom: float = 1) -> tuple[int, int]:
    """As many pixels as `size` enlarged by `zoom`, in the aspect ratio of the typical camera."""
    height, width = cameras.image_size.double().unbind(-1)
    stretch = math.sqrt((width / height).median().item() * size[0] / size[1])
    sides = size[0] / stretch, size[1] * stretch
    height_, width_ = (max(round(side * zoom / 4) * 4, SMALLEST_SIDE) for side in sides)
    return height_, width_


def picture_size(model: ModelConfig, cameras: Cameras, area: Area) -> tuple[int, int]:
    """The model's own, fitted to the cameras. A model that is told the perspective works at any
    size, and gets the one that shows people best, within what the cameras record."""
    size = fitted_size(cameras, model.image_size)
    if not model.perspective or (scale := _pixels_per_metre(cameras.resize(size), area)) is None:
        return size
    recorded = math.sqrt(cameras.image_size.double().prod(-1).median().item() / math.prod(size))
    zoom = min(max(scale, _SCALES[0]), _SCALES[1]) / scale
    return fitted_size(
        cameras, model.image_size, min(max(zoom, _ZOOMS[0]), max(recorded, 1), _ZOOMS[1])
    )


def _pixels_per_metre(cameras: Cameras, area: Area) -> float | None:
    """On a person at a typical place in sight, in one of the views that show it largest."""
    waists = area.lattice(0.9, side=33).flatten(0, 1)
    focal = cameras.K[:, :2, :2].det().abs().sqrt()[:, None]
    scales = (focal / (waists - cameras.centers[:, None]).norm(dim=-1)).where(
        cameras.project(waists)[1], math.nan
    )
    # Not the very largest, or a big rig would be sized for views that a draw of five seldom holds.
    typical = scales.nanquantile(0.8, 0).nanmedian().item()
    return None if math.isnan(typical) else typical
