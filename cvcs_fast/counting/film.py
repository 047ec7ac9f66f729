"""A video of the views beside the map."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from ..data.check.overlay import draw_text
from ..data.images import resized
from ..data.scene import Image
from .counter import Counted, CrowdCounter
from .plots import COLOURS, shown_density

_HEIGHT, _VIEWS_WIDTH = 720, 1120  # pixels; the map is a square on the right
_MOST_VIEWS = 16
_BRIGHTEST = 1.0  # people per m²
_ZONE = 0, 190, 255


class Film:
    def __init__(self, path: Path, fps: float) -> None:
        # An absolute path is never taken for a URL. The codec's clock is of 16 bits.
        codec, size = cv2.VideoWriter.fourcc(*"mp4v"), (_VIEWS_WIDTH + _HEIGHT, _HEIGHT)
        rate = round(min(max(fps, 1), 60), 2)
        self.path, self.frames = str(path.absolute()), 0
        self.writer = cv2.VideoWriter(self.path, cv2.CAP_FFMPEG, codec, rate, size)
        if not self.writer.isOpened():
            raise OSError(f"cannot write the video {path}")

    def add(
        self,
        counter: CrowdCounter,
        frame: int,
        pictures: Sequence[Image | None],
        counted: Counted | None,
    ) -> None:
        canvas = np.zeros((_HEIGHT, _VIEWS_WIDTH + _HEIGHT, 3), np.uint8)
        shown = pictures[:_MOST_VIEWS]
        columns = math.ceil(math.sqrt(len(shown)))
        height, width = _HEIGHT // math.ceil(len(shown) / columns), _VIEWS_WIDTH // columns
        for view, picture in enumerate(shown):
            top, left = view // columns * height, view % columns * width
            if picture is not None:
                _paste(
                    canvas[top : top + height, left : left + width], counter.painted(view, picture)
                )
            draw_text(
                canvas, f"view {view}" + ": no picture" * (picture is None), left + 6, top + 18
            )
        caption = f"frame {frame}"
        if counted:
            _paste(canvas[:, _VIEWS_WIDTH:], _map(counter, counted))
            caption += f": {counted.count:.1f} people"
        draw_text(canvas, caption, _VIEWS_WIDTH + 6, 18)
        self.writer.write(cv2.cvtColor(canvas, cv2.COLOR_RGB2BGR))
        self.frames += 1

    def close(self) -> None:
        self.writer.release()

    def require_whole(self) -> None:
        """Once it is closed. OpenCV raises nothing when it fails to write."""
        if cv2.VideoCapture(self.path, cv2.CAP_FFMPEG).get(cv2.CAP_PROP_FRAME_COUNT) != self.frames:
            raise OSError(f"cannot write {self.path}: is the disk full? The counts are whole")


def _fitted(shape: Sequence[int], box: Sequence[int]) -> tuple[int, int]:
    scale = min(box[0] / shape[0], box[1] / shape[1])
    return max(int(shape[0] * scale), 1), max(int(shape[1] * scale), 1)


def _paste(box: Image, picture: Image) -> None:
    """In the middle, as large as fits."""
    height, width = size = _fitted(picture.shape, box.shape)
    top, left = (box.shape[0] - height) // 2, (box.shape[1] - width) // 2
    box[top : top + height, left : left + width] = resized(picture, size)


def _map(counter: CrowdCounter, counted: Counted) -> Image:
    """With y upwards, and the zones' outlines."""
    colours = COLOURS(shown_density(counted.density, counted.seen) / _BRIGHTEST, bytes=True)[
        ..., :3
    ]
    size = _fitted(counter.grid.shape, (_HEIGHT, _HEIGHT))
    picture = resized(np.ascontiguousarray(colours), size)
    for corners in counter.site.zones.values():
        pixels = (counter.grid.to_cell(corners).numpy() + 0.5) * size / counter.grid.shape
        cv2.polylines(picture, [pixels[:, ::-1].astype(np.int32)], True, _ZONE, 1, cv2.LINE_AA)
    return picture[::-1]
