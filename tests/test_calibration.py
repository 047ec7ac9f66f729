"""Calibration files, as tools write them and as people change them."""

import cv2
import numpy as np
import pytest
from test_cameras import RVEC, SIZE, TVEC, K, R
from torch.testing import assert_close

import cvcs_fast as cf

DISTORTION = [-0.2, 0.04, 0.001, 0.002, 0.0]
EXPECTED = cf.Cameras(K, R, TVEC, SIZE, DISTORTION)
YAML = """%YAML:1.0
---
image_width: 1920
image_height: 1080
camera_matrix:
  rows: 3
  cols: 3
  data: [900, 0, 950, 0, 920, 530, 0, 0, 1]
distortion_coefficients: [-0.2, 0.04, 1.0e-3, 0.002, 0]
rvec: [1.9, 0.2, -0.1]
tvec: [0.5, 2, 30]
"""
TSAI = """<?xml version="1.0" encoding="UTF-8"?>
<Camera name="gate">
  <Geometry width="800" height="600" dpx="0.005" dpy="0.004"/>
  <Intrinsic focal="4" kappa1="0.01" cx="390" cy="310" sx="1.1"/>
  <Extrinsic tx="0" ty="0" tz="10000" rx="0" ry="0" rz="1.5707963267948966"/>
</Camera>
"""


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        file = tmp_path / "caméra 1.txt"
        file.write_bytes(text.encode(encoding))
        return file

    return save


def write_with_opencv(file, flags=0, **entries):
    storage = cv2.FileStorage(str(file), cv2.FILE_STORAGE_WRITE | flags)
    for name, value in entries.items():
        storage.write(name, np.array(value))
    storage.release()
    return file


@pytest.mark.parametrize("suffix", ["xml", "yml", "json"])
@pytest.mark.parametrize("flags", [0, cv2.FILE_STORAGE_BASE64])
def test_files_that_opencv_writes(tmp_path, suffix, flags):
    files = [
        write_with_opencv(tmp_path / f"a.{suffix}", flags, cameraMatrix=K, distCoeffs=[DISTORTION]),
        write_with_opencv(tmp_path / f"b.{suffix}", flags, R=R, T=100 * TVEC[:, None]),
    ]
    assert_close(cf.read_opencv_calibration(files, SIZE, units="cm").table, EXPECTED.table)


@pytest.mark.parametrize(
    "text",
    [
        YAML,
        "\ufeff" + YAML.replace("\n", "\r\n"),
        YAML.replace("1920", '"1920"').replace(": 1080", ": \xa01080"),
        YAML.removeprefix("%YAML:1.0\n---\n"),
        "\n\n" + YAML + "# moved in May\n\n",
        YAML.replace("camera_matrix", "Camera-Matrix") + "distance_to_gate: 12\n",
        YAML.replace("[0.5, 2, 30]", "[50, 200, 3000]") + "units: cm  # by tape\n",
        YAML.replace("distortion_c", "...\n---\ndistortion_c"),  # as FILE_STORAGE_APPEND writes
    ],
)
def test_typed_files(saved, text):
    assert_close(cf.read_opencv_calibration(saved(text)).table, EXPECTED.table)


def test_a_file_can_state_its_units_and_depth_sign(saved):
    text = YAML.replace("[0.5, 2, 30]", "[-500, -02000, 5432109800]")
    file = saved(text + "units: mm\ndepth_sign: -1\nimage_size: [1920, 1080]\n")
    assert_close(
        cf.read_opencv_calibration(file).t.tolist(), [0.5, 2.0, -5432109.8], rtol=1e-15, atol=0
    )
    with pytest.raises(ValueError, match="units is 'm', but the file says 'mm'"):
        cf.read_opencv_calibration(file, units="m")


