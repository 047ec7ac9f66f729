"""Cut files and full disks give a gap or an error, never a wrong picture."""

import struct
from contextlib import contextmanager, suppress

import cv2
import numpy as np
import pytest
from sites import SIZE, numbers_at, open_scene, write_image, write_scene, write_video

from cvcs_fast.cli import main
from cvcs_fast.data import UnreadableFrame
from cvcs_fast.data.images import read_image
from cvcs_fast.data.video import Video

LENGTH = 30
NOISE = np.random.default_rng(0).integers(256, size=(20, 90, 3), dtype=np.uint8)
PANORAMA = cv2.resize(NOISE, (SIZE[1] + 7 * LENGTH, SIZE[0]))  # any loss shows in it


def write_pan(path, codec):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 25, SIZE[::-1])
    for number in range(LENGTH):
        writer.write(PANORAMA[:, 7 * number :][:, : SIZE[1]].copy())
    writer.release()
    return path


def with_index_first(mp4):
    """As `-movflags faststart` writes it, so that it still opens when it is cut."""
    pictures, index = mp4.index(b"mdat") - 4, mp4.rindex(b"moov") - 4
    moov = bytearray(mp4[index:])
    table = moov.index(b"stco") + 8
    for chunk in range(struct.unpack_from(">I", moov, table)[0]):
        at = table + 4 + 4 * chunk
        struct.pack_into(">I", moov, at, struct.unpack_from(">I", moov, at)[0] + len(moov))
    return mp4[:pictures] + moov + mp4[pictures:index]


@pytest.mark.parametrize(
    ("codec", "suffix", "most_lost"),
    [
        ("mp4v", "mp4", 1),
        ("MJPG", "avi", 1),
        ("XVID", "avi", 1),
        ("mp4v", "mkv", 0),
        ("mpg2", "ts", 3),
    ],
)
def test_a_cut_video_ends_with_its_last_whole_picture(tmp_path, codec, suffix, most_lost):
    whole = Video(write_pan(tmp_path / f"whole.{suffix}", codec))
    pictures, data = [whole.image(n, SIZE) for n in range(LENGTH)], whole.path.read_bytes()
    data = with_index_first(data) if suffix == "mp4" else data
    for share in 0.37, 0.5, 0.66, 0.81, 0.97:
        file = tmp_path / f"{share}.{suffix}"
        file.write_bytes(data[: int(share * len(data)) | 1])  # odd: inside a packet of MPEG-TS
        clip, found = Video(file), {}
        for number in range(LENGTH):
            with suppress(UnreadableFrame):
                found[number] = clip.image(number, SIZE)
        assert list(found) == list(range(clip.measure_length()))
        assert np.array_equal(list(found.values()), pictures[: len(found)])
        capture = cv2.VideoCapture(str(file))
        assert len(found) >= sum(iter(capture.grab, False)) - most_lost


def test_an_avi_that_lacks_only_its_index_is_whole(tmp_path):
    file = write_pan(tmp_path / "a.avi", "MJPG")
    file.write_bytes(file.read_bytes()[:-100])
    assert Video(file).measure_length() == LENGTH


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("jpg", (cv2.IMWRITE_JPEG_PROGRESSIVE, 1)), *((s, ()) for s in ("bmp", "tif", "webp", "ppm"))],
)
def test_cut_images_of_other_kinds(tmp_path, suffix, options):
    file = write_image(tmp_path / f"1.{suffix}", PANORAMA, *options)
    data = file.read_bytes()
    for share in 0.1, 0.5, 0.99:
        file.write_bytes(data[: int(share * len(data))])
        with pytest.raises(UnreadableFrame, match=f"1.{suffix}: "):
            read_image(file)


def test_a_camera_that_is_cut_off_is_left_out_from_then_on(tmp_path):
    write_video(tmp_path / "a.mp4", 20)
    file = write_video(tmp_path / "b.avi", 20, codec="MJPG")
    data = file.read_bytes()
    ends = [at for at in range(len(data)) if data.startswith(b"\xff\xd9", at)]
    file.write_bytes(data[: ends[10] - 40])
    scene = open_scene(tmp_path, {"frames": "a.mp4"}, {"frames": "b.avi"})
    assert (numbers_at(scene, 9), numbers_at(scene, 10)) == ({"a": 9, "b": 9}, {"a": 10})
    assert scene.read(10).left_out[1].endswith("b.avi: ends before 0.40 s")


@contextmanager
def disk_that_fills():
    """Writes fail part of the way, at 500 bytes."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("command", ["synth", "check"])
def test_a_full_disk_gets_one_line_and_leaves_no_cut_file(tmp_path, capsys, command):
    given = ["--preset", "tiny"] if command == "synth" else [str(write_scene(tmp_path))]
    with pytest.raises(SystemExit, match="1"), disk_that_fills():
        main([command, *given, "--out", str(tmp_path / "out")])
    (line,) = capsys.readouterr().err.splitlines()
    assert "cannot write" in line
    assert str(tmp_path / "out") in line
    assert not [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
