"""The size at which a model is shown a site's pictures."""

import math

from ..data import Area
from ..geometry import Cameras
from ..models.config import SMALLEST_SIDE, ModelConfig


def fitted_size(cameras: Cameras, size: tuple[int, int], zoom: float = 1) -> tuple[int, int]:
    """As many pixels as `size` enlarged by `zoom`, in the aspect ratio of the typical camera."""
    height, width = cameras.image_size.double().unbind(-1)
    stretch = math.sqrt((width / height).median().item() * size[0] / size[1])
    sides = size[0] / stretch, size[1] * stretch
    height_, width_ = (max(round(side * zoom / 4) * 4, SMALLEST_SIDE) for side in sides)
    return height_, width_


def picture_size(model: ModelConfig, cameras: Cameras, area: Area) -> tuple[int, int]:
    return fitted_size(cameras, model.image_size)
