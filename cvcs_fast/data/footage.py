"""Each camera's folder or video, and the frame numbers that they have in common."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .folders import NumberedImages
from .images import IMAGE_SUFFIXES, frame_size, read_image
from .numbering import MAX_FRAME, ascending, describe_numbers, overlap, require_listable, union
from .scene import Image, UnreadableFrame
from .video import Video

_TIE = 1e-6  # of a picture: halfway between two, the later one wins whatever the rounding


class ImageFolder:
    """Numbered images, read as a `Video` is: an image's position is its number."""

    fps = None

    def __init__(self, path: Path) -> None:
        self.path = path
        self.images = NumberedImages(path)
        if not self.images:
            raise UnreadableFrame(f"{path}: holds no numbered images, such as 0001.jpg")
        self.size = frame_size(self.images.values())

    def image(self, position: float, size: tuple[int, int]) -> Image:
        file = self.images.get(round(position))
        if file is None:
            raise UnreadableFrame(f"{self.path}: has no image number {round(position)}")
        return read_image(file, size, like=self.size)


def open_recording(path: Path) -> ImageFolder | Video:
    if path.is_dir():
        return ImageFolder(path)
    if path.suffix[1:].lower() in IMAGE_SUFFIXES:
        raise ValueError(f"{path}: is one image; name a folder of them, or a video")
    return Video(path)


class Clock(NamedTuple):
    """Turns the scene's frame numbers into positions in one recording."""

    speed: float = 1  # its pictures per frame of the scene
    start: float = 0  # the frame at which its position is 0

    def position(self, frame: int) -> float:
        # Numbers may be nanoseconds since 1970, which a float would round.
        return frame if self == Clock() else (frame - self.start) * self.speed + _TIE

    def frames(self, first: int, stop: int) -> range:
        """The frames that show the pictures from `first` up to `stop`."""
        ends = (math.ceil((at - 0.5 - _TIE) / self.speed + self.start) for at in (first, stop))
        return range(*(min(max(end, 0), MAX_FRAME) for end in ends))


@dataclass(frozen=True)
class Footage:
    recording: ImageFolder | Video
    clock: Clock

    def image(self, frame: int, size: tuple[int, int]) -> Image:
        return self.recording.image(self.clock.position(frame), size)

    def stated_frames(self) -> Sequence[int]:
        """Exact for a folder. A video may end earlier or later than it says."""
        if isinstance(self.recording, Video):
            return self.clock.frames(0, int(min(self.recording.stated_length, 2**40)))
        numbers = self.recording.images.numbers
        if self.clock == Clock():
            return numbers
        require_listable(len(numbers) / self.clock.speed)
        return ascending(frame for n in numbers for frame in self.clock.frames(n, n + 1))


def shared_frames(footage: dict[str, Footage]) -> Sequence[int]:
    """The frames that any of the named cameras has. No camera may be cut off from the rest."""
    stated = {name: camera.stated_frames() for name, camera in footage.items()}
    _require_connected(stated)
    parts = []
    # Measuring a video is slow, so one that claims to lie within the last measured is believed.
    measured: Sequence[int] = range(0)
    for name in sorted(stated, key=lambda name: len(stated[name]), reverse=True):
        recording, frames = footage[name].recording, stated[name]
        if isinstance(recording, ImageFolder):
            parts.append(frames)
        elif frames and not (frames[0] in measured and frames[-1] in measured):
            parts.append(footage[name].clock.frames(0, recording.measure_length()))
            measured = max(measured, parts[-1], key=len)
    frames = union(parts)
    if not frames:
        raise ValueError("no camera has a picture at or after time 0")
    return frames


def _require_connected(frames: dict[str, Sequence[int]]) -> None:
    first, *apart = frames
    joined = [first]
    for name in joined:  # grows as it goes
        joined += [other for other in apart if overlap(frames[name], frames[other])]
        apart = [other for other in apart if other not in joined]
    if apart:
        raise ValueError(
            f"{first} ({describe_numbers(frames[first])}) and {apart[0]} "
            f"({describe_numbers(frames[apart[0]])}) share no frame number; images that were taken "
            "together need the same number, or their cameras an fps and an offset"
        )
