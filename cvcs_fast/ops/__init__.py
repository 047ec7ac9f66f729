"""The fused op and its relatives."""

from .backends import available_backends
from .functional import fuse_views, project_views, selection_weights, visibility

__all__ = ["available_backends", "fuse_views", "project_views", "selection_weights", "visibility"]
