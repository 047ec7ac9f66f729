"""The bundled weights, on scenes that they were not trained on, and the demo."""

import dataclasses
import json
import re

import cv2
import pytest

from cvcs_fast import Cameras
from cvcs_fast.bench import compare, measure, workloads
from cvcs_fast.cli import main
from cvcs_fast.data import Area, generate_scenes, synth
from cvcs_fast.data.sizing import picture_size
from cvcs_fast.engine import evaluate, load_config
from cvcs_fast.models import CVCS
from cvcs_fast.models.cvcs import BUNDLED


def unseen(count, preset, **changes):
    settings = dataclasses.replace(synth.PRESETS[preset], frames=1, **changes)
    return list(generate_scenes(count, "test", 9, settings))


def test_they_are_small_and_made_by_their_presets():
    assert BUNDLED.stat().st_size < 12e6
    assert CVCS.load().config == load_config("compact-finish").model


def test_they_count_generated_crowds_with_few_views_or_many():
    scenes = unseen(8, "paper", area_side=(25, 35), weather=("sun", "overcast"))
    model = CVCS.load(view_chunk=1)  # whose maps stay in the cache
    few, many = (evaluate(model, scenes, views=views, draws=1) for views in (5, 16))
    assert max(few["nae"], many["nae"]) < 0.1
    assert abs(few["bias"] - many["bias"]) < 0.05 * few["mean_count"]


def test_they_find_next_to_nobody_in_empty_scenes():
    assert (
        evaluate(CVCS.load(view_chunk=1), unseen(12, "varied", people=(0, 0)), draws=1)["mae"] < 1
    )


def test_they_are_the_default_model_and_count_real_people(datasets, capsys):
    main(["eval", str(datasets / "PETS2009"), "--json", "--view-chunk", "1"])
    scores = json.loads(capsys.readouterr().out)
    assert scores["mae"] < scores["constant_mae"] / 2


@pytest.mark.parametrize(
    ("distance", "recorded", "width"),
    [(1, 4, 480), (2, 4, 768), (9, 4, 1440), (9, 2, 960), (9, 0.5, 480), (0.1, 4, 288)],
)
def test_pictures_are_sized_for_the_people_in_them(distance, recorded, width):
    # Straight above, where a person has 40 / distance pixels to the metre.
    K, height = [[400, 0, 239.5], [0, 400, 135.5], [0, 0, 1]], 0.9 + 10 * distance
    camera = Cameras(K, [[[1, 0, 0], [0, -1, 0], [0, 0, -1]]], [0, 0, height], (272, 480))
    camera = camera.resize((272 * recorded, 480 * recorded))
    assert picture_size(CVCS.load().config, camera, Area(-0.1, -0.1, 0.1, 0.1))[1] == width


def test_the_demo(tmp_path, capsys, monkeypatch):
    tiny = workloads.Workload(3, 16, (9, 12), 2, (20, 24), 2.0, 25)
    monkeypatch.setitem(workloads.WORKLOADS, "small", tiny)
    monkeypatch.setattr(compare, "median_ms", lambda run, on: measure.in_turns([run], on, 0)[0])
    main(["demo", "--out", str(tmp_path)])
    printed = capsys.readouterr().out
    truth, estimate = (
        float(re.search(rf"{word} +([\d.]+)", printed)[1]) for word in ("truth", "estimate")
    )
    assert estimate == pytest.approx(truth, rel=0.15)
    assert len(re.findall(r"forward.* ms against .* ms: [\d.]+x", printed)) == 2
    assert cv2.imread(str(tmp_path / "demo.png")).std() > 30
