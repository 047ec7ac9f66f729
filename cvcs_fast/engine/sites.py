"""The unlabelled footage that a model is adapted to."""

import dataclasses
import hashlib
import logging
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..data import Scene, UnreadableFrame, open_scenes
from ..data.background import spread_over
from ..data.numbering import between
from ..data.sizing import picture_size
from ..data.subset import unlabelled
from ..models import ModelConfig
from ..runtime.files import File
from ..runtime.limits import require_few_pixels

logger = logging.getLogger(__name__)
_MOST_STRETCH = 1.2  # of a picture, to fit a batch
_THUMBNAIL = 8, 8


class Sites(NamedTuple):
    scenes: list[Scene]  # from which no label can be reached
    size: tuple[int, int]  # of the pictures
    fingerprint: str


def open_sites(
    data: File | Sequence[Scene], span: tuple[int, int] | None, model: ModelConfig
) -> Sites:
    scenes = open_scenes(data) if isinstance(data, str | os.PathLike) else data
    cut = (dataclasses.replace(scene, frames=between(scene.frames, span)) for scene in scenes)
    if not (scenes := [scene for scene in cut if scene.frames]):
        raise ValueError("found no frames" + (f" from {span[0]} to {span[1]}" if span else ""))
    size, kept = picture_size(model, scenes[0].cameras, scenes[0].area), []
    require_few_pixels(size)
    for scene in scenes:
        stretches = (h * size[1] / (w * size[0]) for h, w in scene.cameras.image_size.tolist())
        views = [
            n for n, own in enumerate(stretches) if abs(math.log(own)) < math.log(_MOST_STRETCH)
        ]
        if others := [name for view, name in enumerate(scene.views) if view not in views]:
            logger.warning(
                "%s: left out for their shape: cameras %s", scene.name, ", ".join(others)
            )
        kept += [unlabelled(scene, views)] if views else []
    return Sites(kept, size, _fingerprint(kept))


def _fingerprint(scenes: Sequence[Scene]) -> str:
    """Of the geometry, the masks and a coarse look at a few frames."""
    digest = hashlib.sha256()
    for scene in scenes:
        frames, places = scene.frames, scene.cameras.project(scene.area.lattice(0, 3))[0]
        digest.update(repr((scene.views, len(frames), frames[0], frames[-1], scene.area)).encode())
        digest.update(places.nan_to_num().clamp(-1e6, 1e6).round().long().numpy().tobytes())
        for view in range(len(scene.views)):
            digest.update(b"" if (mask := scene.source.mask(view)) is None else mask.tobytes())
        for frame in spread_over(frames, 2):
            with suppress(UnreadableFrame):
                for image in scene.read(frame, range(min(len(scene.views), 8)), _THUMBNAIL).images:
                    digest.update((image // 16).numpy().tobytes())
    return digest.hexdigest()[:16]
