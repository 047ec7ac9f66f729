"""Real calibrations, against answers that others computed."""

import json

import cv2
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import cvcs_fast as cf

FULL_HD = 1080, 1920
PETS_GRID = cf.GroundGrid([-30.599, -44.599, 1.75], 0.4, (177, 152))


def assert_pixels(cameras, point, expected):
    """To the three decimals that the answers have."""
    assert_close(cameras.project(point)[0], torch.tensor(expected).double(), rtol=0, atol=7e-4)


def kernel_pixels(cameras, grid, backend):
    """Where a backend samples, read off maps that hold each pixel's own (u, v): [V, h, w, 2]."""
    height, width = cameras.image_size[0].tolist()
    ramps = torch.stack(
        torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1
    )
    features = ramps.float().to(backend.device).movedim(-1, 0).expand(1, len(cameras), -1, -1, -1)
    return cf.project_views(features, cameras, grid, backend=backend.name)[0].movedim(-3, -1).cpu()


def wildtrack(datasets, name, intrinsics="intrinsic_zero"):
    folder = datasets / "Wildtrack" / "calibrations"
    files = folder / intrinsics / f"intr_{name}.xml", folder / "extrinsic" / f"extr_{name}.xml"
    return cf.read_opencv_calibration(files, FULL_HD, units="cm")


def multiviewx(datasets, number, root="MultiviewX", depth_sign=-1):
    files = sorted((datasets / root / "calibrations").glob(f"*/*_Camera{number}.xml"))
    return cf.read_opencv_calibration(files, FULL_HD, depth_sign=depth_sign)


def test_pets_examples(pets):
    feet = [[603.756, 252.770], [403.908, 337.404], [551.679, 327.035], [270.673, 323.192]]
    heads = [[604.688, 174.477], [405.322, 261.556], [556.772, 263.104], [270.950, 246.653]]
    assert_pixels(pets[:4], [-5, -10, 0], feet)
    assert_pixels(pets[:4], [-5, -10, 1.75], heads)
    centres = [[-28940, -19529, 7066], [-3700, -24278, 5011], [-34270, -37497, 5983]]
    assert_close(pets[:3].centers * 1000, torch.tensor(centres).double(), rtol=0, atol=0.51)


def test_pets_projection_maps_of_the_authors(datasets, pets, backend):
    maps = np.load(datasets / "PETS2009" / "authors_maps.npz")
    stored = torch.stack([torch.from_numpy(maps[f"view{n}_grid"]) for n in (1, 2, 3)])
    expected = (stored.double().movedim(1, -1) + 1) / 2 * torch.tensor([768, 576])
    pixels, seen = pets[:3].project(PETS_GRID.points())
    assert seen.flatten(1).sum(1).min() > 2000
    assert (pixels - expected)[seen].abs().max() < 0.01
    clamped = expected.clamp(torch.zeros(2), torch.tensor([767, 575]))
    assert (kernel_pixels(pets[:3], PETS_GRID, backend) - clamped)[seen].abs().max() < 0.01


def test_no_cell_behind_pets_view_2_is_seen(pets, backend):
    camera, points = pets[1], PETS_GRID.points()
    behind = points @ camera.R[2] + camera.t[2] < 0
    pixels = camera.project(points)[0]
    in_image = ((pixels >= 0) & (pixels <= torch.tensor([768, 576]))).all(-1)
    assert (behind & in_image).sum() == 421  # the trap is there
    seen = cf.visibility(camera.to(backend.device), PETS_GRID, backend=backend.name)[0].cpu()
    assert seen.any()
    assert not seen[behind].any()


@pytest.mark.parametrize(("view", "largest"), [(1, 0.009), (2, 0.021)])
def test_pets_distance_maps_of_the_authors(datasets, pets, view, largest):
    stored = np.load(datasets / "PETS2009" / "authors_maps.npz")[f"view{view}_image_dist"] / 1000
    ours = cf.distance_maps(pets[view - 1], (576, 768), 0.875).exp()[::8, ::8].numpy()
    error = np.abs(ours / stored - 1)[ours < 50]  # theirs are stepped
    assert error.size > 4000
    assert np.median(error) < 0.005
    assert error.max() < largest


def test_wildtrack_examples(datasets):
    rig = cf.Cameras.stack([wildtrack(datasets, name) for name in ("CVLab1", "CVLab2", "IDIAP2")])
    assert_pixels(
        rig, [5.65, 14.775, 0], [[1527.183, 299.763], [858.368, 289.853], [663.334, 242.610]]
    )
    assert_pixels(rig[0], [5.65, 14.775, 1.8], [1544.082, 140.956])


