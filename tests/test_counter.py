"""The live counter: its result, tiles, zones and checks."""

import dataclasses
import math

import cv2
import numpy as np
import pytest
import torch
from counters import COMPACT, frames_of, small_model, small_site
from sites import K, calibration
from torch.testing import assert_close

import cvcs_fast as cf
from cvcs_fast.counting import CrowdCounter
from cvcs_fast.counting import counter as counter_module
from cvcs_fast.counting.zones import lay_zone
from cvcs_fast.data import Area, Sampling
from cvcs_fast.engine.evaluation import predict

SITE = small_site(distortion=1, fisheye=0.3, cameras=(5, 5))
FRAMES = frames_of(SITE)
DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()


def make(scene=SITE, **options):
    defaults = {"model": small_model(**COMPACT), "size": (48, 80), "device": "cpu"}
    return CrowdCounter.for_scene(scene, **defaults | options)


def by_the_model(model, views):
    instant = SITE.read(0, views)
    with torch.no_grad():
        return model(torch.stack(instant.images)[None], instant.cameras, SITE.area.grid())[0]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("variant", [{}, COMPACT, {"mvms": True, "selection": "conv3"}], ids=str)
def test_it_gives_what_the_model_does(variant, device):
    model = small_model(**variant)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        counted = make(model=model, device=device)(FRAMES)
    expected = by_the_model(model, range(5))
    assert_close(counted.density, expected / 0.5**2, rtol=1e-4, atol=1e-5)
    assert (counted.count, counted.cameras) == (pytest.approx(expected.sum().item(), 1e-4), 5)


def test_cameras_without_a_frame_are_left_out():
    counter = make()
    for views in [0, 3], [1, 2, 4], [0, 1, 2, 3, 4], [0, 3]:
        counted = counter([FRAMES[n] if n in views else None for n in range(5)])
        assert_close(counted.density / 4, by_the_model(counter.model, views))
        assert counted.cameras == len(views)


@pytest.mark.parametrize("kept_weights", [0, 2**26])
@pytest.mark.parametrize("tile", [7, 30])
def test_tiles_give_the_same_result(monkeypatch, tile, kept_weights):
    wide = dataclasses.replace(SITE, area=Area(-25, -12, 14, 20))  # partly out of sight
    whole = make(wide)(FRAMES).density
    monkeypatch.setattr(counter_module, "_KEPT_WEIGHTS", kept_weights)
    tiled = make(wide, tile=tile)
    assert len(tiled.plan().tiles) > 4
    assert 0.3 < (whole > 0).float().mean() < 1
    assert_close(tiled(FRAMES).density, whole)


def test_frames_in_any_usual_form():
    counter = make()
    expected = counter(FRAMES).density
    doubled = [frame.repeat(2, 0).repeat(2, 1) for frame in FRAMES]
    for frames in SITE.read(0).images, np.stack(FRAMES), doubled:
        assert torch.equal(counter(frames).density, expected)
    assert torch.equal(counter([f[..., ::-1] for f in FRAMES], bgr=True).density, expected)
    assert not torch.equal(counter(FRAMES, bgr=True).density, expected)
    grey = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in FRAMES]
    assert counter(grey).count == counter([np.dstack([g] * 3) for g in grey]).count


def test_masked_pixels_change_nothing_and_are_left_as_they_are():
    mask = np.arange(80) < 40 + np.zeros((48, 1))
    counter, noisy = make(masks=[mask] * 5), [frame.copy() for frame in FRAMES]
    for frame in noisy:
        frame[:, 40:] = 255
    assert counter(noisy).count == counter(FRAMES).count != make()(FRAMES).count
    assert (noisy[0][:, 40:] == 255).all()


def test_a_camera_that_is_masked_or_has_no_signal_does_not_outvote_the_others():
    expected = make()([*FRAMES[:2], None, None, None])
    masks = np.ones((5, 48, 80)) * np.array([1, 1, 0, 0, 0])[:, None, None]
    assert_close(make(masks=masks)(FRAMES).density, expected.density)
    dark = make()([*FRAMES[:2], *np.full((3, 48, 80, 3), (0, 0, 200), np.uint8)])
    assert (dark.count, dark.cameras) == (expected.count, 2)


def test_it_agrees_with_evaluation_under_masks(monkeypatch):
    monkeypatch.setattr(SITE.source, "mask", lambda view: np.tri(48, 80, 10 * view, bool))
    counter, batch = make(), Sampling(5, (48, 80), heights=COMPACT["heights"]).draw(SITE, 0)
    assert_close(counter(FRAMES).density / 4, predict(counter.model, batch)[0, 0])


def test_only_ground_that_the_labelling_camera_sees_is_counted():
    wide = dataclasses.replace(SITE, area=Area(-20, -20, 20, 20))
    part = dataclasses.replace(wide, labelled_by=SITE.cameras[0])
    counter, everything = make(part), make(wide)(FRAMES).seen
    expected = everything & part.counts_at(part.area, counter.grid.points())
    assert 0 < expected.sum() < everything.sum()
    for own in counter, counter.with_cameras(SITE.cameras):
        assert torch.equal(own(FRAMES).seen, expected)


