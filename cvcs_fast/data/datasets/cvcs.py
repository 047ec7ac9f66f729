"""CVCS (Zhang, Lin and Chan, CVPR 2021): a label file, with calibration, per view and frame.

Its heights are absolute. Each frame's world is lowered so that the paper's plane, `d_mean`, lies
at HEAD_HEIGHT.
"""

import contextlib
import functools
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from ...geometry import Cameras
from ..area import HEAD_HEIGHT, Area
from ..images import frame_size, read_image
from ..scene import Image, People, Scene, Source, Split, UnreadableFrame
from .common import FULL_HD, as_points, find, load_json, meet_plane, parsing

logger = logging.getLogger(__name__)

NAME = "CVCS"
_FOLDERS = {"train": "train", "test": "val"}
_MARGIN = 5  # metres around the people
_LAST_SOUND_FRAME = {"scene_24": 90}  # the authors' own loaders stop there


def _numbered(folder: Path, pattern: str) -> dict[int, str]:
    """Names by their number, ascending."""
    paths = (path for path in folder.glob(pattern) if path.stem.isdecimal())
    return dict(sorted((int(path.stem), path.name) for path in paths))


class _Ground(NamedTuple):
    area: Area
    level: float  # the height of the ground in the files' world


def _ground(labels: Any) -> _Ground:
    _, scale, a, b, rows, columns, _, plane, x, y = labels["wld_map_paras"]
    if not (scale >= 1 and math.isfinite(scale + a + b + rows + columns + plane + x + y)):
        raise ValueError("wld_map_paras give a map of no sensible size")
    x_max, y_max = x + (4 * columns - 2 * a) / scale, y + (4 * rows - 2 * b) / scale
    area = Area(x - _MARGIN, y - _MARGIN, x_max + _MARGIN, y_max + _MARGIN)
    return _Ground(area, plane - HEAD_HEIGHT)


def _calibration(labels: Any, level: float) -> dict[str, Any]:
    """The arguments of `Cameras`, from one file."""
    distortion = np.array(labels["distCoeffs"], float).reshape(5)
    if abs(distortion[4]) >= 2:
        raise ValueError(f"its calibration has k3 = {distortion[4]:.3g}")
    R = cv2.Rodrigues(np.array(labels["rvec"], float).reshape(3))[0]
    t = np.array(labels["tvec"], float).reshape(3)
    in_view = [p["world"] for p in labels["image_info"] if p["pixel"] and p["world"]]
    depths = np.reshape(in_view, (-1, 3)) @ R[2] + t[2]
    # With nobody in view, a camera is taken to look down.
    votes = np.sign(depths).sum() or -R[2, 2]
    return {
        "K": np.array(labels["cameraMatrix"], float) * [[FULL_HD[1]], [FULL_HD[0]], [1]],
        "R": R,
        "t": t + R[:, 2] * level,
        "image_size": FULL_HD,
        "distortion": distortion,
        "depth_sign": -1 if votes < 0 else 1,
        "cropped": True,  # fitted principal points stray, and the size is not in doubt
    }


