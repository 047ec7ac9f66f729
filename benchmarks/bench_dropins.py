"""The drop-ins beside kornia and torch, forward + backward, in NCHW float32.

`test_shape` runs the shapes of other codebases against the originals, eager and compiled.
`test_sweep` looks for any size at which a drop-in loses to its eager original.
"""

import itertools
import random
import statistics
import time
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from dropin_shapes import SHAPES, Contest, Shape

import cvcs_fast as cf
from cvcs_fast.bench.compare import checked_error
from cvcs_fast.bench.measure import median_ms, peak_bytes

kornia_warp = pytest.importorskip("kornia").geometry.warp_perspective

# Of the mean error: the features are noise, so the rounding of coordinates near 480 shows.
LIMITS = {"output": 1e-3, "gradient": 5e-3}


def contenders(contest):
    """Our ways, each with the names of the originals that it replaces; and those originals."""
    originals = {"kornia": contest.by_warp(kornia_warp), "F.grid_sample": contest.by_grid()}
    if contest.shape.reduce:
        return {"warp_reduce": (contest.by_warp_reduce, list(originals))}, originals
    return {
        "warp_perspective": (contest.by_warp(cf.warp_perspective), ["kornia"]),
        "grid_sample": (contest.by_grid(cf.grid_sample), ["F.grid_sample"]),
    }, originals


def upstream(out):
    """kornia gives NaN at the odd cell that falls exactly on a horizon."""
    return out.nan_to_num().sin()


def training_step(contest, forward):
    """A function that runs both passes. The upstream gradient follows from the results alone."""
    with torch.no_grad():
        outs = forward()
        grads = [upstream(out) for out in outs] if isinstance(outs, list) else upstream(outs)
        del outs

    def run():
        outs = forward()
        return outs, torch.autograd.grad(outs, contest.leaves, grads)

    return run


def summary(run):
    """Little enough to keep: each plane's last channel, and some of the features' gradient."""
    outs, (of_src, *_) = run()
    planes = [out[0].detach().select(-3, -1).flatten() for out in outs]
    return torch.cat(planes), of_src[0, -4:].clone()


@pytest.mark.parametrize("name", SHAPES)
def test_shape(name, device, table, pytestconfig):
    contest = Contest(SHAPES[name], device)
    ours, originals = contenders(contest)
    for function, (forward, replaced) in ours.items():
        run = training_step(contest, forward)
        got, ms, mb = summary(run), median_ms(run, device), peak_bytes(run, device) / 1e6
        peer_ms, peer_mb = {}, {}
        for peer, compiled in itertools.product(
            replaced, (False, True)[: 2 - pytestconfig.option.eager]
        ):
            torch.compiler.reset()
            rival = torch.compile(originals[peer]) if compiled else originals[peer]
            run, label = training_step(contest, rival), "compiled " * compiled + peer
            checked_error(function, got, [part.nan_to_num() for part in summary(run)], LIMITS)
            peer_ms[label], peer_mb[label] = median_ms(run, device), peak_bytes(run, device) / 1e6
        best = min(peer_ms, key=peer_ms.get)
        table(
            "drop-ins on the shapes of other codebases",
            {
                "shape": name,
                "function": function,
                "ms": f"{ms:.1f}",
                "peer ms": f"{peer_ms[best]:.1f}",
                "speed-up": f"{peer_ms[best] / ms:.1f}×",
                "MB": f"{mb:.0f}",
                "peer MB": f"{min(peer_mb.values()):.0f}",
                "best peer": best,
            },
        )


def speedup(ours, original, device, seconds):
    """Of the best times, taken in shuffled turns.

    Whether the allocator has pages ready can double a time, even between two runs of the same code.
    """
    synchronize = torch.get_device_module(device).synchronize
    times, deadline = ([], []), time.perf_counter() + seconds
    while len(times[0]) < 8 or time.perf_counter() < deadline:
        for run, record in random.sample([(ours, times[0]), (original, times[1])], 2):
            start = time.perf_counter()
            run()
            synchronize(device)
            record.append(time.perf_counter() - start)
    return min(times[1]) / min(times[0])


SIDES = [
    (1, 1),
    (4, 3),
    (17, 23),
    (60, 50),
    (200, 30),
    (20, 150),
    (300, 280),
]  # of maps, of results
SETTINGS = [("bilinear", "zeros"), ("bilinear", "reflection"), ("nearest", "border")]


def sweep_cases(function, device):
    """(description, ours, original) for each size and setting."""
    sizes = itertools.product((1, 6), (1, 3, 10, 20, 40, 70, 200), SIDES)
    for (views, channels, (side, cells)), (mode, padding) in itertools.product(sizes, SETTINGS):
        if views * channels * max(side, cells) ** 2 > 4e7:
            continue
        reduce = "mean" if function == "warp_reduce" else None
        contest = Contest(Shape(views, channels, (side, side + 1), (cells, cells), reduce), device)
        settings = {"mode": mode, "padding_mode": padding}
        if function == "grid_sample":
            arguments = contest.src, contest.grid[:, 0].contiguous(), mode, padding, True
            ways = partial(cf.grid_sample, *arguments), partial(F.grid_sample, *arguments)
        else:
            warp = contest.by_warp(partial(cf.warp_perspective, **settings))
            ours = partial(contest.by_warp_reduce, **settings) if reduce else warp
            ways = ours, contest.by_warp(partial(kornia_warp, **settings))
        case = f"{views}×{channels}×{side}×{side + 1} → {cells}×{cells}, {mode}, {padding}"
        yield case, *(training_step(contest, way) for way in ways)


@pytest.mark.parametrize("function", ["grid_sample", "warp_perspective", "warp_reduce"])
def test_sweep(function, device, table):
    ratios = {}
    for case, *ways in sweep_cases(function, device):
        ratios[case] = speedup(*ways, device, seconds=0.1)
        if ratios[case] < 0.95:  # a short look is easily upset by the allocator or the scheduler
            ratios[case] = speedup(*ways, device, seconds=3)
    worst = min(ratios, key=ratios.get)
    table(
        "drop-ins from one pixel up: speed-up on the eager original",
        {
            "function": function,
            "cases": len(ratios),
            "median": f"{statistics.median(ratios.values()):.2f}×",
            "best": f"{max(ratios.values()):.1f}×",
            "worst": f"{ratios[worst]:.2f}×",
            "over 10 % slower": sum(ratio < 1 / 1.1 for ratio in ratios.values()),
            "worst case": worst,
        },
    )
