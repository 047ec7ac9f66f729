"""Calls into the renderer in csrc/render."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...geometry import Cameras
from ...ops.backends.native import load_extension
from ..area import Area
from ..scene import Image
from .shapes import Array
from .weather import Light, Look

SIGHTLINES = 16
PLAIN_LOOK = Look()


class World(NamedTuple):
    """Everything that is drawn in one frame."""

    scenery: Array  # [S, SOLID_COLUMNS]
    figures: Array  # [F, SOLID_COLUMNS]
    decals: Array  # [D, DECAL_COLUMNS], topmost first
    lamps: Array  # [L, 6]
    light: Light


def renderer() -> Any:
    """In the widest instruction set that the processor has."""
    return next(iter(load_extension().cpu.values()))


def _as_row(fields: Iterable[Any]) -> Array:
    parts = (field if isinstance(field, tuple) else (field,) for field in fields)
    return np.array([[value for part in parts for value in part]], np.float32)


def draw(
    world: World,
    camera: Cameras,
    size: tuple[int, int],
    look: Look = PLAIN_LOOK,
    seed: int = 0,
    background: Image | None = None,
) -> Image:
    """The picture of `camera.resize(size)`, for any single camera above the ground.

    A `background` of that size stands in for the ground and the sky; decals and shadows fall on it.
    """
    *arrays, light = world
    table = camera.table.detach().cpu().numpy()
    return renderer().draw(*arrays, _as_row(light), table, _as_row(look), seed, *size, background)


def count_clear(solids: Array, eyes: Array, targets: Array) -> NDArray[np.uint8]:
    """How many of `targets` [..., SIGHTLINES, 3] the `eyes` [..., 3] see past the solids: [...]."""
    shape = np.broadcast_shapes(eyes.shape[:-1], targets.shape[:-2])
    bundles = np.empty((*shape, 1 + SIGHTLINES, 3), np.float32)
    bundles[..., 0, :], bundles[..., 1:, :] = eyes, targets
    return renderer().count_clear(solids, bundles.reshape(-1, 3 + 3 * SIGHTLINES)).reshape(shape)


def spread(places: Array, radii: Array | float, obstacles: Array, bounds: Area) -> Array:
    """Discs at `places` [N, 2], moved apart, out of `obstacles` [O, 3] and into `bounds`."""
    discs = np.empty((len(places), 3), np.float32)
    discs[:, :2], discs[:, 2] = places, radii
    return renderer().spread(discs, obstacles, [bounds])[:, :2]
