"""Samples, their augmentation and batches of them."""

from collections import Counter
from dataclasses import fields, replace

import numpy as np
import pytest
import torch
from scenes import Spots, spot_scene
from sites import calibration, open_scene, write_image
from torch.testing import assert_close
from torch.utils.data import DataLoader

import cvcs_fast as cf
from cvcs_fast.data import (
    Augmentation,
    EveryFrame,
    RandomSamples,
    Sampling,
    UnreadableFrame,
    collate,
)
from cvcs_fast.data.augmentation import NO_AUGMENTATION

PLAIN = Sampling(views=3, size=(72, 128))
AUGMENTED = replace(PLAIN, augmentation=Augmentation(), patches=2, patch_shape=(20, 24))
GEOMETRIC = replace(NO_AUGMENTATION, zoom=0.8, stretch=0.3, flip=0.5, turn=180)


def same(a, b):
    tensors = [(s.images, s.cameras.table, s.grid.basis, s.density) for s in (a, b)]
    return a.origins == b.origins and all(map(torch.equal, *tensors))


def test_a_sample_depends_on_its_seed_and_index_alone():
    samples = RandomSamples([spot_scene(), spot_scene(4, seed=1)], AUGMENTED, 4, seed=5)
    backwards = [samples[index] for index in (3, 2, 1, 0)][::-1]
    loader = DataLoader(samples, num_workers=2, collate_fn=collate)
    assert all(same(a, b) for a, b in zip(backwards, loader, strict=True))
    assert not same(samples[0], samples[1])
    assert not same(samples[0], RandomSamples(samples.scenes, AUGMENTED, 4, seed=6)[0])
    assert len(list(samples)) == 4


def test_views_are_drawn_evenly_and_without_repeats():
    scene, sampling = spot_scene(people=0), Sampling(views=(2, 4), size=(4, 4), labels=False)
    draws = [sampling.draw(scene, 0, seed).origins[0][2] for seed in range(120)]
    assert all(len(set(views)) == len(views) for views in draws)
    assert {len(views) for views in draws} == {2, 3, 4}
    uses = Counter(view for views in draws for view in views)
    assert all(42 <= uses[view] <= 78 for view in range(6))  # 60 ± 3.3 σ
    assert len(replace(sampling, views=9).draw(scene, 0).cameras[0]) == 6


def test_augmentation_does_not_change_which_views_are_drawn():
    assert PLAIN.draw(spot_scene(), 0, 3).origins == AUGMENTED.draw(spot_scene(), 0, 3).origins


def test_every_labelled_frame_comes_once_per_draw():
    samples = EveryFrame([spot_scene(), replace(spot_scene(), frames=[3, 4])], PLAIN, draws=2)
    origins = [sample.origins[0] for sample in samples]
    assert [frame for _, frame, _ in origins] == [0, 0, 2, 2, 4, 4, 4, 4]
    assert len({views for *_, views in origins}) > 5


@pytest.mark.parametrize("augmentation", [NO_AUGMENTATION, GEOMETRIC])
@pytest.mark.parametrize("seed", range(4))
def test_the_target_is_those_in_the_area_whom_a_chosen_view_sees(augmentation, seed):
    scene = replace(spot_scene(people=200), area=spot_scene(area=(-10, -7, 7, 7)).area)
    sampling = replace(PLAIN, views=2, augmentation=augmentation, image_density=(18, 32))
    sample, heads = sampling.draw(scene, 0, seed), scene.source.heads
    seen = sample.cameras[0].project(heads)[1]
    expected = (seen.any(0) & (heads[:, 0] <= 7)).sum().item()
    assert 0 < expected < 200
    assert sample.density[sample.counted].sum() == pytest.approx(expected, rel=1e-6)
    assert not sample.density[~sample.counted].any()
    assert_close(sample.image_density.sum((2, 3))[0], seen.sum(1).float())


@pytest.mark.parametrize("seed", range(6))
def test_augmented_cameras_and_grids_stay_true_to_pictures_and_targets(seed):
    head = torch.tensor([0.7, -0.4, 1.75], dtype=torch.float64)
    scene = spot_scene(people=head[None])
    sample = replace(PLAIN, augmentation=GEOMETRIC).draw(scene, 0, seed)
    ramps = torch.stack(torch.meshgrid(torch.arange(128), torch.arange(72), indexing="xy"), -1)
    spots = sample.images[0, :, 0, :, :, None].double()
    pixels = sample.cameras[0].project(head)[0]
    whole = ((pixels > 7) & (pixels < torch.tensor([120, 64]))).all(-1)  # not cut by the crop
    assert whole.any()
    found = (spots * ramps).sum((1, 2)) / spots.sum((1, 2))
    assert_close(found[whole], pixels[whole], rtol=0, atol=0.03)
    middle = (sample.density[..., None] * sample.grid.points()).sum((0, 1, 2, 3))
    assert_close(middle, head, rtol=0, atol=0.01)


