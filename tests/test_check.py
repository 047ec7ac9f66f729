"""`cvcs-fast check`."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from scenes import spot_scene

from cvcs_fast.cli import main
from cvcs_fast.data import check_scene


def places(file, matches):
    """(u, v) of the pixels whose (r, g, b) match."""
    picture = cv2.imread(str(file))[..., ::-1].astype(int)
    return np.argwhere(matches(*np.moveaxis(picture, -1, 0)))[:, ::-1]


def green(r, g, b):
    return (g > 180) & (g - r > 90) & (g - b > 90)


def test_a_person_is_drawn_from_feet_to_head(tmp_path):
    scene = spot_scene(2, people=[[2, 1, 1.75]])
    report = check_scene(scene, tmp_path, frame=0)
    assert report.people == 1
    head, feet = scene.cameras[1].resize((720, 1280)).project([[2, 1, 1.75], [2, 1, 0]])[0].numpy()
    drawn = places(tmp_path / "view_001_c1.png", green)
    assert np.abs(drawn[drawn[:, 1].argmax()] - feet).max() < 1.5
    assert abs(drawn[:, 1].min() - (head[1] - 4)) < 1.5
    # From above, 20 m take 1,000 pixels and y points up.
    assert np.abs(places(tmp_path / "ground.png", green).mean(0) - [599.5, 299.5]).max() < 0.5


def test_views_meet_on_the_ground(tmp_path):
    check_scene(spot_scene(4, people=[[-3.5, 2.5, 0]]), tmp_path, frame=1)
    bright = places(tmp_path / "ground.png", lambda r, g, b: (r > 225) & (b > 225))
    assert np.abs(bright.mean(0) - [324.5, 224.5]).max() < 1.5


def test_coverage_counts_the_views_that_can_be_read(tmp_path):
    scene = spot_scene(3, broken={(2, 1)})
    report = check_scene(scene, tmp_path)
    assert (report.frame, report.left_out) == (2, {1: "picture 2, 1 is broken"})
    seen = scene.cameras[[0, 2]].project(scene.area.grid(0.05).points())[1]
    assert report.seen_by == pytest.approx(seen.sum(0).flatten().bincount() / 112_000, abs=0.005)
    assert [view.share for view in report.views] == pytest.approx(
        seen.mean((1, 2), dtype=torch.float32), abs=0.005
    )
    unseen = places(tmp_path / "coverage.png", lambda r, g, b: (r == 150) & (g == 0))
    by_both = places(tmp_path / "coverage.png", lambda r, g, b: (r > 240) & (g > 220) & (b < 60))
    assert len(unseen) / len(by_both) == pytest.approx(
        report.seen_by[0] / report.seen_by[2], abs=0.005
    )


def test_names_do_not_choose_where_pictures_go(tmp_path):
    check_scene(replace(spot_scene(2), views=["../up", "entrée: 1"]), tmp_path / "out")
    names = sorted(path.name for path in tmp_path.rglob("view*"))
    assert names == ["view_000__up.png", "view_001_entrée_1.png"]


def test_the_command_on_pets(datasets, tmp_path, capsys):
    main(["check", str(datasets / "PETS2009"), "--out", str(tmp_path), "--frame", "0"])
    printed = capsys.readouterr().out
    assert "| 1    | View_002 | 384x288 | 5.0 m " in printed
    assert "People counted in frame 0: 5" in printed
    assert len(list(tmp_path.glob("*.png"))) == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--frame", "3"], "no frame 3; its frames run from 0 to 220"),
        (["--scene", "x"], "no scene 'x', only S1L1_13-57"),
        (["--out", __file__], "File exists"),
    ],
)
def test_mistakes_get_one_line(datasets, capsys, arguments, message):
    with pytest.raises(SystemExit, match="1"):
        main(["check", str(datasets / "PETS2009"), *arguments])
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_second_run_leaves_no_old_view_and_finds_a_readable_frame(tmp_path):
    check_scene(spot_scene(2), tmp_path)
    assert check_scene(spot_scene(2, broken={(2, 0), (2, 1), (0, 0)}), tmp_path).frame == 0
    assert [path.name for path in tmp_path.glob("view*")] == ["view_001_c1.png"]
