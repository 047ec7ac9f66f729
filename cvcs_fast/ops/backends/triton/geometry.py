"""Grid cell → image position, by camera or by homography. The Triton twin of csrc/geometry.h."""

import triton
import triton.language as tl

from ....geometry import table
from ....geometry.lenses import TSAI_NEWTON_STEPS
from .taps import divide

COLUMNS = tl.constexpr(table.COLUMNS)
_ROTATION = tl.constexpr(table.ROTATION.start)
_TRANSLATION = tl.constexpr(table.TRANSLATION.start)
_INTRINSICS = tl.constexpr(table.INTRINSICS.start)
_DISTORTION = tl.constexpr(table.DISTORTION.start)
_FOLD = tl.constexpr(table.FOLD.start)
_LENS = tl.constexpr(table.LENS.start)
_IMAGE_SIZE = tl.constexpr(table.IMAGE_SIZE.start)
_FISHEYE = tl.constexpr(table.FISHEYE)
_TSAI = tl.constexpr(table.TSAI)
_TSAI_NEWTON_STEPS = tl.constexpr(TSAI_NEWTON_STEPS)


@triton.jit
def _dot3(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return (
        tl.load(a) * tl.load(b) + tl.load(a + 1) * tl.load(b + 1) + tl.load(a + 2) * tl.load(b + 2)
    )


@triton.jit
def _camera_axis(
    camera: tl.tensor, basis: tl.tensor, row: tl.tensor, column: tl.tensor, AXIS: tl.constexpr
) -> tl.tensor:
    """One coordinate of Xc. Composed in float64, where large map coordinates cancel."""
    r = camera + _ROTATION + 3 * AXIS
    start = (_dot3(r, basis) + tl.load(camera + _TRANSLATION + AXIS)).to(row.dtype)
    per_row, per_column = _dot3(r, basis + 3).to(row.dtype), _dot3(r, basis + 6).to(row.dtype)
    return start + per_row * row + per_column * column


@triton.jit
def _image_axis(camera: tl.tensor, x: tl.tensor, y: tl.tensor, AXIS: tl.constexpr) -> tl.tensor:
    """The fraction of the image's width (axis 0) or height (axis 1)."""
    k = camera + _INTRINSICS + 3 * AXIS
    pixels = tl.load(k).to(x.dtype) * x + tl.load(k + 1).to(x.dtype) * y
    centre = (tl.load(k + 2) + 0.5).to(x.dtype)
    return (pixels + centre) / tl.load(camera + _IMAGE_SIZE + 1 - AXIS).to(x.dtype)


@triton.jit
def _term(camera: tl.tensor, INDEX: tl.constexpr, s: tl.tensor) -> tl.tensor:
    """A distortion coefficient times `s`."""
    return tl.load(camera + _DISTORTION + INDEX).to(s.dtype) * s


@triton.jit
def _opencv_gain(camera: tl.tensor, s: tl.tensor) -> tl.tensor:
    above = _term(camera, 0, s) + s * (_term(camera, 1, s) + s * _term(camera, 4, s))
    below = _term(camera, 5, s) + s * (_term(camera, 6, s) + s * _term(camera, 7, s))
    return (1 + above) / (1 + below)


@triton.jit
def _fisheye_gain(camera: tl.tensor, s: tl.tensor) -> tl.tensor:
    radius = tl.sqrt(tl.maximum(s, 1e-30))
    # atan, which the interpreter lacks: adding the tangent of the error cubes the error.
    angle = radius / (1 + radius * 0.625)
    for _ in tl.static_range(3):
        sine, cosine = tl.sin(angle), tl.cos(angle)
        angle += (radius * cosine - sine) / (cosine + radius * sine)
    a = angle * angle
    high = _term(camera, 2, a) + a * _term(camera, 3, a)
    return angle * (1 + _term(camera, 0, a) + a * (_term(camera, 1, a) + a * high)) / radius


@triton.jit
def _tsai_gain(camera: tl.tensor, s: tl.tensor) -> tl.tensor:
    m = tl.maximum(4 + 27 * _term(camera, 0, s), 1e-30)
    h = tl.sqrt(m / (3 + tl.sqrt(m / 3)))
    for _ in tl.static_range(_TSAI_NEWTON_STEPS):
        root = tl.sqrt(m / (h + 3))
        h -= (h - root) * (2 * h + 6) / (2 * h + 6 + root)
    return 3 / (2 + h)


@triton.jit
def project(
    camera: tl.tensor, basis: tl.tensor, row: tl.tensor, column: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """(x, y) as fractions of the image, and whether it is seen: cameras [V, 1] × cells [1, N]."""
    depth = _camera_axis(camera, basis, row, column, 2)
    x = _camera_axis(camera, basis, row, column, 0) / depth
    y = _camera_axis(camera, basis, row, column, 1) / depth
    s = x * x + y * y
    seen = (depth > 0) & (s < tl.load(camera + _FOLD).to(s.dtype))

    lens = tl.load(camera + _LENS).to(tl.int32)
    gain = _opencv_gain(camera, s) + 2 * (_term(camera, 2, y) + _term(camera, 3, x))
    if tl.max((lens == _FISHEYE).to(tl.int32)) > 0:
        gain = tl.where(lens == _FISHEYE, _fisheye_gain(camera, s), gain)
    if tl.max((lens == _TSAI).to(tl.int32)) > 0:
        gain = tl.where(lens == _TSAI, _tsai_gain(camera, s), gain)
    tangential = (lens != _FISHEYE) & (lens != _TSAI)
    x = x * gain + tl.where(tangential, _term(camera, 3, s), 0)
    y = y * gain + tl.where(tangential, _term(camera, 2, s), 0)

    across, down = _image_axis(camera, x, y, 0), _image_axis(camera, x, y, 1)
    return across, down, seen & (across >= 0) & (across < 1) & (down >= 0) & (down < 1)


@triton.jit
def _adjugate(m: tl.tensor, ROW: tl.constexpr, COLUMN: tl.constexpr) -> tl.tensor:
    a, b = m + (COLUMN + 1) % 3 * 3, m + (COLUMN + 2) % 3 * 3
    i, j = (ROW + 1) % 3, (ROW + 2) % 3
    return tl.load(a + i) * tl.load(b + j) - tl.load(a + j) * tl.load(b + i)


@triton.jit
def _warp_axis(
    m: tl.tensor, scale: tl.tensor, row: tl.tensor, column: tl.tensor, AXIS: tl.constexpr
) -> tl.tensor:
    start = (_adjugate(m, AXIS, 2) / scale).to(row.dtype)
    per_row = (_adjugate(m, AXIS, 1) / scale).to(row.dtype)
    return start + per_row * row + (_adjugate(m, AXIS, 0) / scale).to(row.dtype) * column


@triton.jit
def warp(m: tl.tensor, row: tl.tensor, column: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """(x, y) in feature pixels: homographies [V, 1] × cells [1, N]."""
    a, b, c = _adjugate(m, 2, 0), _adjugate(m, 2, 1), _adjugate(m, 2, 2)
    determinant = a * tl.load(m + 2) + b * tl.load(m + 5) + c * tl.load(m + 8)
    largest = tl.maximum(tl.maximum(tl.abs(a), tl.abs(b)), tl.abs(c))
    scale = tl.where(determinant == 0, float("nan"), largest)
    depth = _warp_axis(m, scale, row, column, 2)
    depth = tl.where(depth == 0, 1e-12, depth)  # a cell on the horizon goes far away
    x, y = _warp_axis(m, scale, row, column, 0), _warp_axis(m, scale, row, column, 1)
    return divide(x, depth), divide(y, depth)
