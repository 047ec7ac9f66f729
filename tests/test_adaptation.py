"""Adaptation: backgrounds, drawn people, the discriminator, and that no label is read."""

import dataclasses
import os
import shutil
import signal

import numpy as np
import pytest
import torch
from counters import COMPACT, frames_of, small_model, small_site
from runs import (
    QUICK_ADAPTATION,
    adapt_arguments,
    before_update,
    model_bytes,
    without_pictures,
    write_site,
    write_timid_model,
)
from sites import calibration, write_folder, write_scene, write_video
from torch.testing import assert_close

from cvcs_fast.cli import main
from cvcs_fast.data import Area, Source, UnreadableFrame, open_scenes
from cvcs_fast.data.background import NoBackground, backgrounds
from cvcs_fast.data.labels import Labels
from cvcs_fast.data.synth.extras import Haunts, Sighting, with_extras
from cvcs_fast.engine import Interrupted, adapt, adaptation, load_adapt_config
from cvcs_fast.engine import survey as survey_module
from cvcs_fast.engine.folder import claimed
from cvcs_fast.engine.survey import survey
from cvcs_fast.models import CVCS
from cvcs_fast.models.discriminator import Discriminator

METHODS = ["drawn", "discriminator"]


def quick(*overrides):
    return load_adapt_config(overrides=[*QUICK_ADAPTATION, *overrides])


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    without_pictures(monkeypatch)
    monkeypatch.setattr(survey_module, "_FRAMES", 5)
    monkeypatch.setattr(survey_module, "_CROWDS", 12)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_timid_model(tmp_path_factory.mktemp("model"))


def forbid_surveys(monkeypatch):
    monkeypatch.setattr(adaptation, "survey", lambda *_: pytest.fail("the site was surveyed"))


@pytest.mark.parametrize("method", METHODS)
def test_the_labels_are_never_read(site, model, tmp_path, monkeypatch, method):
    (scene,) = open_scenes(site)
    assert len(scene.labelled_frames()) == 24
    unlabelled = dataclasses.replace(scene, source=dataclasses.replace(scene.source, labels=None))
    adapt(tmp_path / "without", [unlabelled], model, quick(f"method={method}"))

    def forbidden(*arguments):
        pytest.fail("the labels were read")

    for name in "frames", "people":
        monkeypatch.setattr(Labels, name, forbidden)
    monkeypatch.setattr(Labels, "_table", property(forbidden))
    main([*adapt_arguments(site, tmp_path / "with", model), "--method", method])
    assert model_bytes(tmp_path / "with") == model_bytes(tmp_path / "without") != model.read_bytes()


@pytest.mark.parametrize("name", ["PETS2009", "MultiviewX"])
def test_nor_are_a_datasets_label_files_opened(datasets, model, tmp_path, name):
    root = tmp_path / name
    for file in (datasets / name).rglob("*.*"):
        (own := root / file.relative_to(datasets / name)).parent.mkdir(parents=True, exist_ok=True)
        own.write_text("<spoilt") if "annotations" in str(own) else own.symlink_to(file)
    with pytest.raises(ValueError, match="cut short"):
        open_scenes(root)[0].people(0)
    for method in METHODS:
        adapt(tmp_path / method, root, model, quick(f"method={method}", "steps=1"))


