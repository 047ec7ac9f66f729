"""Generated scenes: their settings, their determinism and their crowds."""

import dataclasses
import hashlib
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from cvcs_fast.data.synth import PRESETS, Settings, generate_scene, generate_scenes, split_counts
from cvcs_fast.data.synth.settings import WEATHERS

SMALL = 45, 80


def digest(scene, frame=3, view=1):
    image, people = scene.source.image(frame, view, SMALL), scene.people(frame, [view])
    arrays = image, *(tensor.numpy() for tensor in (*people, scene.cameras.table))
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def test_the_order_of_calls_does_not_matter():
    places = [(frame, view) for frame in (0, 7, 49) for view in range(3)]
    expected = [digest(generate_scene(4), *place) for place in places]
    assert len(set(expected)) == len(places)
    scene = generate_scene(4)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda place: digest(scene, *place), places[::-1])) == expected[::-1]


def test_another_process_draws_the_same_picture():
    script = (
        "import sys; from cvcs_fast.data.synth import generate_scene\n"
        f"sys.stdout.buffer.write(generate_scene(4, 'test', 9).source.image(3, 1, {SMALL}))"
    )
    written = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert written == generate_scene(4, "test", 9).source.image(3, 1, SMALL).tobytes()


def test_a_used_scene_pickles_small():
    scene = generate_scene(1, settings="paper")
    expected = digest(scene)
    assert len(pickle.dumps(scene.source)) < 1000
    assert digest(pickle.loads(pickle.dumps(scene))) == expected


def test_no_two_scenes_share_a_layout():
    layouts = [
        generate_scene(index, split, seed, "tiny").source.layout
        for split in ("train", "test")
        for seed in (0, 1, 11)
        for index in (0, 1, 11)
    ]
    for part in "solids", "decals":
        rows = [{row.tobytes() for row in getattr(layout, part)} for layout in layouts]
        assert len(set().union(*rows)) == sum(map(len, rows))


def test_scenes_are_a_lazy_sequence():
    scenes = generate_scenes(10**12, "test", 5, "tiny")
    assert len(scenes) == 10**12
    assert scenes[-1].name == f"test/scene_{10**12 - 1}"
    assert digest(scenes[2:6][1]) == digest(generate_scene(3, "test", 5, "tiny"))
    assert [scene.name for scene in scenes[:2]] == ["test/scene_000", "test/scene_001"]
    with pytest.raises(IndexError):
        scenes[10**12]


def test_the_paper_preset_has_the_papers_scale():
    assert split_counts(PRESETS["paper"].scenes) == {"train": 23, "test": 8}
    varying = 0
    for scene in generate_scenes(12, settings="paper"):
        assert 60 <= len(scene.views) <= 120
        assert scene.labelled_frames() == list(range(100))
        heads = [scene.people(frame, [0]).heads for frame in range(0, 100, 11)]
        counts = {int(scene.area.contains(frame).sum()) for frame in heads}
        assert 90 <= min(counts) <= max(counts) <= 180
        varying += len(counts) > 2
    assert varying >= 9
    assert scene.read(99, [59]).images[0].shape == (3, 360, 640)


def test_the_default_covers_its_ranges():
    scenes = list(generate_scenes(120))
    counts = [len(scene.people(0, [0]).heads) for scene in scenes]
    heights = torch.cat([scene.cameras.centers[:, 2] for scene in scenes])
    focals = torch.cat([scene.cameras.K[:, 0, 0] for scene in scenes])
    k1 = torch.cat([scene.cameras.distortion[:, 0] for scene in scenes])
    assert min(counts) == 0
    assert 250 < max(counts) <= 400
    assert 1.599 < heights.min() < 1.8
    assert 25 < heights.max() < 30.001
    assert focals.min() < 300 < 1500 < focals.max()
    assert k1.min() < -0.2 < 0.05 < k1.max()
    assert {lens for scene in scenes for lens in scene.cameras.lens} == {"opencv", "fisheye"}
    assert {scene.source.weather for scene in scenes} == set(WEATHERS)
    sees_area = [s.cameras.project(s.area.lattice(1, 17))[1].flatten(1).any(1) for s in scenes]
    assert torch.cat(sees_area).all()


@pytest.mark.parametrize("index", range(6))
def test_people_keep_out_of_each_other_and_of_things(index):
    scene = generate_scene(index, settings=Settings(people=(60, 400), area_side=(6, 30)))
    crowd = scene.source.crowd
    obstacles = torch.from_numpy(crowd.obstacles).double()
    for frame in 0, 20, 49:
        places = scene.people(frame, [0]).heads[:, :2]
        assert torch.pdist(places).min() > 0.2
        assert (torch.cdist(places, obstacles[:, :2]) > obstacles[:, 2]).all()


def test_people_walk_where_they_face_or_stand():
    steps, speeds, ahead = [], [], []
    for scene in generate_scenes(10, settings="paper"):
        now, then = scene.source.crowd.at(10), scene.source.crowd.at(10.5)
        _, before, after = np.intersect1d(now.who, then.who, return_indices=True)
        step, heading = then.places[after] - now.places[before], now.headings[before]
        steps.append(np.hypot(*step.T))
        ahead.append(step[:, 0] * np.cos(heading) + step[:, 1] * np.sin(heading))
        speeds.append(now.speeds[before])
    steps, speeds, ahead = map(np.concatenate, (steps, speeds, ahead))
    assert 0.1 < (speeds == 0).mean() < 0.7
    assert np.quantile(steps, 0.995) < 1.5
    assert np.median(steps[speeds == 0]) < 0.05
    assert np.median(ahead[speeds > 0] / speeds[speeds > 0]) == pytest.approx(0.5, abs=0.03)


def test_an_empty_scene_has_labels():
    scene = generate_scene(0, settings=Settings(people=(0, 0), clutter=0))
    heads, seen = scene.people(0, [0, 1])
    assert (heads.shape, heads.dtype, seen.shape) == ((0, 3), torch.float64, (2, 0))
    assert scene.read(0, [0], SMALL).images[0].float().std() > 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"people": (10, 5)}, r"people must be \(least, most\)"),
        ({"people": 10}, "people must be a pair"),
        ({"cameras": (0, 4)}, "cameras must be a whole number from 1"),
        ({"frames": 2.5}, "frames must be a whole number"),
        ({"clutter": float("nan")}, "clutter must be a number from 0 to 5"),
        ({"weather": ("hail",)}, "weather must list some of sun"),
        ({"weather": "sun"}, "weather must list"),
    ],
)
def test_bad_settings(change, message):
    with pytest.raises(ValueError, match=message):
        dataclasses.replace(PRESETS["tiny"], **change)


@pytest.mark.parametrize(
    "arguments", [{"index": -1}, {"split": "val"}, {"seed": 0.5}, {"settings": "huge"}]
)
def test_bad_arguments(arguments):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))} must be"):
        generate_scene(**{"index": 0, **arguments})
