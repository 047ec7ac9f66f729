"""The sweep's inputs, and each public function on them beside eager PyTorch."""

import dataclasses
import math
import random
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from dropin_shapes import Shape, sampling_grid

import cvcs_fast as cf
from cvcs_fast.bench import peers
from cvcs_fast.bench.workloads import HEAD_HEIGHT, ring_cameras
from cvcs_fast.ops.problem import DTYPES, MODES, PADDINGS, empty_maps, real_for

LENSES = {
    "pinhole": {},
    "opencv": {"distortion": [-0.2, 0.05, 0.001, -0.001, 0]},
    "fisheye": {"distortion": [0.05, -0.02, 0.01, -0.004], "lens": "fisheye"},
    "tsai": {"distortion": [0.2, 0, 0, 0], "lens": "tsai"},
}
MOST_VALUES = 1.3e8  # in the maps or in the eager stack, so that the sweep takes minutes


@dataclasses.dataclass(frozen=True)
class Setting:
    function: str
    views: int = 4
    channels: int = 32
    size: tuple[int, int] = (68, 120)  # of the maps
    grid: tuple[int, int] = (100, 110)  # always 44 m long
    planes: int = 1
    batch: int = 1
    dtype: torch.dtype = torch.float32
    channels_last: bool = False
    lens: str = "pinhole"
    moving: bool = False  # whether the cameras change on each call
    weighting: str = "scores"
    reduce: str = "max"
    mode: str = "bilinear"
    padding: str = "zeros"
    scattered: bool = False  # whether the grid is of random points

    def __str__(self):
        plain, fields = vars(Setting(self.function)), vars(self).items()
        changes = [f"{name}={value}" for name, value in fields if value != plain[name]]
        return " ".join(changes).replace("torch.", "").replace(", ", "×") or "base"

    @property
    def is_affordable(self):
        places = max(math.prod(self.size), self.planes * math.prod(self.grid))
        depth = self.channels if "channels" in FUNCTIONS[self.function][1] else 1
        return self.batch * self.views * (depth + 16) * places <= MOST_VALUES


VALUES = {
    "views": [1, 2, 7, 33, 255],
    "channels": [1, 2, 3, 7, 16, 21, 67, 256, 1023, 1024],
    "size": [(9, 16), (270, 480)],
    "grid": [(12, 15), (40, 33), (700, 640)],
    "planes": [3, 8],
    "batch": [2, 9],
    "dtype": DTYPES[1:],
    "channels_last": [True],
    "lens": list(LENSES)[1:],
    "moving": [True],
    "weighting": ["weights", "none"],
    "reduce": ["sum", "mean"],
    "mode": MODES[1:],
    "padding": PADDINGS[1:],
    "scattered": [True],
}


class Ways(NamedTuple):
    ours: Callable
    eager: Callable
    leaves: tuple = ()


class Inputs:
    def __init__(self, setting, device, seed):
        self.setting, self.device = setting, device
        self.generator = torch.Generator().manual_seed(seed)
        self.image_size = tuple(4 * side for side in setting.size)
        ring = ring_cameras(setting.views, 22, self.image_size, self.generator).to(device)
        self.pose = ring.K, ring.R, ring.t
        self.still = self.calibrate()
        cell = 44 / max(setting.grid)
        corner = [-cell * side / 2 for side in reversed(setting.grid)]
        origins = [[*corner, HEAD_HEIGHT - plane / 4] for plane in range(setting.planes)]
        self.grid = cf.GroundGrid(origins, cell, setting.grid).to(device)
        self.points = F.pad(self.grid.points().flatten(0, 1), (0, 1), value=1).float()
        self.plan = peers.plan_sampling(self.still, self.grid, setting.batch)

    def calibrate(self):
        return cf.Cameras(*self.pose, self.image_size, **LENSES[self.setting.lens])

    def cameras(self):
        return self.calibrate() if self.setting.moving else self.still

    def sampling(self):
        """Eager PyTorch gets its coordinates for free, unless the cameras move."""
        return self.project() if self.setting.moving else self.plan

    def project(self):
        """As a user would without us: in float32, with no checks. Lenses use our formulas."""
        if self.setting.lens != "pinhole":
            return peers.plan_sampling(self.still, self.grid, self.setting.batch)
        K, R, t = self.pose
        P = (K @ torch.cat([R, t[..., None]], -1)).float()
        image = (self.points.flatten(0, 1) @ P.mT).unflatten(1, self.points.shape[:2])
        position = (image[..., :2] / image[..., 2:] + 0.5) / P.new_tensor(self.image_size[::-1])
        position = position * 2 - 1
        seen = (image[..., 2] > 0) & (position.abs() < 1).all(-1)
        shape = self.plan.seen.shape
        return peers.Sampling(position.expand(*shape, 2), seen.expand(shape), self.setting.planes)

    def normal(self, *shape, dtype=None, channels_last=False):
        like = torch.empty(0, device=self.device, dtype=dtype or self.setting.dtype)
        values = torch.randn(shape, generator=self.generator)
        return empty_maps(like, shape, channels_last).copy_(values).requires_grad_()

    def features(self):
        s = self.setting
        return self.normal(s.batch, s.views, s.channels, *s.size, channels_last=s.channels_last)

    def scores(self):
        s = self.setting
        return self.normal(s.batch, s.views, *s.size, dtype=real_for(s.dtype))

    def by_plane(self, maps, axis):
        """[B, ..., P·h, w] to [B, P, ..., h, w]."""
        return maps.unflatten(axis, (self.setting.planes, -1)).movedim(axis, 1)

    def homographies(self):
        s = self.setting
        shape = Shape(s.views, s.channels, s.size, s.grid, planes=s.planes, batch=s.batch)
        return shape.homographies().to(self.device)


