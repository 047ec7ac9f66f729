"""CityStreet (Zhang and Chan, CVPR 2019): three cameras, in millimetres with z pointing down.

The dataset's ground labels went through a lens routine that misses heads by 50 to 100 pixels, so
people are placed from its image labels instead.
"""

from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...geometry import Cameras
from ..area import Area
from ..scene import Scene, Split
from .common import find, in_split, parsing
from .head_points import FILE, HeadPointSource

NAME = "CityStreet"
AREA = Area(-21.472, -31.842, 27.328, 26.718)  # the label map: 640 by 768 cells of 76.25 mm
FOLDERS = "camera1", "camera3", "camera4"

# The download has no calibration file; these are the numbers in its projection script.
_K = [
    [[1243.4, 0, 1384.55], [0, 1248.9, 747.846499320945], [0, 0, 1]],
    [[1258.18922, 0, 1292.5376], [0, 1259.88567, 770.518094], [0, 0, 1]],
    [[1255.9, 0, 1374.1], [0, 1257.2, 785.7148], [0, 0, 1]],
]
_R = [
    [
        [-0.03615359, 0.99596323, -0.0821594],
        [-0.34251474, 0.06488427, 0.93726927],
        [0.93881658, 0.06202646, 0.33878628],
    ],
    [
        [-0.99730688, 0.06324747, 0.03713147],
        [0.02439897, -0.19132768, 0.9812229],
        [0.06916415, 0.97948633, 0.18926923],
    ],
    [
        [0.99545502, 0.07578782, -0.05766726],
        [0.0167508, 0.45675628, 0.88943415],
        [0.09374816, -0.88635766, 0.45341083],
    ],
]
_T = [
    [1275.94012233, 226.52473842, 24230.24027107],
    [9680.47673912, 2273.39720387, 31436.76306171],
    [3309.55016035, -4603.90350916, 29264.19379322],
]
_DISTORTION = [[-0.209, 0.0382, 0, 0], [-0.23977946, 0.05901853, 0, 0], [-0.2489, 0.07147814, 0, 0]]


class _CityStreetSource(HeadPointSource):
    def __init__(self, root: Path) -> None:
        z_up = np.multiply(_R, [1, 1, -1])
        cameras = Cameras(_K, z_up, np.divide(_T, 1000), (1520, 2704), _DISTORTION)
        labels = next((file.parent for file in find(root, FILE.format("?"), depth=2)), None)
        super().__init__([root / "image_frames" / name for name in FOLDERS], cameras, labels)
        self.region_folder = root / "ROI_maps" / "ROIs" / "camera_view"

    @cached_property
    def regions(self) -> dict[int, NDArray[np.bool_]]:
        regions = {}
        for number in range(len(FOLDERS)):
            if (file := self.region_folder / f"mask{number + 1}_ic.npz").is_file():
                with parsing(file), np.load(file) as arrays:
                    regions[number] = arrays["arr_0"] != 0
        return regions

    def region(self, number: int) -> NDArray[np.bool_] | None:
        return self.regions.get(number)


def recognises(root: Path) -> bool:
    pictures = any((root / "image_frames" / name).is_dir() for name in FOLDERS)
    return pictures or any(root.glob(f"labels/{FILE.format('?')}"))


def read(root: Path, split: Split) -> list[Scene]:
    source = _CityStreetSource(root)
    keeps = in_split(split, first_test_frame=1236)
    return source.scenes(NAME, AREA, keeps)
