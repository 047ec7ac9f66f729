"""Random changes to a view that keep its camera true."""

import functools
import math
from dataclasses import dataclass, fields

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..geometry import Cameras
from .scene import Image

_GRAIN_SIGMA = 32  # of the stored noise
_GRAIN_VALUES = 2**20


@dataclass(frozen=True)
class Augmentation:
    """How far each change may go; 0 turns it off. Each view draws its own."""

    zoom: float = 0.4  # a picture is enlarged by up to 1 + zoom and cropped back
    stretch: float = 0.1  # one of its axes by up to 1 + stretch more
    flip: float = 0.5  # the chance of a mirrored picture
    turn: float = 180  # degrees by which the ground grid turns, either way
    jitter_degrees: float = 0.15  # standard deviations of the error put into each calibration
    jitter_metres: float = 0.05
    colour: float = 0.3  # log of the largest change in gain, gamma and saturation
    blur: float = 1.0  # the largest sigma, in pixels
    noise: float = 6  # the largest sigma, in levels of 255
    jpeg: float = 0.5  # the chance of compression, at a quality from 30 to 90
    sharpen: float = 0  # the largest amount of the unsharp mask that half of the pictures get

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            value, most = getattr(self, name), 1 if name in ("flip", "jpeg") else 360
            if not 0 <= value <= most:
                raise ValueError(f"{name} must be from 0 to {most}, got {value!r}")

    def enlarged(self, size: tuple[int, int], rng: np.random.Generator) -> tuple[int, int]:
        """The (height, width) to read a view at, so that a crop of `size` can be cut from it."""
        scales = np.full(2, 1 + rng.uniform(0, self.zoom))
        scales[rng.integers(2)] *= 1 + rng.uniform(0, self.stretch)
        return round(size[0] * scales[0]), round(size[1] * scales[1])

    def apply(
        self, image: Tensor, camera: Cameras, size: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Tensor, Cameras]:
        """A crop of `size` from `image` [3, H, W], perhaps mirrored and spoiled; and its camera."""
        top, left = (rng.integers(image.shape[1 + axis] - size[axis] + 1) for axis in (0, 1))
        pixels = image.permute(1, 2, 0).numpy()[top : top + size[0], left : left + size[1]]
        camera = camera.crop((top, left), size)
        if rng.random() < self.flip:
            pixels, camera = cv2.flip(pixels, 1), camera.flip()
        return torch.from_numpy(self._spoil(pixels, rng)).permute(2, 0, 1), camera

    def jitter(self, cameras: Cameras, rng: np.random.Generator) -> Cameras:
        """The cameras as a careless calibration would give them."""
        if not (self.jitter_degrees or self.jitter_metres):
            return cameras
        turn, shift = rng.standard_normal((2, *cameras.shape, 3))
        return cameras.nudge(turn * math.radians(self.jitter_degrees), shift * self.jitter_metres)

    def _spoil(self, image: Image, rng: np.random.Generator) -> Image:
        """In the order that a camera would: colour, lens, sensor, processor, codec."""
        pixels: cv2.typing.MatLike = image
        if self.colour:
            gain, gamma, saturation, *tint = rng.uniform(-self.colour, self.colour, 6)
            mix = np.eye(3) * math.exp(saturation) + (1 - math.exp(saturation)) / 3
            pixels = cv2.transform(pixels, np.exp(gain + np.array(tint) / 4)[:, None] * mix)
            curve = np.linspace(0, 1, 256) ** math.exp(gamma) * 255
            pixels = cv2.LUT(pixels, curve.round().astype(np.uint8))
        if (sigma := rng.uniform(0, self.blur)) > 0.3:  # less changes nothing
            pixels = cv2.GaussianBlur(pixels, (0, 0), sigma)
        if self.noise:
            grain = np.resize(np.roll(_grain(), rng.integers(_GRAIN_VALUES)), pixels.shape)
            strength = rng.uniform(0, self.noise) / _GRAIN_SIGMA
            pixels = cv2.addWeighted(pixels, 1, grain, strength, -128 * strength)
        if self.sharpen and (amount := rng.uniform(-1, 1) * self.sharpen) > 0:
            soft = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.6, 2))
            pixels = cv2.addWeighted(pixels, 1 + amount, soft, -amount, 0)
        if rng.random() < self.jpeg:
            quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 91))
            packed = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)[1]
            pixels = cv2.cvtColor(
                np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB
            )
        return np.asarray(pixels, np.uint8)


NO_AUGMENTATION = Augmentation(*[0] * len(fields(Augmentation)))


@functools.cache
def _grain() -> NDArray[np.uint8]:
    """Gaussian noise around 128. Drawing it for each picture would take longer than the rest."""
    values = np.random.default_rng(0).normal(128, _GRAIN_SIGMA, _GRAIN_VALUES)
    return values.round().clip(0, 255).astype(np.uint8)
