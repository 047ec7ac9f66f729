"""The CPU kernels' two routes through the channels, at sizes around their vectors and strips."""

import math
import random

import pytest
import torch
from cases import assert_all_close, assert_matches_reference, make_case, make_grid
from warps import differentiate, homographies, normal

import cvcs_fast as cf
from cvcs_fast.ops.backends.cpu import CpuKernels
from cvcs_fast.ops.problem import DTYPES, MODES, PADDINGS, is_planar

pytestmark = pytest.mark.parametrize("backend", ["cpu", "cpu-avx2", "cpu-baseline"], indirect=True)
CHANNELS = 1, 2, 3, 5, 8, 13, 16, 35, 130
GRIDS = (1, 1), (3, 5), (131, 1), (9, 63), (10, 64), (3, 65), (2, 200)
SIZES = (1, 1), (1, 7), (6, 1), (2, 2), (13, 17), (40, 9)


@pytest.fixture(params=["in place", "from a copy"])
def route(request, monkeypatch):
    def reads_in_place(kernels, problem):
        return request.param == "in place" or not is_planar(problem.features)

    monkeypatch.setattr(CpuKernels, "reads_in_place", reads_in_place)


@pytest.mark.parametrize("seed", range(12))
def test_planar_features_match_the_reference(backend, route, seed):
    pick = random.Random(seed).choice
    sizes = {"channels": pick(CHANNELS), "grid": pick(GRIDS), "size": pick(SIZES[2:])}
    options = {"reduce": pick(["max", "max", "mean"]), "weighting": pick(["scores", "weights"])}
    case = make_case(**sizes, **options, dtype=pick(DTYPES), noise_views=seed % 2, seed=seed)
    assert_matches_reference(case, backend, torch.Tensor.contiguous)


@pytest.mark.parametrize("seed", range(12))
def test_warps_of_planar_maps_match_torchs(backend, route, seed):
    pick = random.Random(seed).choice
    size, dsize = pick(SIZES), pick(GRIDS)
    leaves = {"src": normal(2, 3, pick(CHANNELS), *size), "weights": normal(2, 3, *dsize)}
    M = homographies((2, 3), size, dsize)
    rules = {"reduce": pick(["max", "mean"]), "mode": pick(MODES), "padding_mode": pick(PADDINGS)}

    def run(name):
        return differentiate(
            lambda **given: cf.warp_reduce(M=M, dsize=dsize, **given, **rules, backend=name),
            **leaves,
        )

    assert_all_close(run(backend.name), run("reference"))


def test_a_nan_beside_the_last_column_is_not_read(backend):
    maps = torch.ones(1, 1, 3, 4)
    maps[..., 2] = math.nan
    grid = torch.tensor([1.0, 0.0]).expand(1, 1, 20, 2)
    assert cf.grid_sample(maps, grid, "bilinear", "border", True, backend=backend.name).eq(1).all()


@pytest.mark.parametrize(("dtype", "widest"), [(torch.float32, 9), (torch.float64, 26)])
def test_small_weights_keep_their_precision(backend, dtype, widest):
    down = [[1, 0, 0], [0, -1, 0], [0, 0, -1]]
    rig = cf.Cameras([[9, 0, 8], [0, 9, 8], [0, 0, 1]], down, [[0, 0, 99]] * 2, (17, 17))
    gaps = torch.arange(0, widest, 1 / 16, dtype=dtype)  # whose squares are exact
    scores = torch.stack([0 * gaps, gaps], 1)[..., None, None]
    got = cf.selection_weights(scores, rig, make_grid((1, 1)), backend=backend.name)[:, 1, 0, 0]
    expected = (-(gaps.double() ** 2)).sigmoid()
    torch.testing.assert_close(got.double(), expected, rtol=4 * torch.finfo(dtype).eps, atol=0)
