"""Training runs that take a second, and processes that start in less."""

import dataclasses
import json
import multiprocessing
import os
import resource
import signal
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import torch
from counters import COMPACT, small_model
from torch.testing import assert_close

from cvcs_fast.data import synth
from cvcs_fast.engine import load_config
from cvcs_fast.engine.learner import Learner
from cvcs_fast.models import CVCS

QUICK = [
    "model={width: 0.02, extractor_width: 0.04, image_size: [24, 32]}",
    "generator={people: [3, 6], cameras: [3, 4], clutter: 0}",
    "patch_shape=[12, 12]",
    "views=[2, 3]",
    "batch=2",
    "steps=5",
    "pretrain_steps=3",
    "optimizer={warmup: 0, average: 0.9}",
    "run={device: cpu, test_frames: 3, workers: 0}",
]
SGD = "optimizer={name: sgd, lr: 0.0001, clip: 5}"  # Adam would magnify rounding in tiny gradients
QUICK_ADAPTATION = [
    "generator={people: [0, 20], area_side: [6, 10], clutter: 0.1}",
    "views=2",
    "steps=4",
    "optimizer={warmup: 0}",
    "run={device: cpu, precision: float32}",
]
TWO_RANKS = [
    "--nproc-per-node=2",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
]


def quick(*overrides):
    return load_config("tiny", overrides=[*QUICK, *overrides])


def arguments(out, *overrides):
    return ["train", "--preset", "tiny", "--out", str(out), "--set", *QUICK, *overrides]


def adapt_arguments(site, out, model, *overrides):
    files = str(site), "--out", str(out), "--model", str(model)
    return ["adapt", *files, "--set", *QUICK_ADAPTATION, *overrides]


class Ended(NamedTuple):
    status: int  # minus the signal, if one killed it
    stderr: str


def in_child(function, *arguments):
    """Calls it in a new process group, forked from a server that has done the slow imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cvcs_fast.engine", "torch._dynamo", "pytest"])
    with tempfile.NamedTemporaryFile() as log:
        given = log.name, torch.get_num_threads(), function, arguments
        (child := context.Process(target=_child, args=given)).start()
        try:
            child.join(300)
        finally:
            if child.is_alive():
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
        return Ended(child.exitcode, Path(log.name).read_text())


def _child(log, threads, function, arguments):
    os.setsid()
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(threads)
    function(*arguments)


def limit_files(size):
    """Writes past that many bytes then really fail, since Python ignores SIGXFSZ."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


@contextmanager
def disk_that_fills():
    """Gives `limit_files`, and lifts the limit afterwards."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield limit_files
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def before_update(monkeypatch, number, act):
    """Calls `act` once, in the middle of that step of the next run."""
    update, calls = Learner.update, iter(range(1, 10**6))

    def wrapped(*arguments):
        if next(calls) == number:
            act()
        update(*arguments)

    monkeypatch.setattr(Learner, "update", wrapped)


def rows(folder):
    return list(map(json.loads, (folder / "metrics.jsonl").read_text().splitlines()))


def losses(folder):
    return [row["loss"] for row in rows(folder) if "loss" in row]


def model_bytes(folder):
    return (folder / "model.safetensors").read_bytes()


def saved_step(folder):
    return torch.load(folder / "checkpoint.pt", weights_only=True)["step"]


def assert_same_run(got, expected, tolerance):
    assert_close(losses(got), losses(expected), rtol=tolerance, atol=0)
    weights = [CVCS.load(run / "model.safetensors").state_dict() for run in (got, expected)]
    assert_close(*weights, rtol=0, atol=tolerance / 100)


def without_pictures(monkeypatch):
    from cvcs_fast.engine import pictures  # Matplotlib is slow to import

    for name in "draw_curves", "draw_predictions":
        monkeypatch.setattr(pictures, name, lambda *arguments: None)


def write_site(folder):
    """A scene file with labels, and enough frames to adapt to."""
    changes = {"scenes": 1, "frames": 24, "size": (48, 80), "people": (4, 6), "cameras": (3, 3)}
    synth.write_scenes(folder, dataclasses.replace(synth.PRESETS["tiny"], **changes), 0)
    return next(folder.glob("*/*/scene.yaml"))


def write_timid_model(folder):
    """It finds next to nobody, so nobody seems to stay in a background either."""
    model = small_model(**COMPACT)
    with torch.no_grad():
        model.decoder.head.weight.mul_(0.004)
        model.decoder.head.bias.fill_(-5)
    model.save(file := folder / "model.safetensors")
    return file
