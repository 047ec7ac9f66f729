"""The dataset readers: on real samples where there are any, and else on the format as described."""

import json
import pickle
import shutil
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import torch
from test_real_calibrations import FULL_HD, assert_pixels
from torch.testing import assert_close

from cvcs_fast.data import Sampling, UnreadableFrame, open_scenes
from cvcs_fast.data.datasets import cvcs


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        cv2.imwrite(str(path), content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))


def grey(height=36, width=64):
    return np.full((height, width, 3), 200, np.uint8)


def link(target, source):
    target.parent.mkdir(parents=True, exist_ok=True)
    target.symlink_to(source)


def true_count(scene, frame, views=None):
    return len(scene.people(frame, views).counted(scene.read(frame, views).area))


# PETS2009


def test_pets_sample(datasets):
    (scene,) = open_scenes(datasets / "PETS2009")
    assert (scene.name, list(scene.views)) == ("S1L1_13-57", ["View_001", "View_002", "View_003"])
    assert list(scene.frames) == scene.labelled_frames() == list(range(0, 221, 5))
    assert scene.cameras.image_size.tolist() == [[288, 384]] * 3
    heads = [[604.688, 174.477], [405.322, 261.556], [556.772, 263.104]]
    assert_pixels(scene.cameras.resize((576, 768)), [-5, -10, 1.75], heads)
    assert pickle.loads(pickle.dumps(scene)).read(100).images[2].shape == (3, 288, 384)


def test_the_truth_of_pets_is_the_boxes_of_view_1_on_the_ground_that_it_sees(datasets):
    (scene,) = open_scenes(datasets / "PETS2009" / "Crowd_PETS09", "test")
    frames = ElementTree.parse(datasets / "PETS2009/annotations/PETS2009-S1L1-1.xml").iter("frame")
    boxes = {int(frame.get("number")): list(frame.iter("box")) for frame in frames}
    for frame in scene.frames:
        sample = Sampling(size=(18, 24)).draw(scene, frame)
        assert sample.density[sample.counted].sum() == pytest.approx(len(boxes[frame]), abs=1e-4)
    ground = sample.grid.points() * torch.tensor([1, 1, 0])
    in_view = scene.cameras.project(sample.grid.points())[1].any(0)
    assert torch.equal(sample.counted, scene.cameras[0].project(ground)[1] & in_view)
    assert 0.2 < sample.counted.float().mean() < 0.5

    feet = scene.people(0).heads * torch.tensor([1, 1, 0])
    assert_pixels(scene.cameras[0].resize((576, 768)), feet[0], [630.1302, 310.6886 + 105.1412 / 2])


def pets_download(root, datasets, frames):
    link(root / "Calibration", datasets / "PETS2009" / "Calibration")
    for sequence, numbers in frames.items():
        for view in 1, 2, 3, 4:
            for number in numbers:
                write(root / f"Crowd_PETS09/{sequence}/View_00{view}/frame_{number:04}.jpg", grey())


def test_pets_splits(datasets, tmp_path):
    frames = {"S1/L2/Time_14-06": [0], "S2/L1/Time_12-34": [0], "S2/L2/Time_14-55": [432, 433]}
    pets_download(tmp_path, datasets, frames)
    found = {
        split: {scene.name: list(scene.frames) for scene in open_scenes(tmp_path, split)}
        for split in ("train", "test", None)
    }
    assert found["train"] == {"S2L2_14-55": [432]}
    assert found["test"] == {"S1L2_14-06": [0]}
    assert list(found[None]) == ["S1L2_14-06", "S2L1_12-34", "S2L2_14-55"]
    assert open_scenes(tmp_path)[0].labelled_frames() == []
    assert open_scenes(tmp_path)[0].people(0) is None


