"""A training step of the paper's recipe beside plain PyTorch: its time, memory and data."""

import dataclasses
import json
import statistics
import time
from functools import partial

import pytest
import torch

import cvcs_fast as cf
from cvcs_fast import engine
from cvcs_fast.bench import peers
from cvcs_fast.bench.measure import in_turns, peak_bytes
from cvcs_fast.data import Area, RandomSamples, generate_scene, generate_scenes, open_scenes, synth
from cvcs_fast.engine.objectives import MultiView
from cvcs_fast.models import CVCS

PAPER = engine.load_config("paper")


def draw(device, views, **changes):
    """From a site of 90 m by 100 m, like the largest of the paper's."""
    scene = dataclasses.replace(generate_scene(0, settings="paper"), area=Area(-50, -45, 50, 45))
    sampling = dataclasses.replace(PAPER.sampling(PAPER.model), views=views, **changes)
    return sampling.draw(scene, 0).to(device)


def make_model(device, **settings):
    torch.manual_seed(0)
    return CVCS(**settings).to(device)


def step(model, loss, device):
    with torch.autocast(device.type, torch.bfloat16):
        value = loss()
    torch.autograd.grad(value, list(model.parameters()), allow_unused=True)
    return value.detach()


def ours(device, views=5, compiled=False, merge_patches=False, **settings):
    model, batch = make_model(device, **settings), draw(device, views, merge_patches=merge_patches)
    for part in (model.extractor, model.decoder) if compiled else ():
        part.compile(dynamic=False)
    objective = MultiView(model)
    return partial(step, model, lambda: objective([batch], [0])[0], device)


def plain(device, views=5):
    """The same layers around `F.grid_sample`, with the geometry and the noise made beforehand."""
    model, batch = make_model(device), draw(device, views)
    pictures = model.normalise(batch.images[0])
    pictures = torch.cat([pictures, torch.randn_like(pictures[:1])])
    cameras = batch.cameras[0, [*range(views), 0]]
    sampling = peers.plan_sampling(cameras, batch.grid)
    distances = cf.distance_maps(cameras, (90, 160), 1.75)[:, None]

    def loss():
        features = model.extractor(pictures.contiguous(memory_format=torch.channels_last))
        scores = model.view_weights.affine(distances).transpose(0, 1)
        fused = peers.by_grid_sample(features[None], scores, sampling)[0]
        density = model.decoder(fused.contiguous(memory_format=torch.channels_last))
        return ((density - batch.density[0]) * batch.counted[0] * 100).square().mean()

    return partial(step, model, torch.compile(loss, dynamic=False), device)


def convolutions(device, compiled):
    model = make_model(device)
    shapes = (6, 360, 640, 3), (5, 160, 180, 256)
    pictures, fused = (torch.randn(shape, device=device).movedim(-1, 1) for shape in shapes)
    fused = fused.bfloat16().requires_grad_()
    for part in (model.extractor, model.decoder) if compiled else ():
        part.compile(dynamic=False)

    def run():
        with torch.autocast(device.type, torch.bfloat16):
            outs = model.extractor(pictures), model.decoder(fused)
        leaves = [fused, *model.extractor.parameters(), *model.decoder.parameters()]
        torch.autograd.grad(outs, leaves, [out.detach() for out in outs])
        return outs[1].detach().sum()

    return run


def test_step(device, table):
    torch.compiler.reset()
    compiled = device.type == "cuda"  # Inductor is not what a CPU run would use
    runs = {
        "plain PyTorch, compiled": plain(device),
        "its convolutions alone": convolutions(device, compiled),
        "ours": ours(device, compiled=compiled),
        "ours, merge_patches": ours(device, merge_patches=True),
    }
    assert all(run().isfinite() for run in runs.values())
    ms = dict(zip(runs, in_turns(list(runs.values()), device, 3, turns=3), strict=True))
    for name, own in ms.items():
        row = {"step": name, "ms": f"{own:,.1f}"}
        row["speed-up"] = f"{ms['plain PyTorch, compiled'] / own:.2f}×"
        row["× convolutions"] = f"{own / ms['its convolutions alone']:.2f}"
        table("forward and backward in bfloat16, 5 views and 5 patches", row)


@pytest.mark.parametrize("views", [5, 32])
def test_memory(views, device, table):
    torch.compiler.reset()
    peer = plain(device, views)
    if device.type == "cuda":  # where tuning the first call's kernels takes memory of its own
        peer()
    peer_mb = peak_bytes(peer, device) / 1e6
    row = {"views": views, "plain PyTorch, compiled": f"{peer_mb:,.0f}"}
    for chunk in 0, 1:
        mb = peak_bytes(ours(device, views, view_chunk=chunk), device) / 1e6
        row[f"view_chunk={chunk}"] = f"{mb:,.0f} (1/{peer_mb / mb:.1f})"
    table("peak MB of that step", row)


@pytest.fixture(scope="module")
def jpegs(tmp_path_factory):
    """Pictures as large as those of the paper's dataset."""
    changes = {"scenes": 1, "frames": 2, "cameras": (10, 10), "size": (1080, 1920)}
    folder = tmp_path_factory.mktemp("jpegs") / "scenes"
    synth.write_scenes(folder, dataclasses.replace(synth.PRESETS["paper"], **changes))
    return folder


@pytest.mark.parametrize("preset", ["paper", "default"])
@pytest.mark.parametrize("source", ["JPEG files", "the generator"])
def test_data(preset, source, device, table, jpegs, tmp_path):
    config, data = engine.load_config(preset), jpegs if source == "JPEG files" else None
    scenes = open_scenes(data) if data else generate_scenes(23, settings=config.generator)
    samples, threads = (
        RandomSamples(scenes, config.sampling(config.model), 31),
        torch.get_num_threads(),
    )
    torch.set_num_threads(1)  # as in a loader's process
    samples[0]
    began = time.perf_counter()
    assert all(samples[index].images.any() for index in range(1, len(samples)))
    ms = 1e3 * (time.perf_counter() - began) / (len(samples) - 1) * config.batch
    torch.set_num_threads(threads)
    row = {"preset": preset, "from": source, "ms on one core": f"{ms:.0f}"}
    if device.type == "cuda":
        short = {"steps": 400, "pretrain_steps": 0, "vgg": "none"}
        overrides = f"run.device={device}", "run.test_frames=0"
        engine.train(tmp_path, engine.load_config(preset, None, overrides, **short), data)
        steps = list(map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines()))[
            100:400
        ]
        waits, totals = ([step[key] for step in steps] for key in ("data_seconds", "seconds"))
        row["ms a step"] = f"{1e3 * statistics.mean(totals):.1f}"
        row["waiting"] = f"{sum(waits) / sum(totals):.0%}"
    table("one step's data", row)
