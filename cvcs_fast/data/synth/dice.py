"""Seeded randomness: single values from Python's generator, which is the quicker for them."""

import math
import random
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

T = TypeVar("T")
Color = tuple[float, float, float]  # red, green and blue from 0 to 1, as seen in plain light


class Dice(random.Random):
    """Seeded by a string, which is hashed: different strings give unrelated streams."""

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def around(self, reach: float) -> float:
        return (2 * self.random() - 1) * reach

    def angle(self) -> float:
        return self.random() * math.tau

    def scale(self, least: float, most: float) -> float:
        """Uniform in the logarithm."""
        return least * (most / least) ** self.random()

    def pick(self, weights: Mapping[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def vary(self, color: Color, brightness: float = 0.2, hue: float = 0.06) -> Color:
        gain = 1 + self.around(brightness)
        red, green, blue = (min(part * gain * (1 + self.around(hue)), 0.97) for part in color)
        return red, green, blue

    def arrays(self) -> np.random.Generator:
        return np.random.default_rng(self.getrandbits(128))