@pytest.mark.parametrize("name", [field.name for field in fields(Augmentation)])
def test_each_augmentation_acts_alone(name):
    only = replace(NO_AUGMENTATION, **{name: 1 if name != "colour" else 0.3})
    scene, seeds = spot_scene(), range(3)
    changed = [replace(PLAIN, augmentation=only).draw(scene, 0, seed) for seed in seeds]
    assert not all(same(changed[seed], PLAIN.draw(scene, 0, seed)) for seed in seeds)


def test_jitter_moves_cameras_but_not_targets():
    jitter = replace(NO_AUGMENTATION, jitter_degrees=1, jitter_metres=0.1)
    scene, plain = spot_scene(60), replace(PLAIN, views=60, size=(9, 16))
    true, off = plain.draw(scene, 0), replace(plain, augmentation=jitter).draw(scene, 0)
    assert torch.equal(true.density, off.density)
    assert (off.cameras.centers - true.cameras.centers).std() == pytest.approx(0.1, rel=0.15)
    turns = (off.cameras.R @ true.cameras.R.mT)[..., [0, 0, 1], [1, 2, 2]]
    assert turns.std().rad2deg() == pytest.approx(1, rel=0.15)


def test_patches_are_windows_of_the_whole_grid_that_some_view_sees():
    scene = spot_scene(people=400, area=(-60, -60, 60, 60))
    sample = replace(PLAIN, views=1, patches=20, patch_shape=(30, 40)).draw(scene, 0)
    assert sample.density.shape == (1, 20, 30, 40)
    assert torch.equal(sample.counted, cf.visibility(sample.cameras, sample.grid).any(2))
    corners = scene.area.grid().to_cell(sample.grid.origin[..., :2])
    assert_close(corners, corners.round())
    assert sample.counted.flatten(2).any(-1).all()
    assert_close(sample.density.sum((2, 3)), sample.density.sum((2, 3)).round())
    assert sample.density.any()


def test_a_patch_that_is_larger_than_the_area_holds_all_of_it():
    scene = spot_scene()
    patched, whole = replace(PLAIN, patches=3).draw(scene, 0), PLAIN.draw(scene, 0)
    assert patched.counted.sum((2, 3)).tolist() == [[28 * 40] * 3]
    assert_close(patched.density.sum((2, 3)), whole.density.sum().expand(1, 3))


def test_a_mixed_batch_fuses_as_its_samples_do_alone():
    samples = [
        replace(PLAIN, views=5, image_density=(9, 16)).draw(spot_scene(), 0),
        replace(AUGMENTED, image_density=(9, 16)).draw(spot_scene(2), 0),
        replace(PLAIN, image_density=(9, 16)).draw(spot_scene(area=(-3, -9, 3, 9)), 0),
    ]
    batch = collate(samples).to("cpu")
    assert batch.images.shape == (3, 5, 3, 72, 128)
    assert batch.images.stride(2) == 1
    assert batch.view_mask.sum(1).tolist() == [5, 2, 3]
    assert batch.density.shape == batch.counted.shape == (3, 2, 36, 40)

    def fused(part):
        maps = cf.fuse_views(part.images / 1, part.cameras, part.grid, view_mask=part.view_mask)
        return maps.movedim(2, -1)

    for index, sample in enumerate(samples):
        counted = batch.counted[index]
        assert torch.equal(fused(batch)[index][counted], fused(sample)[sample.counted])
        assert torch.equal(batch.density[index][counted], sample.density[sample.counted])
        assert batch.image_density[index].sum() == pytest.approx(sample.image_density.sum())


def test_samples_that_cannot_share_a_batch():
    sample = PLAIN.draw(spot_scene(), 0)
    with pytest.raises(ValueError, match="pictures of one size"):
        collate([sample, replace(PLAIN, size=(8, 8)).draw(spot_scene(), 0)])
    with pytest.raises(ValueError, match="same targets"):
        collate([sample, replace(PLAIN, labels=False).draw(spot_scene(), 0)])