def test_pets_prefers_the_heads_that_its_authors_marked(datasets, pets, tmp_path):
    pets_download(tmp_path, datasets, {"S1/L1/Time_13-57": [0, 1]})
    link(tmp_path / "annotations", datasets / "PETS2009" / "annotations")
    heads = torch.tensor([[-5, -10, 1.8], [-2, -5, 1.5], [-8, -12, 1.6]], dtype=torch.float64)
    pixels = pets[:3].project(heads)[0].tolist()
    pixels[0][1], pixels[0][2], pixels[2][2] = (10, 10), (None, None), (900, 300)
    for view, points in enumerate(pixels, 1):
        regions = {n: {"shape_attributes": {"cx": u, "cy": v}} for n, (u, v) in enumerate(points)}
        file = tmp_path / f"labels/Test/S1L1/13_57/via_region_data_view{view}.json"
        write(file, {"frame_0000.jpg": {"regions": regions}, "frame_0001.jpg": {"regions": []}})

    (scene,) = open_scenes(tmp_path)
    assert scene.labelled_by is None
    assert_close(scene.people(0).heads, heads, rtol=0, atol=0.01)
    assert scene.people(0).seen.tolist() == [[1, 0, 0], [1, 1, 1], [1, 1, 0]]
    assert true_count(scene, 1) == 0


def test_pets_without_calibration(tmp_path):
    write(tmp_path / "Crowd_PETS09/S1/L1/Time_13-57/View_001/frame_0000.jpg", grey())
    with pytest.raises(ValueError, match=r"no View_001\.xml; .* separate download"):
        open_scenes(tmp_path)


# Wildtrack and MultiviewX


def test_wildtrack_sample_with_one_picture_and_only_a_summary_of_labels(datasets):
    (scene,) = open_scenes(datasets / "Wildtrack", "train")
    assert (list(scene.views), list(scene.frames)) == (["C1"], [0])
    assert_pixels(scene.cameras.resize(FULL_HD), [5.65, 14.775, 0], [[1527.183, 299.763]])
    heads = scene.people(0).heads
    assert (heads - heads.new_tensor([5.65, 14.775, 1.75])).norm(dim=-1).min() < 1e-9
    with pytest.raises(ValueError, match="laid out as Wildtrack, but holds no test frames"):
        open_scenes(datasets / "Wildtrack", "test")


@pytest.fixture
def wildtrack(datasets, tmp_path):
    link(tmp_path / "calibrations", datasets / "Wildtrack" / "calibrations")
    for camera in range(1, 8):
        for frame in 0, 1795, 1800:
            write(tmp_path / f"Image_subsets/C{camera}/{frame:08}.png", grey())
    link(tmp_path / "gt.txt", datasets / "Wildtrack" / "gt.txt")
    return tmp_path


def test_wildtrack_cameras_splits_and_counts(wildtrack):
    (scene,) = open_scenes(wildtrack)
    expected = [[1527.183, 299.763], [858.368, 289.853], [3018.592, 401.201], [663.334, 242.610]]
    assert_pixels(scene.cameras[[0, 1, 3, 5]].resize(FULL_HD), [5.65, 14.775, 0], expected)
    assert list(open_scenes(wildtrack, "train")[0].frames) == [0, 1795]
    assert list(open_scenes(wildtrack, "test")[0].frames) == [1800]
    rows = np.loadtxt(wildtrack / "gt.txt")
    assert true_count(scene, 1800) == (rows[:, 0] == 1800).sum()


def test_wildtrack_feet_stand_at_the_foot_of_their_boxes(datasets, wildtrack):
    excerpt = datasets / "Wildtrack" / "annotation_excerpt.json"
    link(wildtrack / "annotations_positions" / "00000000.json", excerpt)
    shutil.rmtree(wildtrack / "Image_subsets" / "C2")
    (scene,) = open_scenes(wildtrack)
    assert scene.labelled_frames() == [0]
    people = scene.people(0)
    feet = scene.cameras.resize(FULL_HD).project(people.heads * torch.tensor([1, 1, 0]))[0]
    boxes = [person["views"] for person in json.loads(excerpt.read_text())]
    for view, number in (0, 0), (4, 5), (5, 6):
        bottoms = torch.tensor([person[number]["ymax"] for person in boxes])
        assert (feet[view, :, 1] - bottoms).abs().max() < 1.5
    assert people.seen[:, 1].tolist() == [1, 0, 0, 0, 1, 1]