def test_wildtrack_fold_back_point_is_not_seen(datasets, backend):
    point, raw = [5.65, 14.775, 0], wildtrack(datasets, "CVLab4", "intrinsic_original")
    assert_pixels(wildtrack(datasets, "CVLab4"), point, [3018.592, 401.201])
    assert_pixels(raw, point, [1381.412, 500.560])  # inside the image
    grid = cf.GroundGrid(point, 1, (1, 1))
    assert not cf.visibility(raw.to(backend.device), grid, backend=backend.name).item()


@pytest.mark.parametrize("file", range(14))
def test_real_lenses_against_opencv(datasets, file):
    names = [f"CVLab{n}" for n in (1, 2, 3, 4)] + [f"IDIAP{n}" for n in (1, 2, 3)]
    camera = wildtrack(
        datasets, names[file // 2], ["intrinsic_zero", "intrinsic_original"][file % 2]
    )
    points = cf.GroundGrid([-3, -9, 0], 0.5, (72, 24)).points().flatten(0, 1)
    pose = cv2.Rodrigues(camera.R.numpy())[0], camera.t.numpy()
    expected = cv2.projectPoints(points.numpy(), *pose, camera.K.numpy(), camera.distortion.numpy())
    pixels, seen = camera.project(points)
    assert_close(pixels[seen].numpy(), expected[0][seen.numpy(), 0], rtol=0, atol=1e-6)
    assert seen.any()


def test_multiviewx_examples(datasets):
    rig = cf.Cameras.stack([multiviewx(datasets, number) for number in (1, 2, 4)])
    assert_pixels(rig, [12, 8, 0], [[1559.638, 664.848], [806.933, 589.178], [815.107, 513.645]])
    assert_pixels(rig[0], [12, 8, 1.8], [1584.357, 462.432])
    assert_pixels(multiviewx(datasets, 1, "MultiviewX_base64"), [12, 8, 0], [1560.565, 555.478])


@pytest.mark.parametrize("number", range(1, 7))
def test_multiviewx_points_of_the_renderer(datasets, number):
    folder = datasets / "MultiviewX" / "matchings"
    points = np.loadtxt(folder / f"Camera{number}_3d.txt")[:, 2:].reshape(-1, 3)
    expected = torch.from_numpy(np.loadtxt(folder / f"Camera{number}.txt")[:, 2:].reshape(-1, 2))
    pixels, seen = multiviewx(datasets, number).project(points)
    assert torch.equal(
        seen, ((expected >= -0.5) & (expected < torch.tensor([1919.5, 1079.5]))).all(-1)
    )
    assert (pixels - expected)[seen].abs().max() < 0.01


def test_multiviewx_is_not_blank(datasets, backend):
    grid, ones = (
        cf.GroundGrid([0, 0, 0], 0.5, (32, 50)),
        torch.ones(1, 6, 1, 2, 2, device=backend.device),
    )

    def coverage(depth_sign):
        rig = cf.Cameras.stack(
            [multiviewx(datasets, n, depth_sign=depth_sign) for n in range(1, 7)]
        )
        return cf.fuse_views(ones, rig, grid, backend=backend.name).mean()

    assert coverage(-1) > 0.99
    assert coverage(1) < 0.05


def test_citystreet_examples(datasets):
    views = json.loads((datasets / "CityStreet" / "calibration.json").read_text())["views"]
    K, R, t, distortion = ([view[key] for view in views] for key in ("K", "R", "t", "dist"))
    rig = cf.Cameras(K, R, np.array(t) / 1000, (1520, 2704), distortion)
    assert_pixels(
        rig, [0, 0, -1.75], [[1459.120, 673.265], [1672.745, 792.543], [1522.292, 517.754]]
    )
    assert_pixels(
        rig, [-10, 5, -1.75], [[1934.115, 938.555], [1951.914, 749.144], [1047.184, 571.046]]
    )


def test_terrace_example(datasets):
    cameras = [
        cf.Cameras.from_tsai(
            focal=c["focal"],
            kappa1=c["kappa1"],
            center=(c["cx"], c["cy"]),
            pixel_pitch=(c["dpx"], c["dpy"]),
            sx=c["sx"],
            angles=(c["rx"], c["ry"], c["rz"]),
            t=[c[key] / 1000 for key in ("tx", "ty", "tz")],
            image_size=(c["height"], c["width"]),
        )
        for c in json.loads((datasets / "Terrace" / "calibration.json").read_text())["cameras"]
    ]
    halved = [[215.120, 220.508], [288.847, 144.917], [108.357, 124.339], [147.525, 121.990]]
    pixels = cf.Cameras.stack(cameras).project([4.625, 2.375, 0])[0]
    assert_close(pixels / 2, torch.tensor(halved).double(), rtol=0, atol=7e-4)