def fuse_views(inputs, layer=False):
    s, features, given = inputs.setting, inputs.features(), {}
    if s.weighting == "scores":
        given["scores"] = inputs.scores()
    if s.weighting == "weights":
        given["weights"] = inputs.normal(s.batch, s.planes, s.views, *s.grid)
    fuse = cf.nn.ViewFusion(s.reduce) if layer else partial(cf.fuse_views, reduce=s.reduce)

    def eager():
        plan = inputs.sampling()
        samples, seen = peers.sample(features, plan), plan.seen[:, :, None]
        weights = None
        if "scores" in given:
            weights = peers.weigh(given["scores"], plan)[:, :, None]
        if "weights" in given:
            weights = given["weights"].transpose(1, 2).flatten(2, 3)[:, :, None]
        if s.reduce == "max":
            fused = peers.pool(samples if weights is None else samples * weights, seen)
        else:
            shares = seen / seen.sum(1, keepdim=True).clamp_min(1) if s.reduce == "mean" else seen
            fused = (samples * (shares if weights is None else shares * weights)).sum(1)
        return inputs.by_plane(fused.to(s.dtype), 2)

    def ours():
        return fuse(features, inputs.cameras(), inputs.grid, **given)

    return Ways(ours, eager, (features, *given.values()))


def project_views(inputs, layer=False):
    features = inputs.features()
    project = cf.nn.GroundProjection() if layer else cf.project_views

    def eager():
        plan = inputs.sampling()
        samples = peers.sample(features, plan) * plan.seen[:, :, None]
        return inputs.by_plane(samples.to(features.dtype), 3)

    return Ways(lambda: project(features, inputs.cameras(), inputs.grid), eager, (features,))


def selection_weights(inputs, layer=False):
    scores, select = inputs.scores(), cf.nn.CameraSelection() if layer else cf.selection_weights

    def eager():
        plan = inputs.sampling()
        return inputs.by_plane(peers.weigh(scores, plan) * plan.seen, 2)

    return Ways(lambda: select(scores, inputs.cameras(), inputs.grid), eager, (scores,))


def visibility(inputs):
    return Ways(
        lambda: cf.visibility(inputs.cameras(), inputs.grid),
        lambda: inputs.by_plane(inputs.project().seen, 2)[0],
    )


def distance_maps(inputs):
    size, (K, R, t) = inputs.setting.size, inputs.pose
    rows, columns = (torch.arange(side, device=inputs.device) * 4 + 1.5 for side in size)
    pixels = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).flatten(0, 1)

    def eager():
        if inputs.setting.lens == "pinhole":
            rays = (K @ R).inverse().float() @ F.pad(pixels, (0, 1), value=1).T
        else:
            rays = inputs.still.rays(pixels).mT.float()
        metres = (HEAD_HEIGHT + (R.mT @ t[..., None])[:, 2]).float() / rays[:, 2]
        metres = torch.where(metres > 0, metres * rays.square().sum(1).sqrt(), 1000)
        return metres.clamp(0.1, 1000).log().unflatten(1, size)

    return Ways(lambda: cf.distance_maps(inputs.cameras(), size, HEAD_HEIGHT), eager)


