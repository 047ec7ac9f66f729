"""A user's own site, from one YAML file. docs/scenes.md describes the format."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..geometry import Cameras
from ..geometry.calibration_files import METRES_PER_UNIT
from ..runtime.errors import blaming
from ..runtime.files import File
from . import placement
from .area import Area
from .footage import Clock, Footage, ImageFolder, open_recording, shared_frames
from .labels import Labels
from .masks import Mask
from .scene import Image, People, Scene, Source
from .schema import CameraSection, SceneSection, read_sections
from .site_cameras import calibrated_camera, fit_to_frames
from .video import Video


@dataclass(frozen=True)
class _FileSource(Source):
    footage: list[Footage]
    masks: list[Mask | None]
    labels: Labels | None

    def image(self, frame: int, view: int, size: tuple[int, int]) -> Image:
        return self.footage[view].image(frame, size)

    def labelled_frames(self) -> Iterable[int]:
        return self.labels.frames() if self.labels else ()

    def people(self, frame: int, views: Sequence[int]) -> People | None:
        return self.labels.people(frame, views) if self.labels else None

    def mask(self, view: int) -> NDArray[np.bool_] | None:
        mask = self.masks[view]
        return mask.keep() if mask else None


class _View(NamedTuple):
    section: CameraSection
    recording: ImageFolder | Video
    camera: Cameras  # its depth sign is yet to be inferred, unless it was stated
    sign_stated: bool
    mask: Mask | None

    @property
    def fps(self) -> float | None:
        return self.section.fps or self.recording.fps


def read_scene_file(path: File) -> Scene:
    """The scene in metres with z up. Its labels are not read until they are asked for.

    Raises ValueError or FileNotFoundError, with one line: the file, the field, the likely cause.
    """
    file = Path(path).absolute()
    name = file.parent.name if file.stem == "scene" else file.stem
    with blaming(path):
        return _build_scene(name, read_sections(file), file.parent)


def _locate(folder: Path, name: str) -> Path:
    if "://" in name:
        raise ValueError("must be a local file, not a URL")  # which may hold a password
    # macOS splits accents from their letters, and files keep such names when they are copied.
    for spelling in name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")):
        if (path := folder / spelling.replace("\\", "/")).exists():
            return path
    if not name.isprintable():
        raise FileNotFoundError(f"{name!r} does not exist; in double quotes, write / for \\")
    raise FileNotFoundError(f"{path} does not exist; paths are relative to the scene file")


def _build_scene(name: str, site: SceneSection, folder: Path) -> Scene:
    scale = METRES_PER_UNIT[site.units]
    area = Area(*(edge * scale for edge in site.area))
    views = {section.name: _open_view(section, site, folder, area) for section in site.cameras}
    cameras = _place_cameras(views, area)
    zones = {zone: _zone(zone, corners, scale, area) for zone, corners in site.zones.items()}
    with blaming("fps"):
        fps = site.fps or _default_fps(views.values(), labelled=site.labels is not None)
        footage = {key: Footage(view.recording, _clock(view, fps)) for key, view in views.items()}
    with blaming("frames"):
        frames = shared_frames(footage)
    labels = None
    if site.labels:
        with blaming("labels"):
            labels = Labels(_locate(folder, site.labels), scale, list(views), area, frames)
    source = _FileSource(list(footage.values()), [view.mask for view in views.values()], labels)
    return Scene(name, list(views), cameras, area, frames, source, zones, fps=fps)


def _open_view(section: CameraSection, site: SceneSection, folder: Path, area: Area) -> _View:
    with blaming(f"camera {section.name}"):
        with blaming("frames"):
            recording = open_recording(_locate(folder, section.frames))
        with blaming("calibration"):
            names = section.calibration if isinstance(section.calibration, list) else []
            files = [_locate(folder, name) for name in names]
            calibrated, sign_stated = calibrated_camera(section, files, site.units, recording.size)
        with blaming("image_size"):
            camera = fit_to_frames(calibrated, recording.size, section.stretched)
        camera = placement.reorient(camera, z_sign=1 if site.z_axis == "up" else -1)
        units_stated = "units" in site.model_fields_set | section.model_fields_set
        placement.check_height(camera, area, units_stated)
        with blaming("mask"):
            shapes = [recording.size, tuple(calibrated.image_size.tolist())]
            mask = Mask(_locate(folder, section.mask), shapes) if section.mask else None
    return _View(section, recording, camera, sign_stated, mask)


def _place_cameras(views: dict[str, _View], area: Area) -> Cameras:
    with blaming("area"):
        placement.check_area(area, Cameras.stack(view.camera for view in views.values()).centers)
    cameras = []
    for name, view in views.items():
        with blaming(f"camera {name}"):
            cameras.append(placement.face_area(view.camera, area, view.sign_stated))
    return Cameras.stack(cameras)


def _zone(name: str, corners: list[list[float]], scale: float, area: Area) -> Tensor:
    polygon = torch.tensor(corners, dtype=torch.float64) * scale
    with blaming(f"zones.{name}"):
        placement.check_zone(polygon, area)
    return polygon


def _default_fps(views: Iterable[_View], labelled: bool) -> float | None:
    """The slowest camera's, unless numbers that the user chose could mean another camera's."""
    all_rates = [view.fps for view in views]
    rates = sorted(filter(None, all_rates))
    if not rates:
        return None
    if (labelled or None in all_rates) and not math.isclose(rates[0], rates[-1], rel_tol=1e-4):
        raise ValueError(
            f"the cameras run at {rates[0]:g} to {rates[-1]:g} frames a second; set the scene's "
            f"fps to the rate at which its {'labels' if labelled else 'images'} are numbered"
        )
    return rates[0]


def _clock(view: _View, fps: float | None) -> Clock:
    if fps:
        return Clock((view.fps or fps) / fps, view.section.offset * fps)
    if view.section.offset:
        raise ValueError(f"must be set, as camera {view.section.name} has an offset in seconds")
    return Clock()
