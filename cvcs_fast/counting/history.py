"""What the pictures need of a run's counts, in memory that does not grow with its length."""

import math

import numpy as np
import torch

from .counter import Counted

_BINS = 1500  # about one for each pixel of the plot


class History:
    def __init__(self, length: int, zones: int, shape: tuple[int, int]) -> None:
        self.length, self.added, self.counted = length, 0, 0
        bins = min(length, _BINS)
        self.frames = np.full(bins, math.nan)  # the first of each bin
        self.sums, self.known = np.zeros((2, bins, 1 + zones))  # of the count, then of each zone
        self.lows, self.highs = np.full((2, bins), math.nan)
        self.density_sum = torch.zeros(shape, dtype=torch.float64)
        self.times_seen = torch.zeros(shape, dtype=torch.int32)
        self.busiest: tuple[int, Counted] | None = None

    def add(self, frame: int, counted: Counted | None) -> None:
        place = self.added * len(self.frames) // self.length
        self.added += 1
        self.frames[place] = np.fmin(self.frames[place], frame)
        if counted is None or math.isnan(counted.count):
            return
        values = np.array([counted.count, *counted.zones.values()])
        self.sums[place] += np.nan_to_num(values)
        self.known[place] += ~np.isnan(values)
        self.lows[place] = np.fmin(self.lows[place], counted.count)
        self.highs[place] = np.fmax(self.highs[place], counted.count)
        self.density_sum += counted.density
        self.times_seen += counted.seen
        self.counted += 1
        if self.busiest is None or counted.count > self.busiest[1].count:
            self.busiest = frame, counted

    @property
    def means(self) -> np.ndarray:
        """[bins, 1 + zones]; NaN where nothing is known."""
        return self.sums / np.where(self.known > 0, self.known, math.nan)
