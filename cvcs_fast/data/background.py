"""What a camera that stands still sees with nobody there."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import cv2
import numpy as np

from .scene import Image, Scene, UnreadableFrame

FEWEST_FRAMES = 20
_FRAMES = 48  # that a median is taken of
_STRETCH, _MOST_STRETCHES = 1800, 4  # seconds: longer footage gets several, as its light changes
_SAME = 24  # levels of 255 within which a pixel agrees with the median
_LEAST_AGREEMENT = 0.4  # of the frames; with fewer, the median may be made of people
_MOST_DOUBT = 0.25  # of a picture

Item = TypeVar("Item")


class NoBackground(ValueError):
    """The footage does not show the site without its people; the message says why."""


def spread_over(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of them, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * n + 1) * len(items) // (2 * count)] for n in range(count)]


def seconds_of(scene: Scene) -> float:
    """How long its footage is; 0 if that is not known."""
    return (scene.frames[-1] - scene.frames[0]) / scene.fps if scene.fps else 0


def backgrounds(scene: Scene, size: tuple[int, int]) -> list[list[Image]]:
    """For each view, a picture of `size` from each stretch of time. Reads no labels."""
    parts, frames = min(max(int(seconds_of(scene) // _STRETCH), 1), _MOST_STRETCHES), scene.frames
    stretches = [
        frames[n * len(frames) // parts : (n + 1) * len(frames) // parts] for n in range(parts)
    ]
    found = []
    for view, name in enumerate(scene.views):
        own, faults = [], []
        for stretch in stretches:
            try:
                own.append(_median(_read(scene, view, stretch, size)))
            except NoBackground as fault:
                faults.append(fault)
        if not own:
            raise NoBackground(f"camera {name} {faults[0]}")
        found.append(own)
    return found


def _read(scene: Scene, view: int, frames: Sequence[int], size: tuple[int, int]) -> list[Image]:
    pictures = []
    for frame in spread_over(frames, _FRAMES):
        with suppress(UnreadableFrame):
            if scene.source.camera(frame, view) is not None:
                raise NoBackground("is calibrated anew for each frame")
            pictures.append(scene.read(frame, [view], size).images[0].movedim(0, -1).numpy())
    return pictures


def _median(pictures: Sequence[Image]) -> Image:
    """Where too few frames agree with it, it is filled in from around."""
    if len(pictures) < FEWEST_FRAMES:
        raise NoBackground(f"has {len(pictures)} frames, and {FEWEST_FRAMES} are needed")
    middle = len(pictures) // 2
    median = np.partition(np.stack(pictures, -1), middle)[..., middle].copy()
    smooth, agreeing = cv2.blur(median, (3, 3)), np.zeros(median.shape[:2])
    for picture in pictures:
        gains = np.median((smooth[::8, ::8] + 1.0) / (picture[::8, ::8] + 1.0), (0, 1))
        exposed = cv2.transform(cv2.blur(picture, (3, 3)), np.diag(gains))
        agreeing += cv2.inRange(cv2.absdiff(exposed, smooth), (0,) * 3, (_SAME,) * 3) > 0
    doubtful = (agreeing < _LEAST_AGREEMENT * len(pictures)).astype(np.uint8)
    if (share := doubtful.mean()) > _MOST_DOUBT:
        raise NoBackground(f"is mostly crowded or changing in {share:.0%} of its picture")
    holes = cv2.dilate(cv2.medianBlur(doubtful, 5), np.ones((7, 7), np.uint8))
    return np.asarray(cv2.inpaint(median, holes, 3, cv2.INPAINT_TELEA), np.uint8)
