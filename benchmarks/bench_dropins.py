"""The drop-ins beside kornia and torch, forward + backward, in NCHW float32."""

import itertools

import pytest
import torch
from dropin_shapes import SHAPES, Contest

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
