"""Two ranks under `torchrun`: that they do what one process does, and what happens if one dies."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from runs import (
    QUICK,
    SGD,
    TWO_RANKS,
    adapt_arguments,
    arguments,
    assert_same_run,
    in_child,
    losses,
    quick,
    rows,
    saved_step,
    without_pictures,
    write_site,
    write_timid_model,
)

from cvcs_fast.cli import main
from cvcs_fast.engine import train

METHODS = ["drawn", "discriminator"]
DROPOUT = SGD, "model.dropout=0.2"
PREAMBLE = f"""
import os, runpy, signal, sys, time
from unittest.mock import Mock
from cvcs_fast import data, engine
sys.path.insert(0, {str(Path(__file__).parent)!r})
rank = int(os.environ["RANK"])
"""
EVERYTHING = """
engine.pictures = Mock()
for name, sys.argv[1:] in {commands!r}.items():
    with open(f"{folder}/{{name}}.{{rank}}.txt", "w") as sys.stdout:
        runpy.run_module("cvcs_fast", run_name="__main__")
sys.stdout = sys.__stdout__
model, _ = engine.train("{folder}/from_python", engine.load_config("tiny", overrides={quick}))
time.sleep(rank)
scenes = data.generate_scenes(1, "test", settings="tiny")
print(engine.evaluate(model, scenes, draws=1, device="cpu")["samples"])
"""
ONE_DIES = """
import pytest, runs, time
engine.pictures = Mock()
if rank == 1:
    runs.before_update(pytest.MonkeyPatch(), 6, lambda: os.kill(os.getpid(), signal.SIGKILL))
sys.argv[1:] = {command!r}
try:
    runpy.run_module("cvcs_fast", run_name="__main__")
finally:
    time.sleep(3)  # of two ranks that end between its polls, torchrun names only one
"""


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    without_pictures(monkeypatch)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def commands(folder):
    site, model = write_site(folder / "site"), write_timid_model(folder)
    scoring = "--frames", "0-2", "--views", "2", "--draws", "3", "--device", "cpu", "--json"
    sgd = "optimizer={name: sgd, lr: 0.001}"
    return {
        "train": arguments(folder / "train", *DROPOUT, "batch=1", "accumulate=2"),
        "eval": ["eval", str(site), "--model", str(model), *scoring],
        **{m: adapt_arguments(site, folder / m, model, f"method={m}", sgd) for m in METHODS},
    }


@pytest.fixture(scope="module")
def printed(folder, commands):
    """What two ranks print for each command. One launch runs them all, since it takes seconds."""
    program = EVERYTHING.format(commands=commands, folder=folder, quick=QUICK)
    (script := folder / "everything.py").write_text(PREAMBLE + program)
    launch = sys.executable, "-m", "torch.distributed.run", *TWO_RANKS, script
    done = subprocess.run(launch, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return {"python": done.stdout} | {
        name: "".join((folder / f"{name}.{rank}.txt").read_text() for rank in (0, 1))
        for name in commands
    }


@pytest.fixture(scope="module")
def alone(folder):
    with pytest.MonkeyPatch.context() as patch:
        without_pictures(patch)
        train(folder / "alone", quick(*DROPOUT, "batch=4"))
    return folder / "alone"


def test_they_train_as_one_process_with_twice_the_batch(folder, printed, alone):
    assert_same_run(folder / "train", alone, 1e-5)
    assert printed["train"].count("The model is") == 1
    one, two = rows(alone)[-1], rows(folder / "train")[-1]
    assert (two["samples"], two["mae"]) == (3, pytest.approx(one["mae"], rel=1e-4))


@pytest.mark.parametrize("method", METHODS)
def test_they_adapt_as_one_process(folder, commands, printed, tmp_path, method):
    main([*commands[method], "accumulate=2", "--out", str(tmp_path)])
    assert printed[method].count("adapted") == 1
    assert losses(folder / method) == pytest.approx(losses(tmp_path), rel=1e-4)


def test_they_count_each_frame_once(commands, printed, capsys):
    main(commands["eval"])
    one, two = json.loads(capsys.readouterr().out), json.loads(printed["eval"])
    assert (two["frames"], two["samples"]) == (3, 9)
    assert (two["mae"], two["rmse"]) == pytest.approx((one["mae"], one["rmse"]), rel=1e-5)


def test_they_may_train_and_then_evaluate(printed):
    assert printed["python"].count("20") == 2


def fork_ranks(script):
    from torch.distributed import run

    run.main([*TWO_RANKS, "--start-method=fork", "--run-path", str(script)])


def test_if_one_dies_the_run_ends_and_resumes_with_any_number(tmp_path, alone):
    command = arguments(out := tmp_path / "run", *DROPOUT, "run.checkpoint_seconds=0")
    (script := tmp_path / "script.py").write_text(PREAMBLE + ONE_DIES.format(command=command))
    ended = in_child(fork_ranks, script)
    assert (ended.status, "SIGKILL" in ended.stderr) == (1, True), ended.stderr
    assert saved_step(out) in (5, 6)
    train(out, quick(*DROPOUT, "batch=4"))
    assert_same_run(out, alone, 1e-5)