def test_a_missing_or_corrupt_picture_leaves_its_view_out(wildtrack):
    (wildtrack / "Image_subsets/C2/00001795.png").unlink()
    (wildtrack / "Image_subsets/C4/00001795.png").write_bytes(b"")
    (scene,) = open_scenes(wildtrack)
    instant = scene.read(1795)
    assert instant.views == [0, 2, 4, 5, 6]
    assert torch.equal(instant.cameras.table, scene.cameras[instant.views].table)
    assert "C2: has no image number 1795" in instant.left_out[1]
    with pytest.raises(UnreadableFrame, match=r"00001795\.png"):
        scene.read(1795, [3])


@pytest.mark.parametrize("text", ["", '[{"personID": 1}]', '[{"positionID": "x"}]', "{"])
def test_a_faulty_label_file_is_named(wildtrack, text):
    write(wildtrack / "annotations_positions" / "00000000.json", text)
    with pytest.raises(ValueError, match=r"00000000\.json: .*dataset's own file"):
        open_scenes(wildtrack)[0].people(0)


def test_multiviewx_sample(datasets):
    (scene,) = open_scenes(datasets / "MultiviewX", "train")
    assert (len(scene.views), scene.labelled_frames()) == (6, list(range(10)))
    rig = scene.cameras.resize(FULL_HD)
    expected = [[1559.638, 664.848], [806.933, 589.178], [815.107, 513.645]]
    assert_pixels(rig[[0, 1, 3]], [12, 8, 0], expected)

    labels = json.loads((datasets / "MultiviewX/annotations_positions/00000.json").read_text())
    assert true_count(scene, 0) == len(labels)
    assert scene.people(0).heads[0].tolist() == pytest.approx([7.9, 14.225, 1.75])
    waists = rig.project(scene.people(0).heads * torch.tensor([1, 1, 0.5]))[0]
    for person, label in enumerate(labels):
        for box in (box for box in label["views"] if box["xmax"] != -1):
            u, v = waists[box["viewNum"], person]
            assert box["xmin"] < u < box["xmax"]
            assert box["ymin"] < v < box["ymax"]


def test_gmvd_is_not_taken_for_multiviewx(datasets, tmp_path):
    for name in "Image_subsets", "calibrations":
        link(tmp_path / name, datasets / "MultiviewX" / name)
    write(tmp_path / "config.json", {"grid_shape": [800, 1200]})
    with pytest.raises(ValueError, match="not the root folder of a known dataset"):
        open_scenes(tmp_path)


# CityStreet


@pytest.fixture
def citystreet(datasets, tmp_path):
    link(tmp_path / "labels", datasets / "CityStreet" / "labels")
    maps = np.load(datasets / "CityStreet" / "authors_maps.npz")
    folder = tmp_path / "ROI_maps/ROIs/camera_view"
    folder.mkdir(parents=True)
    for view, camera in enumerate((1, 3, 4), 1):
        np.savez(folder / f"mask{view}_ic.npz", maps[f"view{view}_image_roi"])
        for frame in 636, 1234, 1236:
            write(tmp_path / f"image_frames/camera{camera}/frame_{frame:04}.jpg", grey(95, 169))
    return tmp_path


def test_citystreet_cameras_have_z_up(citystreet):
    (scene,) = open_scenes(citystreet)
    rig = scene.cameras.resize((1520, 2704))
    expected = [[1934.115, 938.555], [1951.914, 749.144], [1047.184, 571.046]]
    assert_pixels(rig, [-10, 5, 1.75], expected)
    centres = [[-22624, -2788, 8316], [7425, -30969, 8540], [-5961, 27791, 8983]]
    assert_close(rig.centers * 1000, torch.tensor(centres).double(), rtol=0, atol=0.51)
    assert list(open_scenes(citystreet, "train")[0].frames) == [636, 1234]
    assert list(open_scenes(citystreet, "test")[0].frames) == [1236]


@pytest.mark.parametrize("masks", [True, False])
def test_citystreet_people_stand_where_others_triangulated_them(datasets, citystreet, masks):
    if not masks:
        shutil.rmtree(citystreet / "ROI_maps")
    (scene,) = open_scenes(citystreet)
    assert scene.labelled_frames() == [636]
    people = scene.people(636)
    refined = np.load(datasets / "CityStreet" / "refined_heads.npz")
    in_frame = refined["frame"] == 636
    theirs = torch.from_numpy(refined["xyh_mm"][in_frame] / 1000)
    assert true_count(scene, 636) == 82
    apart = (people.heads[refined["person"][in_frame].tolist()] - theirs)[:, :2].norm(dim=-1)
    assert apart.median() < 0.12
    assert apart.max() < 1.2
    assert people.seen[:, 1].tolist() == [1, 1, 0]  # parked in the sky of view 3


