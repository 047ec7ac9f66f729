"""Files of format 1, which every later version must open; and what we assume of safetensors.

The files in fixtures/ stand for those that users hold. Never write them again: add new ones.
"""

import json
import math
import os
import shutil
from pathlib import Path

import pytest
import torch
from runs import rows, without_pictures
from safetensors import safe_open
from safetensors.torch import load_file, save
from sites import K, calibration, write_scene
from torch.testing import assert_close

import cvcs_fast as cf
from cvcs_fast.engine import load_config, train
from cvcs_fast.engine.corpus import open_corpus
from cvcs_fast.models import CVCS

V1 = Path(__file__).with_name("fixtures") / "v1"
MODEL = V1 / "model.safetensors"


@torch.no_grad()
def density(model):
    """On inputs that follow from whole numbers alone."""
    poses = [calibration(center) for center in ((0, -20, 8), (15, 3, 5), (-9, 12, 11))]
    cameras = cf.Cameras(K, [p["R"] for p in poses], [p["tvec"] for p in poses], (72, 128))
    numbers = torch.arange(3 * 3 * 36 * 64).view(1, 3, 3, 36, 64)
    images = (numbers * numbers // 977 % 256).to(torch.uint8)
    grid = cf.GroundGrid(origin=(-4.1, -3.3, 1.75), cell=1, shape=(8, 10))
    return model(images, cameras, grid)[0]


def header(file):
    with safe_open(file, "pt") as opened:
        return opened.metadata()


def test_a_model_of_format_1_opens_whole_and_counts_as_it_did():
    model = CVCS.load(MODEL)
    assert_close(model.state_dict(), load_file(MODEL), rtol=0, atol=0)
    for name, value in json.loads(header(MODEL)["cvcs_fast"])["config"].items():
        assert getattr(model.config, name) == (tuple(value) if isinstance(value, list) else value)
    expected = torch.tensor(json.loads((V1 / "density.json").read_text()))
    assert expected.std() > 0.1 * expected.mean() > 0
    assert_close(density(model), expected, rtol=1e-3, atol=1e-5)


def test_a_checkpoint_of_format_1_resumes_to_its_end(tmp_path, monkeypatch):
    without_pictures(monkeypatch)
    shutil.copy(V1 / "checkpoint.pt", tmp_path)
    trained = train(tmp_path, load_config(file=V1 / "resolved.yaml"))
    taken = [(row["step"], row["stage"]) for row in rows(tmp_path)]
    assert taken == [(6, "training"), (7, "training"), (7, "held out")]
    assert math.isfinite(trained.scores["mae"])

    before, after = (torch.load(own / "checkpoint.pt", weights_only=True) for own in (V1, tmp_path))
    for weights in "model", "average":  # two small steps from where it was
        gaps = [(after[weights][name] - own).abs().max() for name, own in before[weights].items()]
        assert 0 < max(gaps) < 0.01
    steps = {int(own["step"]) for own in after["learner"]["optimizer"]["state"].values()}
    assert steps == {6}  # of the last stage, so Adam went on from its state


def test_the_fingerprint_by_which_format_1_knows_its_data(tmp_path):
    (tmp_path / "people.csv").write_text("frame,x,y\n0,1,1\n2,1.5,-2")
    corpus = open_corpus(write_scene(tmp_path, labels="people.csv"), load_config("tiny"))
    assert corpus.fingerprint == "26569cb2cf09cee1"


def test_a_model_file_that_is_cut_anywhere_is_refused(tmp_path):
    whole, file = MODEL.read_bytes(), tmp_path / "cut.safetensors"
    weights = 8 + int.from_bytes(whole[:8], "little")
    for length in 0, 1, 8, weights // 2, weights, weights + 1, len(whole) // 2, -4, -1:
        file.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"cut\.safetensors: cut short"):
            CVCS.load(file)


def test_metadata_is_one_string_and_equal_models_make_equal_files(tmp_path):
    for name in "ab":
        CVCS.load(MODEL).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    ((key, text),) = header(tmp_path / "a").items()
    assert (key, set(json.loads(text))) == ("cvcs_fast", {"version", "config"})
    (tmp_path / "bare").write_bytes(save(load_file(MODEL)))
    assert not header(tmp_path / "bare")
    with pytest.raises(ValueError, match=r"not a file that CVCS\.save wrote"):
        CVCS.load(tmp_path / "bare")


def test_weights_that_are_channels_last_or_shared_are_saved_by_value(tmp_path):
    model = CVCS.load(MODEL)
    first, second = model.decoder.layers[1:3]
    second.weight, second.bias = first.weight, first.bias
    assert not first.weight.is_contiguous()
    model.save(tmp_path / "tied")
    assert_close(load_file(tmp_path / "tied"), dict(model.state_dict()), rtol=0, atol=0)


def test_a_loaded_model_no_longer_needs_its_file(tmp_path):
    file = Path(shutil.copy(MODEL, tmp_path))
    model, expected = CVCS.load(file), load_file(MODEL)
    with file.open("r+b") as opened:  # in place, which a mapping would show
        opened.write(bytes(MODEL.stat().st_size))
    assert_close(model.state_dict(), expected, rtol=0, atol=0)
    os.truncate(file, 0)  # after which reading a mapping is a bus error
    assert_close(model.state_dict(), expected, rtol=0, atol=0)
