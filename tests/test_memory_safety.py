"""Hostile arguments to the registered ops. scripts/check_memory.sh runs this under sanitizers."""

import math
import os
import random

import pytest
import torch
from cases import make_grid, make_rig

from cvcs_fast.ops.problem import DTYPES, MODES, PADDINGS, REDUCTIONS, SOURCES, Problem

SEEDS = int(os.environ.get("CVCS_FAST_SEEDS", 40))
SIDES = 1, 1, 2, 3, 7, 15, 16, 17, 33, 64, 70
WILD = torch.tensor([math.nan, math.inf, -math.inf, 3e38, -3e38, 2.0**31, -2, -1, -0.0, 1, 1e-40])
ops = torch.ops.cvcs_fast


def spoiled(values, share):
    return torch.where(
        torch.rand(values.shape) < share,
        WILD[torch.randint(len(WILD), values.shape)].to(values),
        values,
    )


def scattered(values, rng):
    """The same values with random strides, ending where their memory does, among junk."""
    order = rng.sample(range(values.ndim), values.ndim)
    strides, extent = [0] * values.ndim, 1
    for axis in order:
        strides[axis] = extent + rng.choice([0, 0, 0, 1, 3])
        extent += strides[axis] * max(values.shape[axis] - 1, 0)
    start = rng.choice([0, 0, 1])
    junk = math.nan if values.is_floating_point() else 1
    return (
        values.new_full([start + extent], junk)
        .as_strided(values.shape, strides, start)
        .copy_(values)
    )


def hostile_problem(rng):
    pick, dtype, share = rng.choice, rng.choice(DTYPES), rng.choice([0, 0.02, 0.5])
    batch, planes, views, source = pick([1, 2]), pick([1, 2]), pick([1, 2, 3, 9]), pick(SOURCES)
    features = torch.randn(batch, views, pick([1, 2, 3, 5, 8, 19, 33]), pick(SIDES), pick(SIDES))
    pairs = batch, planes, views, pick(SIDES[:7]), pick(SIDES)
    basis, pads, reduce = None, source not in SOURCES[:2], pick(REDUCTIONS)
    if source == "cameras":
        coordinates = make_rig(views, rng.randrange(9)).table
        basis = spoiled(make_grid(pairs[3:], (batch, planes)).basis, share / 4)
    elif source == "homographies":
        coordinates = torch.eye(3) + torch.randn(*pairs[:3], 3, 3) * pick([0, 0.01, 1])
    else:
        coordinates = torch.randn(*pairs, 2) * pick([0.3, 1, 30])
    settings = {"reduce": reduce, "source": source, "contiguous": pick([False, True])}
    if pads:
        settings |= {
            "mode": pick(MODES),
            "padding": pick(PADDINGS),
            "align_corners": pick([False, True]),
        }
    if reduce != "none":
        weighting = pick([None, "weights"] if pads else [None, "weights", "scores"])
        shapes = {"weights": pairs, "scores": (batch, views, pick(SIDES), pick(SIDES))}
        if weighting:
            settings[weighting] = spoiled(torch.randn(shapes[weighting]), share).to(pick(DTYPES))
        settings["noise_views"] = 0 if pads else rng.randrange(views)
    settings["view_mask"] = pick([None, torch.rand(batch, views) < 0.7])
    return Problem(features.to(dtype), spoiled(coordinates, share), basis, *pairs[3:], **settings)


def everything(problem, name, grad, winner, channels_last):
    weighted = problem.scores is not None or problem.weights is not None
    wanted = True, weighted, problem.is_tabled
    results = [ops.fuse(*problem, name, True)[0]]
    results += ops.fuse_backward(grad, winner, *problem, name, channels_last, wanted)
    if problem.scores is not None:
        selection = problem.scores, *problem[1:5], problem.view_mask, name
        results.append(ops.select(*selection))
        results += ops.select_backward(results[-1], *selection, problem.is_tabled)
    return [result.cpu() for result in results]


@pytest.mark.parametrize("backend", ["cpu", "cpu-avx2", "cpu-baseline", "cuda"], indirect=True)
@pytest.mark.parametrize("seed", range(SEEDS))
def test_nothing_around_the_arguments_reaches_a_result(backend, seed):
    torch.manual_seed(seed)
    problem = hostile_problem(rng := random.Random(seed))
    *layers, channels, height, width = problem.out_shape
    grad = torch.randn(problem.out_shape).to(problem.features.dtype)
    shape = (*layers, height, width, channels) if problem.reduce == "max" else (0,)
    winner = torch.randint(rng.choice([3, 256]), shape, dtype=torch.uint8)

    def run(lay_out):
        *operands, own_grad, own_winner = (
            lay_out(item.to(backend.device)) if torch.is_tensor(item) else item
            for item in (*problem, grad, winner)
        )
        return everything(Problem(*operands), backend.name, own_grad, own_winner, seed % 2 == 0)

    for got, dense in zip(run(lambda t: scattered(t, rng)), run(torch.clone), strict=True):
        # The layout may change the order of a sum, and so also which infinity or NaN it ends in.
        tame = dense.isfinite() & (dense.abs() < 1e4)
        scale = dense[tame].abs().max().item() if tame.any() else 0
        slack = 1e-4 + 2 * torch.finfo(got.dtype).eps
        torch.testing.assert_close(got[tame], dense[tame], rtol=slack, atol=slack * scale)