def test_citystreet_masks_are_painted_over(citystreet):
    (scene,) = open_scenes(citystreet)
    image = scene.read(636, [0]).images[0]
    assert image[:, 2, 80].tolist() == [124, 116, 104]
    assert image[:, 60, 80].tolist() == [200] * 3
    sky, street = [0, 0, 11], [0, 0, 1.75]
    assert scene.cameras[0].project([sky, street])[1].tolist() == [1, 1]
    assert scene.sees(636, [0], torch.tensor([sky, street])).tolist() == [[0, 1]]


# CVCS

PLANE = 31.5
HEADS = np.array([[100, 200, 31.4], [104, 203, 31.6], [160, 200, 31.5]])  # the last is out of view
K = np.array([[1100, 0, 955], [0, 1100, 545], [0, 0, 1.0]])
DISTORTION = [-0.1, 0.02, 0.001, 0, 0.01]


def cvcs_labels(shift=0.0, behind=False, **changes):
    rvec, centre = np.array([2.0, 0, 0]), np.array([100 + shift, 175, 42])
    if behind:  # turned half way round, so that its people have negative depth
        rvec = cv2.Rodrigues(np.diag([-1.0, 1, -1]) @ cv2.Rodrigues(rvec)[0])[0].ravel()
    tvec = -cv2.Rodrigues(rvec)[0] @ centre
    pixels = cv2.projectPoints(HEADS, rvec, tvec, K, np.array(DISTORTION))[0][:, 0, ::-1].tolist()
    people = zip((7, 3, 9), HEADS.tolist(), [*pixels[:2], None], strict=True)
    return {
        "cameraMatrix": (K / [[1920], [1080], [1]]).tolist(),
        "distCoeffs": DISTORTION,
        "rvec": rvec.tolist(),
        "tvec": tvec.tolist(),
        "image_info": [{"idx": n, "world": world, "pixel": pixel} for n, world, pixel in people],
        "wld_map_paras": [1, 4, 8, 4, 22, 84, 1.75, PLANE, 90, 190],
    } | changes


def write_cvcs(root, files, scene="val/scene_01", images="", labels="L/L"):
    for (frame, view), content in files.items():
        write(root / images / f"{scene}/{frame}/jpgs/{view}.jpg", grey())
        if content is not None:
            write(root / f"labels/{labels}/{scene}/{frame}/json_paras/{view}.json", content)


@pytest.mark.parametrize("behind", [False, True])
@pytest.mark.parametrize(("images", "labels"), [("", "L/L"), ("images", "L")])
def test_cvcs_heads_fall_on_their_pixels_in_every_frame(tmp_path, images, labels, behind):
    files = {
        (frame, view): cvcs_labels(frame + view / 9, behind)
        for frame in (0, 2, 10)
        for view in (4, 17)
    }
    write_cvcs(tmp_path, files, images=images, labels=labels)
    (scene,) = open_scenes(tmp_path, "test")
    assert (list(scene.views), scene.labelled_frames()) == (["4", "17"], [0, 2, 10])
    assert scene.area == (85, 185, 175, 215)
    for frame in scene.frames:
        people = scene.people(frame)
        assert_close(people.heads[:, 2], torch.tensor([1.85, 1.65, 1.75]).double())
        assert people.seen.tolist() == [[1, 1, 0]] * 2
        pixels, seen = scene.read(frame, size=FULL_HD).cameras[1].project(people.heads[[1, 0]])
        marked = [person["pixel"][::-1] for person in files[frame, 17]["image_info"][:2]]
        assert_close(pixels, torch.tensor(marked, dtype=torch.float64))
        assert seen.all()


