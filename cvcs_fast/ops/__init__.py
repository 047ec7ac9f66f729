"""The fused op and its relatives."""

from .backends import available_backends
from .dropins import grid_sample, warp_perspective, warp_reduce
from .functional import fuse_views, project_views, selection_weights, visibility

__all__ = [
    "available_backends",
    "fuse_views",
    "grid_sample",
    "project_views",
    "selection_weights",
    "visibility",
    "warp_perspective",
    "warp_reduce",
]
