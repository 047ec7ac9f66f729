"""Counting with the bundled weights, through each interface, and the memory of a long run."""

import dataclasses
import subprocess
import sys
import time
from functools import partial

import cv2
import numpy as np
import pytest
import torch
import yaml

from cvcs_fast.bench.measure import median_ms
from cvcs_fast.counting import CrowdCounter, export_onnx
from cvcs_fast.data import Area, generate_scene, synth
from cvcs_fast.models import CVCS

SITES = {"40 m, 3 views": (40, 3), "95 m, 5 views": (95, 5)}
# Not getrusage, whose peak starts at that of the parent process.
PEAK = """
import sys
from cvcs_fast.cli import main
main(sys.argv[1:])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.parametrize("site", SITES)
def test_one_instant(site, device, table, tmp_path):
    side, views = SITES[site]
    scene = generate_scene(
        1, "test", settings=dataclasses.replace(synth.PRESETS["paper"], cameras=(views, views))
    )
    scene = dataclasses.replace(scene, area=Area(*np.multiply((-1, -1, 1, 1), side / 2)))
    images, make = scene.read(0).images, partial(CrowdCounter.for_scene, scene, size=(360, 640))
    plain, counter = CVCS.load(backend="reference").to(device), make(device=str(device))
    inputs = torch.stack(images)[None].to(device), scene.cameras, scene.area.grid()
    runs = {
        "plain PyTorch": torch.no_grad()(lambda: plain(*inputs).sum().item()),
        "CrowdCounter": lambda: counter(images).count,
    }
    quickest = make(device=str(device), precision="auto")
    runs["precision=auto"] = lambda: quickest(images).count
    if device.type == "cpu":
        import onnxruntime

        export_onnx(counter, tmp_path / "site.onnx")
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(tmp_path / "site.onnx", settings)
        feed = {"images": torch.stack(images).movedim(1, -1).contiguous().numpy()}
        runs["onnxruntime"] = lambda: session.run(["count"], feed)[0].item()
    counts = [run() for run in runs.values()]
    assert counts == pytest.approx([counts[0]] * len(counts), rel=0.02)
    times = {name: f"{median_ms(run, device):,.0f}" for name, run in runs.items()}
    table("ms for one instant of 640×360 views", {"site": site} | times)


def test_memory_over_a_long_video(table, tmp_path):
    scene, cameras = generate_scene(0, settings="tiny"), []
    for view in range(2):
        pictures = [scene.source.image(frame, view, (96, 160)) for frame in scene.frames]
        codec = cv2.VideoWriter.fourcc(*"mp4v")
        writer = cv2.VideoWriter(str(tmp_path / f"{view}.mp4"), codec, 1, (160, 96))
        for frame in range(10_800):
            writer.write(pictures[frame % len(pictures)])
        writer.release()
        own = scene.cameras[view]
        calibration = {"K": own.K.tolist(), "R": own.R.tolist(), "tvec": own.t.tolist()}
        cameras.append({"name": str(view), "frames": f"{view}.mp4", "calibration": calibration})
    (site := tmp_path / "site.yaml").write_text(
        yaml.safe_dump({"area": list(scene.area), "cameras": cameras})
    )
    for frames in 1_800, 10_800:
        options = "--frames", f"0-{frames - 1}", "--size", "80x48", "--out", tmp_path / str(frames)
        began = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-c", PEAK, "count", site, *options])
        row = {
            "seconds": f"{time.perf_counter() - began:.0f}",
            "peak MB": int(printed.split()[-1]) // 1024,
        }
        table("`count` of two videos at one frame a second", {"frames": frames} | row)
