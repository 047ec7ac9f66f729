"""What `import cvcs_fast` offers."""

from . import geometry, models, nn, ops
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

__all__ = [
    "Cameras",
    "GroundGrid",
    "available_backends",
    "distance_maps",
    "fuse_views",
    "geometry",
    "grid_sample",
    "models",
    "nn",
    "ops",
    "project_views",
    "read_opencv_calibration",
    "read_tsai_calibration",
    "selection_weights",
    "visibility",
    "warp_perspective",
    "warp_reduce",
]
