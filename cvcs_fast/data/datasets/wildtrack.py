"""Wildtrack (Chavdarova et al., CVPR 2018): seven cameras, calibrated in centimetres."""

from pathlib import Path

from ...geometry import Cameras, read_opencv_calibration
from ..area import Area
from ..scene import Scene, Split
from .common import FULL_HD, in_split
from .occupancy import OccupancySource

NAME = "Wildtrack"
AREA = Area(-3, -9, 9, 27)
CAMERAS = "CVLab1", "CVLab2", "CVLab3", "CVLab4", "IDIAP1", "IDIAP2", "IDIAP3"


def recognises(root: Path) -> bool:
    return any((root / "calibrations/extrinsic" / f"extr_{name}.xml").exists() for name in CAMERAS)


def read(root: Path, split: Split) -> list[Scene]:
    def camera(number: int) -> Cameras:
        # Not `intrinsic_original`, whose distortion has been taken out of the frames.
        names = "intrinsic_zero/intr", "extrinsic/extr"
        files = [root / "calibrations" / f"{name}_{CAMERAS[number]}.xml" for name in names]
        return read_opencv_calibration(files, FULL_HD, units="cm")

    source = OccupancySource(root, len(CAMERAS), camera, AREA)
    return source.scenes(NAME, AREA, in_split(split, first_test_frame=1800))
