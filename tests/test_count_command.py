"""`cvcs-fast count`: its files, and what happens when things go wrong."""

import csv
import dataclasses
import os
import signal
import threading

import cv2
import numpy as np
import pytest
from counters import COMPACT, frames_of, small_model, small_site
from runs import disk_that_fills
from sites import calibration, write_folder, write_image, write_scene, write_video

from cvcs_fast.cli import main
from cvcs_fast.counting import CrowdCounter, count_footage, plots
from cvcs_fast.counting.history import History
from cvcs_fast.counting.table import as_text
from cvcs_fast.data import UnreadableFrame, open_scenes, synth

SQUARE = [[0, 0], [3, 0], [3, 3], [0, 3]]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    file = tmp_path_factory.mktemp("model") / "model.safetensors"
    small_model(**COMPACT).save(file)
    return file


@pytest.fixture
def no_pictures(monkeypatch):
    for name in "draw_counts", "draw_heat_map":
        monkeypatch.setattr(plots, name, lambda *arguments: None)


def count(data, out, model, *options):
    main(["count", str(data), "--out", str(out), "--model", str(model), *options])
    return table(out)


def table(out):
    with (out / "counts.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_what_it_writes(tmp_path, model):
    write_video(tmp_path / "a.mp4", 12, fps=4)
    site = write_scene(tmp_path, {"frames": "a.mp4"}, zones={"queue $_{$": SQUARE, "_出口": SQUARE})
    rows = count(site, out := tmp_path / "out", model, "--video", "--frames", "2-9", "--every", "2")
    assert [(row["frame"], float(row["seconds"])) for row in rows] == [
        (str(n), n / 4) for n in (2, 4, 6, 8)
    ]
    live = CrowdCounter.for_scene(site, model=model)(frames_of(open_scenes(site)[0], 6))
    assert float(rows[2]["count"]) == pytest.approx(live.count, rel=1e-3)
    assert float(rows[2]["_出口"]) == pytest.approx(live.zones["_出口"], abs=2e-3)
    for name in "counts.png", "heat_mean.png", "heat_busiest.png":
        assert cv2.imread(str(out / name)).std() > 10
    video = cv2.VideoCapture(str(out / "counts.mp4"))
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)) == (4, 2)
    assert video.read()[1].std() > 10


@pytest.mark.usefixtures("no_pictures")
def test_missing_and_corrupt_frames_are_left_out(tmp_path, model, capsys):
    write_folder(tmp_path / "a", range(4))
    write_folder(tmp_path / "b", [0, 2, 3])
    for file in "a/0002.jpg", "a/0003.jpg", "b/0003.jpg":
        (tmp_path / file).write_bytes((tmp_path / file).read_bytes()[:400])
    second = {"frames": "b", "calibration": calibration((20, 0, 8))}
    site = write_scene(tmp_path, {"frames": "a"}, second, zones={"z": SQUARE})
    rows = count(site, tmp_path / "out", model, "--video")
    assert [row["cameras"] for row in rows] == ["2", "1", "1", "0"]
    assert [(row["count"], row["z"]) == ("", "") for row in rows] == [False, False, False, True]
    assert "Camera a is left out of 2 frames; the first: " in capsys.readouterr().out
    with pytest.raises(UnreadableFrame, match=r"no frame can be counted: .*0003\.jpg"):
        count_footage(site, tmp_path / "none", model=model, frames=(3, 3))


