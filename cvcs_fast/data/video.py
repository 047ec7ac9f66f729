"""Video files, read by their timestamps.

A *position* is the time since the first picture, in periods of the file's frame rate: a picture's
index if the rate is steady. OpenCV's own seeking and frame counts go astray on streams, variable
rates and cut files, so they serve only as first guesses.
"""

from __future__ import annotations

import functools
import math
import os
import threading
from pathlib import Path

import cv2
import numpy as np

from .containers import is_torn
from .images import to_rgb
from .scene import Image, UnreadableFrame

MAX_DECODERS = 256  # open at once in a process; the least recently used one is closed
MAX_GAP = 0.5  # seconds: a picture that comes later than this does not stand for an instant

_NEAR = 64  # pictures that are cheaper to decode than to seek over
_MAX_BAD_PACKETS = 250  # in a row; OpenCV reports a damaged packet and the end of the file alike
_TAIL = 35  # pictures: enough for two of the longest runs of B-pictures that encoders make
_PROGRAM_STREAM = b"\x00\x00\x01\xba"  # MPEG-PS, whose timestamps are guesses after a seek


def _open(path: Path) -> cv2.VideoCapture:
    # An absolute path is never taken for a URL. A decoder without threads survives a fork.
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    if not capture.isOpened():
        raise UnreadableFrame(f"{path}: not a video that OpenCV can open, or cut short")
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # the default differs between releases
    return capture


class Video:
    """It holds no open file itself, so it pickles, and any thread or forked process may read it."""

    def __init__(self, path: Path) -> None:
        capture = _open(path)
        self.path = path
        self.fps = capture.get(cv2.CAP_PROP_FPS)
        self.size = (
            int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)),
            int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)),
        )
        if not (self.fps > 0 and min(self.size) > 0):
            raise UnreadableFrame(f"{path}: holds no pictures")
        count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.indexed = count > 0  # a raw stream has neither a length nor timestamps
        with path.open("rb") as file:
            self.seekable = self.indexed and file.read(4) != _PROGRAM_STREAM
        self.stated_length = count if self.seekable else math.inf
        self.last_whole = math.inf  # the position after which a picture may be torn
        if is_torn(path):
            self.last_whole = self._find_last_whole()

    def _find_last_whole(self) -> float:
        """The torn picture is the last I- or P-picture, or a B-picture shown just before it."""
        decoder, start = _Decoder(self), max(self.measure_length() - _TAIL, -1.0)
        decoder.move_past(start)
        anchors = [start, start]
        while decoder.position < math.inf:
            if decoder.capture.get(cv2.CAP_PROP_FRAME_TYPE) != ord("B"):
                anchors.append(decoder.position)
            decoder.decode_past(decoder.position)
        return anchors[-2]

    def measure_length(self) -> int:
        """One more than the last whole picture's position, found by decoding the file's end."""
        if self.last_whole < math.inf:
            return round(self.last_whole) + 1
        decoder = _Decoder(self)
        if self.seekable:
            decoder.seek(self.stated_length - 1.5)
        decoder.decode_past(math.inf)
        length = round(max(decoder.previous, -1)) + 1
        return max(length, int(self.stated_length)) if decoder.overcounted() else length

    def image(self, position: float, size: tuple[int, int]) -> Image:
        """The picture nearest to `position`. Raises `UnreadableFrame` if none is near."""
        decoder, when = _decoder(self, os.getpid()), f"{position / self.fps:.2f} s"
        if position < -0.5:
            raise UnreadableFrame(f"{self.path}: has not started at {when}")
        with decoder.lock:
            decoder.move_past(position - 0.5)
            if decoder.position >= self.last_whole + 1e-3:  # also if both are inf
                raise UnreadableFrame(f"{self.path}: ends before {when}")
            in_time = decoder.position - position <= max(MAX_GAP * self.fps, 1)
            decoded, bgr = decoder.capture.retrieve()
        if not (in_time and decoded):
            raise UnreadableFrame(f"{self.path}: has no picture at {when}")
        return to_rgb(np.asarray(bgr, np.uint8), size)


class _Decoder:
    """An open file that stands on the picture at `position`, which is inf past the last one."""

    previous: float  # the position of the picture before: -inf at the start
    position: float

    def __init__(self, video: Video) -> None:
        self.video = video
        self.lock = threading.Lock()
        self._rewind()

    def move_past(self, target: float) -> None:
        """Stands on the first picture after `target`, wherever it stood before."""
        if self.video.seekable and not self.previous <= target < self.position + _NEAR:
            self.seek(target)
        if target < self.previous:
            self._rewind()
        self.decode_past(target)
        if target < self.video.stated_length - 1 and self.overcounted():
            self._rewind()
            self.decode_past(target)

    def decode_past(self, target: float) -> None:
        while self.position <= target and self.position < math.inf:
            self._advance()

    def overcounted(self) -> bool:
        """Whether OpenCV 4 stopped short: at a variable rate, a seek upsets its count."""
        count = self.capture.get(cv2.CAP_PROP_POS_FRAMES)
        return self.position == math.inf and count > self.video.stated_length

    def _advance(self) -> None:
        self.previous = self.position
        if not self._grab():
            self.position = math.inf
        elif self.video.indexed and (stamped := self._stamp() - self._origin) > self.position:
            self.position = stamped
        else:  # no timestamp, as on the last pictures of H.264 in AVI
            self.position += 1

    def _grab(self) -> bool:
        return any(self.capture.grab() for _ in range(_MAX_BAD_PACKETS))

    def _stamp(self) -> float:
        return self.capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 * self.video.fps

    def _rewind(self) -> None:
        self.capture = _open(self.video.path)
        self.previous, self.position = -math.inf, 0 if self._grab() else math.inf
        self._origin = self._stamp()

    def seek(self, target: float) -> None:
        """Lands shortly before `target`: asks for ever earlier places, then bisects."""
        early, late, step = 0, int(target), 1  # asking for `early` is known to land in time
        while late - early > _NEAR:
            asked = max(late - step, (early + late) // 2)
            if not self._lands_before(asked, target):
                late, step = asked, max(4 * step, _NEAR)
            elif target - self.position <= 2 * _NEAR:
                return
            else:
                early = asked
        if not (early and self._lands_before(early, target)):
            self._rewind()

    def _lands_before(self, asked: int, target: float) -> bool:
        self.capture.set(cv2.CAP_PROP_POS_FRAMES, asked)
        self.previous = self.position = self._stamp() - self._origin if self._grab() else math.inf
        return 0 < self.position <= target


@functools.lru_cache(MAX_DECODERS)
def _decoder(video: Video, process: int) -> _Decoder:
    """Per process, since a forked one shares its parent's file offsets."""
    return _Decoder(video)