def grid_sample(inputs):
    s, maps = inputs.setting, inputs.features().detach().flatten(0, 1).requires_grad_()
    real, rules = real_for(s.dtype), (s.mode, s.padding, True)
    grid = sampling_grid(inputs.homographies(), s.size, s.grid).flatten(0, 2).to(real)
    if s.scattered:
        grid.copy_(torch.rand(grid.shape, generator=inputs.generator) * 2 - 1)
    widens = s.dtype != real  # a half-precision grid cannot address pixels

    def eager():
        if widens:
            return F.grid_sample(maps.float(), grid, *rules).to(s.dtype)
        return F.grid_sample(maps, grid, *rules)

    return Ways(lambda: cf.grid_sample(maps, grid, *rules), eager, (maps,))


def _kornia(maps, M, s):
    from kornia.geometry import warp_perspective

    real = real_for(s.dtype)
    return warp_perspective(maps.to(real), M.to(real), s.grid, s.mode, s.padding)


def warp_perspective(inputs):
    s, maps = inputs.setting, inputs.features().detach().flatten(0, 1).requires_grad_()
    M = inputs.homographies().flatten(0, 2)
    ours = partial(cf.warp_perspective, maps, M, s.grid, s.mode, s.padding)
    return Ways(ours, lambda: _kornia(maps, M, s).to(s.dtype), (maps,))


def warp_reduce(inputs):
    s, maps, M = inputs.setting, inputs.features(), inputs.homographies()

    def reduce(stack, axis):
        # Nearest pixels can tie in half precision, and `amax` would share their gradient out.
        if s.reduce == "max" and s.mode == "nearest" and s.dtype != real_for(s.dtype):
            return stack.max(axis).values
        return getattr(stack, "amax" if s.reduce == "max" else s.reduce)(axis)

    def eager():
        stacks = (_kornia(maps.flatten(0, 1), own.flatten(0, 1), s) for own in M.unbind(1))
        planes = [reduce(stack.unflatten(0, maps.shape[:2]), 1) for stack in stacks]
        return (torch.stack(planes, 1) if planes[1:] else planes[0][:, None]).to(s.dtype)

    rules = {"reduce": s.reduce, "mode": s.mode, "padding_mode": s.padding}
    return Ways(partial(cf.warp_reduce, maps, M, s.grid, **rules), eager, (maps,))


_RIG = "views", "grid", "planes", "lens", "moving"
_MAPS = "channels", "size", "batch", "dtype", "channels_last"
_WARP = "views", "grid", *_MAPS, "mode", "padding"
# Each function's ways, and the settings that bear on it.
FUNCTIONS = {
    "fuse_views": (fuse_views, (*_RIG, *_MAPS, "weighting", "reduce")),
    "project_views": (project_views, (*_RIG, *_MAPS)),
    "selection_weights": (selection_weights, (*_RIG, "size", "batch")),
    "visibility": (visibility, _RIG),
    "distance_maps": (distance_maps, ("views", "size", "lens", "moving")),
    "grid_sample": (grid_sample, (*_WARP, "scattered")),
    "warp_perspective": (warp_perspective, _WARP),
    "warp_reduce": (warp_reduce, (*_WARP, "planes", "reduce")),
    "ViewFusion": (partial(fuse_views, layer=True), ("grid",)),
    "GroundProjection": (partial(project_views, layer=True), ("grid",)),
    "CameraSelection": (partial(selection_weights, layer=True), ("grid",)),
}


def settings(function, mixed, seed):
    """The base, each change to it alone, and `mixed` settings in which everything is random."""
    names, rng = FUNCTIONS[function][1], random.Random(f"{function} {seed}")
    found = [Setting(function)]
    found += [Setting(function, **{name: value}) for name in names for value in VALUES[name]]

    def scatter(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    wanted = len(found := [own for own in found if own.is_affordable]) + mixed * (len(names) > 1)
    while len(found) < wanted:
        drawn = {name: rng.choice([getattr(found[0], name), *VALUES[name]]) for name in names}
        rows, cells = scatter(9, 400), scatter(12, 700)
        drawn |= {"views": scatter(1, 255), "channels": scatter(1, 1024)}
        drawn |= {"size": (rows, rows * scatter(10, 19) // 10), "grid": (cells, cells + 7)}
        if (own := Setting(function, **{name: drawn[name] for name in names})).is_affordable:
            found.append(own)
    return found
