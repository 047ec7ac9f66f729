"""What we rely on OpenCV to do, asked of OpenCV alone. A failure here points at a new release."""

import struct

import cv2
import numpy as np
import pytest
from sites import SIZE, number_in, picture, with_orientation, write_video

REDUCED = {
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}


def jpeg_of(pixels):
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 100])[1].tobytes()


def decoded(data, flags):
    return cv2.imdecode(np.frombuffer(data, np.uint8), flags)


@pytest.mark.parametrize(
    ("method", "width"), [(cv2.INTER_AREA, 16), (cv2.INTER_AREA, 27), (cv2.INTER_LINEAR, 150)]
)
def test_resize_lines_up_the_outer_edges_of_pixels(method, width):
    ramp = np.tile(np.arange(64, dtype=np.float32), (4, 1))
    expected = ((np.arange(width) + 0.5) * 64 / width - 0.5).clip(0, 63)
    found = cv2.resize(ramp, (width, 4), interpolation=method)[0]
    assert np.abs(found - expected).max() < 0.06  # lining up the centres would be 0.25 or more off


def test_calibration_has_pixel_centres_at_whole_numbers():
    """Corners are found, and points projected, half a pixel before the next pixel's index."""
    board = np.zeros((40, 40), np.uint8)
    board[:20, :20] = board[20:, 20:] = 255
    until = cv2.TERM_CRITERIA_COUNT, 50, 0
    corner = cv2.cornerSubPix(board, np.float32([[[19, 20]]]), (5, 5), (-1, -1), until)
    K = np.array([[100, 0, 19.5], [0, 100, 19.5], [0, 0, 1]])
    on_axis = cv2.projectPoints(np.array([[0.0, 0, 5]]), np.zeros(3), np.zeros(3), K, None)[0]
    assert on_axis.ravel().tolist() == [19.5, 19.5]
    assert np.abs(corner - on_axis).max() < 0.05


@pytest.mark.parametrize("factor", REDUCED)
def test_a_reduced_jpeg_averages_whole_blocks(factor):
    ramp = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (16, 1))
    found = decoded(jpeg_of(ramp), REDUCED[factor])[0, :, 0]
    assert np.abs(found - ramp[0].reshape(-1, factor).mean(1)).max() <= 1


@pytest.mark.parametrize(
    "flags", [cv2.IMREAD_COLOR, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH, *REDUCED.values()]
)
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_imdecode_applies_exif_rotation(flags, orientation, turns):
    stored = jpeg_of(picture(37))
    turned = decoded(with_orientation(stored, orientation), flags)
    assert np.array_equal(turned, np.rot90(decoded(stored, flags), turns))


def test_imread_unchanged_does_not():
    stored = with_orientation(jpeg_of(picture(37)), 6)
    assert decoded(stored, cv2.IMREAD_UNCHANGED).shape[:2] == SIZE


@pytest.mark.parametrize("applied", [0, 1])
def test_a_videos_rotation_turns_its_stated_size_with_its_pictures(tmp_path, applied):
    data = bytearray(write_video(tmp_path / "a.mp4", 2).read_bytes())
    clockwise = 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30
    struct.pack_into(">9i", data, data.rindex(b"tkhd") + 44, *clockwise)
    (tmp_path / "a.mp4").write_bytes(data)
    capture = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, applied)
    stated = capture.get(cv2.CAP_PROP_FRAME_HEIGHT), capture.get(cv2.CAP_PROP_FRAME_WIDTH)
    assert stated == capture.read()[1].shape[:2] == (SIZE[::-1] if applied else SIZE)


def test_the_frame_count_is_only_what_the_header_says(tmp_path):
    file = write_video(tmp_path / "a.avi", 60, codec="MJPG")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    capture = cv2.VideoCapture(str(file))
    assert capture.get(cv2.CAP_PROP_FRAME_COUNT) == 60
    assert 0 < sum(iter(capture.grab, False)) <= 30


def test_a_raw_stream_states_no_frame_count(tmp_path):
    file = write_video(tmp_path / "a.m2v", 10, codec="mpg2")
    assert cv2.VideoCapture(str(file)).get(cv2.CAP_PROP_FRAME_COUNT) <= 0


@pytest.mark.parametrize(("codec", "suffix"), [("mp4v", "mp4"), ("MJPG", "avi"), ("mp4v", "mkv")])
def test_after_a_seek_the_timestamp_is_that_of_the_picture_just_grabbed(tmp_path, codec, suffix):
    capture = cv2.VideoCapture(str(write_video(tmp_path / f"a.{suffix}", 60, codec=codec)))
    for asked in 41, 7, 59, 13:
        capture.set(cv2.CAP_PROP_POS_FRAMES, asked)
        assert capture.grab()
        assert capture.get(cv2.CAP_PROP_POS_MSEC) == pytest.approx(40 * asked)
        assert number_in(capture.retrieve()[1]) == asked


def test_the_frame_type_is_that_of_the_picture_just_grabbed(tmp_path):
    capture = cv2.VideoCapture(str(write_video(tmp_path / "a.ts", 7, codec="mpg2")))
    types = [chr(int(capture.get(cv2.CAP_PROP_FRAME_TYPE))) for _ in iter(capture.grab, False)]
    assert types[0] == "I"
    assert "B" in types[1:-1]
    assert types[-1] != "B"
