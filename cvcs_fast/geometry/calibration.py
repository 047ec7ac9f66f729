"""Readers for OpenCV and Tsai calibration files."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..runtime.files import File
from .arrays import Size, as_size
from .cameras import Cameras

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
MAX_FILE_BYTES = 16 * 2**20

# What each quantity is called in files, ignoring case and punctuation.
_NAMES = {
    "camera_matrix": ("cameramatrix", "k", "mtx", "intrinsic", "intrinsics", "intrinsicmatrix"),
    "distortion": (
        "distortioncoefficients",
        "distortioncoeffs",
        "distortion",
        "distcoeffs",
        "distcoeff",
        "dist",
        "d",
    ),
    "rotation": ("rvec", "rotationvector", "r", "rotationmatrix", "rotation"),
    "translation": ("tvec", "translationvector", "t", "translation"),
    "image_height": ("imageheight",),
    "image_width": ("imagewidth",),
    "fisheye_model": ("fisheyemodel", "fisheye"),
    "distortion_model": ("distortionmodel", "lens"),
    "image_size": ("imagesize",),
    "units": ("units", "unit"),
    "depth_sign": ("depthsign",),
}
_QUANTITIES = {name: quantity for quantity, names in _NAMES.items() for name in names}
_DISTORTION_MODELS = {
    "opencv": "opencv",
    "plumb_bob": "opencv",
    "rational_polynomial": "opencv",
    "equidistant": "fisheye",
    "fisheye": "fisheye",
}


@contextmanager
def _reading(*files: File) -> Iterator[None]:
    """Names the files in any complaint about their content."""
    names = ", ".join(map(str, files))
    for file in files:
        if Path(file).stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{file}: larger than {MAX_FILE_BYTES >> 20} MiB; not a calibration")
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"{names}: must be saved as UTF-8 text ({error})") from error
    except (ValueError, TypeError, ElementTree.ParseError) as error:
        raise ValueError(f"{names}: {error}") from error


def _metres_per(units: str) -> float:
    if units not in METRES_PER_UNIT:
        raise ValueError(f"units must be one of {list(METRES_PER_UNIT)}, got {units!r}")
    return METRES_PER_UNIT[units]


def _parse_number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{name}: expected a number, got {text!r}") from None


def _numbers(key: str, node: Any) -> list[float]:
    """The numbers of an OpenCV matrix, a plain sequence or a scalar, row by row."""
    if node.isMap():
        return _numbers(key, node.getNode("data"))
    if node.isSeq():
        return [number for index in range(node.size()) for number in _numbers(key, node.at(index))]
    return [node.real() if node.isReal() or node.isInt() else _parse_number(key, node.string())]


def _lens_of(model: str) -> str:
    if model not in _DISTORTION_MODELS:
        raise ValueError(f"distortion_model must be in {list(_DISTORTION_MODELS)}, got {model!r}")
    return _DISTORTION_MODELS[model]


def _as_decimal(integer: re.Match[str]) -> str:
    return f"{integer[1]}{int(integer[2])}.0"


def _opencv_entries(file: File) -> Iterator[tuple[str, Any]]:
    """The known quantities in one file, as (quantity, numbers or text)."""
    import cv2

    saved = Path(file).read_text(encoding="utf-8-sig")
    text = saved.strip()
    if not text:
        raise ValueError("the file is empty")
    # OpenCV would read 030 as octal, and version 4 wraps long integers and needs a YAML header.
    text = re.sub(r"([\s,\[>][-+]?)(0\d+|\d{10,})(?=[\s,\]}<])", _as_decimal, text + "\n")
    text = text if text[0] in "<{%" else f"%YAML:1.0\n{text}"
    storage = cv2.FileStorage()
    try:
        storage.open(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        keys = storage.root().keys()
    except cv2.error as error:
        offset = saved.rstrip().count("\n") + 1 - text.count("\n")  # lines dropped or added above
        reason = re.sub(
            r"^.*\((\d+)\): ",
            lambda at: f"line {int(at[1]) + offset}: ",
            f"{error.err} {error.func}",
        )
        raise ValueError(f"not OpenCV XML, YAML or JSON: {reason}") from error
    if len(set(keys)) < len(keys):
        raise ValueError(f"an entry is given twice among {list(keys)}")
    for key in keys:
        name = re.sub("[^a-z0-9]", "", key.lower())
        quantity, node = _QUANTITIES.get(name), storage.getNode(key)
        if quantity == "distortion_model":
            yield "lens", _lens_of(node.string())
        elif quantity == "fisheye_model":
            flag = _take({quantity: _numbers(key, node)}, quantity, 1).item()
            yield "lens", "fisheye" if flag else "opencv"
        elif quantity == "units":
            yield quantity, node.string()
        elif quantity:
            yield quantity, _numbers(key, node)
        elif re.search("^dist(?!ance)|distort|coef|radial|tangential|^kc$|^[kpd][1-6]$", name):
            # Skipping it would give a plausible camera with the wrong lens.
            raise ValueError(f"{key} looks like distortion; list it as distortion_coefficients")
        elif node.string().lower() in ("fisheye", "equidistant"):  # under any name
            yield "lens", "fisheye"


def _take(entries: dict[str, Any], quantity: str, *counts: int) -> np.ndarray:
    if quantity not in entries:
        raise ValueError(f"found no {quantity} (under any of {', '.join(_NAMES[quantity])})")
    if len(entries[quantity]) not in counts:
        expected = " or ".join(map(str, counts))
        raise ValueError(f"{quantity} must hold {expected} numbers, got {len(entries[quantity])}")
    return np.array(entries[quantity])


def _agreed(name: str, given: Any, stated: Any) -> Any:
    """The caller's value or the file's; where both exist they must be equal."""
    if given is not None and stated is not None and given != stated:
        raise ValueError(f"{name} is {given!r}, but the file says {stated!r}")
    return stated if given is None else given


def read_opencv_calibration(
    files: File | Sequence[File],
    image_size: Size | None = None,
    *,
    units: str | None = None,
    depth_sign: int | None = None,
    lens: str | None = None,
    cropped: bool = False,
) -> Cameras:
    """One camera from a `cv2.FileStorage` file (XML, YAML or JSON), or from several that share it.

    Args:
        files: together they hold the camera matrix, the pose and, optionally, the distortion.
        image_size: (height, width) that the calibration refers to.
        units: of the translation in the file: "m" (default), "cm" or "mm". Cameras are in metres.
        depth_sign: 1 (default) or -1.
        lens: "opencv" (default) or "fisheye".

    A file may state those four itself. If both it and the caller do, they must agree.
    """
    files = [files] if isinstance(files, str | os.PathLike) else list(files)
    size = None if image_size is None else as_size("image_size", image_size)
    entries = read_opencv_entries(files)
    with _reading(*files):
        return camera_from_entries(entries, size, units, depth_sign, lens, cropped)


def read_opencv_entries(files: Sequence[File]) -> dict[str, Any]:
    """What the files state, by the keys of `_NAMES`: flat lists of numbers, or text."""
    entries: dict[str, Any] = {}
    for file in files:
        with _reading(file):
            for quantity, value in _opencv_entries(file):
                if entries.setdefault(quantity, value) != value:
                    raise ValueError(f"{quantity} is given twice, with different values")
    return entries


def camera_from_entries(
    entries: dict[str, Any],
    size: tuple[int, int] | None,
    units: str | None,
    depth_sign: int | None,
    lens: str | None,
    cropped: bool,
) -> Cameras:
    """The second half of `read_opencv_calibration`, for callers that look at the entries first."""
    scale = _metres_per(_agreed("units", units, entries.get("units")) or "m")
    stated_sign = _take(entries, "depth_sign", 1).item() if "depth_sign" in entries else None
    sign = _agreed("depth_sign", depth_sign, stated_sign)
    depth_sign = 1 if sign is None else sign
    K = _take(entries, "camera_matrix", 9).reshape(3, 3)
    rotation, t = _take(entries, "rotation", 3, 9), _take(entries, "translation", 3) * scale
    if "image_height" in entries or "image_width" in entries:
        stated = tuple(_take(entries, side, 1).item() for side in ("image_height", "image_width"))
        size = _agreed("image_size", size, stated)
    if size is None:
        raise ValueError("found no image_height and image_width; pass image_size")
    if sorted(entries.get("image_size", size)) != sorted(size):  # tools differ on the order
        raise ValueError(f"image_size is {size}, but the file says {entries['image_size']}")
    lens = _agreed("lens", lens, entries.get("lens")) or "opencv"
    build = Cameras.from_opencv if len(rotation) == 3 else Cameras
    rotation = rotation if len(rotation) == 3 else rotation.reshape(3, 3)
    distortion = entries.get("distortion")
    return build(
        K, rotation, t, size, distortion, depth_sign=depth_sign, lens=lens, cropped=cropped
    )


def is_tsai_file(file: File) -> bool:
    """Tsai and OpenCV files may both end in .xml; only Tsai's hold kappa1 in an attribute."""
    with _reading(file):
        return bool(re.search(rb"<[^<>]*\skappa1\s*=", Path(file).read_bytes()))


