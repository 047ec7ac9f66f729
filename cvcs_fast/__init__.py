"""Fused ground-plane projection, camera selection and view pooling for multi-view models."""

import importlib
import sys
from typing import TYPE_CHECKING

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

# Torch takes a second to import, which `cvcs-fast --help` should not wait for.
if TYPE_CHECKING or "torch" in sys.modules:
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
else:

    def __getattr__(name: str) -> object:
        if name in (*__all__, "geometry", "ops"):
            importlib.import_module("torch")
            importlib.reload(sys.modules[__name__])
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
