"""Calibrated, synchronised views from scene files, public datasets and the generator."""

from .area import Area
from .augmentation import Augmentation
from .batch import Batch, collate
from .check import check_scene
from .density import density_map, ground_density, image_density
from .opening import open_scenes
from .samples import EveryFrame, RandomSamples, ShuffledDraws
from .sampling import Sampling
from .scene import Instant, People, Scene, Source, UnreadableFrame
from .synth import generate_scene, generate_scenes

__all__ = [
    "Area",
    "Augmentation",
    "Batch",
    "EveryFrame",
    "Instant",
    "People",
    "RandomSamples",
    "Sampling",
    "Scene",
    "ShuffledDraws",
    "Source",
    "UnreadableFrame",
    "check_scene",
    "collate",
    "density_map",
    "generate_scene",
    "generate_scenes",
    "ground_density",
    "image_density",
    "open_scenes",
]