class _CvcsSource(Source):
    knows_who_is_seen = True

    def __init__(self, pictures: Path, labels: Path) -> None:
        self.pictures, self.labels = pictures, labels
        self.grounds: dict[int, _Ground] = {}  # of the sound frames
        self.odd_names: dict[tuple[int, int], str] = {}  # of pictures, by frame and number
        cameras: dict[int, Cameras] = {}
        for frame in _numbered(pictures, "*"):
            if frame > _LAST_SOUND_FRAME.get(pictures.name, frame):
                break
            for number, name in _numbered(pictures / str(frame) / "jpgs", "*.[jJ][pP][gG]").items():
                if name != f"{number}.jpg":
                    self.odd_names[frame, number] = name
                with contextlib.suppress(UnreadableFrame):
                    if frame not in self.grounds:
                        with self._labels(frame, number) as content:
                            self.grounds[frame] = _ground(content)
                    if number not in cameras:
                        cameras[number] = self._camera(frame, number)
        self.numbers = sorted(cameras)
        self.first_cameras = [cameras[number] for number in self.numbers]
        files = (self._picture_file(frame, n) for frame in self.grounds for n in self.numbers)
        self.size = frame_size(files) if cameras else FULL_HD

    def _picture_file(self, frame: int, number: int) -> Path:
        name = self.odd_names.get((frame, number), f"{number}.jpg")
        return self.pictures / str(frame) / "jpgs" / name

    @contextlib.contextmanager
    def _labels(self, frame: int, number: int) -> Iterator[Any]:
        """What one file holds. A complaint about it becomes an `UnreadableFrame`."""
        file = self.labels / str(frame) / "json_paras" / f"{number}.json"
        with parsing(file, UnreadableFrame):
            yield _recent_labels(self, file)

    def _camera(self, frame: int, number: int) -> Cameras:
        with self._labels(frame, number) as labels:
            return Cameras(**_calibration(labels, self.grounds[frame].level))

    def image(self, frame: int, view: int, size: tuple[int, int]) -> Image:
        return read_image(self._picture_file(frame, self.numbers[view]), size, like=self.size)

    def camera(self, frame: int, view: int) -> Cameras:
        return self._camera(frame, self.numbers[view]).resize(self.size)

    def area(self, frame: int) -> Area:
        return self.grounds[frame].area

    def labelled_frames(self) -> Iterable[int]:
        return self.grounds

    def people(self, frame: int, views: Sequence[int]) -> People:
        """A view whose file is missing or corrupt sees nobody, as it gives no picture either."""
        heads: dict[int, Any] = {}
        in_view: list[set[int]] = [set() for _ in views]
        for view, seen in zip(views, in_view, strict=True):
            with contextlib.suppress(UnreadableFrame):
                own, marked = self._read_people(frame, self.numbers[view])
                heads = own | heads
                seen |= marked
        everyone = sorted(heads)
        marks = [[person in seen for person in everyone] for seen in in_view]
        points = as_points([heads[person] for person in everyone], 3)
        return People(points, torch.tensor(marks, dtype=torch.bool))

    def _read_people(self, frame: int, number: int) -> tuple[dict[int, Any], set[int]]:
        """The heads in one file by each person's number, and who is in that view."""
        heads: dict[int, Any] = {}
        level = self.grounds[frame].level
        with self._labels(frame, number) as labels:
            people = labels["image_info"]
            for person in people:
                if person["world"]:
                    x, y, z = person["world"]
                    heads[person["idx"]] = x, y, z - level
                elif person["pixel"]:
                    pixel = as_points([person["pixel"]], 2).flip(-1)  # the row comes first
                    head = meet_plane(self._camera(frame, number), pixel, HEAD_HEIGHT)
                    heads[person["idx"]] = head[0].tolist()
            return heads, {person["idx"] for person in people if person["pixel"]}


@functools.lru_cache(128)  # a view's camera and its people are asked for in turn
def _recent_labels(source: _CvcsSource, file: Path) -> Any:
    """Per source, so that a scene that is opened again reads its files again."""
    return load_json(file)


def _scene_folders(root: Path, split: Split) -> list[Path]:
    names = [_FOLDERS[split]] if split else _FOLDERS.values()
    homes = [home / name for name in names for home in (root, root / "images")]
    return [folder for home in homes for folder in sorted(home.glob("scene_*"))]


def recognises(root: Path) -> bool:
    return any(any(folder.glob("*/jpgs")) for folder in _scene_folders(root, None))


def _read_scene(root: Path, folder: Path) -> Scene:
    labels = find(root / "labels", f"{folder.parent.name}/{folder.name}", depth=2)
    source = _CvcsSource(folder, labels[0]) if labels else None
    if source is None or not source.numbers:
        raise UnreadableFrame(f"{root / 'labels'} holds no sound calibration of its pictures")
    views, frames = list(map(str, source.numbers)), list(source.grounds)
    cameras = Cameras.stack(source.first_cameras).resize(source.size)
    return Scene(folder.name, views, cameras, source.area(frames[0]), frames, source)


def read(root: Path, split: Split) -> list[Scene]:
    scenes, faults = [], []
    for folder in _scene_folders(root, split):
        try:
            scenes.append(_read_scene(root, folder))
        except UnreadableFrame as error:
            faults.append(f"{folder} is left out: {error}")
    if faults and not scenes:
        raise ValueError(faults[0])
    for fault in faults:
        logger.warning(fault)
    return scenes
