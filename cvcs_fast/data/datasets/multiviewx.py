"""MultiviewX (Hou, Zheng and Gould, ECCV 2020): six cameras that see at negative depth."""

from pathlib import Path

from ...geometry import Cameras, read_opencv_calibration
from ..area import Area
from ..scene import Scene, Split
from .common import FULL_HD, in_split
from .occupancy import OccupancySource

NAME = "MultiviewX"
AREA = Area(0, 0, 25, 16)


def recognises(root: Path) -> bool:
    # GMVD has the same folders and a config.json, but numbers its cells otherwise.
    calibrated = any(root.glob("calibrations/extrinsic/extr_Camera[1-6].xml"))
    return calibrated and not (root / "config.json").exists()


def read(root: Path, split: Split) -> list[Scene]:
    def camera(number: int) -> Cameras:
        names = "intrinsic/intr", "extrinsic/extr"
        files = [root / "calibrations" / f"{name}_Camera{number + 1}.xml" for name in names]
        return read_opencv_calibration(files, FULL_HD, depth_sign=-1)

    source = OccupancySource(root, 6, camera, AREA)
    return source.scenes(NAME, AREA, in_split(split, first_test_frame=360))
