"""Generated pictures agree with their cameras and their labels."""

import numpy as np
import pytest
import torch

import cvcs_fast as cf
from cvcs_fast.data.synth import Settings, generate_scene, render, shapes, source
from cvcs_fast.data.synth.render import Light, World, count_clear, draw
from cvcs_fast.data.synth.settings import WEATHERS
from cvcs_fast.ops.backends.native import load_extension

NO_SOLIDS = np.zeros((0, shapes.SOLID_COLUMNS), np.float32)
DARK = Light((0, 0, 1), *[(0, 0, 0)] * 4, penumbra=0, clouds=0, fog=0, night=0)
NOTHING = World(NO_SOLIDS, NO_SOLIDS, np.zeros((0, shapes.DECAL_COLUMNS)), np.zeros((0, 6)), DARK)
GLOWING = shapes.material((1, 1, 1), mottle=0, glow=1)
PITCHED = [[1, 0, 0], [0, -0.6, -0.8], [0, 0.8, -0.6]], [0, 0, 10]  # R and t: looks at the origin


def glowing(solids):
    solids = solids.copy()
    solids[:, shapes.MATERIAL] = GLOWING
    return solids


def coverage(image):
    """Of each pixel by glowing things: the light, which is the square of the colour."""
    return (np.asarray(image[..., 0], float) / 255) ** 2


def centroid(image):
    """(u, v) of what glows, or None if that touches the border."""
    weights = coverage(image)
    assert weights.any()
    if weights[[0, -1]].any() or weights[:, [0, -1]].any():
        return None
    return (np.indices(weights.shape) * weights).sum((1, 2))[::-1] / weights.sum()


@pytest.mark.parametrize("size", [None, (180, 320), (301, 203), (720, 1280)])
@pytest.mark.parametrize("lens", [{"distortion": 0, "fisheye": 0}, {"fisheye": 0}, {"fisheye": 1}])
def test_a_drawn_head_is_where_its_label_projects(lens, size, monkeypatch):
    settings = Settings(people=(40, 40), area_side=(12, 16), camera_height=(3.5, 8), **lens)
    scene = generate_scene(2, settings=settings)
    heads, solids = scene.people(7).heads, scene.source.world(7).figures
    faces = glowing(solids[solids[:, shapes.MATERIAL][:, shapes.PATTERN] == shapes.Pattern.FACE])
    assert len(faces) == len(heads)
    monkeypatch.setattr(source, "make_look", lambda *_: render.Look())

    errors = []
    for person in range(len(heads))[:: 3 if size == (720, 1280) else 1]:
        view, alone = person % len(scene.views), NOTHING._replace(figures=faces[[person]])
        if scene.sees(7, [view], heads[person]):
            scene.source.world = lambda frame, alone=alone: alone
            instant = scene.read(7, [view], size)
            if (drawn := centroid(instant.images[0].permute(1, 2, 0))) is not None:
                errors.append(
                    np.hypot(*(drawn - instant.cameras.project(heads[person])[0][0].numpy()))
                )
    assert len(errors) >= 5
    assert max(errors) < 1
    assert np.median(errors) < 0.15


@pytest.mark.parametrize(
    ("lens", "distortion"),
    [
        ("opencv", [0.3, 0.1, 0.01, -0.01, 0, 0.6, 0.1, 0.02]),
        ("opencv", [-0.3, 0, 0, 0]),  # folds back inside the picture
        ("fisheye", [0.05, -0.01, 0, 0]),
        ("tsai", [0.3, 0, 0, 0]),
    ],
)
def test_any_camera_is_drawn_true(lens, distortion):
    K = [[200, 6, 170], [0, 210, 110], [0, 0, 1]]
    camera = cf.Cameras(K, *PITCHED, (240, 320), distortion, lens=lens).flip()
    errors = []
    for x, y in np.random.default_rng(0).uniform(-5, 5, (25, 2)):
        pixel, seen = camera.project([x, y, 1])
        ball = np.float32([shapes.post(x, y, 0.85, 1.15, 0.15, GLOWING, shapes.BALL)])
        if seen and np.hypot(*(pixel.numpy() - (149, 110))) < 120:
            drawn = centroid(draw(NOTHING._replace(figures=ball), camera, (240, 320)))
            errors += [] if drawn is None else [np.hypot(*(drawn - pixel.numpy()))]
    assert len(errors) >= 12
    assert max(errors) < 0.2


def test_things_thinner_than_a_pixel_keep_their_weight():
    camera = cf.Cameras([[100, 0, 32], [0, 100, 32], [0, 0, 1]], *PITCHED, (64, 64))
    wire = np.float32([shapes.rod((-2, -0.3, 0.1), (2, 0.3, 0.1), 0.02, GLOWING)])
    weights = coverage(draw(NOTHING._replace(scenery=wire), camera, (64, 64)))
    assert weights.max() < 0.8
    assert weights.sum() == pytest.approx(40.3 * 0.4, rel=0.1)  # its length and width in pixels


