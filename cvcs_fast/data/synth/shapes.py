"""The rows of floats that the renderer draws; csrc/render/api.h has the same fields."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .dice import Color

Array = NDArray[np.floating]
Point = tuple[float, float, float]
Row = tuple[float, ...]


class Pattern(IntEnum):
    PLAIN = 0
    BLOTCHES = 1  # the accent covers about fill[0] of it, with edges as soft as fill[1]
    CELLS = 2  # the accent fills the middle `fill` of each `period`
    WINDOWS = 3  # cells of framed glass, lit at night
    BARS = 4  # cells that are holes
    FACE = 5


def material(
    color: Color,
    accent: Color | None = None,
    pattern: Pattern = Pattern.PLAIN,
    period: tuple[float, float] = (1, 1),  # metres across and up
    fill: tuple[float, float] = (0.5, 0.5),
    stagger: float = 0,  # periods by which each row of cells is shifted
    variety: float = 0,  # of brightness, from cell to cell
    mottle: float = 0.12,  # of brightness, by noise
    grain: float = 0.3,  # the noise's size in metres; the ground has its own
    holes: float = 0,  # about the share of foliage that is gaps
    glow: float = 0,
) -> Row:
    cells = *period, *fill, stagger, variety
    return *color, *(accent or color), float(pattern), *cells, mottle, grain, holes, glow


# The columns of a material.
COLOR, ACCENT, PATTERN = slice(0, 3), slice(3, 6), 6
PERIOD, FILL, MOTTLE, GRAIN = slice(7, 9), slice(9, 11), 13, 14
MATERIAL_COLUMNS = 17

# The columns of a solid. Its axis runs from its base to its top, its depth lies along its heading
# (radians from x), and its width across. A round one's profile scales both at its base, middle and
# top; a box's scales its width and its depth at the top.
BASE, TOP, HEADING = slice(0, 3), slice(3, 6), 6
HALF_SIZE, IS_BOX, PROFILE = slice(7, 9), 9, slice(10, 13)
MATERIAL = slice(13, 13 + MATERIAL_COLUMNS)
SOLID_COLUMNS = MATERIAL.stop

TUBE, BALL, DOME, CONE = (1, 1, 1), (0, 1, 0), (1, 0.866, 0), (1, 0.53, 0.06)


def rod(base: Point, top: Point, radius: float, look: Row, profile: Point = TUBE) -> Row:
    return *base, *top, 0, radius, radius, 0, *profile, *look


def post(
    x: float, y: float, low: float, high: float, radius: float, look: Row, profile: Point = TUBE
) -> Row:
    return rod((x, y, low), (x, y, high), radius, look, profile)


def block(
    x: float,
    y: float,
    low: float,
    high: float,
    sides: tuple[float, float],  # along x and y
    look: Row,
    taper: tuple[float, float] = (1, 1),
) -> Row:
    """An upright box. Its width is along x, as are the bars of a fence."""
    return x, y, low, x, y, high, math.pi / 2, sides[0] / 2, sides[1] / 2, 1, *taper, 1, *look


def decal(
    place: Point,  # x, y and heading
    sides: tuple[float, float],  # along the heading and across it
    look: Row,
    rounding: float = 0,  # of the corners, from 0 to 1
    outline: float = 0,  # if set, only a rim this wide is painted
    feather: float = 0,  # metres over which the edge fades
    ragged: float = 0,  # metres by which the edge wanders
    opacity: float = 1,
) -> Row:
    """A rectangle painted on the ground."""
    half = sides[0] / 2, sides[1] / 2
    return *place, *half, rounding * min(half), outline, feather, ragged, opacity, *look


DECAL_COLUMNS = 10 + MATERIAL_COLUMNS


class Model(NamedTuple):
    """A thing that stands at the origin, on the ground within `radius` of a line along x."""

    solids: list[Row]
    radius: float
    length: float = 0
    lamp: Point | None = None  # where it shines from at night


def as_rows(rows: list[Row], columns: int) -> Array:
    return np.array(rows, np.float32).reshape(-1, columns)


def step_from(place: Point, ahead: float, left: float) -> Point:
    """The place (x, y, heading) that lies so far from another, and faces the same way."""
    x, y, heading = place
    cosine, sine = math.cos(heading), math.sin(heading)
    return x + ahead * cosine - left * sine, y + ahead * sine + left * cosine, heading


def rotate(points: Array, angles: Array) -> Array:
    """Points [..., 2 or 3] turned about z by angles [...]."""
    cosine, sine, turned = np.cos(angles), np.sin(angles), points.copy()
    turned[..., 0] = points[..., 0] * cosine - points[..., 1] * sine
    turned[..., 1] = points[..., 0] * sine + points[..., 1] * cosine
    return turned


def directions(angles: Array) -> Array:
    return np.stack([np.cos(angles), np.sin(angles)], -1)
