"""Training: that it is the same however it is run, and that nothing is lost."""

import functools
import multiprocessing
import os
import re
import shutil
import signal
import socket
import sys
import time
from dataclasses import replace
from importlib.util import find_spec

import cv2
import pytest
import torch
from runs import (
    SGD,
    arguments,
    assert_same_run,
    before_update,
    disk_that_fills,
    in_child,
    limit_files,
    losses,
    model_bytes,
    quick,
    rows,
    saved_step,
    without_pictures,
)
from scenes import spot_scene
from sites import write_scene
from torch.testing import assert_close

from cvcs_fast.cli import main
from cvcs_fast.data import Sampling
from cvcs_fast.data.samples import ShuffledDraws
from cvcs_fast.engine import Interrupted, corpus, pictures, train
from cvcs_fast.engine.folder import claimed
from cvcs_fast.engine.journal import Journal
from cvcs_fast.engine.learner import Learner
from cvcs_fast.engine.objectives import Objective
from cvcs_fast.engine.pictures import draw_curves, draw_predictions
from cvcs_fast.models import CVCS

COMPACT = (
    "model={perspective: true, context: 2, dilation: 2, positive: true, sigma: 1}",
    "optimizer={name: muon, lr: 0.003}",
)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The folder of a run that nothing disturbed."""
    folder = tmp_path_factory.mktemp("whole")
    train(folder, quick(f"run.tensorboard={find_spec('tensorboard') is not None}"))
    return folder


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The folder of a run with those changes, which is made once."""

    @functools.cache
    def folder(*changes):
        train(out := tmp_path_factory.mktemp("undisturbed"), quick(*changes))
        return out

    return folder


@pytest.fixture(autouse=True)
def no_pictures(whole, monkeypatch):
    without_pictures(monkeypatch)


def test_what_a_run_leaves(whole):
    assert [row["stage"] for row in rows(whole)] == ["pretraining"] * 3 + ["training"] * 5 + [
        "held out"
    ]
    assert rows(whole)[-1]["frames"] == 3
    for name in "loss.png", "predictions.png":
        assert cv2.imread(str(whole / name)).std() > 10
    assert CVCS.load(whole / "model.safetensors").config == quick().model


def test_tensorboard_gets_the_losses(whole):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    events = reader.EventAccumulator(str(whole / "tensorboard")).Reload().Scalars("training/loss")
    assert [event.value for event in events] == pytest.approx(losses(whole)[3:])


@pytest.mark.parametrize("changes", [(), COMPACT], ids=["paper", "compact"])
def test_it_learns(tmp_path, changes):
    scenes = [spot_scene(3, people, area=(-4, -4, 4, 4), seed=people) for people in range(1, 9)]
    model = "model={width: 0.06, extractor_width: 0.1, image_size: [36, 64], noise: none}"
    train(
        tmp_path,
        quick(model, "steps=150", "pretrain_steps=0", "patch_shape=[16, 16]", *changes),
        scenes,
    )
    assert sum(losses(tmp_path)[-30:]) < 0.5 * sum(losses(tmp_path)[5:35])


