"""The reader of OpenCV calibration files."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from ..runtime.files import File
from .arrays import Size, as_size
from .calibration_files import metres_per, parse_number, reading
from .cameras import Cameras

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
_DISTORTION_TERM = re.compile("^dist(?!ance)|distort|coef|radial|tangential|^kc$|^[kpd][1-6]$")
_DISTORTION_MODELS = {
    "opencv": "opencv",
    "plumb_bob": "opencv",
    "rational_polynomial": "opencv",
    "equidistant": "fisheye",
    "fisheye": "fisheye",
}


def _numbers(key: str, node: Any) -> list[float]:
    """The numbers of an OpenCV matrix, a plain sequence or a scalar, row by row."""
    if node.isMap():
        return _numbers(key, node.getNode("data"))
    if node.isSeq():
        return [number for index in range(node.size()) for number in _numbers(key, node.at(index))]
    return [node.real() if node.isReal() or node.isInt() else parse_number(key, node.string())]


def _lens_of(model: str) -> str:
    if model not in _DISTORTION_MODELS:
        raise ValueError(f"distortion_model must be in {list(_DISTORTION_MODELS)}, got {model!r}")
    return _DISTORTION_MODELS[model]


def _as_decimal(integer: re.Match[str]) -> str:
    return f"{integer[1]}{int(integer[2])}.0"


def _open_storage(file: File) -> Any:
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
        storage.root().keys()  # raises unless it holds names
    except cv2.error as error:
        offset = saved.rstrip().count("\n") + 1 - text.count("\n")  # lines dropped or added above
        reason = re.sub(
            r"^.*\((\d+)\): ",
            lambda at: f"line {int(at[1]) + offset}: ",
            f"{error.err} {error.func}",
        )
        raise ValueError(f"not OpenCV XML, YAML or JSON: {reason}") from error
    return storage


def _plain(key: str) -> str:
    return re.sub("[^a-z0-9]", "", key.lower())


def _word(node: Any) -> str:
    """Empty if it is not text. OpenCV takes a comment for a part of the text before it."""
    return str(node.string()).partition("#")[0].strip()


def _keys_within(key: str, node: Any) -> Iterator[str]:
    yield key
    for inner in node.keys() if node.isMap() else ():
        yield from _keys_within(inner, node.getNode(inner))


def _opencv_entries(file: File) -> Iterator[tuple[str, Any]]:
    """The known quantities in one file, as (quantity, numbers or text)."""
    storage = _open_storage(file)
    # Each FILE_STORAGE_APPEND adds a document to a YAML file.
    documents = takewhile(lambda root: not root.empty(), map(storage.root, count()))
    keys = [key for root in documents if root.isMap() for key in root.keys()]  # noqa: SIM118
    if len(set(keys)) < len(keys):
        raise ValueError(f"an entry is given twice among {keys}")
    for key in keys:
        quantity, node = _QUANTITIES.get(_plain(key)), storage.getNode(key)
        if quantity == "distortion_model":
            yield "lens", _lens_of(_word(node))
        elif quantity == "fisheye_model":
            flag = _take({quantity: _numbers(key, node)}, quantity, 1).item()
            yield "lens", "fisheye" if flag else "opencv"
        elif quantity == "units":
            yield quantity, _word(node)
        elif quantity:
            yield quantity, _numbers(key, node)
        elif terms := [k for k in _keys_within(key, node) if _DISTORTION_TERM.search(_plain(k))]:
            # Skipping it would give a plausible camera with the wrong lens.
            raise ValueError(
                f"{terms[0]} looks like distortion; list it as distortion_coefficients, unindented"
            )
        elif _word(node).lower() in ("fisheye", "equidistant"):  # under any name
            yield "lens", "fisheye"


def _take(entries: dict[str, Any], quantity: str, *counts: int) -> np.ndarray:
    if quantity not in entries:
        pose = "; each camera needs its pose over one shared ground, as from cv2.solvePnP"
        advice = pose * (quantity in ("rotation", "translation"))
        raise ValueError(
            f"found no {quantity} (under any of {', '.join(_NAMES[quantity])}){advice}"
        )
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
    with reading(*files):
        return camera_from_entries(entries, size, units, depth_sign, lens, cropped)


def read_opencv_entries(files: Sequence[File]) -> dict[str, Any]:
    """What the files state, by the keys of `_NAMES`: flat lists of numbers, or text."""
    entries: dict[str, Any] = {}
    for file in files:
        with reading(file):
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
    units = _agreed("units", units, entries.get("units"))
    scale = metres_per("m" if units is None else units)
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
    # No lens has these, and [-0,2, 0,04] has a lawful length.
    if distortion and any(distortion) and all(term % 1 == 0 for term in distortion):
        raise ValueError(f"distortion is all whole numbers, {distortion}; write 0.2, not 0,2")
    return build(
        K, rotation, t, size, distortion, depth_sign=depth_sign, lens=lens, cropped=cropped
    )
