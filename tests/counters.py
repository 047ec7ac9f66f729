"""Small, untrained models and sites for the tests of counting."""

import dataclasses

import torch

from cvcs_fast.data import generate_scene, synth
from cvcs_fast.models import CVCS

COMPACT = {
    "heights": (0, 0.9, 1.75),
    "perspective": True,
    "context": 2,
    "dilation": 2,
    "positive": True,
    "nearest": 3,
    "normalise": "max",
}


def small_model(**changes):
    """Its density depends strongly on the pictures."""
    torch.manual_seed(0)
    model = CVCS(width=1 / 32, extractor_width=1 / 16, image_size=(48, 80), **changes).eval()
    with torch.no_grad():
        model.decoder.head.weight.abs_().mul_(100)
    return model


def small_site(index=0, **changes):
    settings = dataclasses.replace(synth.PRESETS["tiny"], size=(48, 80), **changes)
    return generate_scene(index, "test", settings=settings)


def frames_of(scene, frame=0):
    return [image.permute(1, 2, 0).numpy() for image in scene.read(frame).images]
