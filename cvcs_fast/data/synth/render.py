"""Calls into the renderer in csrc/render."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...geometry import Cameras
from ...ops.backends.native import load_extension
from ..area import Area
from ..scene import Image
from .dice import Color
from .shapes import Array, Point

SIGHTLINES = 16


class Light(NamedTuple):
    """Colours here are linear: 1 on a surface shows its material's own colour."""

    to_sun: Point  # a unit vector
    sun: Color
    ambient: Color
    zenith: Color
    horizon: Color  # also the fog's
    penumbra: float  # radians
    clouds: float  # the share of the sky
    fog: float  # per metre
    night: float  # how brightly windows shine


class Look(NamedTuple):
    """The defaults change nothing."""

    gain: Color = (1, 1, 1)  # exposure and white balance
    saturation: float = 1
    contrast: float = 0  # from -1 to 1
    vignette: float = 0  # the share of light that the corners lose
    flare: float = 0  # stray light, which lifts the blacks
    blur: float = 0  # the weight of a pixel's four neighbours; below 0 it sharpens
    noise: float = 0  # its deviation, in levels out of 255
    flakes: float = 0  # the share of pixels with falling rain or snow
    flake_length: float = 1  # pixels
    flake_slant: float = 0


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
