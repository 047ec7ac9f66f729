"""The scenes that a run trains on, and those that it holds out."""

import dataclasses
import hashlib
import logging
import math
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch.utils.data import Dataset

from ..data import Batch, RandomSamples, Sampling, Scene, generate_scenes, open_scenes
from ..data.numbering import ascending
from ..data.opening import EmptySplit
from ..data.samples import ShuffledDraws
from ..data.scene import Split
from ..data.sizing import fitted_size
from ..runtime.files import File
from .config import TrainConfig

logger = logging.getLogger(__name__)
_MOST_DRAWN_SCENES = 1000  # fixed draws keep every scene in memory
_MOST_HELD_OUT_SCENES = 10_000  # as does holding them out
_FINGERPRINTED_FRAMES = 2000  # past this many, an even spread of them


def _keep(scenes: Sequence[Scene], keeps: Callable[[Scene, int], bool]) -> list[Scene]:
    """The scenes with just those of their labelled frames, if they have any."""
    kept = ((s, ascending(n for n in s.labelled_frames() if keeps(s, n))) for s in scenes)
    return [dataclasses.replace(scene, frames=frames) for scene, frames in kept if frames]


def _opened(data: File | Sequence[Scene], split: Split) -> tuple[Sequence[Scene], bool]:
    """The scenes of a split, and whether those are known to be all that there are."""
    if not isinstance(data, str | os.PathLike):
        return data, True
    try:
        return open_scenes(data, split), split is None or os.path.isfile(data)
    except EmptySplit as error:  # a partial download
        scenes = open_scenes(data)
        logger.warning("%s; using all that it holds", error)
        return scenes, True


def labelled_scenes(
    data: File | Sequence[Scene], split: Split, frames: tuple[int, int] | None
) -> list[Scene]:
    """The labelled frames of a split, or those from `frames[0]` to `frames[1]` of any split."""
    return _labelled(data, _opened(data, None if frames else split)[0], frames)


def _labelled(
    data: File | Sequence[Scene], scenes: Sequence[Scene], frames: tuple[int, int] | None
) -> list[Scene]:
    name = data if isinstance(data, str | os.PathLike) else "the scenes"
    if kept := _keep(scenes, lambda _, frame: not frames or frames[0] <= frame <= frames[1]):
        return kept
    span = f" from {frames[0]} to {frames[1]}" if frames else ""
    raise ValueError(f"{name}: found no labelled frames{span}")


class Corpus(NamedTuple):
    scenes: Sequence[Scene]
    held_out: Callable[[], Sequence[Scene]]  # at most `run.test_frames` frames in all
    size: tuple[int, int]  # of the pictures
    fingerprint: str  # tells other data from this, wherever it lies

    def samples(self, sampling: Sampling, config: TrainConfig, length: int) -> Dataset[Batch]:
        if config.draws:
            return ShuffledDraws(self.scenes, sampling, config.draws, length, config.seed)
        return RandomSamples(self.scenes, sampling, length, config.seed)


def open_corpus(data: File | Sequence[Scene] | None, config: TrainConfig) -> Corpus:
    if data is None:
        return _generated(config)
    opened, whole = _opened(data, None if config.frames else "train")
    scenes = _labelled(data, opened, config.frames)
    used = {scene.name: scene.frames for scene in scenes}

    def held_out() -> list[Scene]:
        unused = _keep(
            opened if whole else _opened(data, None)[0],
            lambda s, frame: frame not in used.get(s.name, ()),
        )
        everything = [(scene.name, frame) for scene in unused for frame in scene.frames]
        wanted = min(config.run.test_frames, len(everything))
        chosen = {everything[n * len(everything) // wanted] for n in range(wanted)}
        return _keep(unused, lambda scene, frame: (scene.name, frame) in chosen)

    size = fitted_size(scenes[0].cameras, config.model.image_size)
    return Corpus(scenes, held_out, size, _fingerprint(scenes))


def _fingerprint(scenes: Sequence[Scene]) -> str:
    """Of the geometry and labels, but not of the pictures. Rounded, so that machines agree."""
    digest = hashlib.sha256()
    for scene in scenes:
        digest.update(repr((list(scene.views), list(scene.frames), scene.area)).encode())
        cameras = scene.cameras
        parts = [cameras.K, cameras.R, cameras.t, cameras.distortion]
        step = math.ceil(len(scene.frames) * len(scenes) / _FINGERPRINTED_FRAMES)
        for index in range(0, len(scene.frames), step):
            parts += scene.people(scene.frames[index], range(min(len(scene.views), 4))) or ()
        for part in parts:  # the offset keeps typed decimals away from a tie
            digest.update((part.double() * 1000 + 0.1234567).round().long().numpy().tobytes())
    return digest.hexdigest()[:16]


def _generated(config: TrainConfig) -> Corpus:
    if config.draws and config.generator.scenes > _MOST_DRAWN_SCENES:
        raise ValueError(f"with draws, generator.scenes must be at most {_MOST_DRAWN_SCENES}")
    if config.run.test_frames > _MOST_HELD_OUT_SCENES:
        raise ValueError(f"with no DATA, run.test_frames must be at most {_MOST_HELD_OUT_SCENES}")
    if config.frames:
        raise ValueError(
            "frames picks among the frames of DATA; generated scenes have generator.frames"
        )
    settings = dataclasses.replace(config.generator, size=config.model.image_size)

    def held_out() -> list[Scene]:
        """The same for every seed, and one frame of each, since scenes differ more than frames."""
        scenes = generate_scenes(config.run.test_frames, "test", settings=settings)
        return [dataclasses.replace(s, frames=[n % settings.frames]) for n, s in enumerate(scenes)]

    scenes = generate_scenes(settings.scenes, "train", config.seed, settings)
    return Corpus(scenes, held_out, settings.size, "generated")
