"""Scene files: what they mean, and what each mistake in one is told."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from sites import (
    AREA,
    SIZE,
    K,
    calibration,
    numbers_at,
    open_scene,
    picture,
    write_folder,
    write_image,
    write_scene,
    write_video,
)
from test_calibration import TSAI
from torch.testing import assert_close

import cvcs_fast as cf
from cvcs_fast.data import Area, open_scenes
from cvcs_fast.data.scene_file import read_scene_file

POINTS = [[0, 0, 0], [3, -2, 1.75], [-6, 5, 0]]
LARGE_K = [[1500, 0, 959.5], [0, 1500, 539.5], [0, 0, 1]]  # K, at 15 times the size
TYPED = """\
area: [-1e1, -8, 010, 8]
cameras:
  - &first
    name: 01
    frames: vue d'été\\nord\\
    calibration: {K: [1e2, 0, 63.5, 0, 100, 35.5, 0, 0, 1], rvec: [1.9, 0, 0], tvec: [0, 2, 030]}
  - {<<: *first, name: no}
  - {<<: *first, name: 1:30, depth_sign: +1}
zones:
  1: [[0, 0], [5, 0], [5, 3], [0, 3], [0, 0]]
labels:
"""


def assert_default_camera(scene, shift=(0, 0, 0)):
    """Its first camera sees what the default one does."""
    inline = calibration()
    expected = cf.Cameras(K, inline["R"], inline["tvec"], SIZE).project(POINTS)[0]
    pixels, seen = scene.cameras[0].project(np.add(POINTS, shift))
    assert seen.all()
    assert_close(pixels, expected, rtol=0, atol=1e-6)


def assert_refused(file, message, kind=ValueError):
    with pytest.raises(kind, match=rf"^{re.escape(str(file))}: {message}[^\n]*$"):
        read_scene_file(file)


def negated(inline):
    """The same camera, for a world in which what it sees has negative depth."""
    return inline | {key: np.negative(inline[key]).tolist() for key in ("R", "tvec")}


def write_calibration(file, inline, **extra):
    entries = {key: np.ravel(value).tolist() for key, value in inline.items()} | extra
    file.write_text(yaml.safe_dump(entries, default_flow_style=None, width=1000))
    return file.name


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_typed_file(tmp_path, monkeypatch, encoding, newline):
    write_folder(tmp_path / "vue d'e\u0301te\u0301" / "nord", [4, 8])
    (tmp_path / "gare.yaml").write_text(TYPED, encoding, newline=newline)
    monkeypatch.chdir(tmp_path)
    scene = read_scene_file("gare.yaml")
    monkeypatch.chdir("/")
    assert (scene.name, scene.area, scene.frames) == ("gare", Area(*AREA), range(4, 9, 4))
    assert numbers_at(pickle.loads(pickle.dumps(scene)), 8) == {"01": 8, "no": 8, "1:30": 8}
    assert scene.cameras.t.tolist() == [[0, 2, 30]] * 3
    assert scene.zones["1"].shape == (5, 2)
    assert (scene.labelled_frames(), scene.people(4), scene.source.mask(0)) == ([], None, None)


def test_scene_yaml_is_named_after_its_folder(tmp_path):
    file = write_scene(tmp_path / "quay").rename(tmp_path / "quay" / "scene.yaml")
    assert read_scene_file(file).name == "quay"


def test_the_example_in_the_docs(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "scenes.md").read_text("utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.S))
    (tmp_path / "site.yaml").write_text(blocks["yaml"], "utf-8")
    (tmp_path / "people.csv").write_text(blocks["csv"], "utf-8")
    write_video(tmp_path / "north.mp4", 3)
    write_calibration(tmp_path / "north.yml", calibration())
    write_folder(tmp_path / "gate", range(3))
    write_image(tmp_path / "gate_mask.png", picture(0))
    names = {}
    exec(blocks["python"].replace('"site.yaml"', repr(str(tmp_path / "site.yaml"))), names)
    assert [image.shape for image in names["instant"].images] == [(3, 360, 640)] * 2
    assert names["people"].heads.tolist() == [[1.5, -2, 1.8], [4, 0.5, 1.75]]


@pytest.mark.parametrize(("units", "per_metre"), [("m", 1), ("cm", 100), ("mm", 1000)])
@pytest.mark.parametrize("z_axis", ["up", "down"])
@pytest.mark.parametrize("depth_sign", [1, -1])
def test_every_world_comes_out_in_metres_with_z_up(tmp_path, units, per_metre, z_axis, depth_sign):
    inline = calibration(per_metre=per_metre)
    inline["R"] = np.multiply(inline["R"], [1, 1, 1 if z_axis == "up" else -1]).tolist()
    corners = [[0, 0], [5, 0], [0, 3]]
    scene = open_scene(
        tmp_path,
        {"calibration": inline if depth_sign == 1 else negated(inline)},
        units=units,
        z_axis=z_axis,
        area=[edge * per_metre for edge in AREA],
        zones={"queue": np.multiply(corners, per_metre).tolist()},
    )
    assert_default_camera(scene)
    assert scene.area == pytest.approx(AREA)
    assert_close(scene.zones["queue"], torch.tensor(corners).double())


def test_a_calibration_may_have_units_of_its_own(tmp_path):
    inline = calibration(per_metre=100)
    assert_default_camera(open_scene(tmp_path, {"calibration": inline, "units": "cm"}))
    name = write_calibration(tmp_path / "a.yml", inline, units="cm")
    assert_default_camera(open_scene(tmp_path, {"calibration": name}, units="m"))
    file = write_scene(tmp_path, {"calibration": name, "units": "mm"})
    assert_refused(file, "camera a: calibration: .*units is 'mm', but the file says 'cm'")


def test_a_depth_sign_in_a_calibration_file_is_not_second_guessed(tmp_path):
    name = write_calibration(tmp_path / "a.yml", negated(calibration()), depth_sign=-1)
    assert_default_camera(open_scene(tmp_path, {"calibration": name}))
    write_calibration(tmp_path / "a.yml", negated(calibration()), depth_sign=1)
    assert_refused(tmp_path / "site.yaml", "camera a: sees none of the area .*depth_sign")


@pytest.mark.parametrize("depth_sign", [1, -1])
@pytest.mark.parametrize("target_height", [0, 2, 2.5])
def test_a_low_camera_with_most_of_the_area_behind_it(tmp_path, depth_sign, target_height):
    inline = calibration((0, 2, 2), (0, 8, target_height))
    scene = open_scene(tmp_path, {"calibration": inline if depth_sign == 1 else negated(inline)})
    assert scene.cameras[0].project([[0, 7, 1.75], [0, -7, 1.75]])[1].tolist() == [True, False]


@pytest.mark.parametrize(
    ("camera", "area"),
    [
        ({"calibration": calibration((0, 0, 3), up=(0, 1, 0)), "lens": "fisheye"}, AREA),
        ({"calibration": calibration((0, 0, 150), up=(0, 1, 0))}, [-100, -60, 100, 60]),
        ({"calibration": calibration((0, 0, 400), up=(0, 1, 0)), "units": "m"}, AREA),
        ({"calibration": calibration(up=(0, 0, -1))}, AREA),  # mounted upside down
        ({"calibration": calibration((0, -20, 2), (0, 0, 2), up=(1, 0, 0))}, AREA),  # on its side
        ({"calibration": calibration((0, 0, 1.2), up=(0, 1, 0))}, [-201, -201, 298, 298]),
    ],
)
def test_unusual_cameras_raise_no_alarm(tmp_path, camera, area):
    scene = open_scene(tmp_path, camera, area=area)
    assert scene.cameras.lens == [camera.get("lens", "opencv")]
    assert scene.cameras.project([0, 0, 0])[1].all()


def test_map_coordinates(tmp_path):
    x, y = 500_000, 5_000_000
    scene = open_scene(
        tmp_path,
        {"calibration": calibration((x, y - 20, 8), (x, y, 0))},
        area=[x - 10, y - 8, x + 10, y + 8],
        zones={"door": [[x, y], [x + 0.2, y], [x + 0.2, y + 0.2], [x, y + 0.2]]},
    )
    assert_default_camera(scene, (x, y, 0))


def test_frames_shrunk_since_calibration(tmp_path):
    inline = calibration(K=LARGE_K)
    assert_default_camera(open_scene(tmp_path, {"calibration": inline, "image_size": [1080, 1920]}))
    name = write_calibration(tmp_path / "a.yml", inline, image_height=1080, image_width=1920)
    assert_default_camera(open_scene(tmp_path, {"calibration": name}))
    write_folder(tmp_path / "rounded", [0], (480, 854))
    scene = open_scene(tmp_path, {"calibration": name, "frames": "rounded"})
    assert scene.cameras.image_size.tolist() == [[480, 854]]


def test_stretched_and_cropped_frames_must_be_declared(tmp_path):
    camera = {"calibration": calibration(K=[K[0], [0, 200, 71.5], K[2]]), "image_size": [144, 128]}
    assert_refused(write_scene(tmp_path, camera), "camera a: image_size: .*stretched: true")
    assert_default_camera(open_scene(tmp_path, camera | {"stretched": True}))
    camera = {"calibration": calibration(K=[[100, 0, 130], *K[1:]]), "cropped": True}
    assert open_scene(tmp_path, camera).cameras.K[0, 0, 2] == 130


def test_tsai_files(tmp_path):
    (tmp_path / "a.xml").write_text(TSAI.replace('rx="0"', 'rx="3.14159"'))
    write_folder(tmp_path / "a", [0], (60, 80))
    camera = {"calibration": "a.xml", "frames": "a"}
    scene = open_scene(tmp_path, camera | {"units": "mm"})
    expected = cf.read_tsai_calibration(tmp_path / "a.xml").resize((60, 80))
    assert_close(scene.cameras[0].table, expected.table)
    assert_refused(write_scene(tmp_path, camera), "camera a: stands 10,000 m above .*units")
    assert_refused(write_scene(tmp_path, camera | {"lens": "fisheye"}), ".*describes a Tsai lens")
    assert_refused(write_scene(tmp_path, camera | {"image_size": [60, 80]}), r".*says \(600, 800\)")


@pytest.mark.parametrize(("name", "white"), [("mask.png", 255), ("mask.png", 1), ("mask.jpg", 255)])
def test_masks(tmp_path, name, white):
    keep = np.ones((36, 63), bool)
    keep[:11, :21] = False
    write_image(tmp_path / name, keep.astype(np.uint8) * white)
    source = open_scene(tmp_path, {}, {"mask": name}).source
    assert source.mask(0) is None
    assert source.mask(1).dtype == bool
    assert np.array_equal(source.mask(1), keep)


def test_transparent_and_deep_masks(tmp_path):
    keep = np.broadcast_to(np.arange(SIZE[1]) >= 40, SIZE)
    write_image(
        tmp_path / "erased.png", np.dstack([np.full((*SIZE, 3), 255), keep * 255]).astype(np.uint8)
    )
    write_image(tmp_path / "deep.png", (keep * 255).astype(np.uint16))
    source = open_scene(tmp_path, {"mask": "erased.png"}, {"mask": "deep.png"}).source
    assert np.array_equal([source.mask(0), source.mask(1)], [keep, keep])


@pytest.mark.parametrize("size", [[48, 85], [96, 171]])
def test_a_stated_size_must_fit_the_principal_point_too(tmp_path, size):
    assert_refused(write_scene(tmp_path, {"image_size": size}), "camera a: .*image_size")


def test_a_site_that_is_called_train_is_no_split(tmp_path):
    for name in "bus", "train", "train/test":
        write_scene(tmp_path / name).rename(tmp_path / name / "scene.yaml")
    assert [scene.name for scene in open_scenes(tmp_path, "test")] == ["bus", "train"]
    assert [scene.name for scene in open_scenes(tmp_path / "train", "train")] == ["train"]


def test_bad_masks(tmp_path):
    file = write_scene(tmp_path, {"mask": "mask.png"})
    write_image(tmp_path / "mask.png", np.zeros(SIZE, np.uint8))
    assert_refused(file, "camera a: mask: .*is all black")
    write_image(tmp_path / "mask.png", picture(1, (64, 64)))
    assert_refused(file, "camera a: mask: .*must be shaped like the frames")


def test_folders_are_matched_by_number(tmp_path):
    write_folder(tmp_path / "a", [1, 2, 10, 11], name="cam1_{:04}.jpg")
    write_folder(tmp_path / "b", [2, 10, 11, 12], (144, 256), name="{}.JPG")
    (tmp_path / "a" / "cam1_0001.jpg").write_bytes(b"")
    write_image(tmp_path / "b" / "11.JPG", picture(11, (144, 144)))
    scene = open_scene(tmp_path, {"frames": "a"}, {"frames": "b", "image_size": list(SIZE)})
    assert list(scene.frames) == [1, 2, 10, 11, 12]
    assert scene.cameras.image_size.tolist() == [[72, 128], [144, 256]]
    assert [numbers_at(scene, n) for n in (10, 11, 12)] == [
        {"a": 10, "b": 10},
        {"a": 11},
        {"b": 12},
    ]
    assert "11.JPG: not shaped like the first" in scene.read(11).left_out[1]
    assert "has no image number 12" in scene.read(12).left_out[0]


def test_numbers_may_be_nanoseconds(tmp_path):
    number = 1_700_000_000_000_000_001
    write_folder(tmp_path / "a", [number, number + 2])
    scene = open_scene(tmp_path, {"frames": "a"})
    assert numbers_at(scene, number + 2) == {"a": (number + 2) % 2**16}


def test_videos_are_matched_by_time(tmp_path):
    write_video(tmp_path / "a.mp4", 60, fps=30)
    write_video(tmp_path / "b.mp4", 30, fps=10)
    cameras = {"frames": "a.mp4"}, {"frames": "b.mp4"}
    scene = open_scene(tmp_path, *cameras)
    assert scene.frames == range(30)
    assert [numbers_at(scene, n) for n in (7, 19, 20)] == [
        {"a": 21, "b": 7},
        {"a": 57, "b": 19},
        {"b": 20},
    ]
    assert "a.mp4: ends before 2.00 s" in scene.read(20).left_out[0]
    scene = open_scene(tmp_path, *cameras, fps=20)
    assert scene.frames == range(59)
    assert [numbers_at(scene, n) for n in (3, 4, 58)] == [
        {"a": 5, "b": 2},
        {"a": 6, "b": 2},
        {"b": 29},
    ]
    (tmp_path / "people.csv").touch()
    doubt = "fps: the cameras run at 10 to 30 frames a second; .* its"
    assert_refused(write_scene(tmp_path, *cameras, labels="people.csv"), f"{doubt} labels")
    assert_refused(write_scene(tmp_path, *cameras, {}), f"{doubt} images")


def test_offsets_rates_and_folders_beside_videos(tmp_path):
    write_video(tmp_path / "a.mp4", 20, fps=10)
    write_folder(tmp_path / "slow", [0, 1, 3])
    scene = open_scene(
        tmp_path,
        {"frames": "a.mp4", "offset": -0.5},
        {"frames": "a.mp4", "offset": 1, "fps": 20},
        {"frames": "slow", "fps": 2},
        {},
        fps=10,
    )
    assert scene.frames == range(20)
    assert numbers_at(scene, 2) == {"a": 7, "c": 0, "d": 2}
    assert numbers_at(scene, 11) == {"a": 16, "b": 2}
    assert numbers_at(scene, 15) == {"b": 10, "c": 3}


def test_a_scene_ends_with_its_last_picture(tmp_path):
    file = write_video(tmp_path / "a.avi", 100, codec="MJPG")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 3])
    write_video(tmp_path / "b.mp4", 60)
    assert open_scene(tmp_path, {"frames": "a.avi"}, {"frames": "b.mp4"}).frames == range(60)


def test_folders_that_share_no_number(tmp_path):
    write_folder(tmp_path / "late", range(5, 9))
    file = write_scene(tmp_path, {}, {}, {"frames": "late"}, {"frames": "late"})
    assert_refused(file, r"frames: a \(0, 1, 2\) and c \(5, 6, ..., 8\) share no frame number")


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        ({"calibraton": 1}, r"cameras\[0\]: unknown key 'calibraton'; did you mean calibration"),
        ({"name": "a|b"}, r"cameras: the name 'a\|b' holds"),
        ({"depth_sign": 0}, r"cameras\[0\].depth_sign: must be 1 or -1"),
        ({"calibration": {"K": K, "tvec": [0, 0, 1]}}, ".*calibration: needs either rvec or R"),
        (
            {"calibration": calibration() | {"tvec": [0, 5, 2, 30]}},
            ".*calibration.tvec: must hold 3",
        ),
        ({"calibration": calibration() | {"tvec": [0, "nan", 1]}}, r".*tvec\[1\]: .*finite"),
        (
            {"calibration": calibration() | {"distortion": [1, 2]}},
            "camera a: calibration: distortion",
        ),
        ({"calibration": calibration(K=np.transpose(K).tolist())}, ".*is K transposed"),
        ({"calibration": calibration(per_metre=1000)}, "camera a: stands 8,000 m above .*units"),
        ({"calibration": calibration(per_metre=100)}, "camera a: stands 800 m above .*units"),
        ({"calibration": calibration(per_metre=0.01)}, "camera a: stands only 8 cm .*units"),
        ({"calibration": calibration((0, -20, -8))}, "camera a: stands 8 m below .*z_axis"),
        ({"calibration": negated(calibration((0, -20, -8)))}, "camera a: .*z_axis"),
        ({"calibration": calibration(target=(50, -20, 0))}, "camera a: sees none of the area"),
        (
            {"calibration": calibration((0, -40, 8), (0, -99, 0))},
            "camera a: sees none .*faces away",
        ),
        ({"depth_sign": -1}, "camera a: sees none of the area .*depth_sign"),
        ({"calibration": calibration((0, 0, 2), (0, 8, 0), (0, 0, -1))}, ".*set depth_sign"),
        ({"calibration": calibration(K=LARGE_K)}, "camera a: .*principal point .*image_size"),
        ({"calibration": calibration(K=[[120, 0, 76], [0, 120, 43], K[2]])}, ".*set image_size"),
        ({"image_size": [128, 72]}, "camera a: calibration: image_size .* swapped"),
        ({"image_size": [1080, 1920]}, "camera a: calibration: image_size must be the size"),
        ({"frames": "."}, "camera a: frames: .*holds no numbered images"),
        ({"frames": "site.yaml"}, "camera a: frames: .*not a video"),
        ({"frames": "file:///a.mp4"}, "camera a: frames: must be a local file"),
        ({"offset": 2}, "fps: must be set"),
    ],
)
def test_bad_cameras(tmp_path, camera, message):
    assert_refused(write_scene(tmp_path, camera), message)


@pytest.mark.parametrize(
    ("site", "message"),
    [
        ({"Units": "m"}, "unknown key 'Units'; did you mean units"),
        ({"units": "feet"}, "units: .*'m', 'cm' or 'mm', got 'feet'"),
        ({"z_axis": "down"}, "camera a: stands 8 m below .*z_axis"),
        ({"cameras": []}, "cameras: .*at least 1"),
        ({"area": None}, "area: Field required"),
        ({"area": [-10, 10, -18, 8]}, r"area: must be \[x_min, y_min, x_max, y_max\]"),
        ({"area": [-0.1, -0.08, 0.1, 0.08]}, "area: is only 0.2 m by 0.16 m; .*units"),
        ({"area": [0, 0, 1e5, 1e5]}, "area: .*the limit is 25,000,000 cells"),
        ({"zones": {"q": [[0, 0], [1, 1]]}}, "zones.q: needs at least 3 corners"),
        ({"zones": {"q": [[0, 0], [1, 1], [2, 2]]}}, "zones.q: encloses 0 m²"),
        ({"zones": {"q": [[0, 0], [5, 0], [0, 3], [4, 3]]}}, "zones.q: its edges cross"),
        ({"zones": {"q": [[50, 50], [90, 50], [50, 90]]}}, "zones.q: lies outside the area"),
        ({"zones": {"q": [[0, 0], [500, 0], [0, 300]]}}, "zones.q: .*other units"),
    ],
)
def test_bad_sites(tmp_path, site, message):
    assert_refused(write_scene(tmp_path, **site), message)


def test_a_vast_area_within_the_limit_opens_and_is_queried(tmp_path, caplog):
    assert open_scene(tmp_path, area=[-1024, -1024, 1024, 1024]).area.grid().shape == (4096, 4096)
    assert "the area is 2,048 m by 2,048 m, but the cameras span only 8 m" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("labels:", "area: [0, 0, 1, 1]", "line 11: 'area' is given twice"),
        ("labels:", "  '1': [[0, 0], [1, 0], [0, 1]]", "line 11: '1' is given twice"),
        ("name: no", "name: '01'", "cameras: 2 cameras have the name '01'"),
        ("    name", "\tname", "line 4: .*cannot start any token"),
        ("030", "1:30", r"cameras\[0\].calibration.tvec\[2\]: .*got '1:30'"),
        ("area: ", "area:\xa0", "line 1: a no-break space follows the colon"),
        ("+1", "1.000", r"cameras\[2\].depth_sign: '1.000' may be 1 or 1000"),
        ("030]", "30], distortion: [-0,2, 0,04]", "camera 01: calibration: .*write 0.2, not 0,2"),
        ("nord", "\0", "must be YAML"),
        (TYPED, "", "must be `key: value` pairs"),
    ],
)
def test_bad_yaml(tmp_path, old, new, message):
    write_folder(tmp_path / "vue d'été" / "nord", [0])
    (tmp_path / "site.yaml").write_text(TYPED.replace(old, new), "utf-8")
    assert_refused(tmp_path / "site.yaml", message)


def test_missing_files(tmp_path):
    assert_refused(tmp_path / "site.yaml", "", FileNotFoundError)
    for key in "frames", "calibration", "mask":
        file = write_scene(tmp_path, {key: "gone"})
        assert_refused(file, f"camera a: {key}: .*gone does not exist", FileNotFoundError)
    assert_refused(write_scene(tmp_path, labels="a\nb"), "labels: .*write / for", FileNotFoundError)