def test_the_truth_of_cvcs_is_the_union_of_the_chosen_views(tmp_path):
    one, other = cvcs_labels(), cvcs_labels(1)
    one["image_info"][1]["pixel"] = other["image_info"][0]["pixel"] = None
    other["image_info"][1]["world"] = None
    write_cvcs(tmp_path, {(0, 1): one, (0, 2): other})
    (scene,) = open_scenes(tmp_path)
    assert [true_count(scene, 0, views) for views in ([0], [1], [0, 1])] == [1, 1, 2]
    assert_close(scene.people(0, [1]).heads[0, :2].numpy(), HEADS[1, :2], rtol=0, atol=0.3)


def test_cvcs_finds_capital_suffixes_and_parses_each_file_once(tmp_path, monkeypatch):
    write_cvcs(tmp_path, {(frame, view): cvcs_labels(view) for frame in (0, 1) for view in (1, 2)})
    for file in list(tmp_path.rglob("2.jpg")):
        file.rename(file.with_suffix(".JPG"))
    parsed, load = [], cvcs.load_json
    monkeypatch.setattr(cvcs, "load_json", lambda file: parsed.append(file) or load(file))
    (scene,) = open_scenes(tmp_path)
    ((_, _, views),) = Sampling(views=2, size=(18, 32)).draw(scene, 1).origins
    assert sorted(views) == [0, 1]
    assert len(parsed) == len(set(parsed)) == 4


def test_cvcs_passes_over_its_bad_data(tmp_path):
    files = {(frame, view): cvcs_labels(view) for frame in (0, 1, 2, 90, 91) for view in range(4)}
    files[0, 0], files[0, 1], files[0, 2] = None, "{", cvcs_labels(distCoeffs=[0, 0, 0, 0, -2.5])
    for view in range(4):
        files[1, view]["wld_map_paras"][1] = 0.3
    write_cvcs(tmp_path, files, "val/scene_24")
    write_cvcs(tmp_path, {(0, 0): cvcs_labels()}, "train/scene_02")
    write_cvcs(tmp_path, {(0, 0): None}, "train/scene_03")

    assert [scene.name for scene in open_scenes(tmp_path)] == ["scene_02", "scene_24"]
    (scene,) = open_scenes(tmp_path, "test")
    assert (len(scene.views), list(scene.frames)) == (4, [0, 2, 90])
    instant = scene.read(0)
    assert instant.views == [3]
    assert "k3 = -2.5" in instant.left_out[2]
    sample = Sampling(views=2, size=(18, 32)).draw(scene, 0)
    assert sample.origins == (("scene_24", 0, (3,)),)
    assert sample.density.sum() == pytest.approx(2)


def test_paths_that_hold_no_scene(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent: no such file"):
        open_scenes(tmp_path / "absent")
    with pytest.raises(ValueError, match=r"known dataset \(CVCS, CityStreet"):
        open_scenes(tmp_path)
    with pytest.raises(ValueError, match="split must be"):
        open_scenes(tmp_path, "val")
    write_cvcs(tmp_path, {(0, 0): None})
    with pytest.raises(
        ValueError, match=r"scene_01 is left out: .*labels holds no sound calibration"
    ):
        open_scenes(tmp_path)


def test_cameras_that_a_download_lacks_parts_of_are_left_out(wildtrack, caplog):
    calibrations = (wildtrack / "calibrations").resolve()
    (wildtrack / "calibrations").unlink()
    shutil.copytree(calibrations, wildtrack / "calibrations", ignore=lambda *_: ["extr_IDIAP3.xml"])
    for file in (wildtrack / "Image_subsets/C2").iterdir():
        file.write_bytes(b"")
    write(wildtrack / "Image_subsets/C3/00001800.png", grey(64, 36))
    (scene,) = open_scenes(wildtrack)
    assert list(scene.views) == ["C1", "C3", "C4", "C5", "C6"]
    assert "C2 is left out" in caplog.text
    assert "extr_IDIAP3.xml" in caplog.text
    assert "not shaped like the first" in scene.read(1800).left_out[1]


@pytest.mark.parametrize("length", [0, 200])
def test_a_damaged_mask_is_named(citystreet, length):
    file = citystreet / "ROI_maps/ROIs/camera_view/mask2_ic.npz"
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(ValueError, match=r"mask2_ic\.npz: cut short"):
        open_scenes(citystreet)[0].read(636)
