"""Calibrated, synchronised views from scene files, public datasets and the generator."""

from .area import Area
from .scene import Instant, People, Scene, Source, UnreadableFrame

__all__ = ["Area", "Instant", "People", "Scene", "Source", "UnreadableFrame"]
