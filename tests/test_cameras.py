"""Cameras and lenses, against OpenCV where it has the answer."""

import math

import cv2
import numpy as np
import pytest
import torch
from cases import make_rig
from torch.testing import assert_close

import cvcs_fast as cf

K = np.array([[900.0, 0, 950], [0, 920, 530], [0, 0, 1]])
RVEC, TVEC, SIZE = np.array([1.9, 0.2, -0.1]), np.array([0.5, 2.0, 30]), (1080, 1920)
R = cv2.Rodrigues(RVEC)[0]
POINTS = np.random.default_rng(0).uniform([-25, -20, 0], [25, 20, 2], (500, 3))
RATIONAL = [-0.2, 0.05, 0.002, -0.001, 0.01, 0.1, 0.02, 0.003]


def pixels_of(cameras, points=POINTS):
    return cameras.project(points)[0].numpy()


@pytest.mark.parametrize("terms", [4, 5, 8, 14])
def test_opencv_lens(terms):
    distortion = np.array((RATIONAL + [0] * 6)[:terms])
    expected = cv2.projectPoints(POINTS, RVEC, TVEC, K, distortion)[0][:, 0]
    camera = cf.Cameras.from_opencv(K, RVEC, TVEC, SIZE, distortion)
    assert_close(pixels_of(camera), expected, rtol=1e-12, atol=1e-8)


