"""Counting with the bundled weights, through each interface, and the memory of a long run."""

import dataclasses
import subprocess
import sys
import time
from functools import partial

import cv2
import pytest
import torch
import yaml

from cvcs_fast.bench.measure import in_turns
from cvcs_fast.counting import CrowdCounter, export_onnx
from cvcs_fast.counting.exporting import Baked
from cvcs_fast.data import Area, generate_scene, synth

SITES = {"80×80 cells, 3 views": ((40, 40), 3), "180×200 cells, 5 views": ((100, 90), 5)}
# Not getrusage, whose peak starts at that of the parent process.
PEAK = """
import sys
from cvcs_fast.cli import main
main(sys.argv[1:])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.parametrize("site", SITES)
def test_one_instant(site, device, table, tmp_path):
    (length, width), views = SITES[site]
    scene = generate_scene(
        1, "test", settings=dataclasses.replace(synth.PRESETS["paper"], cameras=(views, views))
    )
    scene = dataclasses.replace(scene, area=Area(-length / 2, -width / 2, length / 2, width / 2))
    images, make = scene.read(0).images, partial(CrowdCounter.for_scene, scene, size=(360, 640))
    counter, quickest = (
        make(device=str(device), precision=name) for name in ("float32", "bfloat16")
    )
    # With grad mode on, its frozen layers record nothing, and take none of our quicker forms.
    plain, pictures = Baked(counter), torch.stack(images).movedim(1, -1).contiguous()

    def eager():
        with torch.autocast(device.type, torch.bfloat16):
            return plain(pictures.to(device))[0].item()

    runs = {
        "eager bfloat16": eager,
        "CrowdCounter": lambda: counter(images).count,
        "in bfloat16": lambda: quickest(images).count,
    }
    if device.type == "cpu":
        import onnxruntime

        export_onnx(counter, tmp_path / "site.onnx")
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = torch.get_num_threads()
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(tmp_path / "site.onnx", settings)
        feed = {"images": pictures.numpy()}
        runs["onnxruntime"] = lambda: session.run(["count"], feed)[0].item()
    counts = [run() for run in runs.values()]
    assert counts == pytest.approx([counts[0]] * len(counts), rel=0.02)
    ms = in_turns(list(runs.values()), device, 4)
    times = {name: f"{own:,.1f}" for name, own in zip(runs, ms, strict=True)}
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
