"""`cf.grid_sample` against `F.grid_sample`."""

import itertools
import math
import random
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from cases import assert_all_close, channels_last
from warps import differentiate, normal

import cvcs_fast as cf
from cvcs_fast.ops.problem import Problem

SETTINGS = list(
    itertools.product(["bilinear", "nearest"], ["zeros", "border", "reflection"], [False, True])
)
every_setting = pytest.mark.parametrize(("mode", "padding", "align"), SETTINGS)


def ours(backend, maps, grid, *settings):
    def sample(input, grid):
        return cf.grid_sample(input, grid, *settings, backend=backend[0])

    return differentiate(sample, backend[1], input=maps, grid=grid)


def original(maps, grid, *settings, device="cpu"):
    def sample(input, grid):
        return F.grid_sample(input, grid, *settings)

    return differentiate(sample, device, input=maps, grid=grid)


@every_setting
def test_sweep(backend, mode, padding, align):
    draw = random.Random(f"{mode}{padding}{align}")
    sizes = [(1, 1), (1, 6), (5, 1), (2, 2), (7, 9), (19, 14)]
    for seed, size in enumerate(sizes):
        dtype = (torch.float32, torch.float64)[(seed + align) % 2]
        batch, channels = draw.randint(1, 3), draw.choice([1, 3, 8, 21, 40])
        maps = normal(batch, channels, *size, seed=seed, dtype=dtype)
        maps = draw.choice([channels_last, torch.Tensor.contiguous])(maps)
        shape = draw.choice([(1, 1), (1, 70), (9, 1), (6, 7)])
        grid = normal(batch, *shape, 2, seed=seed + 50, dtype=dtype) * draw.choice([0.6, 1, 4])
        got = ours(backend, maps, grid, mode, padding, align)
        assert_all_close(got, original(maps, grid, mode, padding, align))
        assert got["out"].is_contiguous()


@every_setting
def test_pixel_centres_edges_and_ties(backend, mode, padding, align):
    size = 9 if align else 8  # so that every quarter pixel is exact
    steps = torch.arange(-24, 25) / 16
    grid = torch.cartesian_prod(steps, steps[::2]).view(1, 49, 25, 2)
    maps = normal(1, 2, size, size, dtype=torch.float32)
    settings = mode, padding, align
    assert_all_close(ours(backend, maps, grid, *settings), original(maps, grid, *settings))


@pytest.mark.parametrize("size", [3, 7, 10, 45])
def test_nearest_rounds_as_torch_does_where_ties_are_inexact(backend, size):
    maps = torch.arange(size * size).float().view(1, 1, size, size).to(backend.device)
    for align in False, True:
        side = 2 * size - 1 if align else 2 * size + 1
        identity = torch.eye(2, 3, device=backend.device)[None]
        grid = F.affine_grid(identity, (1, 1, side, side), align_corners=True)
        got = cf.grid_sample(maps, grid, "nearest", align_corners=align, backend=backend.name)
        assert torch.equal(got, F.grid_sample(maps, grid, "nearest", align_corners=align))


@every_setting
def test_far_and_non_finite_coordinates(backend, mode, padding, align):
    far = [] if padding == "reflection" else [3e9, -3e9, 1e30, -1e30]  # no phase is left out there
    values = torch.tensor([math.nan, math.inf, -math.inf, 0.3, -0.55, 100.3, *far])
    grid = torch.cartesian_prod(values, values)[None, None]
    maps, settings = normal(1, 4, 5, 6, dtype=torch.float32), (mode, padding, align)
    got = ours(backend, maps, grid, *settings)
    forward = F.grid_sample(maps.to(backend.device), grid.to(backend.device), *settings)
    assert_all_close({"out": got["out"]}, {"out": forward.cpu()})

    if padding == "zeros":
        expected = original(maps, grid, *settings, device=backend.device)
    else:  # torch's backward pass crashes here; its forward pass reads the first pixel
        lost = grid.isnan() if padding == "border" else ~grid.isfinite()
        expected = original(maps, grid.masked_fill(lost, -1), *settings)
    assert_all_close(got, expected)


