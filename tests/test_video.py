"""Videos give the picture of the instant asked for, in any order, thread or process."""

import multiprocessing
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from sites import SIZE, number_in, write_video

from cvcs_fast.data import UnreadableFrame, video
from cvcs_fast.data.video import Video

LENGTH = 400
SHUFFLED = np.random.default_rng(0).permutation(LENGTH).tolist()


def numbers(clip, positions):
    return [number_in(clip.image(position, SIZE)) for position in positions]


def retime(file, runs):
    """Gives an MP4's pictures the durations of `runs`, each (pictures, periods)."""
    data = bytearray(file.read_bytes())
    table = data.rindex(b"stts")
    (period,) = struct.unpack_from(">I", data, table + 16)
    entries = [struct.pack(">II", count, periods * period) for count, periods in runs]
    data[table + 8 : table + 20] = struct.pack(">I", len(runs)) + b"".join(entries)
    for box in b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stts":
        at = data.rindex(box) - 4
        struct.pack_into(
            ">I", data, at, struct.unpack_from(">I", data, at)[0] + 8 * (len(runs) - 1)
        )
    duration = sum(count * periods for count, periods in runs) * period
    struct.pack_into(">I", data, data.rindex(b"mdhd") + 20, duration)
    file.write_bytes(data.replace(b"edts", b"free"))
    return file


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "entrée 1.mp4", LENGTH, 30000 / 1001)


@pytest.fixture
def calls(monkeypatch):
    """Counts what is asked of OpenCV."""
    counts, real = {"open": 0, "close": 0, "seek": 0, "grab": 0}, cv2.VideoCapture

    class Counting:
        def __init__(self, *arguments):
            counts["open"] += 1
            self.capture = real(*arguments)

        def __del__(self):
            counts["close"] += 1

        def __getattr__(self, name):
            counts["grab"] += name == "grab"
            return getattr(self.capture, name)

        def set(self, name, value):
            counts["seek"] += name == cv2.CAP_PROP_POS_FRAMES
            return self.capture.set(name, value)

    monkeypatch.setattr(cv2, "VideoCapture", Counting)
    return counts


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [
        ("mp4v", "mp4"),
        ("MJPG", "avi"),
        ("mp4v", "mkv"),
        ("mpg2", "ts"),
        ("mpg2", "mpg"),
        ("mpg2", "m2v"),
    ],
)
def test_random_reads_are_exact(tmp_path, codec, suffix):
    clip = Video(write_video(tmp_path / f"a.{suffix}", LENGTH, codec=codec))
    assert (clip.size, clip.measure_length()) == (SIZE, LENGTH)
    positions = [*SHUFFLED[:25], LENGTH - 1, 0, 0, 7]
    assert numbers(clip, positions) == positions
    with pytest.raises(UnreadableFrame, match=f"a.{suffix}: ends before 16.00 s"):
        clip.image(LENGTH, SIZE)
    assert numbers(clip, [LENGTH - 1]) == [LENGTH - 1]


@pytest.mark.parametrize("step", [1, 30])
def test_sequential_reads_never_seek(file, calls, step):
    positions = list(range(0, LENGTH, step))
    assert numbers(Video(file), positions) == positions
    assert (calls["open"], calls["seek"], calls["grab"]) == (2, 0, positions[-1] + 1)


def test_a_far_read_does_not_decode_its_way_there(file, calls):
    assert numbers(Video(file), [390, 200]) == [390, 200]
    assert calls["grab"] < 10


def test_pictures_are_rgb_and_the_callers_own(file):
    clip = Video(file)
    clip.image(3, SIZE)[:] = 0
    assert np.abs(clip.image(3, SIZE)[-1, 0] - np.array([255, 0, 0])).max() < 8
    assert clip.image(3, (36, 64)).shape == (36, 64, 3)


def test_a_dropout_does_not_shift_what_follows(tmp_path):
    """Picture 99 lasts for 8 seconds, so the file's mean rate is two thirds of the camera's."""
    clip = Video(retime(write_video(tmp_path / "a.mp4", LENGTH), [(99, 1), (1, 201), (300, 1)]))
    assert clip.fps == pytest.approx(25 * 2 / 3)
    assert clip.measure_length() == LENGTH
    for number in [*SHUFFLED[:25], 399, 380, 100, 99]:
        seconds = (number + 200 * (number > 99)) / 25
        assert numbers(clip, [seconds * clip.fps]) == [number]
    with pytest.raises(UnreadableFrame, match=r"has no picture at 8\.00 s"):
        clip.image(8 * clip.fps, SIZE)


def test_a_cut_file_is_as_long_as_what_is_left(tmp_path, calls):
    file = write_video(tmp_path / "a.avi", LENGTH, codec="MJPG")
    data = file.read_bytes()
    starts = [at for at in range(len(data)) if data.startswith(b"\xff\xd8\xff", at)]
    file.write_bytes(data[: starts[170] - 8])
    clip = Video(file)
    assert (clip.stated_length, clip.measure_length()) == (LENGTH, 170)
    assert numbers(clip, [169, 20]) == [169, 20]
    for position in range(170, LENGTH):
        with pytest.raises(UnreadableFrame, match="ends before"):
            clip.image(position, SIZE)
        if position == 170:
            at_the_end = dict(calls)
    assert calls == at_the_end  # a camera that has ended costs nothing


def test_a_file_without_its_index_is_refused(tmp_path, file):
    (tmp_path / "cut.mp4").write_bytes(file.read_bytes()[:5000])
    with pytest.raises(UnreadableFrame, match=r"cut\.mp4: not a video .* or cut short"):
        Video(tmp_path / "cut.mp4")


def test_rotation_is_applied(tmp_path, file):
    data = bytearray(file.read_bytes())
    quarter_turn = 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30
    struct.pack_into(">9i", data, data.rindex(b"tkhd") + 44, *quarter_turn)
    (tmp_path / "turned.mp4").write_bytes(data)
    clip = Video(tmp_path / "turned.mp4")
    assert clip.size == SIZE[::-1]
    assert number_in(np.rot90(clip.image(37, clip.size))) == 37


def test_threads_share_a_video(file):
    clip = Video(file)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda position: numbers(clip, [position])[0], SHUFFLED[:80])
    assert list(found) == SHUFFLED[:80]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_and_a_pickle_read_on_their_own(file):
    clip, context = Video(file), multiprocessing.get_context("fork")
    assert numbers(clip, [10]) == [10]
    found = context.Queue()
    child = context.Process(target=lambda: found.put(numbers(clip, [11, 399, 5])), daemon=True)
    child.start()
    assert found.get(timeout=30) == [11, 399, 5]
    assert numbers(clip, range(11, LENGTH)) == list(range(11, LENGTH))
    assert numbers(pickle.loads(pickle.dumps(clip)), [200]) == [200]


def test_open_decoders_are_bounded(file, calls):
    clips = [Video(file) for _ in range(video.MAX_DECODERS + 5)]
    assert [numbers(clip, [1]) for clip in clips] == [[1]] * len(clips)
    assert calls["open"] - calls["close"] == video.MAX_DECODERS
    assert numbers(clips[0], [2]) == [2]
