"""Seeded inputs for the fused op, and its comparison with the float64 reference."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

import cvcs_fast as cf
from cvcs_fast.bench.workloads import ring_cameras
from cvcs_fast.ops.backends.reference import weighted_samples
from cvcs_fast.ops.problem import Problem

LENSES = [
    ("opencv", [-0.5, 0.05, 0.004, -0.003, -0.02]),  # folds back inside the image
    ("tsai", [0.4, 0, 0, 0]),
    ("fisheye", [0.05, -0.02, 0.01, -0.004]),
    ("opencv", None),
    ("tsai", [-0.3, 0, 0, 0]),
    ("opencv", [0.3, -0.1, 0.002, 0.001, 0.02, 0.5, -0.05, 0.03]),
]


def channels_last(maps):
    return maps.movedim(-3, -1).contiguous().movedim(-1, -3)


def make_rig(views, seed=0):
    """Cameras with every lens, with skew and with several image sizes."""
    ring = ring_cameras(views, 10, (48, 64), torch.Generator().manual_seed(seed))
    K = ring.K
    K[:, 0, 1] = 0.7
    lens, distortion = zip(*(LENSES[(v + seed) % len(LENSES)] for v in range(views)), strict=True)
    cameras = cf.Cameras(K, ring.R, ring.t, (48, 64), distortion, lens=lens)
    return cameras.resize([(48 + 12 * (v % 2), 64 + 16 * (v % 3)) for v in range(views)])


def make_grid(shape, planes=(), seed=0, extent=40):
    """Turned grids that reach behind the cameras, so that some cells are seen by none."""
    generator = torch.Generator().manual_seed(seed)
    angle = torch.rand(planes, generator=generator, dtype=torch.float64) * 6
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
    steps = torch.stack([-sin, cos, zero, cos, sin, zero], -1).unflatten(-1, (2, 3))
    sides = torch.tensor(shape)[:, None].clamp_min(1)
    steps = steps * extent / sides
    origin = torch.rand(*planes, 3, generator=generator) - (steps * (sides - 1) / 2).sum(-2)
    return cf.GroundGrid(origin, steps, shape)


@dataclass
class Case:
    features: Tensor
    cameras: cf.Cameras
    grid: cf.GroundGrid
    scores: Tensor | None = None
    weights: Tensor | None = None
    view_mask: Tensor | None = None
    noise_views: int = 0
    reduce: str = "max"  # or "none", for project_views

    def leaves(self):
        named = {"features": self.features, "scores": self.scores, "weights": self.weights}
        return {name: tensor for name, tensor in named.items() if tensor is not None}

    def to(self, device):
        moved = {
            name: value.to(device) for name, value in vars(self).items() if hasattr(value, "to")
        }
        return replace(self, **moved)

    def double(self):
        return replace(self, **{name: leaf.double() for name, leaf in self.leaves().items()})

    def call(self, backend="auto", **leaves):
        arguments = vars(self) | leaves | {"backend": backend}
        if self.reduce != "none":
            return cf.fuse_views(**arguments)
        names = "features", "cameras", "grid", "view_mask", "backend"
        return cf.project_views(**{name: arguments[name] for name in names})

    def run(self, backend, grad=None, layout=lambda maps: maps):
        """The output and the gradient of each leaf, by name, on the CPU."""
        name, device = backend
        case = self.to(device)
        case.features = layout(case.features)
        leaves = {key: leaf.detach().requires_grad_() for key, leaf in case.leaves().items()}
        out = case.call(name, **leaves)
        grad = upstream(out.shape) if grad is None else grad
        grads = torch.autograd.grad(out, list(leaves.values()), grad.to(out))
        results = {"out": out.detach(), **dict(zip(leaves, grads, strict=True))}
        return {key: value.cpu() for key, value in results.items()}


def upstream(shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(99))


def make_case(
    batch=2,
    views=5,
    channels=6,
    size=(6, 9),
    grid=(9, 11),
    planes=(),
    weighting="scores",
    score_size=None,
    dtype=torch.float32,
    masked=False,
    rig_per_sample=False,
    seed=0,
    **options,
):
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(shape, generator=generator).to(dtype)

    cameras = make_rig(views, seed)
    if rig_per_sample:
        cameras = cf.Cameras.stack([make_rig(views, seed + b) for b in range(batch)])
    features = channels_last(normal(batch, views, channels, *size))
    case = Case(features, cameras, make_grid(grid, planes, seed), **options)
    if weighting == "scores":
        case.scores = normal(batch, views, *(score_size or size))
    elif weighting == "weights":
        case.weights = normal(batch, *planes[-1:], views, *grid)
    if masked:
        case.view_mask = torch.rand(batch, views, generator=generator) < 0.6
    return case


def assert_close(got, expected, name=""):
    """Equal but for one rounding to `got`'s dtype and for the error of float32 coordinates."""
    assert got.shape == expected.shape, name
    scale = expected.nan_to_num(0, 0, 0).abs().max().item() if expected.numel() else 0
    # A whole unit, not half: Triton's interpreter truncates to bfloat16.
    rounding = torch.finfo(got.dtype).eps
    torch.testing.assert_close(
        got.double(),
        expected.double(),
        rtol=rounding,
        atol=scale * (1e-11 if got.dtype == torch.float64 else 2e-5),
        equal_nan=True,
        msg=lambda message: f"{name}: {message}",
    )


def assert_all_close(got, expected):
    assert got.keys() == expected.keys()
    for name in got:
        assert_close(got[name], expected[name], name)


def clear_of_ties(case):
    """An upstream gradient that is 0 where rounding could hand the maximum to another view."""
    exact = case.to("cpu").double()
    geometry = exact.cameras.table, exact.grid.basis, *exact.grid.shape
    options = exact.scores, exact.weights, exact.view_mask, exact.noise_views, exact.reduce
    problem = Problem(exact.features, *geometry, *options)
    grad = upstream(problem.out_shape).to(case.features.dtype)
    if case.reduce != "max" or case.features.shape[1] == 1:
        return grad
    samples, member, _ = weighted_samples(problem)
    first, second = torch.where(member, samples, -math.inf).topk(2, 2).values.unbind(2)
    near = (first > second) & (first - second < 1e-4)  # exact ties have a rule, and stay
    assert near.sum() <= 1 + 0.05 * near.numel()
    return grad.masked_fill(near.reshape(grad.shape), 0)


def assert_matches_reference(case, backend, layout=lambda maps: maps):
    grad = clear_of_ties(case)
    got = case.run(backend, grad, layout)
    assert_all_close(got, case.double().run(("reference", "cpu"), grad))
    assert got["out"].dtype == case.features.dtype
    return got