def test_ties_of_a_regular_rig_do_not_depend_on_the_tiles():
    poses = [
        calibration((x, y, 8), (x, 0, 0)) for x in (-9.3, -3.1, 3.1, 9.3) for y in (-16.7, 16.7)
    ]
    cameras = cf.Cameras(K, [p["R"] for p in poses], [p["tvec"] for p in poses], (72, 128))
    frames = np.random.default_rng(0).integers(0, 256, (8, 72, 128, 3), np.uint8)
    options = {"model": small_model(**COMPACT), "device": "cpu"}
    whole, tiled = (
        CrowdCounter(cameras, (-10.2, -10.2, 10.2, 10.2), tile=n, **options) for n in (256, 13)
    )
    assert_close(tiled(frames).density, whole(frames).density, rtol=1e-4, atol=1e-4)


def test_an_upright_camera_is_not_stretched():
    cameras = cf.Cameras.stack([SITE.cameras[0], SITE.cameras[1].crop((0, 25), (48, 30))])
    counter = CrowdCounter(cameras, SITE.area, model=small_model(), device="cpu")
    assert counter.sizes == [(48, 80), (80, 48)]
    assert counter([FRAMES[0], FRAMES[1][:, 25:55]]).count != counter([FRAMES[0], None]).count


def test_map_coordinates_count_alike():
    shift = np.array([500_000, 5_000_000, 0])
    far = dataclasses.replace(
        SITE,
        cameras=SITE.cameras.nudge([0, 0, 0], shift),
        area=Area(*np.add(SITE.area, np.tile(shift[:2], 2))),
    )
    assert make(far)(FRAMES).count == pytest.approx(make()(FRAMES).count, rel=1e-4)


@pytest.mark.parametrize(
    ("corners", "square_metres"),
    [
        ([[0.1, 0.2], [3.3, 0.2], [3.3, 2.1], [0.1, 2.1]], 3.2 * 1.9),
        ([[-2, -1], [0.3, 2.7], [3, -1]], 5 * 3.7 / 2),  # clockwise
        ([[0, 0], [3, 0], [3, 3], [1.5, 1], [0, 3]], 6),  # concave
        ([[0.1, 0.1], [0.2, 0.1], [0.2, 0.3]], 0.01),  # within one cell
        ([[-9, -9], [0, -9], [0, 9], [-9, 9]], 4 * 7),  # past the edge
    ],
)
def test_a_zone_covers_its_own_area(corners, square_metres):
    area = Area(-4, -3, 5, 4)
    zone = lay_zone(torch.tensor(corners, dtype=torch.float64), area, area.grid())
    assert zone.total(torch.full((14, 18), 0.25)).item() == pytest.approx(square_metres, rel=1e-5)


def test_zones_that_tile_the_area_add_up_to_it():
    area = Area(-4.1, -3.3, 4.2, 3.4)  # no whole number of cells
    a, b, c, d = [-4.1, -3.3], [4.2, -3.3], [4.2, 3.4], [-4.1, 3.4]
    zones = {"south": [a, b, [0.3, 0.1]], "rest": [b, c, d, a, [0.3, 0.1]]}
    counted = make(dataclasses.replace(SITE, area=area), zones=zones)(FRAMES)
    assert sum(counted.zones.values()) == pytest.approx(counted.count, rel=1e-5)


def test_a_zone_is_where_its_corners_are():
    zones = {"box": [[1, -3], [4, -3], [4, -1], [1, -1]]}
    counter = make(dataclasses.replace(SITE, area=Area(-5, -4, 5, 4)), zones=zones)
    counted, (x, y, _) = counter(FRAMES), counter.grid.points().unbind(-1)
    inside = (x > 1) & (x < 4) & (y > -3) & (y < -1)
    assert counted.zones["box"] == pytest.approx(counted.density[inside].sum().item() / 4)


def test_a_zone_out_of_sight_is_unknown_and_not_empty():
    wide = dataclasses.replace(SITE, area=Area(-30, -30, 30, 30))
    x, y = (SITE.cameras.centers[0, :2] * 1.5).tolist()  # behind camera 0
    counter = make(wide, zones={"behind": [[x, y], [x + 1, y], [x, y + 1]]})
    assert math.isnan(counter([FRAMES[0], None, None, None, None]).zones["behind"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make()(FRAMES[:4]), "each of 5 cameras, got 4"),
        (lambda: make()([None] * 5), "at least one picture"),
        (lambda: make()([f / 255 for f in FRAMES]), r"frames\[0\] must be uint8"),
        (lambda: make()([f[:, :48] for f in FRAMES]), "80 wide by 48 high; got shape"),
        (lambda: make()([np.dstack([f, f])[..., :4] for f in FRAMES]), "3 colours or 1"),
        (lambda: make(tile=0), "tile must be 1 or more"),
        (lambda: make(size=(8, 8)), "sides of 16 or more"),
        (lambda: make(precision="int8"), "precision"),
        (lambda: make(masks=[None]), "each of 5 cameras"),
        (lambda: make(zones={"bow": [[0, 0], [2, 2], [2, 0], [0, 2]]}), "'bow': its edges cross"),
        (lambda: CrowdCounter(SITE.cameras, (0, 0, 1)), "area must be"),
        (lambda: CrowdCounter(SITE.cameras, (0, 0, -1, 1)), "positive cell and area"),
        (lambda: CrowdCounter(SITE.cameras, (0, 0, 1e5, 1e5)), "the limit is"),
        (lambda: CrowdCounter(SITE.cameras.nudge([0] * 3, [0, 0, -50]), SITE.area), "above the"),
        (lambda: CrowdCounter(SITE.cameras[0].nudge([3, 0, 0], [0] * 3), SITE.area), "no camera"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