@pytest.mark.parametrize(
    "line",
    [
        "distortion_model: equidistant",
        "lens: fisheye",
        "model: Fisheye",
        "model: fisheye  # the wide one",
        "fisheye_model: 1",
        "lens: fisheye\ndistortion_model: equidistant",
    ],
)
def test_a_file_can_state_its_lens(saved, line):
    file = saved(f"{YAML}{line}\n")
    assert cf.read_opencv_calibration(file).lens == "fisheye"
    with pytest.raises(ValueError, match="lens is 'opencv', but the file says 'fisheye'"):
        cf.read_opencv_calibration(file, lens="opencv")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tvec: [0.5, 2, 30]\n", "", "found no translation"),
        ("[0.5, 2, 30]", "[0,5, 2, 30]", "translation must hold 3 numbers, got 4"),
        ("[0.5, 2, 30]", "[0.5, two, 30]", "tvec: expected a number, got 'two'"),
        ("[0.5, 2, 30]\n", "[0.5, 2", "not OpenCV XML, YAML or JSON"),
        ("distortion_coefficients", "distorsion", "distorsion looks like distortion"),
        ("rvec:", "t: [1, 2, 3]\nrvec:", "translation is given twice"),
        ("rvec:", "tvec: [1, 2, 3]\nrvec:", "given twice"),
        ("image_width: 1920\nimage_height: 1080\n", "", "pass image_size"),
        ("1920\nimage_height: 1080", "1080\nimage_height: 1920", "swapped"),
        ("distortion_coefficients", "kc", "kc looks like distortion"),
        ("rvec:", "image_size: [360, 640]\nrvec:", "but the file says"),
        ("rvec:", "lens: {k: 1}\nrvec:", "distortion_model must be in"),
        (YAML, "\n\nK:\n\trows: 3", "line 4: Tabs are prohibited"),
        ("rvec:", "fisheye_model: 1\ndistortion_model: plumb_bob\nrvec:", "lens is given twice"),
        ("rvec:", "units: 100\nrvec:", "units must be one of"),
        ("rvec:", "units: [cm]\nrvec:", "units must be one of"),
        (
            "distortion_c",
            "optics:\n  distortion_c",
            "distortion_coefficients looks like distortion",
        ),
        ("-0.2, 0.04, 1.0e-3, 0.002, 0", "-0,2, 0,04", "whole numbers.*write 0.2, not 0,2"),
        (YAML, "", "the file is empty"),
        ("  rows", "\trows", "line 6: Tabs are prohibited"),
    ],
)
def test_bad_opencv_files(saved, old, new, message):
    with pytest.raises(ValueError, match=f"caméra 1.txt: .*{message}"):
        cf.read_opencv_calibration(saved(YAML.replace(old, new)))


def test_a_size_that_contradicts_the_file(saved):
    with pytest.raises(ValueError, match=r"image_size is \(540, 960\), but the file says"):
        cf.read_opencv_calibration(saved(YAML), (540, 960))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_tsai(saved, encoding):
    text = TSAI.replace("UTF-8", "UTF-16") if encoding == "utf-16" else TSAI
    camera = cf.read_tsai_calibration(saved(text.replace("\n", "\r\n"), encoding))
    # 1 mm from the sensor's centre is 1.01 mm without the lens: 2.525 m at a depth of 10 m.
    pixels = camera.project([[0, -2.525, 0], [2.525, 0, 0]])[0]
    assert_close(pixels.tolist(), [[390 + 220.0, 310.0], [390.0, 310 + 250.0]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('kappa1="0.01"', "", "<Intrinsic> kappa1: expected a number, got ''"),
        ('sx="1.1"', 'sx="1,1"', "<Intrinsic> sx: expected a number, got '1,1'"),
        ('dpx="0.005"', 'dpx="0"', r"\(dpx, dpy\) must be positive"),
        ("<Extrinsic", "<Pose", "one <Extrinsic> element, found 0"),
        ("</Camera>", "", "no element found: line"),
    ],
)
def test_bad_tsai_files(saved, old, new, message):
    with pytest.raises(ValueError, match=f"caméra 1.txt: .*{message}"):
        cf.read_tsai_calibration(saved(TSAI.replace(old, new)))


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "video.mp4", "wb") as file:
        file.truncate(2**30)
    with pytest.raises(ValueError, match="larger than 16 MiB"):
        cf.read_opencv_calibration(tmp_path / "video.mp4")


def test_files_may_repeat_what_they_agree_on(tmp_path):
    whole = write_with_opencv(tmp_path / "a.xml", K=K, D=DISTORTION, rvec=RVEC, tvec=TVEC)
    assert_close(cf.read_opencv_calibration([whole, whole], SIZE).table, EXPECTED.table)
