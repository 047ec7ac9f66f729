"""Reading, resizing and writing image files."""

import math
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..runtime.files import File, write_atomically
from .scene import Image, UnreadableFrame

IMAGE_SUFFIXES = {"jpg", "jpeg", "png", "bmp", "tif", "tiff", "webp", "pgm", "ppm"}
MAX_PIXELS = 2**28
MAX_FILE_BYTES = 2**30

_PNG_START = b"\x89PNG"
_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_JPEG_SIZE_MARKERS = 0xC0, 0xC1, 0xC2  # baseline, extended, progressive
_JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_COLOR_8,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    2: cv2.IMREAD_REDUCED_COLOR_2,
}


def resized(image: Image, size: tuple[int, int]) -> Image:
    """At (height, width), covering the same view. It is `image` itself if that has the size."""
    pixels: cv2.typing.MatLike = image
    # Area filtering is true only when it shrinks, so each axis grows in a second step.
    shrunk = min(size[0], image.shape[0]), min(size[1], image.shape[1])
    for (height, width), method in (shrunk, cv2.INTER_AREA), (size, cv2.INTER_LINEAR):
        if pixels.shape[:2] != (height, width):
            pixels = cv2.resize(pixels, (width, height), interpolation=method)
    return np.asarray(pixels, np.uint8)


def to_rgb(bgr: Image, size: tuple[int, int] | None = None) -> Image:
    """What OpenCV decoded, as a new RGB array of (height, width) that covers the same view."""
    pixels = bgr if size is None else resized(bgr, size)
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), np.uint8)


def write_picture(path: Path, picture: Image) -> None:
    """Unlike `cv2.imwrite`, it takes RGB and any path, and raises if it fails."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, cv2.imencode(path.suffix, picture[..., ::-1])[1].tobytes())


def same_shape(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether one (height, width) is the other scaled evenly, give or take a rounded pixel."""
    (height, width), (large_height, large_width) = sorted([tuple(first), tuple(second)])
    return abs(height * large_width - width * large_height) <= large_height + large_width


def describe_size(size: Sequence[int]) -> str:
    return f"{size[1]} wide by {size[0]} high"


def _jpeg_header(data: bytes) -> tuple[int, int, int]:
    """Its height, its width, and where they stand: after any thumbnail. Zeros if not found."""
    at = 2
    while data.startswith(_JPEG_START) and at + 9 <= len(data) and data[at] == 0xFF:
        marker, length, height, width = struct.unpack_from(">xBHxHH", data, at)
        if marker in _JPEG_SIZE_MARKERS:
            return height, width, at
        at += 2 + length
    return 0, 0, 0


def _stated_size(data: bytes) -> tuple[int, int]:
    """The (height, width) in a JPEG's or a PNG's header; otherwise zeros."""
    if data.startswith(_PNG_START):
        return int.from_bytes(data[20:24], "big"), int.from_bytes(data[16:20], "big")
    return _jpeg_header(data)[:2]


def _whole_file(path: File) -> bytes:
    """Left to the codecs, a cut JPEG is padded with grey (OpenCV 4) and a cut PNG prints errors."""
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise UnreadableFrame(f"{path}: larger than {MAX_FILE_BYTES >> 30} GiB; not an image")
        data = Path(path).read_bytes()
    except OSError as error:
        raise UnreadableFrame(f"{path}: {error.strerror}") from error
    cut_jpeg = data.startswith(_JPEG_START) and data.rfind(_JPEG_END) <= _jpeg_header(data)[2]
    cut_png = data.startswith(_PNG_START) and data.rfind(b"IEND") < 0
    if cut_jpeg or cut_png or not data:
        raise UnreadableFrame(f"{path}: the image is cut short")
    if math.prod(size := _stated_size(data)) > MAX_PIXELS:
        raise UnreadableFrame(f"{path}: {describe_size(size)} is over {MAX_PIXELS:,} pixels")
    return data


def _decoding_flags(data: bytes, size: tuple[int, int] | None) -> int:
    """A JPEG is reduced only if each pixel of `size` is then made of whole reduced pixels."""
    height, width, _ = _jpeg_header(data)
    for factor, reduced in _JPEG_REDUCTIONS.items():
        if size and height and height % (factor * size[0]) == width % (factor * size[1]) == 0:
            return reduced
    return cv2.IMREAD_COLOR


def _decode(path: File, data: bytes, flags: int) -> NDArray[Any]:
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:  # a header that claims more pixels than OpenCV allows
        raise UnreadableFrame(f"{path}: corrupt ({error.err})") from error
    if pixels is None:
        raise UnreadableFrame(f"{path}: corrupt, or not an image")
    return np.asarray(pixels)


def decode_image(path: File, size: tuple[int, int] | None = None) -> Image:
    """BGR, upright by its EXIF tag. A JPEG may come part of the way down to `size`."""
    data = _whole_file(path)
    return _decode(path, data, _decoding_flags(data, size))


def decode_unchanged(path: File) -> NDArray[Any]:
    """With the file's own channels and depth. Upright by its EXIF tag, unless it has alpha."""
    data = _whole_file(path)
    pixels = _decode(path, data, cv2.IMREAD_UNCHANGED)  # which alone keeps alpha, but never turns
    if pixels.shape[2:] == (4,):
        return pixels
    return _decode(path, data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)


def read_image(
    path: File, size: tuple[int, int] | None = None, like: tuple[int, int] | None = None
) -> Image:
    """RGB at (height, width), or as stored. Raises `UnreadableFrame`, also if it is not shaped
    `like` the camera's other pictures."""
    bgr = decode_image(path, size)
    if like and not same_shape(bgr.shape[:2], like):
        raise UnreadableFrame(f"{path}: not shaped like the first, {describe_size(like)}")
    return to_rgb(bgr, size)


def frame_size(paths: Iterable[File]) -> tuple[int, int]:
    """The (height, width) of the first readable image. Raises `UnreadableFrame` if none is."""
    first_error = None
    for path in paths:
        try:
            data = _whole_file(path)
            height, width, header = _jpeg_header(data)
            if not (height and width) or b"Exif\0" in data[:header]:  # which may turn it
                height, width, _ = decode_image(path).shape
            return height, width
        except UnreadableFrame as error:
            first_error = first_error or error
    raise first_error or UnreadableFrame("there are no images")
