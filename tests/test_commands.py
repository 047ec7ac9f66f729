"""The command line and the examples, as users run them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from cvcs_fast.bench import compare, measure, workloads
from cvcs_fast.bench.peers import by_index_gather, plan_sampling
from cvcs_fast.cli import main

ROOT = Path(__file__).parents[1]
CPU = torch.device("cpu")


@pytest.fixture
def tiny_benchmark(monkeypatch):
    tiny = workloads.Workload(3, 16, (9, 12), 2, (20, 24), 2.0, 25)
    monkeypatch.setitem(workloads.WORKLOADS, "small", tiny)
    monkeypatch.setattr(compare, "median_ms", lambda run, device: measure.median_ms(run, device, 0))
    return ["bench", "--workload", "small", "--device", "cpu", "--backend", "cpu", "--eager"]


def test_info(capsys):
    main(["info"])
    printed = capsys.readouterr().out
    assert "auto uses cpu" in printed
    assert "no: it needs tensors on an NVIDIA GPU" in printed


def test_bench(tiny_benchmark, capsys):
    main([*tiny_benchmark, "--json"])
    forward, both = json.loads(capsys.readouterr().out)["rows"]
    assert (forward["passes"], both["passes"]) == compare.PASSES
    assert forward["peak_mb"] == 2 * 16 * 20 * 24 * 4 / 1e6  # the output, and nothing else
    assert len(both["peer_ms"]) == 2
    main(tiny_benchmark)
    assert re.search(r"\| small +\| cpu +\| forward\+backward", capsys.readouterr().out)


def test_bench_refuses_to_time_a_wrong_result(tiny_benchmark, monkeypatch, capsys):
    fuse_views = compare.fuse_views
    monkeypatch.setattr(compare, "fuse_views", lambda *a, **k: fuse_views(*a, **k) * 1.001)
    with pytest.raises(SystemExit):
        main(tiny_benchmark)
    assert "cpu: the output differs from plain PyTorch's by 1.0e-03" in capsys.readouterr().err


def test_the_index_gather_peer_is_right():
    inputs = workloads.Workload(4, 3, (9, 12), 2, (20, 24), 3.0, 25).inputs(
        CPU, torch.float32, True
    )
    leaves = inputs.features, inputs.scores
    got = by_index_gather(*leaves, plan_sampling(inputs.cameras, inputs.grid))
    torch.testing.assert_close(got, compare.ours(inputs, "reference").fuse(*leaves))


def test_example_on_real_frames(datasets, tmp_path):
    generator, widths = torch.Generator().manual_seed(0), [3, 64, 64, 128, 128, 256, 256, 256]
    weights = {}  # a stand-in for VGG-16, so that nothing is downloaded
    for layer, inputs, outputs in zip((0, 2, 5, 7, 10, 12, 14), widths, widths[1:], strict=False):
        weights[f"features.{layer}.weight"] = torch.randn(
            outputs, inputs, 3, 3, generator=generator
        ) / (2 * inputs**0.5)
        weights[f"features.{layer}.bias"] = torch.zeros(outputs)
    save_file(weights, tmp_path / "vgg.safetensors")

    example = ROOT / "examples" / "fuse_real_frames.py"
    command = [sys.executable, example, datasets / "PETS2009", "--vgg", "vgg.safetensors"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert re.match("backend (cpu|cuda|triton):", printed)
    differences = re.findall(r"from the reference (\S+)", printed)
    assert [float(difference) < 1e-4 for difference in differences] == [True] * 3

    # The views agree on the ground, better than they do 2 m apart.
    picture = cv2.imread(str(tmp_path / "fused_ground.png"), cv2.IMREAD_GRAYSCALE).astype(float)
    first, second, _ = np.split(picture[30 : len(picture) // 2], 3, axis=1)

    def agreement(shift):
        moved = np.roll(second, shift, (0, 1))
        both = (first > 0) & (moved > 0)
        return np.corrcoef(first[both], moved[both])[0, 1]

    assert agreement((0, 0)) > max(map(agreement, [(20, 0), (-20, 0), (0, 20), (0, -20)]))


def test_example_recovers_a_camera_pose():
    command = [sys.executable, ROOT / "examples" / "recover_camera_pose.py", "--seed", "11"]
    printed = subprocess.check_output(command, text=True)
    knocked, (degrees, centimetres) = re.findall(r"off by (\S+) degrees and (\S+) cm", printed)
    assert knocked == ("1.0000", "20.00")
    assert float(degrees) < 0.01
    assert float(centimetres) < 0.5


def test_help_needs_no_torch_and_the_package_loads_on_first_use():
    program = """
import contextlib, sys
from concurrent.futures import ThreadPoolExecutor
import cvcs_fast as cf
from cvcs_fast.cli import main
with contextlib.suppress(SystemExit):
    main(["--help"])
assert not {"torch", "numpy"} & set(sys.modules)
with ThreadPoolExecutor(3) as pool:
    assert all(pool.map(lambda _: cf.fuse_views, range(3)))
assert "fuse_views" in dir(cf) and not hasattr(cf, "fuse")
from cvcs_fast import *
assert nn.ViewFusion and models.CVCS.load() and fuse_views is cf.fuse_views
assert not {"torch._dynamo", "cv2", "triton"} & set(sys.modules)
"""
    assert "demo" in subprocess.check_output([sys.executable, "-c", program], text=True)