def test_pretraining_moves_the_extractor_alone(whole, tmp_path, monkeypatch):
    before_update(monkeypatch, 2, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(Interrupted):
        train(tmp_path, quick())
    torch.manual_seed(0)
    start, now = CVCS(quick().model).state_dict(), torch.load(tmp_path / "checkpoint.pt")["model"]
    moved = {name.split(".")[0] for name in start if not torch.equal(start[name], now[name])}
    assert moved == {"extractor"}
    assert not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize(
    "way",
    ["run.backend=reference", "run.view_chunk=2", "run.workers=1", "batch=1 accumulate=2"],
)
def test_other_ways_to_run_follow_step_for_step(undisturbed, way):
    assert_same_run(undisturbed(SGD, *way.split()), undisturbed(SGD), 1e-5)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_follows_roughly(undisturbed, precision):
    mixed = losses(undisturbed(f"run.precision={precision}", "steps=30"))
    taken = [loss for loss in mixed if loss is not None]
    assert len(taken) > 10
    assert sum(taken[-10:]) == pytest.approx(sum(losses(undisturbed("steps=30"))[-10:]), rel=0.2)


@pytest.mark.parametrize(
    ("step", "number"), [(1, signal.SIGINT), (2, signal.SIGTERM), (5, signal.SIGINT)]
)
def test_a_signal_saves_and_the_resumed_run_ends_identical(
    whole, tmp_path, monkeypatch, step, number
):
    handler = signal.getsignal(number)
    before_update(monkeypatch, step, lambda: os.kill(os.getpid(), number))
    with pytest.raises(Interrupted, match=f"stopped at step {step + 1}"):
        train(tmp_path, quick())
    assert (saved_step(tmp_path), signal.getsignal(number)) == (step + 1, handler)
    train(tmp_path, quick())
    assert model_bytes(tmp_path) == model_bytes(whole)
    assert losses(tmp_path) == losses(whole)


def test_muon_resumes_identical(tmp_path, monkeypatch):
    train(tmp_path / "whole", quick(*COMPACT))
    before_update(monkeypatch, 5, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(Interrupted):
        train(tmp_path, quick(*COMPACT))
    train(tmp_path, quick(*COMPACT))
    assert model_bytes(tmp_path) == model_bytes(tmp_path / "whole")


def test_it_starts_from_a_model_file(whole, tmp_path):
    start = whole / "model.safetensors"
    model, _ = train(tmp_path, quick(f"init={start}", "optimizer.lr=1e-9"))
    assert_close(model.state_dict(), CVCS.load(start).state_dict(), rtol=0, atol=1e-6)
    with pytest.raises(ValueError, match="bundled has other layers"):
        train(tmp_path / "other", quick("init=bundled"))


def test_a_finished_run_is_left_as_it_is(whole, tmp_path):
    shutil.copytree(whole, tmp_path, dirs_exist_ok=True)
    (tmp_path / "model.safetensors").unlink()
    first = rows(tmp_path)
    train(tmp_path, quick())
    assert (model_bytes(tmp_path), rows(tmp_path)) == (model_bytes(whole), first)


def signal_the_group(out, number, *changes):
    without_pictures(patch := pytest.MonkeyPatch())
    before_update(patch, 6, lambda: os.killpg(0, number))
    main(arguments(out, *changes))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_process_group_that_is_stopped_resumes(undisturbed, tmp_path, number):
    changes = SGD, "run.workers=1"
    ended = in_child(signal_the_group, tmp_path, number, *changes)
    if number == signal.SIGINT:
        plan, line = ended.stderr.splitlines()
        assert plan == "3 steps of pretraining (pretrain_steps), then 5 of training"
        assert (ended.status, line[-24:]) == (130, "the same command resumes")
    else:
        assert ended.status == -signal.SIGKILL
    assert 3 <= saved_step(tmp_path) < 8
    train(tmp_path, quick(*changes))
    assert model_bytes(tmp_path) == model_bytes(undisturbed(*changes))
    assert losses(tmp_path) == losses(undisturbed(*changes))


def die_in_a_write(out):
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the kernel then kills it at the limit
    without_pictures(patch := pytest.MonkeyPatch())
    before_update(patch, 6, lambda: limit_files(20_000))
    main(arguments(out, "run.checkpoint_seconds=0"))


def test_a_kill_in_the_middle_of_a_checkpoint_leaves_the_one_before(whole, tmp_path):
    assert in_child(die_in_a_write, tmp_path).status == -signal.SIGXFSZ
    (draft,) = tmp_path.glob(".checkpoint.pt.*.part")
    assert (draft.stat().st_size, saved_step(tmp_path)) == (20_000, 5)
    train(tmp_path, quick())
    assert (model_bytes(tmp_path), losses(tmp_path)) == (model_bytes(whole), losses(whole))
    assert not draft.exists()


@pytest.mark.parametrize(("name", "room"), [("checkpoint.pt", 20_000), ("metrics.jsonl", 30)])
def test_a_full_disk_leaves_the_last_checkpoint_whole(whole, tmp_path, monkeypatch, name, room):
    with disk_that_fills() as limit:
        metrics = tmp_path / "metrics.jsonl"
        before_update(monkeypatch, 6, lambda: limit(metrics.stat().st_size + room))
        with pytest.raises(OSError, match=f"cannot write .*{name}: File too large"):
            train(tmp_path, quick("run.checkpoint_seconds=0"))
    assert (saved_step(tmp_path), list(tmp_path.glob("*.part"))) == (5, [])
    assert losses(tmp_path)[:5] == losses(whole)[:5]  # and no part of a row follows them
    train(tmp_path, quick())
    assert (model_bytes(tmp_path), losses(tmp_path)) == (model_bytes(whole), losses(whole))


@pytest.mark.parametrize(
    ("draw", "name"), [(draw_curves, "loss.png"), (draw_predictions, "predictions.png")]
)
def test_no_room_for_a_picture_costs_nothing_else(whole, tmp_path, monkeypatch, caplog, draw, name):
    def cramped(*arguments):
        with disk_that_fills() as limit:
            limit(5000)
            draw(*arguments)

    shutil.copytree(whole, tmp_path, dirs_exist_ok=True)
    (tmp_path / "model.safetensors").unlink()
    monkeypatch.setattr(pictures, draw.__name__, cramped)
    assert train(tmp_path, quick()).scores["frames"] == 3
    assert f"cannot write {tmp_path / name}: File too large" in caplog.text
    for kept in name, "model.safetensors":
        assert (tmp_path / kept).read_bytes() == (whole / kept).read_bytes()


def test_metrics_that_a_power_cut_spoilt_do_not_bar_the_run(whole, tmp_path):
    lines = (whole / "metrics.jsonl").read_bytes().splitlines(keepends=True)
    lines[1] = bytes(9) + lines[1][9:]
    (tmp_path / "metrics.jsonl").write_bytes(b"".join(lines[:5])[:-20])
    journal = Journal(tmp_path, quick(), 8, 10**6)
    journal.add(rows(whole)[7])
    journal.close()
    steps = {stage: list(curve[::3]) for stage, curve in journal.curves.items()}
    assert steps == {"pretraining": [1, 3], "training": [4, 8]}
    assert (tmp_path / "metrics.jsonl").read_bytes() == b"".join([*lines[:4], lines[7]])


def lose_the_worker(out, *changes):
    differentiate, calls = Learner.differentiate, iter(range(1, 99))

    def wrapped(*arguments):
        if next(calls) == 6:
            (worker,) = multiprocessing.active_children()
            worker.kill()
            time.sleep(200)  # until torch hears of it
        return differentiate(*arguments)

    Learner.differentiate = wrapped
    main(arguments(out, *changes))


def test_a_dead_loader_saves_the_steps_before(undisturbed, tmp_path):
    changes = SGD, "run.workers=1"
    ended = in_child(lose_the_worker, tmp_path, *changes)
    assert (ended.status, saved_step(tmp_path)) == (1, 5)
    assert ended.stderr.splitlines()[1].startswith("cvcs-fast train: DataLoader worker")
    train(tmp_path, quick(*changes))
    assert model_bytes(tmp_path) == model_bytes(undisturbed(*changes))


def train_with_the_hub_at(address, out):
    assert "huggingface_hub" not in sys.modules  # which reads these when it is imported
    for name in [name for name in os.environ if re.search("^HF_|^HUGGING|_PROXY$", name, re.I)]:
        del os.environ[name]
    os.environ.update(HF_ENDPOINT=address, HF_HOME=str(out / "hub"))
    waits = iter(range(10))
    time.sleep = lambda seconds: next(waits)  # it may try again a few times, and no more
    main(arguments(out, "vgg=hub"))


def test_without_the_hub_it_names_the_way_round(whole, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        ended = in_child(train_with_the_hub_at, address, tmp_path)
    last = ended.stderr.splitlines()[-1]
    assert (ended.status, "Traceback" in ended.stderr) == (1, False)
    assert re.match(r"cvcs-fast train: cannot download .*NotFoundError.*--set vgg=FILE", last)
    train(tmp_path, quick("vgg=none"))  # the folder is still free
    assert model_bytes(tmp_path) == model_bytes(whole)


def test_an_error_in_the_data_saves_the_steps_before(tmp_path, monkeypatch):
    def fail(*arguments):
        raise ValueError("people.csv: line 3")

    before_update(monkeypatch, 5, lambda: monkeypatch.setattr(Sampling, "draw", fail))
    with pytest.raises(ValueError, match=r"^people\.csv: line 3$"):
        train(tmp_path, quick())
    assert saved_step(tmp_path) == 5


def test_a_run_that_fails_at_once_leaves_its_folder_free(tmp_path):
    with pytest.raises(ValueError, match="the limit is"):
        train(tmp_path, quick("model.cell=1e-5"))
    train(tmp_path, quick("steps=1", "pretrain_steps=0"))


def poison(monkeypatch, steps):
    forward, calls = Objective.compare, iter(range(1, 10**6))

    def wrapped(*arguments):
        loss, error = forward(*arguments)
        return loss * (torch.nan if next(calls) in steps else 1), error

    monkeypatch.setattr(Objective, "compare", wrapped)


def test_a_step_that_is_not_finite_is_skipped(tmp_path, monkeypatch):
    poison(monkeypatch, {2, 6})
    assert train(tmp_path, quick()).scores["mae"] < 1000
    assert [step for step, loss in enumerate(losses(tmp_path), 1) if loss is None] == [2, 6]


@pytest.mark.parametrize(("steps", "message"), [(50, "25 steps up to 30"), (7, "5 steps up to 10")])
def test_a_run_that_diverges_stops_and_keeps_its_sound_checkpoint(
    tmp_path, monkeypatch, steps, message
):
    poison(monkeypatch, range(6, 100))
    with pytest.raises(RuntimeError, match=f"not finite in the {message}"):
        train(tmp_path, quick(f"steps={steps}", "run.checkpoint_seconds=0"))
    assert saved_step(tmp_path) == 5
    assert all(p.isfinite().all() for p in CVCS.load(tmp_path / "model.safetensors").parameters())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("model.noise=E", "model.noise was D, not E"),
        ("steps=6", "steps was 5, not 6"),
        ("batch=3", "samples per step was 2, not 3"),
    ],
)
def test_other_settings_are_refused_and_change_nothing(whole, capsys, change, message):
    def contents():
        return {path: path.read_bytes() for path in whole.glob("[!.]*.*")}

    before = contents()
    with pytest.raises(SystemExit, match="1"):
        main(arguments(whole, change))
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert contents() == before


@pytest.mark.parametrize(
    ("site", "labels"),
    [({}, "0,1,1\n2,1,2"), ({}, "0,1,1\n2,,"), ({"area": [-5, -5, 5, 5]}, "0,1,1\n2,1,1")],
)
def test_other_data_is_refused(tmp_path, site, labels):
    config = quick("steps=1", "pretrain_steps=0")
    (tmp_path / "people.csv").write_text("frame,x,y\n0,1,1\n2,1,1")
    train(tmp_path / "run", config, write_scene(tmp_path, labels="people.csv"))
    (tmp_path / "people.csv").write_text(f"frame,x,y\n{labels}")
    with pytest.raises(ValueError, match=r"other settings \(data was"):
        train(tmp_path / "run", config, write_scene(tmp_path, labels="people.csv", **site))


def test_fixed_draws_need_few_scenes(tmp_path):
    with pytest.raises(ValueError, match=r"generator\.scenes must be at most 1000"):
        train(tmp_path, quick("draws=2"))
    train(tmp_path, quick("draws=2", "generator.scenes=2"))
    assert len(losses(tmp_path)) == 8


def test_a_scene_file_is_opened_once(tmp_path, monkeypatch):
    opened, open_scenes = [], corpus.open_scenes
    monkeypatch.setattr(corpus, "open_scenes", lambda *a: opened.append(a) or open_scenes(*a))
    (tmp_path / "people.csv").write_text("frame,x,y\n0,1,1\n2,1,1")
    site = write_scene(tmp_path, labels="people.csv")
    for changes, held_out in ([], []), (["frames=0-1"], [[2]]):
        scenes = corpus.open_corpus(site, quick(*changes)).held_out()
        assert [list(scene.frames) for scene in scenes] == held_out
    assert len(opened) == 2


def test_folders_that_are_not_ours_to_use(whole, tmp_path):
    with claimed(tmp_path), pytest.raises(ValueError, match="another run is training in it"):
        train(tmp_path, quick())
    (tmp_path / "model.safetensors").write_text("precious")
    with pytest.raises(ValueError, match=r"holds a model\.safetensors but no checkpoint"):
        train(tmp_path, quick())
    sound = (whole / "checkpoint.pt").read_bytes()
    middle = len(sound) // 2
    cut = [sound[:length] for length in (0, 1, 30, 4096, middle, -100, -22, -1)]
    for damaged in *cut, sound[:middle] + bytes(999) + sound[middle + 999 :]:
        (tmp_path / "checkpoint.pt").write_bytes(damaged)
        with pytest.raises(ValueError, match=r"checkpoint\.pt: is damaged"):
            train(tmp_path, quick())
    assert (tmp_path / "model.safetensors").read_text() == "precious"


def test_frames_that_are_not_trained_on_are_held_out(tmp_path, monkeypatch):
    drawn, draw = [], Sampling.draw
    monkeypatch.setattr(
        Sampling, "draw", lambda s, scene, n, *rest: drawn.append(n) or draw(s, scene, n, *rest)
    )
    scene = replace(spot_scene(), frames=range(10))
    trained = train(tmp_path, quick("frames=[0, 4]"), [scene])
    assert (set(drawn[:16]), set(drawn[16:])) == ({0, 2, 4}, {6, 8})
    assert trained.scores["frames"] == 2
    assert trained.model.config.image_size == (20, 36)  # as many pixels, at 16:9


def test_fixed_draws_come_once_in_each_pass():
    samples = ShuffledDraws([spot_scene()], Sampling(3, (8, 8)), draws=2, length=12)
    origins = [sample.origins for sample in samples]
    assert len(set(origins)) == 6
    assert sorted(origins[:6]) == sorted(origins[6:])
    assert origins[:6] != origins[6:]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    "change", ["run.precision=auto", "run.precision=float16", "run.compile=true"]
)
def test_on_cuda_it_follows_the_cpu(tmp_path, change):
    shared = "steps=30", "model.noise=none"
    train(tmp_path / "cpu", quick(*shared))
    train(tmp_path / "gpu", quick(*shared, "run={device: cuda, workers: 2}", change))
    last = [[loss for loss in losses(tmp_path / name)[-8:] if loss] for name in ("gpu", "cpu")]
    assert last[0] == pytest.approx(last[1], rel=0.2)


def test_merged_patches_have_the_loss_of_the_patches(tmp_path):
    """One patch merges into itself."""
    alike = SGD, "patches=1", "pretrain_steps=0"
    train(tmp_path / "apart", quick(*alike))
    train(tmp_path / "merged", quick(*alike, "merge_patches=true"))
    assert losses(tmp_path / "merged") == pytest.approx(losses(tmp_path / "apart"), rel=1e-4)
