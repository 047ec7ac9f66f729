"""Opening a scene file of 120 full-HD cameras, and reading its pictures."""

import gc
import itertools
import os
import tracemalloc

import cv2
import numpy as np
import pytest
import yaml

from cvcs_fast.data.scene_file import read_scene_file

CAMERAS = 120
HEIGHT, WIDTH = 1080, 1920
K = [[1500, 0, 960], [0, 1500, 540], [0, 0, 1]]


def texture():
    """Smooth noise."""
    coarse = np.random.default_rng(0).integers(0, 256, (HEIGHT // 24, WIDTH // 24, 3), np.uint8)
    return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def write_folder(path, length):
    """Every frame is a link to one file."""
    path.mkdir()
    cv2.imwrite(str(path / "000000.jpg"), texture())
    for number in range(1, length):
        os.link(path / "000000.jpg", path / f"{number:06}.jpg")


def write_video(path, length):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, (WIDTH, HEIGHT))
    picture = texture()
    for _ in range(length):
        writer.write(picture)
    writer.release()


@pytest.fixture(scope="module")
def scene_file(tmp_path_factory):
    """All cameras name one recording, which each lists or probes for itself."""
    folder = tmp_path_factory.mktemp("site")

    def calibration(view, form):
        entries = {"K": K, "rvec": [1.9, 0, 0], "tvec": [view / 10, 2, 30]}
        entries["distortion"] = [-0.2, 0.04, 0, 0, 0]
        if form == "inline":
            return yaml.safe_load(str(entries))  # a copy, or the file would hold aliases
        storage = cv2.FileStorage(str(folder / f"{view}.xml"), cv2.FILE_STORAGE_WRITE)
        for name, value in entries.items():
            storage.write(name, np.array(value, float))
        storage.release()
        return f"{view}.xml"

    def write(footage, length, form="inline"):
        frames = f"{length}.mp4" if footage == "videos" else str(length)
        if not (folder / frames).exists():
            (write_video if footage == "videos" else write_folder)(folder / frames, length)
        cameras = [
            {"name": str(view), "frames": frames, "calibration": calibration(view, form)}
            for view in range(CAMERAS)
        ]
        file = folder / "site.yaml"
        file.write_text(yaml.safe_dump({"area": [-20, -15, 20, 15], "cameras": cameras}))
        return file

    return write


def kilobytes(file):
    """Of Python's heap: what the open scene keeps, and the most that opening it took."""
    tracemalloc.start()
    scene = read_scene_file(file)
    gc.collect()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return scene, kept // 1000, peak // 1000


@pytest.mark.parametrize(
    ("footage", "length", "form"),
    [
        ("folders", 1000, "inline"),
        ("folders", 1000, "xml"),
        ("folders", 10_000, "inline"),
        ("videos", 1000, "inline"),
        ("videos", 10_000, "inline"),
    ],
)
def test_open(benchmark, table, scene_file, footage, length, form):
    file = scene_file(footage, length, form)
    benchmark.group = "open"
    benchmark.pedantic(read_scene_file, [file], rounds=3)
    scene, kept, peak = kilobytes(file)
    assert scene.frames == range(length)
    row = {"footage": footage, "frames": length, "calibration": form}
    row |= {"seconds": f"{benchmark.stats['median']:.2f}", "kept kB": kept, "peak kB": peak}
    table(f"opening {CAMERAS} cameras", row)


@pytest.mark.parametrize(("footage", "step"), [("folders", 1), ("videos", 1), ("videos", 377)])
def test_read_at_640_by_360(benchmark, scene_file, footage, step):
    scene, frames = read_scene_file(scene_file(footage, 1000)), itertools.count(0, step)
    benchmark.group = "read"
    instant = benchmark(lambda: scene.read(next(frames) % 1000, [0], (360, 640)))
    assert instant.images[0].shape == (3, 360, 640)
