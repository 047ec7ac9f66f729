"""Fused ground-plane projection, camera selection and view pooling for multi-view models."""

from . import models, nn
from .geometry import (
    Cameras,
    GroundGrid,
    distance_maps,
    read_opencv_calibration,
    read_tsai_calibration,
)
from .ops import (
    available_backends,
    fuse_views,
    grid_sample,
    project_views,
    selection_weights,
    visibility,
    warp_perspective,
    warp_reduce,
)

__version__ = "0.1.0"

__all__ = [
    "Cameras",
    "GroundGrid",
    "available_backends",
    "distance_maps",
    "fuse_views",
    "grid_sample",
    "models",
    "nn",
    "project_views",
    "read_opencv_calibration",
    "read_tsai_calibration",
    "selection_weights",
    "visibility",
    "warp_perspective",
    "warp_reduce",
]