def test_fisheye_lens_with_skew():
    distortion, skewed = np.array([0.05, -0.02, 0.01, -0.004]), K.copy()
    skewed[0, 1] = 9
    expected = cv2.fisheye.projectPoints(POINTS[None], RVEC, TVEC, K, distortion, alpha=0.01)[0][0]
    camera = cf.Cameras.from_opencv(skewed, RVEC, TVEC, SIZE, distortion, lens="fisheye")
    assert_close(pixels_of(camera), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("kappa", [-0.3, -1e-9, 0.0, 1e-9, 0.4, 20.0])
def test_tsai_lens_solves_its_equation_up_to_the_fold(kappa):
    reach = 0.9999 * math.sqrt(-1 / (3 * kappa)) if kappa < -0.1 else 1.0
    distorted = torch.linspace(0, reach, 200, dtype=torch.float64)
    ideal = distorted * (1 + kappa * distorted**2)
    camera = cf.Cameras(K, np.eye(3), [0, 0, 1], SIZE, [kappa, 0, 0, 0], lens="tsai")
    points = torch.nn.functional.pad(ideal[:, None], (0, 2))
    assert_close(camera.project(points)[0][:, 0], 950 + 900 * distorted, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("lens", "distortion", "radius"),
    [
        ("opencv", [-0.5, 0, 0, 0], math.sqrt(2 / 3)),  # where 1 + 3·k1·r² is 0
        ("opencv", [0, 0, 0, 0, -1], 7 ** (-1 / 6)),
        ("opencv", [0, 0, 0, 0, 0, 2, 0, 0], math.sqrt(1 / 2)),  # the peak of r / (1 + 2·r²)
        (
            "opencv",
            [-3.9999, 0, 0, 0, 0, -4, 0, 0],
            0.5,
        ),  # a pole, which the numerator nearly hides
        ("fisheye", [-0.5, 0, 0, 0], math.tan(math.sqrt(2 / 3))),
        ("tsai", [-0.5, 0, 0, 0], math.sqrt(8 / 27)),
    ],
)
def test_nothing_past_the_fold_is_seen(backend, lens, distortion, radius):
    camera = cf.Cameras(K, np.eye(3), [0, 0, 1], SIZE, distortion, lens=lens)
    grid = cf.GroundGrid([radius * 0.995, 0, 0], radius * 0.01, (1, 2))
    assert (camera.project(grid.points())[0][..., 0] < 1919).all()  # both land in the image
    seen = cf.visibility(camera.to(backend.device), grid, backend=backend.name)
    assert seen.flatten().tolist() == [True, False]


def test_edges_of_the_image():
    camera = cf.Cameras([[1, 0, 1], [0, 1, 1], [0, 0, 1]], np.eye(3), [-1, -1, 1], (3, 4))
    points = [[-0.5, -0.5, 0], [3.49, 2.49, 0], [-0.51, 0, 0], [3.5, 0, 0], [0, 2.5, 0], [1, 1, -1]]
    assert camera.project(points)[1].tolist() == [True, True, False, False, False, False]


def test_depth_sign():
    forward, backward = cf.Cameras(K, R, TVEC, SIZE), cf.Cameras(K, -R, -TVEC, SIZE)
    assert forward.project(POINTS)[1].any()
    assert not backward.project(POINTS)[1].any()
    signed = cf.Cameras(K, -R, -TVEC, SIZE, depth_sign=-1)
    assert_close(signed.project(POINTS), forward.project(POINTS))
    assert_close(signed.centers.numpy(), -R.T @ TVEC)


@pytest.mark.parametrize(("scale", "mirror"), [(1, 1), (-0.003, 1), (7, -1)])
def test_from_projection(scale, mirror):
    skewed, rotation = K + [[0, 3, 0], [0, 0, 0], [0, 0, 0]], R * [mirror, 1, 1]  # noqa: RUF005
    P = scale * skewed @ np.column_stack([rotation, TVEC])
    camera = cf.Cameras.from_projection(P, SIZE, depth_sign=np.sign(scale))
    assert_close(camera.table, cf.Cameras(skewed, rotation, TVEC, SIZE).table, rtol=0, atol=1e-10)


@pytest.mark.parametrize("shape", [(-1,), (-1, 1), (1, -1)])
@pytest.mark.parametrize("convert", [np.array, torch.tensor, lambda value: value.tolist()])
@pytest.mark.parametrize("views", [1, 3, 5])
def test_opencv_shapes_and_containers(shape, convert, views):
    distortion = np.array(RATIONAL[:5])
    vectors = [vector.reshape(shape) for vector in (RVEC, TVEC, distortion)]
    expected = cf.Cameras(K, R, TVEC, SIZE, distortion).table
    rvec, tvec, terms = map(convert, vectors)
    single = cf.Cameras.from_opencv(convert(K), rvec, tvec, SIZE, terms)
    assert_close(single.table.reshape(-1), expected)
    listed = cf.Cameras.from_opencv(
        [convert(K)] * views, [rvec] * views, [tvec] * views, SIZE, [terms] * views
    )
    assert_close(listed.table, expected.expand(views, -1))
    Ks, rvecs, tvecs, terms = (convert(np.stack([value] * views)) for value in (K, *vectors))
    assert_close(cf.Cameras.from_opencv(Ks, rvecs, tvecs, SIZE, terms).table, listed.table)


@pytest.mark.parametrize("batch", [1, 2, 3])
def test_opencv_rows_belong_to_views_not_samples(batch):
    rows = [np.array([[-0.1 * view, 0, 0, 0, 0]]) for view in range(3)]
    poses = np.broadcast_to(R, (batch, 3, 3, 3))
    expected = [[0, -0.1, -0.2]] * batch
    assert cf.Cameras(K, poses, TVEC, SIZE, rows).distortion[..., 0].tolist() == expected
    if batch == 3:
        with pytest.raises(ValueError, match=r"distortion .* per sample or per view"):
            cf.Cameras(K, poses, TVEC, SIZE, np.array(rows))
    else:
        assert (
            cf.Cameras(K, poses, TVEC, SIZE, np.array(rows)).distortion[..., 0].tolist() == expected
        )


def test_rows_of_poses_and_batches_of_one_view():
    rvecs, tvecs = np.tile(RVEC, (3, 1, 1)), np.tile(TVEC, (3, 1, 1))
    assert cf.Cameras.from_opencv(K, rvecs, tvecs, SIZE).shape == (3, 1)
    assert cf.Cameras.from_opencv(K, rvecs, tvecs, SIZE, np.zeros((3, 1, 5))).shape == (3, 1)
    assert cf.Cameras.from_opencv(K, rvecs, tvecs[:, 0], SIZE).shape == (3,)
    with pytest.raises(ValueError, match=r"\[3, 1\], which could mean per sample or per view"):
        cf.Cameras.from_opencv(K, rvecs, tvecs, SIZE, np.zeros((3, 5)))


def test_a_dtype_leaves_geometry_in_float64():
    assert make_rig(2).to(torch.float16).table.dtype == torch.float64
    assert cf.GroundGrid([0, 0, 0], 1, (1, 1)).to(torch.float16).points().dtype == torch.float64


def test_everything_may_differ_per_camera():
    sizes, signs = [SIZE, (1000, 1800), SIZE], [1, -1, 1]
    lenses, distortions = ["opencv", "fisheye", "opencv"], [RATIONAL, np.ones(4) / 100, None]
    rig = cf.Cameras(K, [R] * 3, TVEC, sizes, distortions, depth_sign=signs, lens=lenses)
    assert rig.lens == lenses
    for camera, size, sign, lens, terms in zip(rig, sizes, signs, lenses, distortions, strict=True):
        alone = cf.Cameras(K, R, TVEC, size, terms, depth_sign=sign, lens=lens)
        assert_close(camera.project(POINTS), alone.project(POINTS))


def test_lists_keep_float64():
    assert cf.Cameras(K, R, [5_000_000.123, 0, 0], SIZE).t[0] == 5_000_000.123


def test_later_changes_to_the_arguments_do_not_reach_the_cameras():
    t = torch.tensor(TVEC)
    camera = cf.Cameras(K, R, t, SIZE)
    t.zero_()
    camera.t.zero_()
    assert camera.t.tolist() == TVEC.tolist()


def test_index_and_stack():
    rig = make_rig(4)
    batch = cf.Cameras.stack([rig, rig[[3, 2, 1, 0]]])
    assert (batch.shape, len(batch), batch[:, 1:3].shape) == ((2, 4), 2, (2, 2))
    assert torch.equal(batch[1, 0].table, rig[3].table)
    assert torch.equal(batch[..., -1].table, rig[[3, 0]].table)
    assert torch.equal(cf.Cameras.stack(list(rig)).table, rig.table)
    assert rig[torch.tensor([True, False, True, False])].shape == (2,)
    with pytest.raises(IndexError):
        rig[0, 0]
    with pytest.raises(ValueError, match=r"rigs of one size, got \[\[4\], \[2\]\]"):
        cf.Cameras.stack([rig, rig[:2]])


def test_resize_crop_and_flip_move_pixels_as_images_do():
    rig = make_rig(6).resize((48, 64))
    pixels, seen = rig.project(POINTS / 3)
    scale = torch.tensor([0.25, 0.5])
    assert_close(rig.resize((24, 16)).project(POINTS / 3), ((pixels + 0.5) * scale - 0.5, seen))

    moved = pixels - torch.tensor([40, 5])
    inside = seen & ((moved >= -0.5) & (moved < torch.tensor([19.5, 29.5]))).all(-1)
    assert_close(rig.crop((5, 40), (30, 20)).project(POINTS / 3), (moved, inside))

    pixels[::2, :, 0] = 63 - pixels[::2, :, 0]
    assert_close(rig.flip([True, False] * 3).project(POINTS / 3), (pixels, seen))


NORMALISED = np.diag([1 / 1920, 1 / 1080, 1]) @ K


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"K": K * [1, math.nan, 1]}, "K must be finite"),
        ({"K": K * [0, 1, 1]}, "K must not be singular"),
        ({"K": K.T}, "is K transposed"),
        ({"K": K[:2]}, r"K must have shape \[..., 3, 3\], got \[2, 3\]"),
        ({"K": NORMALISED}, "looks normalised"),
        ({"K": "K"}, "K must be a rectangular array of numbers"),
        ({"R": R * [1, 1, 0]}, "R must be a rotation"),
        ({"R": [R, R], "t": [TVEC] * 3}, r"leading axes must match.* R \[2\], .*t \[3\]"),
        ({"t": [0, math.inf, 0]}, r"t must be finite; got inf at index \[1\]"),
        ({"image_size": SIZE[::-1]}, "swapped"),
        ({"image_size": (360, 640)}, "the size that K was calibrated at"),
        ({"image_size": (2160, 3840)}, "the size that K was calibrated at"),
        ({"image_size": (1080.5, 1920)}, "positive whole numbers"),
        ({"distortion": [0.1, 0.2, 0.3]}, r"\[..., 4, 5 or 8\], got \[3\]"),
        ({"distortion": [0.1] * 12}, "thin-prism"),
        ({"distortion": [0.1] * 5, "lens": "fisheye"}, "fisheye lens must be 0 after term 4"),
        ({"distortion": [0.1] * 4, "lens": "tsai"}, "tsai lens must be 0 after term 1"),
        ({"depth_sign": 0}, "depth_sign must be 1 or -1"),
        ({"lens": "pinhole"}, "lens must be one of .* got 'pinhole'"),
    ],
)
def test_bad_calibration(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cf.Cameras(**{"K": K, "R": R, "t": TVEC, "image_size": SIZE} | change)


def test_singular_projection():
    with pytest.raises(ValueError, match="P must not be singular"):
        cf.Cameras.from_projection(np.ones((3, 4)), SIZE)


def test_a_crop_may_have_its_principal_point_anywhere():
    assert cf.Cameras(K, R, TVEC, (200, 300), cropped=True).image_size.tolist() == [200, 300]


def test_rays_lead_back_to_the_points():
    rig = make_rig(6)
    pixels, seen = rig.project(POINTS)
    expected = torch.nn.functional.normalize(torch.tensor(POINTS) - rig.centers[:, None], dim=-1)
    rays = torch.nn.functional.normalize(rig.rays(pixels.where(seen[..., None], 0)), dim=-1)
    assert seen.any(1).all()
    # View 0 folds back 40° off its axis. Just short of that, a pixel hardly tells its ray.
    at_fold = torch.zeros_like(seen)
    at_fold[0] = expected[0] @ rig.R[0, 2] < math.cos(math.radians(35))
    assert_close(rays[seen & ~at_fold], expected[seen & ~at_fold], rtol=0, atol=1e-7)
    assert_close(rays[seen], expected[seen], rtol=0, atol=0.005)


def test_a_nudge_turns_a_camera_where_it_stands():
    camera = cf.Cameras.from_opencv(K, RVEC, TVEC, SIZE)
    rolled = camera.nudge([0, 0, math.pi], [1, 2, 3])
    assert_close(rolled.centers, camera.centers + torch.tensor([1, 2, 3]))
    assert_close(pixels_of(rolled, np.add(POINTS, [1, 2, 3])), 2 * K[:2, 2] - pixels_of(camera))
