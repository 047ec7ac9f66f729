"""Coordinates → padding → the pixels that a sample reads. The Triton twin of csrc/taps.h.

READS says what positions are: "fractions" of the image, or pixels for "bilinear" or "nearest".
"""

import triton
import triton.language as tl

from ... import problem

UNSEEN = tl.constexpr(problem.UNSEEN)
BLANK = tl.constexpr(-1.5)  # the x of a view that takes part, but samples only zero padding


@triton.jit
def divide(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Rounded to nearest, which `/` is only in float64."""
    return a / b if a.dtype == tl.float64 else tl.div_rn(a, b)


@triton.jit
def _round_to_even(x: tl.tensor) -> tl.tensor:
    below = tl.floor(x)
    odd = below - 2 * tl.floor(below * 0.5)
    return below + tl.where(x - below == 0.5, odd, tl.where(x - below > 0.5, 1, 0))


@triton.jit
def place(
    coordinate: tl.tensor,
    size: tl.tensor,
    SOURCE: tl.constexpr,
    MODE: tl.constexpr,
    PADDING: tl.constexpr,
    ALIGN: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """A coordinate in the pixels of a map's axis, and its derivative by the coordinate."""
    one = tl.full(coordinate.shape, 1, coordinate.dtype)
    low: tl.constexpr = 0.0 if ALIGN else -0.5
    last = one * (size - 1)
    span = last - 2 * low
    pixel, slope = coordinate, one
    if SOURCE == "fractions":
        slope = span
        pixel = coordinate * slope + low
    elif SOURCE == "normalised":
        slope = span * 0.5
        # Rounded once, as torch does; the interpreter's fma would round twice.
        pixel = ((coordinate + 1).to(tl.float64) * slope + low).to(coordinate.dtype)
    if PADDING == "reflection":
        away, period = tl.abs(pixel - low), 2 * span
        out = away - tl.floor(divide(away, period)) * period
        back = period - out
        slope = tl.where((pixel < low) != (out > back), -slope, slope)
        pixel = tl.where(back < out, back, out) + low
    if PADDING != "zeros":
        slope = tl.where((pixel > 0) & (pixel < last), slope, 0)
        pixel = tl.minimum(tl.where(pixel > 0, pixel, 0), last)  # NaN becomes 0
    if MODE == "nearest":
        pixel, slope = _round_to_even(pixel), 0 * one
    return pixel, slope


@triton.jit
def split(
    position: tl.tensor, size: tl.tensor, READS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Along one axis: a pixel, how far past it the position is, and whether the next is read."""
    if READS == "fractions":
        position, _ = place(position, size, "fractions", "bilinear", "border", False)
    pixel = tl.maximum(position.to(tl.int32), 0)
    has_next = (position >= 0) & (pixel < (0 if READS == "nearest" else size - 1))
    return pixel, position - pixel, has_next


@triton.jit
def read_taps(
    pixel_0: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    live: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    row_stride: tl.tensor,
    pixel_stride: tl.tensor,
    READS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Samples of the maps that start at `pixel_0`, 0 unless live, and their slopes in x and y."""
    left, right, has_right = split(x, width, READS)
    top, down, has_down = split(y, height, READS)
    upper = pixel_0 + (top.to(tl.int64) * row_stride + left.to(tl.int64) * pixel_stride)
    lower = upper + row_stride
    a = tl.load(upper, live, 0.0).to(x.dtype)
    b = tl.load(upper + pixel_stride, live & has_right, 0.0).to(x.dtype)
    c = tl.load(lower, live & has_down, 0.0).to(x.dtype)
    d = tl.load(lower + pixel_stride, live & has_right & has_down, 0.0).to(x.dtype)

    own_x, own_y = 1 - tl.abs(right), 1 - tl.abs(down)
    above, below = own_x * a + right * b, own_x * c + right * d
    rise_x, rise_y = tl.where(right < 0, 1.0, -1.0), tl.where(down < 0, 1.0, -1.0)
    by_x = own_y * (rise_x * a + b) + down * (rise_x * c + d)
    return own_y * above + down * below, by_x, rise_y * above + below
