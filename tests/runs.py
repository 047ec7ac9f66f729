"""Training runs that take a second."""

import json
import subprocess
import sys

from cvcs_fast.engine import load_config
from cvcs_fast.engine.learner import Learner

QUICK = [
    "model={width: 0.02, extractor_width: 0.04, image_size: [24, 32]}",
    "patch_shape=[12, 12]",
    "views=[2, 3]",
    "batch=2",
    "steps=5",
    "pretrain_steps=3",
    "optimizer={warmup: 0, average: 0.9}",
    "run={device: cpu, test_frames: 3, workers: 0}",
]


def quick(*overrides):
    return load_config("tiny", overrides=[*QUICK, *overrides])


def arguments(out, *overrides):
    return ["train", "--preset", "tiny", "--out", str(out), "--set", *QUICK, *overrides]


def torchrun(*arguments, program=("-m", "cvcs_fast")):
    launcher = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"
    meeting = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    command = *launcher, *meeting, *program, *arguments
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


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