@pytest.mark.parametrize("method", METHODS)
def test_it_resumes_identical(site, model, tmp_path, monkeypatch, method):
    config, out = quick(f"method={method}"), tmp_path / "cut"
    adapt(tmp_path / "whole", site, model, config)
    before_update(monkeypatch, 2, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(Interrupted, match="step 3"):
        adapt(out, site, model, config)
    if method == "drawn":  # a survey that is spoilt is made again
        (shutil.copytree(out, tmp_path / "spoilt") / "survey.pt").write_text("half of one")
        adapt(tmp_path / "spoilt", site, model, config)
        assert model_bytes(tmp_path / "spoilt") == model_bytes(tmp_path / "whole")
    forbid_surveys(monkeypatch)
    other = CVCS.load(model)
    other.decoder.head.bias.data -= 1
    with pytest.raises(ValueError, match="from weights"):
        adapt(out, site, other, config)
    adapt(out, site, model, config)
    assert model_bytes(out) == model_bytes(tmp_path / "whole")


def test_a_folder_is_refused_before_the_survey(site, model, tmp_path, monkeypatch):
    forbid_surveys(monkeypatch)
    with claimed(tmp_path), pytest.raises(ValueError, match="another run is training in it"):
        adapt(tmp_path, site, model, quick())
    (tmp_path / "model.safetensors").write_bytes(model.read_bytes())
    with pytest.raises(ValueError, match="no checkpoint"):
        adapt(tmp_path, site, model, quick())
    assert model_bytes(tmp_path) == model.read_bytes()


def test_a_short_clip_leaves_the_model_as_it_is_and_says_so(site, model, tmp_path, capsys):
    for _ in range(2):
        main([*adapt_arguments(site, tmp_path, model), "--frames", "0-9"])
        assert "gives 10 frames, and 20 are needed" in capsys.readouterr().out
        assert model_bytes(tmp_path) == model.read_bytes()
    adapt(tmp_path, site, model, quick())  # the folder is still free for a longer clip
    adapted = model_bytes(tmp_path)
    assert not (tmp_path / "declined.txt").exists()
    with pytest.raises(ValueError, match="holds a run with other settings"):
        adapt(tmp_path, site, model, quick("frames=0-9"))
    assert model_bytes(tmp_path) == adapted != model.read_bytes()
    assert len(list(tmp_path.glob("backgrounds/*.png"))) == 3


@pytest.mark.parametrize("spoilt", [False, True])
def test_by_default_only_a_model_that_errs_on_the_site_is_changed(tmp_path, spoilt):
    site, model = (
        small_site(people=(0, 0), cameras=(3, 3)),
        CVCS.load(),
    )
    site = dataclasses.replace(site, cameras=site.cameras.resize((272, 480)))
    model.decoder.head.weight.data *= 0.5 if spoilt else 1
    declined = adapt(tmp_path, [site], model, quick("steps=1")).declined
    assert declined is None if spoilt else "counts people who are drawn there to" in declined


def test_other_footage_is_refused(model, tmp_path):
    config, first = quick("steps=1"), small_site(cameras=(2, 2))
    adapt(tmp_path, [first], model, config)
    with pytest.raises(ValueError, match="other settings"):
        adapt(tmp_path, [dataclasses.replace(first, source=Passing(np.s_[:0]))], model, config)


def test_cameras_that_end_early_or_stand_upright(model, tmp_path, caplog):
    for name, length in ("a", 300), ("b", 60), ("c", 5):
        write_video(tmp_path / f"{name}.mp4", length)
    write_folder(tmp_path / "d", range(30), size=(128, 72))
    upright = {"frames": "d", "calibration": calibration(K=[[99, 0, 35], [0, 99, 63], [0, 0, 1]])}
    site = write_scene(tmp_path, *({"frames": f"{name}.mp4"} for name in "abc"), upright)
    assert adapt(tmp_path / "out", site, model, quick("steps=1")).declined is None
    assert sorted(p.name for p in tmp_path.glob("out/backgrounds/*")) == [
        "0_000_a.png",
        "0_001_b.png",
    ]
    assert "camera c gives" in caplog.text
    assert "shape: cameras d" in caplog.text


class Still(Source):
    """Cameras that show nobody, of which the first has no odd frames."""

    def image(self, frame, view, size):
        if view == 0 and frame % 2:
            raise UnreadableFrame("it is missing")
        return (Passing.ramp + 20 * view).astype(np.uint8)


def test_backgrounds_are_counted_once_for_each_set_of_views_that_the_frames_have(monkeypatch):
    views, predict = [], survey_module.predict
    monkeypatch.setattr(
        survey_module, "predict", lambda m, b: views.append(b.images.shape[1]) or predict(m, b)
    )
    scene = dataclasses.replace(small_site(cameras=(3, 3)), source=Still(), frames=range(45))
    found = survey(small_model(**COMPACT), scene, (48, 80), most_staying=9)
    assert [len(own.people) for own in found.haunts.sightings] == [0] * 5
    assert sorted(views) == [2] * (2 + 1) + [3] * (3 + 1)


def test_people_who_never_move_are_not_taken_for_scenery():
    frozen = small_site(people=(30, 30), seconds_per_frame=0.001, cameras=(3, 3))
    with pytest.raises(NoBackground, match="seem to stay in place"):
        survey(CVCS.load(), dataclasses.replace(frozen, fps=0.02), (144, 240), quick().staying)


class Passing(Source):
    """A ramp in changing light. A square crosses it, and another flickers in place."""

    ramp = np.linspace(60, 180, 80)[None, :, None] + np.zeros((48, 1, 3))

    def __init__(self, busy):
        self.busy = busy

    def image(self, frame, view, size):
        picture = self.ramp * (0.8 + 0.02 * frame)
        picture[5:15, 3 * frame : 3 * frame + 10] = 0
        picture[self.busy] = np.random.default_rng(frame).integers(0, 256, 3)
        return picture.astype(np.uint8)


def test_a_background_has_neither_passers_by_nor_ghosts():
    scene = dataclasses.replace(small_site(), source=Passing(np.s_[30:40, 30:40]))
    (background,) = backgrounds(scene, 0, (48, 80))
    assert np.abs(background - Passing.ramp).max() < 15
    with pytest.raises(NoBackground, match="crowded or changing in"):
        backgrounds(dataclasses.replace(scene, source=Passing(np.s_[24:])), 0, (48, 80))


def test_hours_of_footage_get_several_backgrounds():
    scene = dataclasses.replace(small_site(frames=60, cameras=(1, 1), people=(0, 0)), fps=1 / 100)
    assert len(backgrounds(scene, 0, (24, 40))) == 3


@pytest.mark.parametrize("shift", [(0, 0), (500_000, 5_000_000)])
def test_drawn_people_are_where_their_labels_say(shift):
    site = small_site(distortion=1)
    cameras = site.cameras.nudge([0, 0, 0], [*shift, 0]).resize((240, 400))
    site = dataclasses.replace(site, cameras=cameras, area=Area(*np.add(site.area, shift * 2)))
    plain = np.full((240, 400, 3), (0, 200, 200), np.uint8)
    haunts = Haunts(
        [Sighting(np.array([shift], float), np.array([10.0]))], np.array([shift], float)
    )
    scene, heads = with_extras(site, [[plain]] * len(cameras), haunts), 0
    for frame in range(4):
        people = scene.people(frame)
        pixels = cameras.project(people.heads)[0].round().long()
        for picture, own, seen in zip(frames_of(scene, frame), pixels, people.seen, strict=True):
            u, v = own[seen].T.numpy()
            assert (picture[v, u, 0] > 0).all()  # shadows keep the background's lack of red
            assert (picture == plain).all(-1).mean() > 0.5
            heads += len(u)
    assert heads > 20


def test_the_discriminator_learns_and_the_features_unlearn():
    torch.manual_seed(0)
    features, discriminator = torch.randn(2, 8, 16, 24, requires_grad=True), Discriminator(8, 0.25)
    gradients = []
    for discriminator.strength in 0.25, -1:  # -1 is a plain network
        logits = discriminator(features)
        wanted = features, discriminator.layers[0].weight
        gradients.append(torch.autograd.grad(logits.square().sum(), wanted))
    assert logits.shape == (2, 2, 3)
    assert_close(gradients[0], (-0.25 * gradients[1][0], gradients[1][1]))


def test_the_sites_pictures_steer_the_extractor_only_through_the_discriminator(
    site, model, tmp_path
):
    def weights(name, *changes):
        config = quick("method=discriminator", "optimizer={name: sgd, lr: 0.01, clip: 0}", *changes)
        return adapt(tmp_path / name, site, model, config).model.state_dict()

    early, late = "frames=0-11", "frames=12-23"
    assert_close(
        weights("a", "strength=0", early), weights("b", "strength=0", late), rtol=0, atol=0
    )
    first, second = weights("c", early), weights("d", late)
    assert not torch.equal(*(own["extractor.layers.0.weight"] for own in (first, second)))
