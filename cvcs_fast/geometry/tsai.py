"""The reader of Tsai calibration files."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from ..runtime.files import File
from .calibration_files import metres_per, parse_number, reading
from .cameras import Cameras


def is_tsai_file(file: File) -> bool:
    """Tsai and OpenCV files may both end in .xml; only Tsai's hold kappa1 in an attribute."""
    with reading(file):
        return bool(re.search(rb"<[^<>]*\skappa1\s*=", Path(file).read_bytes()))


def read_tsai_calibration(file: File, *, units: str = "mm", depth_sign: int = 1) -> Cameras:
    """One camera from a Tsai XML file, as PETS2009 has them.

    `units` are those of the translation in the file. The camera is in metres.
    """
    scale = metres_per(units)
    with reading(file):
        root = ElementTree.parse(file).getroot()

        def read(tag: str, attributes: str) -> Iterator[float]:
            elements = root.findall(f".//{{*}}{tag}")
            if len(elements) != 1:
                raise ValueError(f"a Tsai file has one <{tag}> element, found {len(elements)}")
            for name in attributes.split():
                yield parse_number(f"<{tag}> {name}", elements[0].get(name, ""))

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
