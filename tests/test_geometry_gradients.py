"""Gradients to cameras and ground grids."""

from dataclasses import replace

import pytest
import torch
from cases import assert_all_close, assert_close, clear_of_ties, make_case
from warps import differentiate, homographies, normal

import cvcs_fast as cf

REFERENCE = "reference", "cpu"


def calibration(case):
    cameras, grid = case.cameras, case.grid
    pose = {"K": cameras.K, "R": cameras.R, "t": cameras.t, "distortion": cameras.distortion}
    return pose | {"origin": grid.origin, "steps": grid.steps}


def rebuilt(case, K, R, t, distortion, origin, steps):
    old = case.cameras
    cameras = cf.Cameras(K, R, t, old.image_size, distortion, lens=old.lens)
    return replace(case, cameras=cameras, grid=cf.GroundGrid(origin, steps, case.grid.shape))


def gradients(case, backend, grad):
    name, device = backend
    case = case.to(device)
    geometry = {key: leaf.requires_grad_() for key, leaf in calibration(case).items()}
    maps = {key: leaf.detach().requires_grad_() for key, leaf in case.leaves().items()}
    out = rebuilt(case, **geometry).call(name, **maps)
    leaves = geometry | maps
    grads = torch.autograd.grad(out, list(leaves.values()), grad.to(out))
    return {key: value.cpu() for key, value in zip(leaves, grads, strict=True)}


@pytest.mark.parametrize(
    "options",
    [
        {"noise_views": 1, "masked": True, "views": 7},
        {"reduce": "mean", "score_size": (3, 4), "planes": (2,)},
        {"reduce": "sum", "weighting": "weights", "rig_per_sample": True, "planes": (2, 2)},
        {"weighting": None, "channels": 16},
        {"reduce": "none", "weighting": None, "masked": True, "size": (20, 30)},
    ],
    ids=str,
)
def test_every_parameter_matches_the_reference(backend, options):
    case = make_case(dtype=torch.float64, **options)
    case.features = case.features.contiguous()
    grad = clear_of_ties(case)
    got = gradients(case, backend, grad)
    assert_all_close(got, gradients(case, REFERENCE, grad))
    assert all(gradient.any() for gradient in got.values())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_float64_geometry_with_narrower_features(backend, dtype):
    case = make_case(dtype=dtype, channels=16)
    grad = clear_of_ties(case)
    got, expected = gradients(case, backend, grad), gradients(case.double(), REFERENCE, grad)
    for name in calibration(case):
        assert got[name].dtype == torch.float64
        assert_close(got[name].float(), expected[name], name)


def test_selection_weights(backend):
    case = make_case(dtype=torch.float64, masked=True)

    def run(name, device):
        def select(scores, **geometry):
            moved = rebuilt(case.to(device), **geometry)
            scene = moved.cameras, moved.grid
            return cf.selection_weights(scores, *scene, view_mask=moved.view_mask, backend=name)

        return differentiate(select, device, scores=case.scores, **calibration(case))

    assert_all_close(run(*backend), run(*REFERENCE))


def test_against_finite_differences():
    case = make_case(dtype=torch.float64, batch=1, views=3, channels=2, grid=(5, 6))
    fixed = calibration(case)

    def fuse(t, origin):  # through the distance maps too, as a model would
        moved = rebuilt(case, **fixed | {"t": t, "origin": origin})
        pinholes = cf.Cameras(fixed["K"], fixed["R"], t, case.cameras.image_size)
        scores = cf.distance_maps(pinholes, (4, 5), origin[2])[None]
        return moved.call("cpu", scores=scores)

    leaves = fixed["t"].clone().requires_grad_(), fixed["origin"].clone().requires_grad_()
    assert torch.autograd.gradcheck(fuse, leaves, eps=1e-4, atol=2e-3, rtol=1e-2)


def test_geometry_alone_may_want_the_gradient(backend):
    case = make_case(dtype=torch.float64)
    expected = gradients(case, REFERENCE, torch.ones(2, 6, 9, 11))["origin"]
    origin = case.grid.origin.requires_grad_()  # on the CPU, wherever the features are
    grid = cf.GroundGrid(origin, case.grid.steps, case.grid.shape)
    replace(case.to(backend.device), grid=grid).call(backend.name).sum().backward()
    assert_close(origin.grad, expected)


def test_a_gradient_that_tracing_could_not_foresee_raises():
    class Warp(torch.nn.Module):
        def forward(self, src, M):
            return cf.warp_perspective(src, M, (4, 5), backend="cpu")

    src, M = normal(1, 2, 4, 5), homographies((1,), (4, 5), (4, 5))
    exported = torch.export.export(Warp(), (src, M)).module()
    with pytest.raises(RuntimeError, match="did not when this call was traced"):
        exported(src, M.requires_grad_()).sum().backward()
    torch.export.export(Warp(), (src, M)).module()(src, M).sum().backward()
    assert M.grad.any()