def test_unlabelled_sampling_reads_no_labels(monkeypatch):
    for name in "people", "labelled_frames":
        monkeypatch.setattr(Spots, name, None)
    samples = RandomSamples([spot_scene()], replace(AUGMENTED, labels=False), 8)
    assert all(sample.density is None for sample in samples)
    assert any(sample.origins[0][1] % 2 for sample in samples)


def test_unreadable_views_and_frames_are_passed_over():
    broken = {(0, 0), (0, 1), (0, 2)} | {(frame, view) for frame in (2, 4) for view in range(6)}
    scene = spot_scene(broken=broken)
    for sample in RandomSamples([scene], PLAIN, 4):
        assert sorted(sample.origins[0][2]) == [3, 4, 5]
    with pytest.raises(UnreadableFrame, match=r"20 frames in a row .* picture 2"):
        RandomSamples([replace(scene, frames=[2])], PLAIN, 1)[0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Sampling(views=0), "views must be from 1 to 255"),
        (lambda: Sampling(views=(4, 2)), "views must be"),
        (lambda: Sampling(size=(0, 5)), "size must be a positive"),
        (lambda: Sampling(cell=0), "cell and sigma"),
        (lambda: Augmentation(flip=2), "flip must be from 0 to 1"),
        (lambda: PLAIN.draw(spot_scene(), 1), "frame 1 of spots has no labels"),
        (lambda: EveryFrame([replace(spot_scene(), frames=[1])], PLAIN), "no labelled frames"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_low_camera_counts_the_ground_that_it_sees_at_any_height(tmp_path):
    (tmp_path / "people.csv").write_text("frame,x,y,z\n0,0,-5,0.9\n0,0,-4,0.6")
    low = {"calibration": calibration(center=(0, -8, 1.6), target=(0, -4.5, 0))}
    scene = open_scene(tmp_path, low, labels="people.csv")
    for heights, fewest, most in ((), 169, 220), ((0, 1.75), 500, 1280):
        sample = replace(PLAIN, heights=heights).draw(scene, 0)
        assert sample.density[sample.counted].sum() == pytest.approx(2)
        assert fewest <= sample.counted.sum() <= most


def test_masked_ground_is_not_counted(tmp_path):
    write_image(tmp_path / "mask.png", np.tile(np.arange(128) >= 64, (72, 1)).astype(np.uint8))
    scene = open_scene(tmp_path, {"mask": "mask.png"})
    sample = replace(PLAIN, labels=False).draw(scene, 0)
    in_view = scene.cameras[0].project(sample.grid.points())[1]
    assert torch.equal(sample.counted, in_view & (sample.grid.points()[..., 0] > 0))


def test_scenes_without_labels_are_passed_over():
    scenes = [replace(spot_scene(), frames=[1], name="bare"), spot_scene()]
    for samples in RandomSamples(scenes, PLAIN, 6), EveryFrame(scenes, PLAIN):
        assert {sample.origins[0][0] for sample in samples} == {"spots"}


@pytest.mark.parametrize("seed", range(6))
def test_merged_patches_cover_what_the_patches_do(seed):
    scene = spot_scene()
    whole = scene.area.grid()
    apart = replace(PLAIN, patches=9, patch_shape=tuple(side * 2 // 3 for side in whole.shape))
    patches, merged = (
        replace(apart, merge_patches=merge).draw(scene, scene.frames[0], seed) for merge in (0, 1)
    )
    assert patches.cover is None
    assert merged.cover.shape == merged.density.shape == (1, 1, *merged.grid.shape)
    cells = merged.grid.to_cell(patches.grid.points()[..., :2]).round().long().flatten(0, -2)
    times = torch.zeros(merged.grid.shape).index_put_(tuple(cells.T), torch.tensor(1.0), True)
    assert times.max() > 1
    assert_close(merged.cover[0, 0], times / len(cells))


def test_merged_patches_never_have_more_cells_than_the_patches():
    scene, sampling = (
        spot_scene(),
        replace(PLAIN, patches=4, patch_shape=(4, 8), merge_patches=True),
    )
    batch = collate([sampling.draw(scene, scene.frames[0], seed) for seed in range(8)])
    assert batch.cover[0].numel() <= 4 * 4 * 8
    assert_close(batch.cover.sum((1, 2, 3)), torch.ones(8))
