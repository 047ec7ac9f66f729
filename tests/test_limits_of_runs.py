"""Sizes past the limits are refused before any memory is spent on them."""

import contextlib
import io
import json
import re
import resource
import sys
from pathlib import Path

import pytest
import torch
from counters import small_model
from runs import adapt_arguments, arguments, in_child
from safetensors.torch import load_file, save_file
from sites import write_scene

from cvcs_fast.cli import main

SPARE = 256 * 2**20  # bytes, beyond what the imports took
SETTINGS = {
    "model.width=1000": "width must be",
    "model.extractor_width=1000": "extractor_width must be",
    "model.context=1000": "context must be",
    "model.dilation=100000": "dilation must be",
    "model.nearest=256": "nearest must be",
    "model.sigma=1e9": "sigma must be",
    "model.cell=1e-5": "the limit is",
    f"model.heights={[1] * 17}": "heights must be at most 16",
    "model.image_size=[100000, 100000]": "size must be at most",
    "batch=1000000": "batch: ",
    "accumulate=1000000": "accumulate: ",
    "patches=1000000": "patches: ",
    "patch_shape=[100000, 100000]": "patch_shape must hold at most",
    "views=256": "views: ",
    "draws=1000000000": "draws: ",
    "draws=2": "generator.scenes must be at most 1000",
    "generator.people=[0, 1000000000]": "people must be",
    "run.workers=100000": "run.workers: ",
    "run.test_frames=1000000000": "test_frames must be at most",
}
CONFIGS = {
    "wide": (
        {"width": 8, "extractor_width": 8, "heights": list(range(-8, 8))},
        "weights do not fit",
    ),
    "wider": ({"width": 1e9}, "width must be"),
    "sharp": ({"image_size": [100000, 100000]}, "size must be at most"),
    "fine": ({"cell": 1e-5}, "the limit is"),
}


def run_capped(commands):
    import cvcs_fast.counting  # noqa: F401

    torch.set_num_threads(1)  # each thread's stack counts
    used = int(re.search(r"VmData:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    resource.setrlimit(resource.RLIMIT_DATA, (used + SPARE, used + SPARE))
    for command, message in commands:
        with contextlib.redirect_stderr(io.StringIO()) as said, pytest.raises(SystemExit):
            main(command)
        assert message in said.getvalue(), (command, said.getvalue())


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")
def test_they_are_refused_under_a_memory_cap(tmp_path):
    (tmp_path / "people.csv").write_text("frame,x,y\n0,1,1")
    site, out = str(write_scene(tmp_path, labels="people.csv")), str(tmp_path / "out")
    (tmp_path / "vast").mkdir()
    vast = str(write_scene(tmp_path / "vast", area=[-1000, -1000, 1000, 1000]))
    small_model().save(model := tmp_path / "model.safetensors")

    def users(file):
        given = site, "--model", str(file)
        return [
            ["eval", *given, "--device", "cpu"],
            ["count", *given, "--out", out, "--device", "cpu"],
            ["export", *given, "--out", f"{out}.onnx"],
        ]

    scoring = users(model)[0]
    commands = [
        *((arguments(out, change), message) for change, message in SETTINGS.items()),
        *(([*own, "--size", "100000x100000"], "size must be at most") for own in users(model)),
        ([*scoring, "--views", "256"], "views must be from 1 to 255"),
        ([*scoring, "--draws", "1000000000"], "draws must be at most"),
        (
            ["count", vast, "--out", out, "--device", "cpu", "--tile", "4000"],
            "tile must be at most",
        ),
        (adapt_arguments(site, out, model, "source_size=[9999, 9999]"), "source_size"),
    ]
    for name, (changes, message) in CONFIGS.items():
        header = json.dumps({"version": 1, "config": vars(small_model().config) | changes})
        save_file(load_file(model), file := tmp_path / name, {"cvcs_fast": header})
        adapting = adapt_arguments(site, out, file, "method=discriminator")
        commands += [(own, message) for own in (*users(file), adapting)]
    ended = in_child(run_capped, commands)
    assert ended.status == 0, ended.stderr
