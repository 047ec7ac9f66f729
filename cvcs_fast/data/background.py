"""What a camera that stands still sees with nobody there."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import cv2
import numpy as np

from .numbering import between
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


def backgrounds(scene: Scene, view: int, size: tuple[int, int]) -> list[Image]:
    """A picture of `size` for each stretch of time that gives one. Reads no labels."""
    frames, found = scene.frames, []
    seconds = (frames[-1] - frames[0]) / scene.fps if scene.fps else 0
    parts = min(max(int(seconds // _STRETCH), 1), _MOST_STRETCHES, len(frames))
    for part in range(parts):
        stretch = frames[part * len(frames) // parts : (part + 1) * len(frames) // parts]
        pictures = _read(scene, view, stretch, size)
        if 1 < len(pictures) < min(_FRAMES, len(stretch)) / 2:  # the camera ran for part of it
            pictures = _read(scene, view, between(stretch, (min(pictures), max(pictures))), size)
        try:
            found.append(_median(list(pictures.values())))
        except NoBackground as error:
            fault = error
    if not found:
        raise fault
    return found


def _read(
    scene: Scene, view: int, frames: Sequence[int], size: tuple[int, int]
) -> dict[int, Image]:
    pictures = {}
    for frame in spread_over(frames, _FRAMES):
        with suppress(UnreadableFrame):
            if scene.source.camera(frame, view) is not None:
                raise NoBackground("is calibrated anew for each frame")
            pictures[frame] = scene.read(frame, [view], size).images[0].movedim(0, -1).numpy()
    return pictures


def _median(pictures: Sequence[Image]) -> Image:
    """Where too few frames agree with it, it is filled in from around."""
    if len(pictures) < FEWEST_FRAMES:
        raise NoBackground(f"gives {len(pictures)} frames, and {FEWEST_FRAMES} are needed")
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
