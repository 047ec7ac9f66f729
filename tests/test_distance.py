import math

import pytest
import torch
from cases import make_grid, make_rig
from torch.testing import assert_close

import cvcs_fast as cf
from cvcs_fast.geometry.table import FOLD

K = [[50, 0, 31.5], [0, 50, 23.5], [0, 0, 1]]
LEVEL = [[1, 0, 0], [0, 0, -1], [0, 1, 0]]  # looks along +y


def test_a_camera_that_looks_straight_down():
    camera = cf.Cameras(K, [[1, 0, 0], [0, -1, 0], [0, 0, -1]], [0, 0, 10], (48, 64))
    maps = cf.distance_maps(camera, (12, 16), 2)
    u, v = torch.arange(16) * 4 + 1.5, torch.arange(12)[:, None] * 4 + 1.5
    assert_close(maps, (8 * (1 + ((u - 31.5) / 50) ** 2 + ((v - 23.5) / 50) ** 2).sqrt()).log())


def test_the_sky_is_far_and_the_plane_through_a_camera_is_near():
    camera = cf.Cameras(K, LEVEL, [0, 5, 0], (48, 64))
    maps = cf.distance_maps(camera, (48, 64), 0)
    assert_close(maps[:24], torch.full((24, 64), math.log(1000)))
    assert (maps[24:] < math.log(1000)).all()
    assert_close(cf.distance_maps(camera, (4, 4), 4.999)[2:], torch.full((2, 4), math.log(0.1)))


def test_sampled_maps_give_the_true_distance_through_every_lens():
    rig, grid = make_rig(6), make_grid((40, 40), extent=16)
    maps = cf.distance_maps(rig, (480, 640), grid.origin[2])
    sampled = cf.project_views(maps[None, :, None], rig, grid)[0, :, 0]
    true = (grid.points() - rig.centers[:, None, None]).norm(dim=-1).log().float()
    pixels, seen = rig.project(grid.points())
    inner = seen & ((pixels > 0) & (pixels < rig.image_size.flip(-1)[:, None, None] - 1)).all(-1)
    # At a fold the map's slope is infinite, which no bilinear sample follows.
    local = (grid.points() - rig.centers[:, None, None]) @ rig.R[:, None].mT
    s = (local[..., :2] / local[..., 2:]).square().sum(-1)
    inner &= s < 0.8 * rig.table[:, FOLD, None]
    assert inner.flatten(1).sum(1).min() > 300
    assert (sampled - true)[inner].abs().max() < 2e-4


def test_one_plane_per_sample():
    rig = make_rig(2)
    maps = cf.distance_maps(cf.Cameras.stack([rig, rig]), (3, 4), [0.0, 1.0])
    assert_close(maps, torch.stack([cf.distance_maps(rig, (3, 4), z) for z in (0, 1)]))


@pytest.mark.parametrize(
    ("z", "message"), [([0, 1, 2], "z must fit"), (math.nan, "z must be finite")]
)
def test_bad_planes(z, message):
    with pytest.raises(ValueError, match=message):
        cf.distance_maps(make_rig(2), (3, 4), z)
