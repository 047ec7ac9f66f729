"""PyTorch datasets of the samples that a `Sampling` draws from scenes."""

import bisect
import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Dataset

from .batch import Batch
from .numbering import ascending
from .sampling import Sampling
from .scene import Scene, UnreadableFrame

_ATTEMPTS = 20  # frames to try before giving up on unreadable footage


class RandomSamples(Dataset[Batch]):
    """For training: sample i is of a random scene and frame, and depends on (seed, i) alone."""

    def __init__(
        self, scenes: Sequence[Scene], sampling: Sampling, length: int, seed: int = 0
    ) -> None:
        # Generated scenes are made on demand, and all have labels. Others are looked through once.
        listed = isinstance(scenes, list | tuple) or not scenes
        self.scenes = sampling.usable(scenes) if listed else scenes
        self.frames = (
            [ascending(sampling.frames(s)) for s in self.scenes]
            if listed and sampling.labels
            else None
        )
        self.sampling, self.length, self.seed = sampling, length, seed

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([self.seed, range(self.length)[index]])

        def draw(attempt: int) -> Batch:
            which = int(rng.integers(len(self.scenes)))
            scene = self.scenes[which]
            frames = self.frames[which] if self.frames else self.sampling.frames(scene)
            frame = frames[int(rng.integers(len(frames)))]
            return self.sampling.draw(scene, frame, int(rng.integers(2**63)))

        return _first_readable(draw)


def _first_readable(draw: Callable[[int], Batch]) -> Batch:
    for attempt in range(_ATTEMPTS):
        try:
            return draw(attempt)
        except UnreadableFrame as error:
            failure = error
    raise UnreadableFrame(f"{_ATTEMPTS} frames in a row could not be read; the last: {failure}")


class EveryFrame(Dataset[Batch]):
    """For testing: `draws` samples of each frame of each scene, in that order."""

    def __init__(
        self, scenes: Sequence[Scene], sampling: Sampling, draws: int = 1, seed: int = 0
    ) -> None:
        if draws < 1 or seed < 0:
            raise ValueError(f"draws must be 1 or more and seed 0 or more, got {draws} and {seed}")
        self.scenes, self.sampling = sampling.usable(scenes), sampling
        self.draws, self.seed = draws, seed
        self.frames = [sampling.frames(scene) for scene in self.scenes]
        self.starts = list(itertools.accumulate(map(len, self.frames), initial=0))

    def __len__(self) -> int:
        return self.starts[-1] * self.draws

    def __getitem__(self, index: int) -> Batch:
        place, draw = divmod(range(len(self))[index], self.draws)
        scene = bisect.bisect_right(self.starts, place) - 1
        frame = self.frames[scene][place - self.starts[scene]]
        return self.sampling.draw(self.scenes[scene], frame, (self.seed, scene, frame, draw))


class ShuffledDraws(Dataset[Batch]):
    """For training as the paper does: passes over `EveryFrame`'s samples, each in a new order."""

    def __init__(
        self, scenes: Sequence[Scene], sampling: Sampling, draws: int, length: int, seed: int = 0
    ) -> None:
        self.pool, self.length, self.seed = EveryFrame(scenes, sampling, draws, seed), length, seed

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Batch:
        lap, place = divmod(range(self.length)[index], len(self.pool))
        order = _shuffled(len(self.pool), self.seed, lap)
        return _first_readable(lambda attempt: self.pool[order[(place + attempt) % len(order)]])


@functools.lru_cache(2)
def _shuffled(count: int, seed: int, lap: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, lap]).permutation(count)
