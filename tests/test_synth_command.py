"""`cvcs-fast synth`, and the files that it writes."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from cvcs_fast.cli import main
from cvcs_fast.data import open_scenes
from cvcs_fast.data.synth import PRESETS, Settings, generate_scene, write_scenes

FEW = Settings(scenes=2, frames=3, size=(54, 96), cameras=(4, 4), people=(9, 20), fisheye=0.5)


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.*")}


def test_the_files_hold_the_scene(tmp_path):
    written = write_scenes(tmp_path, FEW, seed=3)
    assert written == ([tmp_path / s / "scene_000" / "scene.yaml" for s in ("train", "test")], 24)
    scene = generate_scene(0, "test", 3, FEW)
    (saved,) = open_scenes(tmp_path, "test")
    assert (saved.name, saved.area, saved.views) == (scene.name, scene.area, scene.views)
    assert saved.labelled_frames() == [0, 1, 2]
    assert set(saved.cameras.lens) == {"opencv", "fisheye"}
    torch.testing.assert_close(saved.cameras.table, scene.cameras.table)
    torch.testing.assert_close(saved.people(2), scene.people(2), rtol=0, atol=6e-5)
    for stored, drawn in zip(saved.read(2).images, scene.read(2).images, strict=True):
        assert (stored.float() - drawn).abs().mean() < 5


def test_the_command(tmp_path, capsys):
    options = "--preset tiny --scenes 4 --seed 2 --frames 2 --cameras 2 --people 0 --size 48x32"
    main(["synth", "--out", str(tmp_path / "new folder"), *options.split(), "--workers", "3"])
    assert re.match(
        r"wrote 16 images of 48x32 .* 3 to train and 1 to test", capsys.readouterr().out
    )
    labels = tmp_path / "new folder" / "train" / "scene_002" / "people.csv"
    assert labels.read_text() == "frame,x,y,z,views\n0,,,,\n1,,,,\n"
    same = {"scenes": 4, "frames": 2, "cameras": (2, 2), "people": (0, 0), "size": (32, 48)}
    write_scenes(tmp_path / "again", replace(PRESETS["tiny"], **same), 2, workers=1)
    assert contents(tmp_path / "again") == contents(tmp_path / "new folder")


def test_an_interrupted_run_leaves_only_whole_scenes(tmp_path):
    def interrupt(share):
        if share > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_scenes(tmp_path, FEW, progress=interrupt)
    assert list(tmp_path.glob("*/*")) == [tmp_path / "train" / "scene_000"]
    assert len(contents(tmp_path)) == 3 * 4 + 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out .", "is not an empty folder"),
        ("--out notes.txt", "is not an empty folder"),
        ("--out notes.txt/below", "cannot write to"),
        ("--preset large", "--preset must be one of varied, paper, tiny"),
        ("--scenes 0", "scenes must be a whole number from 1"),
        ("--people many", "--people must be a number or a range"),
        ("--cameras 9-3", "cameras must be (least, most)"),
        ("--size 640", "--size must be WIDTHxHEIGHT"),
        ("--seed -1", "seed must be a whole number from 0"),
        ("--workers 0", "workers must be a whole number from 1"),
    ],
)
def test_bad_arguments_get_one_line_and_write_nothing(
    options, message, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="1"):
        main(["synth", "--out", "scenes", *options.split()])
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_the_manuals_snippets_run():
    manual, names = (Path(__file__).parents[1] / "docs" / "generator.md").read_text("utf-8"), {}
    for snippet in re.findall(r"```python\n(.*?)```", manual, re.S):
        exec(snippet, names)
    assert names["instant"].images[0].shape == (3, 288, 384)
    assert (names["picture"] != names["photo"]).any()


def test_a_scene_in_which_no_camera_sees_anybody_reads_back(tmp_path):
    lonely = Settings(scenes=1, frames=6, cameras=(1, 1), people=(2, 2), size=(36, 64))
    write_scenes(tmp_path, lonely, seed=1)
    (scene,) = open_scenes(tmp_path)
    assert [scene.people(frame).seen.tolist() for frame in range(6)] == [[[False, False]]] * 6