@every_setting
def test_no_coordinate_reads_outside_the_map(backend, mode, padding, align):
    framed = torch.full((3, 8, 7, 8), math.nan)
    framed[1, :, 1:-1, 1:-1] = 1
    maps = channels_last(framed.to(backend.device))[1:2, :, 1:-1, 1:-1]
    bits = torch.randint(
        -(2**31), 2**31, (1, 20, 20, 2), generator=torch.Generator().manual_seed(0)
    )
    grid = bits.int().view(torch.float32).nan_to_num(3e38)  # floats of every size
    got = ours(backend, maps, grid, mode, padding, align)
    overflows = (grid.abs() > 1e37).any(-1)[:, None]
    assert ((got["out"] >= 0) & (got["out"] < 1.001) | overflows).all()
    assert got["input"].isfinite().all()


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_holes_spread_no_further_than_in_torch(backend, mode, value):
    maps = normal(1, 2, 5, 6, dtype=torch.float32)
    maps[0, 0, 1, 1] = maps[0, 1, 4, 5] = value
    grid = normal(1, 20, 20, 2, dtype=torch.float32)

    def run(sample, device):
        leaf = maps.to(device).clone().requires_grad_()
        out = sample(leaf, grid.to(device), mode, align_corners=False)
        return {"out": out.detach().cpu(), "input": torch.autograd.grad(out, leaf, out)[0].cpu()}

    got = run(partial(cf.grid_sample, backend=backend.name), backend.device)
    assert_all_close(got, run(F.grid_sample, "cpu"))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("half_grid", [False, True])
def test_half_precision_is_sampled_in_float32(backend, dtype, half_grid):
    maps = normal(1, 8, 3, 700, dtype=dtype)  # too wide for half-precision coordinates
    grid = normal(1, 5, 6, 2, dtype=dtype if half_grid else torch.float32) / 2
    got = ours(backend, maps, grid, "bilinear", "zeros", True)
    assert [value.dtype for value in got.values()] == [dtype, dtype, grid.dtype]
    assert_all_close(got, original(maps.float(), grid.float(), "bilinear", "zeros", True))


def test_large_half_precision_maps_are_right_where_torch_is_not():
    maps, grid = normal(1, 1, 300, 300, dtype=torch.float16), normal(1, 4, 4, 2).half()
    expected = F.grid_sample(maps.float(), grid.float(), align_corners=False).half()
    assert torch.equal(cf.grid_sample(maps, grid), expected)


@pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)
def test_more_samples_than_there_may_be_views(backend):
    maps, grid = normal(260, 2, 1, 2), normal(260, 1, 2, 2)
    settings = "bilinear", "zeros", False
    assert_all_close(ours(backend, maps, grid, *settings), original(maps, grid, *settings))


def test_a_permuted_and_expanded_grid(backend):
    maps, grid = normal(3, 2, 4, 5), normal(2, 1, 2, 3).permute(1, 3, 2, 0).expand(3, 3, 2, 2)
    settings = "bilinear", "zeros", False
    assert_all_close(ours(backend, maps, grid, *settings), original(maps, grid, *settings))


@pytest.mark.parametrize("name", ["auto", "cpu"])
@pytest.mark.parametrize(
    ("maps", "grid", "mode"),
    [
        ((2, 3, 5, 6), (2, 4, 4, 2), "bicubic"),
        ((2, 3, 4, 5, 6), (2, 3, 4, 4, 3), "bilinear"),
        ((0, 3, 5, 6), (0, 4, 4, 2), "bilinear"),
        ((2, 0, 5, 6), (2, 4, 4, 2), "bilinear"),
        ((2, 3, 5, 6), (2, 0, 4, 2), "nearest"),
    ],
    ids=str,
)
def test_whatever_else_torch_accepts(name, maps, grid, mode):
    arguments = normal(*maps), normal(*grid), mode, "border", True
    torch.testing.assert_close(ours((name, "cpu"), *arguments), original(*arguments))


def test_align_corners_defaults_to_false():
    maps, grid = normal(1, 2, 4, 5), normal(1, 3, 3, 2)
    for name in "auto", "cpu":
        got = cf.grid_sample(maps, grid, backend=name)
        torch.testing.assert_close(got, F.grid_sample(maps, grid, align_corners=False))


@pytest.mark.parametrize("backend", ["cuda", "triton"], indirect=True)
def test_on_a_gpu_a_coordinate_that_is_not_finite_is_padding(backend, monkeypatch):
    monkeypatch.setattr(Problem, "spreads_nan", False)  # already so, unless the GPU is emulated
    values = torch.tensor([math.nan, math.inf, -math.inf, 0.3])
    grid, maps = torch.cartesian_prod(values, values)[None, None], normal(1, 4, 5, 6).float()
    settings = "bilinear", "zeros", False
    expected = original(maps, grid.nan_to_num(9, 9, 9), *settings)
    assert_all_close(ours(backend, maps, grid, *settings), expected)
