"""Cameras, lenses, ground grids and distance maps: metres, z up, float64."""

from .calibration import read_opencv_calibration
from .cameras import Cameras
from .distance import distance_maps
from .grid import GroundGrid
from .tsai import read_tsai_calibration

__all__ = [
    "Cameras",
    "GroundGrid",
    "distance_maps",
    "read_opencv_calibration",
    "read_tsai_calibration",
]
