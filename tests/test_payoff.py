"""Which calls of the drop-ins "auto" gives to the kernels, and which to torch."""

import math

import pytest
import torch
import torch.nn.functional as F
from cases import assert_all_close, assert_close
from torch.autograd import forward_ad
from torch.profiler import ProfilerActivity, profile
from warps import differentiate, homographies, normal

import cvcs_fast as cf
from cvcs_fast.ops import payoff


def uses_kernels(run):
    with profile(activities=[ProfilerActivity.CPU], acc_events=True) as trace:
        run()
    names = {event.name for event in trace.events()}
    assert ("cvcs_fast::fuse" in names) != ("aten::grid_sampler" in names)
    return "cvcs_fast::fuse" in names


def feature_maps():
    return torch.randn(2, 320, 30, 40), torch.rand(2, 50, 60, 2) * 2 - 1


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_feature_maps_run_fused(mode, padding):
    (maps, grid), M = feature_maps(), homographies((2,), (30, 40), (50, 60))
    settings = {"mode": mode, "padding_mode": padding}
    assert uses_kernels(lambda: cf.grid_sample(maps, grid, **settings))
    assert uses_kernels(lambda: cf.warp_perspective(maps, M, (50, 60), **settings))
    assert uses_kernels(lambda: cf.warp_reduce(maps[None], M[None], (50, 60), **settings))


@pytest.mark.parametrize(
    ("maps", "cells"),
    [((1, 64, 4, 4), (3, 3)), ((2, 3, 300, 300), (300, 300)), ((1, 256, 200, 200), (1, 300))],
    ids=["tiny", "pictures", "few points"],
)
def test_torch_keeps_what_it_does_sooner(maps, cells):
    grid, M = torch.zeros(maps[0], *cells, 2), torch.eye(3).expand(maps[0], 3, 3)
    assert not uses_kernels(lambda: cf.grid_sample(torch.zeros(maps), grid))
    assert uses_kernels(lambda: cf.warp_perspective(torch.zeros(maps), M, cells))
    learned = M.clone().requires_grad_()  # which takes a grid, as torch does
    assert not uses_kernels(lambda: cf.warp_perspective(torch.zeros(maps), learned, cells))


def test_sides_past_the_kernels_limit_go_to_torch(monkeypatch):
    monkeypatch.setattr(payoff, "MAX_SIDE", 59)
    assert not uses_kernels(lambda: cf.grid_sample(*feature_maps()))


@pytest.mark.parametrize("padding", ["border", "reflection"])
@pytest.mark.parametrize("cells", [2, 70_000], ids=["tiny", "large"])
@pytest.mark.parametrize("pair", [(math.nan, 0.1), (math.inf, -math.inf), (3e38, -3e38)], ids=str)
def test_torch_is_kept_from_reading_out_of_bounds(padding, cells, pair):
    grid = torch.tensor(pair).repeat(1, 1, cells, 1)
    leaves = {"input": normal(1, 3, 5, 6).float(), "grid": grid}

    def run(name):
        return differentiate(
            lambda input, grid: cf.grid_sample(input, grid, "bilinear", padding, backend=name),
            **leaves,
        )

    assert_all_close(run("auto"), run("cpu"))


@pytest.mark.parametrize("wrap", ["vmap", "functionalize", "trace", "export"])
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:`torch.jit.trace")
def test_also_where_values_and_gradients_cannot_be_seen(wrap):
    class Sample(torch.nn.Module):
        def forward(self, input, grid):
            return cf.grid_sample(input, grid, padding_mode="border")

    maps, grid = normal(1, 3, 5, 6), torch.tensor([math.nan, 0.1]).double().view(1, 1, 1, 2)
    example = maps, torch.zeros_like(grid)
    wrapped = {
        "vmap": lambda input, grid: torch.vmap(Sample())(input[None], grid[None])[0],
        "functionalize": torch.func.functionalize(Sample()),
        "trace": lambda input, grid: torch.jit.trace(Sample(), example)(input, grid),
        "export": lambda input, grid: torch.export.export(Sample(), example).module()(input, grid),
    }[wrap]
    got, expected = (differentiate(run, input=maps, grid=grid) for run in (wrapped, Sample()))
    assert_all_close(got, expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_gives_the_originals_type_either_way(dtype):
    maps, grid = feature_maps()
    with torch.autocast("cpu", dtype):
        for part in maps.to(dtype), maps[:, :2].to(dtype):
            expected = F.grid_sample(part, grid, align_corners=False)
            torch.testing.assert_close(cf.grid_sample(part, grid), expected)
            assert cf.warp_perspective(part, torch.eye(3).repeat(2, 1, 1), (50, 60)).dtype == dtype


def test_function_transforms_are_left_to_torch():
    maps, grid = feature_maps()

    def per_sample_gradients(sample):
        def loss(maps, grid):
            return sample(maps[None], grid[None], "bilinear", "border", False).square().sum()

        return torch.vmap(torch.func.grad(loss, (0, 1)))(maps, grid)

    torch.testing.assert_close(*map(per_sample_gradients, (cf.grid_sample, F.grid_sample)))


def test_forward_mode_is_left_to_torch():
    maps, grid = feature_maps()
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(maps, 2 * maps)
        try:
            out, tangent = forward_ad.unpack_dual(cf.grid_sample(dual, grid))
        except NotImplementedError as error:
            assert "grid_sampler_2d" in str(error)  # noqa: PT017 (this torch has none either)
        else:
            assert_close(tangent, 2 * out)


@pytest.mark.skipif(torch.__version__ < "2.14", reason="older samplers have none, and raise")
def test_second_derivatives_are_right_where_torch_samples():
    leaves = normal(1, 2, 2, 4, 5), homographies((1, 2), (4, 5), (3, 4))
    assert torch.autograd.gradgradcheck(
        lambda src, M: cf.warp_reduce(src, M, (3, 4), backend="reference"),
        [leaf.requires_grad_() for leaf in leaves],
    )