def test_who_is_seen_agrees_with_the_pixels():
    settings = Settings(people=(40, 40), area_side=(14, 14), camera_height=(2, 4), clutter=4)
    shown = {True: [], False: []}
    for index in range(6):
        scene = generate_scene(index, settings=settings)
        figures, black = scene.source.figures, scene.source.layout.solids.copy()
        black[:, shapes.MATERIAL.stop - 1] = 0  # lamps glow
        solids, (heads, seen) = glowing(scene.source.posed(0).solids), scene.people(0)
        inside = scene.sees(0, range(len(seen)), heads)
        hidden = (inside & ~seen).nonzero()[:15].tolist()
        for view, person in hidden + seen.nonzero()[::9].tolist():
            alone = NOTHING._replace(figures=solids[figures.owners == person])
            whole, rest = (
                coverage(draw(world, scene.cameras[view], (108, 192))).sum()
                for world in (alone, alone._replace(scenery=black))
            )
            shown[bool(seen[view, person])].append(rest / whole)
    assert len(shown[False]) >= 10
    assert max(shown[False]) < 0.4
    assert np.median(shown[False]) < 0.1
    assert min(shown[True]) > 0.03


def test_people_do_not_hide_each_other_from_the_labels():
    settings = Settings(people=(200, 200), area_side=(6, 6), camera_height=(1.6, 2), clutter=0)
    scene = generate_scene(0, settings=settings)
    heads, seen = scene.people(0)
    assert seen.sum() > 200
    assert torch.equal(seen, scene.sees(0, range(len(seen)), heads))


def test_a_wall_blocks_the_lines_that_cross_it():
    wall = np.float32([shapes.block(0, 0, 0, 1, (4, 0.2), GLOWING)])
    targets = np.stack(np.broadcast_arrays(0, 1, np.linspace(0.05, 1.55, 16)), -1)
    eyes = np.array([[0, -50, 1], [0, 5, 1], [0, 0, 0.5]])  # behind it, before it, inside it
    assert count_clear(wall, eyes, targets).tolist() == [6, 16, 0]


def test_people_and_their_shadows_go_over_a_photograph():
    scene = generate_scene(0, settings=Settings(people=(8, 8), area_side=(8, 8), weather=("sun",)))
    photo = np.random.default_rng(0).integers(60, 256, (91, 161, 3), np.uint8)
    camera = cf.Cameras([[120, 0, 80], [0, 120, 45], [0, 0, 1]], *PITCHED, (91, 161))
    empty = NOTHING._replace(light=scene.source.world(0).light)
    assert np.array_equal(draw(empty, camera, (91, 161), background=photo), photo)

    solids = scene.source.posed(0).solids
    drawn = draw(empty._replace(figures=solids), camera, (91, 161), background=photo)
    bodies = draw(NOTHING._replace(figures=glowing(solids)), camera, (91, 161)).any(-1)
    changed = (drawn != photo).any(-1)
    assert changed[bodies].mean() > 0.99
    assert 50 < changed[~bodies].sum() < 0.2 * changed.size
    assert (drawn <= photo)[~bodies].all()


@pytest.mark.parametrize("weather", WEATHERS)
def test_every_instruction_set_draws_the_same_picture(weather, monkeypatch):
    scene = generate_scene(1, settings=Settings(people=(30, 30), weather=(weather,)))
    expected, labels = scene.source.image(2, 0, (75, 133)), scene.people(2)
    assert 15 < expected.mean() < 240
    assert expected.std() > 5
    for module in load_extension().cpu.values():
        monkeypatch.setattr(render, "renderer", lambda module=module: module)
        assert np.array_equal(scene.source.image(2, 0, (75, 133)), expected)
        assert torch.equal(scene.people(2).seen, labels.seen)


@pytest.mark.parametrize("size", [(1, 1), (3, 1030), (257, 2), (17, 65)])
def test_odd_sizes_and_meaningless_rows_are_drawn(size):
    scene, rng = generate_scene(0, settings="tiny"), np.random.default_rng(0)
    *arrays, light = scene.source.world(0)
    shape = [(50, array.shape[1]) for array in arrays]
    junk = [rng.choice([0, 1, 2, 3, 4, -1, 1e-30, 9e5, -9e5], rows) for rows in shape]
    for world in World(*arrays, light), World(*junk, light):
        assert draw(world, scene.cameras[0], size).shape == (*size, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"world": NOTHING._replace(figures=np.zeros((2, 5)))}, r"figures must have shape \[N, 30"),
        ({"world": NOTHING._replace(lamps=np.full((1, 6), np.nan))}, "lamps must be finite"),
        ({"size": (0, 8)}, "size must have sides from 1"),
        ({"background": np.zeros((8, 9, 3), np.uint8)}, "background must have shape"),
        ({"camera": generate_scene(0, settings="tiny").cameras}, "camera must be a single camera"),
    ],
)
def test_the_renderer_checks_its_arrays(change, message):
    camera = cf.Cameras([[10, 0, 4], [0, 10, 4], [0, 0, 1]], *PITCHED, (8, 8))
    with pytest.raises(ValueError, match=message):
        draw(**{"world": NOTHING, "camera": camera, "size": (8, 8), **change})
