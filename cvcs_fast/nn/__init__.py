"""The ops as modules."""

from .layers import CameraSelection, GroundProjection, ViewFusion

__all__ = ["CameraSelection", "GroundProjection", "ViewFusion"]
