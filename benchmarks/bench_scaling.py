"""Ten times the views, cells or frames: each function and command, small and then large."""

import dataclasses
import itertools
import subprocess
import sys
import time
from functools import partial

import pytest
import torch
from sweep import both_passes
from sweep_cases import FUNCTIONS, Inputs, Setting

from cvcs_fast.bench.measure import in_turns
from cvcs_fast.cli import main
from cvcs_fast.counting import CrowdCounter
from cvcs_fast.data import Area, generate_scene, synth

SIZES = {
    "views": ({"views": 20}, {"views": 200}),
    "cells": ({"grid": (200, 200)}, {"grid": (632, 633)}),
    "samples": ({"batch": 2}, {"batch": 20}),
}


def report(table, what, more, runs, device, seconds=0.5):
    for run in runs:
        run()
    small, large = in_turns(runs, device, seconds)
    row = {"what": what, "ten times the": more, "ms": f"{small:,.1f}", "then": f"{large:,.1f}"}
    table("scaling", row | {"ratio": f"{large / small:.1f}"})


@pytest.mark.parametrize("more", SIZES)
@pytest.mark.parametrize("function", ["fuse_views", "project_views", "warp_reduce", "grid_sample"])
def test_function(function, more, device, table):
    runs = []
    for size in SIZES[more]:
        ours, _, leaves = FUNCTIONS[function][0](Inputs(Setting(function, **size), device, 0))
        runs.append(partial(both_passes, ours, leaves, torch.ones_like(ours())))
    report(table, f"{function}, forward + backward", more, runs, device)


@pytest.mark.parametrize("more", ["views", "cells"])
def test_counter(more, device, table):
    runs, making = [], []
    for views, side in {"views": [(4, 50), (40, 50)], "cells": [(4, 50), (4, 158)]}[more]:
        settings = dataclasses.replace(synth.PRESETS["paper"], cameras=(views, views))
        scene = generate_scene(1, "test", settings=settings)
        scene = dataclasses.replace(scene, area=Area(-side / 2, -side / 2, side / 2, side / 2))
        making.append(partial(CrowdCounter.for_scene, scene, size=(180, 320), device=str(device)))
        runs.append(partial(making[-1](), scene.read(0).images))
    report(table, "making a CrowdCounter", more, making, device)
    report(table, "calling it", more, runs, device)


def synthesise(views, frames):
    options = f"--preset tiny --scenes 1 --size 160x96 --cameras {views} --frames {frames}"
    return ["synth", "--workers", "1", *options.split()]


@pytest.mark.parametrize("more", ["views", "frames"])
def test_commands(more, device, table, tmp_path):
    folders = (str(tmp_path / str(number)) for number in itertools.count())
    sizes = {"views": [(3, 4), (30, 4)], "frames": [(3, 4), (3, 40)]}[more]
    sites = [next(folders) for _ in sizes]
    for site, size in zip(sites, sizes, strict=True):
        main([*synthesise(*size), "--out", site])
    common = "--size", "160x96"
    commands = {
        "synth": lambda n: [*synthesise(*sizes[n]), "--out", next(folders)],
        "check": lambda n: ["check", sites[n], "--out", next(folders)],
        "count": lambda n: ["count", sites[n], *common, "--out", next(folders)],
        "eval": lambda n: ["eval", sites[n], *common, "--draws", "1", "--split", "all"],
    }
    if more == "views":
        commands["export"] = lambda n: ["export", sites[n], *common, "--out", next(folders)]
    for name, arguments in commands.items():
        runs = [lambda n=n, arguments=arguments: main(arguments(n)) for n in range(2)]
        report(table, f"cvcs-fast {name}, once loaded", more, runs, device, 0)


@pytest.mark.parametrize("arguments", ["--help", "count --help", "info"])
def test_starting(arguments, table):
    times = []
    for _ in range(5):
        began = time.perf_counter()
        subprocess.check_output([sys.executable, "-m", "cvcs_fast", *arguments.split()])
        times.append(time.perf_counter() - began)
    table("starting", {"cvcs-fast": arguments, "seconds": f"{sorted(times)[2]:.2f}"})
