import json
from dataclasses import replace

import pytest
import torch
from scenes import spot_scene

from cvcs_fast.cli import main
from cvcs_fast.data import UnreadableFrame
from cvcs_fast.engine import evaluate
from cvcs_fast.engine.metrics import Outcome, game, summarise
from cvcs_fast.models import CVCS


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return CVCS(width=0.02, extractor_width=0.04, image_size=(24, 40))


def outcome(frame, truth, estimate, area=1):
    return Outcome(0, frame, truth, estimate, area, (1, 2, 3))


def test_scores_by_hand():
    scores = summarise([outcome(0, 10, 13, 5), outcome(1, 0, 1, 1), outcome(2, 40, 32, 20)])
    assert (scores["mae"], scores["bias"]) == pytest.approx((4, -4 / 3))
    assert scores["nae"] == pytest.approx((0.3 + 0.2) / 2)
    assert scores["rmse"] == pytest.approx((74 / 3) ** 0.5)
    assert scores["constant_mae"] == pytest.approx(40 / 3)  # of guessing 10
    assert scores["area_mae"] == pytest.approx(2 / 3)  # of guessing 2 in each m²
    assert (scores["frames"], scores["empty_samples"]) == (3, 1)


def test_nae_is_none_if_every_frame_is_empty():
    assert summarise([outcome(0, 0, 0.5)])["nae"] is None


def test_a_frame_weighs_the_same_with_any_number_of_draws():
    assert summarise([outcome(0, 5, 6)] * 21 + [outcome(1, 5, 8)])["mae"] == pytest.approx(2)


def test_game_sees_people_in_the_wrong_place():
    error = torch.zeros(16, 17)
    error[0, 0], error[3, 0], error[4, 9], error[4, 16] = 1, -1, 2, -2
    assert game(error) == (0, 4, 6)
    assert game(torch.ones(1, 3)) == (3, 3, 3)


def test_a_model_that_counts_nobody_is_off_by_the_truth(model):
    blind = CVCS(model.config)
    for parameter in blind.decoder.head.parameters():
        parameter.data.zero_()
    scenes = [replace(spot_scene(6, 30), name="many"), replace(spot_scene(3, 12), name="few")]
    scores = evaluate(blind, scenes, views=4, draws=3)
    assert blind.training
    assert [(own["name"], own["frames"], own["samples"]) for own in scores["scenes"]] == [
        ("many", 3, 9),
        ("few", 3, 3),
    ]
    truth = len(scenes[1].people(0).counted(scenes[1].area))
    assert scores["scenes"][1]["mae"] == truth
    assert (scores["nae"], scores["game"]["3"]) == pytest.approx((1, scores["mae"]))


def test_draws_follow_the_seed(model):
    scores = [evaluate(model, [spot_scene()], views=2, draws=2, seed=seed) for seed in (0, 0, 1)]
    assert scores[0] == scores[1] != scores[2]


def test_unreadable_frames_are_reported(model):
    scene = spot_scene(1, broken={(2, 0)})
    scores = evaluate(model, [scene])
    assert (scores["frames"], scores["unreadable_samples"]) == (2, 1)
    with pytest.raises(UnreadableFrame, match="no frame can be read: picture 2"):
        evaluate(model, [replace(scene, frames=[2])])
    with pytest.raises(ValueError, match="no labelled frames"):
        evaluate(model, [replace(scene, frames=[1])])


@pytest.fixture(scope="module")
def command(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("eval")
    model.save(folder / "model.safetensors")
    main(
        [
            "synth",
            "--out",
            str(folder / "scenes"),
            "--preset",
            "tiny",
            "--frames",
            "3",
            "--scenes",
            "4",
        ]
    )
    return [
        "eval",
        str(folder / "scenes"),
        "--model",
        str(folder / "model.safetensors"),
        "--device",
        "cpu",
    ]


def test_the_table_has_a_row_for_each_scene(command, capsys):
    main([*command, "--split", "all", "--frames", "1-2", "--draws", "1"])
    lines = capsys.readouterr().out.splitlines()[-5:]
    assert [line.split("|")[2].strip() for line in lines] == ["2", "2", "2", "2", "8"]


def test_a_download_with_no_test_frames_is_scored_whole(command, datasets, capsys, caplog):
    capsys.readouterr()
    main(["eval", str(datasets / "MultiviewX"), *command[2:], "--views", "6", "--json"])
    assert json.loads(capsys.readouterr().out)["frames"] == 10
    assert "holds no test frames; using all" in caplog.text
