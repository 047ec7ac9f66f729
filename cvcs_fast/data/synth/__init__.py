"""A seeded generator of labelled crowd scenes; see docs/generator.md."""

from .settings import PRESETS, Settings
from .source import generate_scene, generate_scenes, split_counts
from .writing import write_scenes

__all__ = [
    "PRESETS",
    "Settings",
    "generate_scene",
    "generate_scenes",
    "split_counts",
    "write_scenes",
]
