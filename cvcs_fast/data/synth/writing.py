"""Writes generated scenes as ordinary scene files, with JPEG frames and a CSV of labels."""

import csv
import shutil
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import yaml

from ...geometry import Cameras
from ...runtime.devices import usable_cores
from ...runtime.files import File
from ..scene import Scene
from .settings import Settings, as_settings, require_number
from .source import generate_scenes, split_counts

_JPEG_QUALITY = 92
_QUEUED_FRAMES = 1024


class Written(NamedTuple):
    files: list[Path]  # each scene's scene.yaml
    images: int


def _describe_camera(name: str, camera: Cameras) -> dict[str, Any]:
    calibration = {
        "K": camera.K.tolist(),
        "rvec": cv2.Rodrigues(camera.R.numpy())[0].ravel().tolist(),
        "tvec": camera.t.tolist(),
        "distortion": camera.distortion[: 4 if camera.lens == "fisheye" else 5].tolist(),
    }
    return {"name": name, "frames": f"{name}/", "calibration": calibration, "lens": camera.lens}


def _write_frame(scene: Scene, folder: Path, frame: int) -> list[list[Any]]:
    """Returns its rows of labels."""
    for view, name in enumerate(scene.views):
        height, width = scene.cameras[view].image_size.tolist()
        image = cv2.cvtColor(scene.source.image(frame, view, (height, width)), cv2.COLOR_RGB2BGR)
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
        (folder / name / f"{frame:04}.jpg").write_bytes(jpeg.tobytes())
    people = scene.people(frame)
    assert people is not None
    rows = [
        [frame, *(f"{value:.4f}" for value in head), "|".join(compress(scene.views, seen)) or "|"]
        for head, seen in zip(people.heads.tolist(), people.seen.T.tolist(), strict=True)
    ]
    return rows or [[frame, "", "", "", ""]]


def _write_scene(scene: Scene, folder: Path, pool: Executor, advance: Callable[[], None]) -> None:
    for name in scene.views:
        (folder / name).mkdir()
    with (folder / "people.csv").open("w", newline="", encoding="utf-8") as file:
        labels = csv.writer(file, lineterminator="\n")
        labels.writerow(["frame", "x", "y", "z", "views"])
        for first in range(0, len(scene.frames), _QUEUED_FRAMES):
            frames = scene.frames[first : first + _QUEUED_FRAMES]
            for rows in pool.map(partial(_write_frame, scene, folder), frames):
                labels.writerows(rows)
                advance()
    cameras = list(map(_describe_camera, scene.views, scene.cameras))
    fields = {"area": list(scene.area), "cameras": cameras, "labels": "people.csv"}
    text = yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, width=1000)
    (folder / "scene.yaml").write_text(text, "utf-8")


def write_scenes(
    out: File,
    settings: Settings | str = "varied",
    seed: int = 0,
    workers: int | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Written:
    """Writes `out/{train,test}/scene_NNN/`. `out` must be new or empty.

    A scene's folder gets its name only once it is whole. `workers` are threads, by default one for
    each core, and `progress` is told after each frame what share of them is done.
    """
    out, settings = Path(out), as_settings(settings)
    workers = usable_cores() if workers is None else workers
    require_number("workers", workers, 1, 1024, whole=True)
    counts = split_counts(settings.scenes)
    splits = [generate_scenes(count, split, seed, settings) for split, count in counts.items()]
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ValueError(f"{out} is not an empty folder; name a new one, or empty it")

    files, images, frames_done = [], 0, 0

    def advance() -> None:
        nonlocal frames_done
        frames_done += 1
        progress(frames_done / (settings.scenes * settings.frames))

    for scene in (scene for scenes in splits for scene in scenes):
        folder = out / scene.name
        unfinished = folder.with_name(f".{folder.name}.unfinished")
        unfinished.mkdir(parents=True)
        pool = ThreadPoolExecutor(workers)
        try:
            _write_scene(scene, unfinished, pool, advance)
            unfinished.rename(folder)
        finally:
            pool.shutdown(cancel_futures=True)
            shutil.rmtree(unfinished, ignore_errors=True)
        files.append(folder / "scene.yaml")
        images += len(scene.views) * len(scene.frames)
    return Written(files, images)