def read_tsai_calibration(file: File, *, units: str = "mm", depth_sign: int = 1) -> Cameras:
    """One camera from a Tsai XML file, as PETS2009 has them.

    `units` are those of the translation in the file. The camera is in metres.
    """
    scale = _metres_per(units)
    with _reading(file):
        root = ElementTree.parse(file).getroot()

        def read(tag: str, attributes: str) -> Iterator[float]:
            elements = root.findall(f".//{{*}}{tag}")
            if len(elements) != 1:
                raise ValueError(f"a Tsai file has one <{tag}> element, found {len(elements)}")
            for name in attributes.split():
                yield _parse_number(f"<{tag}> {name}", elements[0].get(name, ""))

        height, width, dpx, dpy = read("Geometry", "height width dpx dpy")
        focal, kappa1, cx, cy, sx = read("Intrinsic", "focal kappa1 cx cy sx")
        tx, ty, tz, rx, ry, rz = read("Extrinsic", "tx ty tz rx ry rz")
        return Cameras.from_tsai(
            focal=focal,
            kappa1=kappa1,
            center=(cx, cy),
            pixel_pitch=(dpx, dpy),
            sx=sx,
            angles=(rx, ry, rz),
            t=(tx * scale, ty * scale, tz * scale),
            image_size=(height, width),
            depth_sign=depth_sign,
        )