@pytest.mark.usefixtures("no_pictures")
def test_earlier_results_are_replaced_only_when_asked(tmp_path, model, capsys):
    site, out = write_scene(tmp_path), tmp_path / "out"
    first = count(site, out, model, "--video")
    for options in [], ["--overwrite", "--size", "4x4"], ["--overwrite", "--frames", "50-60"]:
        with pytest.raises(SystemExit):
            count(site, out, model, *options)
    assert "counts.csv exists; name another folder, or pass --overwrite" in capsys.readouterr().err
    assert table(out) == first
    assert count(site, out, model, "--overwrite", "--frames", "1") == first[1:2]
    assert [path.name for path in out.iterdir()] == ["counts.csv"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.usefixtures("no_pictures")
def test_earlier_results_outlast_a_run_that_fails(tmp_path, model, caplog):
    site, out = write_scene(tmp_path), tmp_path / "out"
    count(site, out, model, "--video")
    earlier = contents(out)

    def again(room, **options):
        with disk_that_fills() as limit:
            limit(room)
            count_footage(site, out, model=model, overwrite=True, **options)

    with pytest.raises(OSError, match=r"cannot write .*counts\.csv"):
        again(10)
    assert contents(out) == earlier
    (tmp_path / "frames/0002.jpg").write_text("spoilt")
    with pytest.raises(UnreadableFrame, match="no frame can be counted"):
        again(10**7, frames=(2, 2), video=True)
    assert contents(out) == earlier

    header, first, *_ = earlier["counts.csv"].splitlines(keepends=True)
    with pytest.raises(OSError, match=r"cannot write .*counts\.csv"):
        again(len(header + first) + 3)
    assert (out / "counts.csv").read_bytes() == header + first
    (aside,) = out.glob("earlier_*")
    assert (contents(aside), f"kept in {aside}" in caplog.text) == (earlier, True)


@pytest.mark.parametrize(
    ("name", "room", "rows"), [("csv", 40, 1), ("png", 5000, 3), ("mp4", 5000, 3)]
)
def test_a_full_disk_is_reported_and_the_rows_are_kept(tmp_path, model, request, name, room, rows):
    if name == "mp4":
        request.getfixturevalue("no_pictures")
    site, out = write_scene(tmp_path), tmp_path / "out"
    with disk_that_fills() as limit:
        limit(room)
        with pytest.raises(OSError, match=rf"cannot write .*counts\.{name}: "):
            count_footage(site, out, model=model, video=name == "mp4")
    assert [row["cameras"] for row in table(out)] == ["1"] * rows
    assert set(contents(out)) <= {"counts.csv", "counts.mp4"}


@pytest.mark.usefixtures("no_pictures")
def test_the_others_go_on_when_a_camera_ends_early(tmp_path, model, capsys):
    for name, length in ("a", 3), ("b", 7):
        write_video(tmp_path / f"{name}.mp4", length)
    second = {"frames": "b.mp4", "calibration": calibration((20, 0, 8))}
    site = write_scene(tmp_path, {"frames": "a.mp4"}, second)
    rows = count(site, tmp_path / "out", model)
    assert [row["cameras"] for row in rows] == ["2"] * 3 + ["1"] * 4
    alone = CrowdCounter.for_scene(site, model=model)([None, *frames_of(open_scenes(site)[0], 5)])
    assert float(rows[5]["count"]) == pytest.approx(alone.count, rel=1e-3)
    assert "Camera a is left out of 4 frames" in capsys.readouterr().out


@pytest.mark.usefixtures("no_pictures")
def test_cameras_that_are_calibrated_anew_keep_their_picture_size(tmp_path, model, monkeypatch):
    scene = small_site(cameras=(1, 1), frames=3)
    scene = dataclasses.replace(scene, cameras=scene.cameras.resize((500, 830)))
    first = scene.cameras[0]
    cameras = (
        first,
        first.crop((200, 332), (100, 166)).resize((500, 830)),
        first.nudge([3, 0, 0], [0] * 3),
    )
    monkeypatch.setattr(scene.source, "camera", lambda frame, view: cameras[frame])
    count_footage(scene, tmp_path, model=model)
    (size,) = CrowdCounter.for_scene(scene, model=model).sizes
    assert CrowdCounter(cameras[1], scene.area, model=model).sizes != [size]
    zoomed = CrowdCounter(cameras[1], scene.area, model=model, size=size)
    expected = zoomed([scene.source.image(1, 0, size)]).count
    _, second, blind = (row["count"] for row in table(tmp_path))
    assert (float(second), blind) == (pytest.approx(expected, rel=1e-3), "")


def test_rows_are_flushed_while_reading_runs_ahead(tmp_path, model, monkeypatch):
    scene, call, written, asked = small_site(), CrowdCounter.__call__, [], []
    image, ahead = scene.source.image, threading.Event()

    def noting(frame, view, size):
        asked.append(frame)
        if frame == 4:
            ahead.set()
        return image(frame, view, size)

    def interrupted(counter, frames):
        written.append(len(table(tmp_path)))
        if len(written) == 4:
            assert ahead.wait(20)  # frame 4 is read while the model has frame 3
            raise KeyboardInterrupt
        return call(counter, frames)

    monkeypatch.setattr(scene.source, "image", noting)
    monkeypatch.setattr(CrowdCounter, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        count_footage(scene, tmp_path, model=model)
    assert (written, len(table(tmp_path))) == ([0, 1, 2, 3], 3)
    assert max(asked) <= 5
    assert (tmp_path / "heat_mean.png").exists()


def test_a_stop_signal_leaves_a_video_that_plays_and_hides_what_is_masked(
    tmp_path, model, monkeypatch
):
    write_image(
        tmp_path / "mask.png", np.where(np.arange(72)[:, None] < 30, 255, np.zeros(128, np.uint8))
    )
    site, add = write_scene(tmp_path, {"mask": "mask.png"}), History.add
    monkeypatch.setattr(
        History, "add", lambda *given: (add(*given), os.kill(os.getpid(), signal.SIGTERM))
    )
    with pytest.raises(KeyboardInterrupt, match="after frame 0"):
        count_footage(site, out := tmp_path / "out", model=model, video=True, zones={"own": SQUARE})
    assert [list(row)[-1] for row in table(out)] == ["own"]
    red = cv2.VideoCapture(str(out / "counts.mp4")).read()[1][400:, :1100, 2]
    assert red.max() < 150  # the lower half of the frames is bright red


def test_the_mean_map_is_of_the_frames_that_saw_each_cell(tmp_path, model, monkeypatch):
    for name, frames in ("a", range(4)), ("b", [0]):
        write_folder(tmp_path / name, frames)
    apart = (
        {"frames": n, "calibration": calibration((x, -9, 8), (x, 0, 0))}
        for n, x in (("a", -20), ("b", 20))
    )
    site, maps = write_scene(tmp_path, *apart, area=[-25, -3, 25, 3]), []
    monkeypatch.setattr(
        plots, "draw_heat_map", lambda path, counter, density, *_: maps.append(density)
    )
    count_footage(site, tmp_path / "out", model=model)
    first = CrowdCounter.for_scene(site, model=model)(frames_of(open_scenes(site)[0])).density
    assert first[:, 70:].sum() > 0
    assert maps[0][:, 70:].numpy() == pytest.approx(first[:, 70:].numpy(), rel=1e-5)


def test_the_history_of_a_long_run_is_no_larger_and_keeps_its_peak():
    counted = CrowdCounter.for_scene(site := small_site(), model=small_model())(frames_of(site))
    history = History(6000, 0, counted.seen.shape)
    for frame in range(6000):
        history.add(frame, dataclasses.replace(counted, count=99 if frame == 4321 else 1))
    assert history.means.shape == History(10**9, 0, (1, 1)).means.shape == (1500, 1)
    assert (history.highs.max(), history.means.max(), history.busiest[0]) == (99, 25.5, 4321)


@pytest.mark.parametrize(
    "name",
    ["=1+1", "+x", "-x", "@SUM(A1)", " =x", "＝x", "007", "1-2", "1e5", "Mar 1", "TRUE", "3 pm"],
)
def test_names_that_a_spreadsheet_would_convert(name):
    assert as_text(name) == f"'{name}"


@pytest.mark.parametrize("name", ["queue", "Gate 2", "1st floor", "A1", "e", "May", "a-b", "café"])
def test_plain_names_are_unchanged(name):
    assert as_text(name) == name


@pytest.mark.usefixtures("no_pictures")
def test_zone_names_neither_run_nor_clash(tmp_path, model):
    zones = dict.fromkeys(["=cmd", 'a, "b"', "a;=b", "count"], SQUARE)
    (row, *_) = count(write_scene(tmp_path, zones=zones), tmp_path / "out", model)
    assert list(row) == ["frame", "count", "cameras", "'=cmd", 'a, "b"', "a;'=b", "count (zone)"]


@pytest.mark.usefixtures("no_pictures")
def test_several_scenes_get_a_folder_each(tmp_path, model):
    settings = dataclasses.replace(synth.PRESETS["tiny"], scenes=2, frames=2)
    synth.write_scenes(data := tmp_path / "data", settings, 0)
    main(["count", str(data), "--out", str(tmp_path / "all"), "--model", str(model)])
    name = open_scenes(data)[1].name
    assert count(data, tmp_path / "one", model, "--scene", name) == table(tmp_path / "all" / name)


def test_it_says_why_if_only_cameras_that_see_nothing_have_a_signal(tmp_path, model):
    write_folder(tmp_path / "dead", [0])
    write_folder(tmp_path / "live", [0])
    cameras = (
        {"frames": name, "calibration": calibration((0, -9, 8), (0, 0, 0))}
        for name in ("dead", "live")
    )
    scene = open_scenes(write_scene(tmp_path, *cameras))[0]
    (flat,) = (tmp_path / "dead").iterdir()
    cv2.imwrite(str(flat), cv2.imread(str(flat)) * 0)
    turned = scene.cameras.nudge([[0, 0, 0], [2, 0, 0]], [0, 0, 0])
    with pytest.raises(UnreadableFrame, match="no frame can be counted: the cameras that have"):
        count_footage(dataclasses.replace(scene, cameras=turned), tmp_path / "out", model=model)
