"""Sizes past the documented limits are refused before they take any memory."""

import os
import re
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from sites import open_scene, picture, write_folder, write_image, write_video

from cvcs_fast import read_opencv_calibration
from cvcs_fast.data import Sampling, open_scenes
from cvcs_fast.data.images import read_image
from cvcs_fast.data.synth import Settings
from cvcs_fast.engine.config import load_config

SPARE_BYTES = 300 * 2**20


def aliases(form):
    """Twelve lines, each of which repeats the one before nine times."""
    lines = (f"a{n + 1}: &a{n + 1} {form % ', '.join([f'*a{n}'] * 9)}" for n in range(12))
    return "\n".join(["a0: &a0 {k: 1}", *lines, "area: *a12"])


def cases(folder):
    """Each as (what its message must say, a call)."""

    def typed(text):
        (folder / "typed.yaml").write_text(text)
        return folder / "typed.yaml"

    def sparse(name, size):
        (folder / name).touch()
        os.truncate(folder / name, size)
        return folder / name

    def vast_image(suffix):
        file = write_image(folder / f"vast.{suffix}", picture(0))
        data = bytearray(file.read_bytes())
        if suffix == "jpg":
            struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 30000, 30000)
        elif suffix == "png":
            struct.pack_into(">II", data, 16, 30000, 30000)
            struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
        else:
            struct.pack_into("<II", data, 18, 40000, 40000)
        file.write_bytes(data)
        return file

    def labels(size):
        return open_scene(folder, labels=sparse("people.csv", size).name).labelled_frames()

    write_video(folder / "a.mp4", 5)
    write_folder(folder / "sparse", [0, 10**12])
    slow_video = {"frames": "a.mp4", "fps": 1e-6}
    crowded = (
        "area: [0, 0, 9, 9]\ncameras: [&a {name: a, frames: a, calibration: a}" + ", *a" * 1000
    )
    return [
        ("over 268,435,456 pixels", lambda: read_image(vast_image("jpg"))),
        ("over 268,435,456 pixels", lambda: read_image(vast_image("png"))),
        ("over 268,435,456 pixels", lambda: open_scene(folder, {"mask": vast_image("png").name})),
        ("MAX_IMAGE_PIXELS", lambda: read_image(vast_image("bmp"))),
        ("larger than 1 GiB", lambda: read_image(sparse("a.jpg", 2**31))),
        ("larger than 16 MiB", lambda: read_opencv_calibration(sparse("a.xml", 2**31))),
        ("25,000,000 cells", lambda: open_scene(folder, area=[0, 0, 1e6, 1e6])),
        ("25,000,000 cells", lambda: Sampling(cell=1e-4, labels=False).draw(open_scene(folder), 0)),
        ("at most 2000 items", lambda: open_scene(folder, zones={"a": [[0, 0]] * 2001})),
        ("at most 1000 items", lambda: open_scenes(typed(crowded + "]"))),
        ("views must be from 1 to 255", lambda: Sampling(views=10**9)),
        ("cameras must be .* to 1,000", lambda: Settings(cameras=(1, 10**9))),
        ("frames must be .* to 1,000,000,000", lambda: Settings(frames=10**12)),
        ("size must be .* to 8,192", lambda: Settings(size=(10**5, 10**5))),
        ("is 10,000,000", lambda: open_scene(folder, {"fps": 1e-6}, fps=1000)),
        ("is 10,000,000", lambda: open_scene(folder, slow_video, {"frames": "sparse"}, fps=1000)),
        ("over 500,000 values", lambda: open_scenes(typed(aliases("[%s]")))),
        ("over 500,000 values", lambda: open_scenes(typed(aliases("{<<: [%s]}")))),
        ("over 500,000 values", lambda: load_config(file=typed(aliases("[%s]")))),
        ("over 500,000 values", lambda: open_scenes(typed("area: &a [*a]"))),
        ("more than 32 deep", lambda: open_scenes(typed("area: " + "[" * 10**5))),
        ("at most 4 MiB", lambda: open_scenes(sparse("a.yaml", 2**31))),
        ("larger than 1 GiB", lambda: labels(2**31)),
        ("line 1: over 1,048,576 characters", lambda: labels(2**30)),
    ]


def refuse_all(folder):
    import resource

    listed = cases(folder)
    used = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    resource.setrlimit(resource.RLIMIT_DATA, (used + SPARE_BYTES,) * 2)
    for message, call in listed:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_sizes_past_the_limits_are_refused_under_a_memory_cap(tmp_path):
    # Each thread's stack would count against the cap.
    alone = os.environ | {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    subprocess.run([sys.executable, __file__, tmp_path], env=alone, check=True, timeout=300)


if __name__ == "__main__":
    refuse_all(Path(sys.argv[1]))
