"""What must hold on any scene, on every backend."""

import random
from dataclasses import replace

import pytest
import torch
from cases import (
    assert_all_close,
    assert_close,
    assert_matches_reference,
    clear_of_ties,
    make_case,
    upstream,
)

import cvcs_fast as cf

seeds = pytest.mark.parametrize("seed", range(3))


def keep_views(case, views):
    leaves = {name: leaf[:, views] for name, leaf in case.leaves().items()}
    return replace(case, cameras=case.cameras[views], **leaves)


def views_of(results, views):
    return {name: value if name == "out" else value[:, views] for name, value in results.items()}


@pytest.mark.parametrize("seed", range(8))
def test_random_problems_match_the_reference(backend, seed):
    pick = random.Random(seed)
    batch, views = pick.randint(1, 3), pick.randint(1, 11)
    case = make_case(
        batch=batch,
        views=views,
        channels=pick.choice([1, 2, 7, 16, 40, 65]),
        size=(pick.randint(1, 9), pick.randint(1, 9)),
        score_size=(pick.randint(1, 9), pick.randint(1, 9)),
        grid=(pick.randint(1, 20), pick.randint(1, 20)),
        planes=pick.choice([(), (2,), (batch, 2)]),
        weighting=pick.choice(["scores", "weights", None]),
        dtype=pick.choice([torch.float32, torch.float16, torch.bfloat16, torch.float64]),
        masked=pick.random() < 0.5,
        rig_per_sample=pick.random() < 0.5,
        noise_views=pick.randrange(views),
        reduce=pick.choice(["max", "sum", "mean"]),
        seed=seed,
    )
    assert_matches_reference(case, backend, pick.choice([torch.Tensor.contiguous, torch.clone]))


@seeds
def test_camera_order_is_irrelevant(backend, seed):
    case = make_case(seed=seed)
    order, grad = random.Random(seed).sample(range(5), 5), clear_of_ties(case)
    expected = views_of(case.run(backend, grad), order)
    assert_all_close(keep_views(case, order).run(backend, grad), expected)


@seeds
def test_a_masked_view_equals_a_removed_one(backend, seed):
    case = make_case(seed=seed, reduce=["max", "sum", "mean"][seed])
    kept, grad = sorted(random.Random(seed).sample(range(5), 3)), clear_of_ties(case)
    mask = torch.isin(torch.arange(5), torch.tensor(kept)).expand(2, 5)
    masked = replace(case, view_mask=mask).run(backend, grad)
    assert_all_close(views_of(masked, kept), keep_views(case, kept).run(backend, grad))
    assert not masked["features"][~mask].any()


@seeds
def test_moving_the_whole_world_changes_nothing(backend, seed):
    case = make_case(seed=seed)
    twist = torch.randn(3, 3, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    turn = torch.linalg.matrix_exp(twist - twist.T)
    shift = torch.tensor([412_345.6, 5_432_109.8, 321.0], dtype=torch.float64)  # map coordinates
    old, R = case.cameras, case.cameras.R @ turn.T
    cameras = cf.Cameras(old.K, R, old.t - R @ shift, old.image_size, old.distortion, lens=old.lens)
    grid = cf.GroundGrid(turn @ case.grid.origin + shift, case.grid.steps @ turn.T, case.grid.shape)
    grad = clear_of_ties(case)
    moved = replace(case, cameras=cameras, grid=grid)
    assert_all_close(moved.run(backend, grad), case.run(backend, grad))


def test_a_noise_view_that_copies_a_camera_gets_its_weight(backend):
    case = make_case(reduce="sum")
    noisy = replace(keep_views(case, [0, 1, 2, 3, 4, 2]), noise_views=1)
    doubled = replace(case, features=case.features * torch.tensor([1, 1, 2, 1, 1]).view(5, 1, 1, 1))
    assert_close(noisy.run(backend)["out"], doubled.run(backend)["out"])


def test_fusion_is_selection_times_projection(backend):
    case = make_case(reduce="sum", masked=True).to(backend.device)
    options = {"view_mask": case.view_mask, "backend": backend.name}
    weights = cf.selection_weights(case.scores, case.cameras, case.grid, **options)
    views = cf.project_views(case.features, case.cameras, case.grid, **options)
    assert_close(case.call(backend.name), (weights[:, :, None] * views).sum(1))


def test_runs_are_bit_identical(backend):
    case = make_case(size=(3, 4), grid=(30, 40), channels=20)
    torch.testing.assert_close(case.run(backend), case.run(backend), rtol=0, atol=0)


@pytest.mark.parametrize("threads", [1, 3, 16])
def test_cpu_results_do_not_depend_on_the_thread_count(threads):
    case = make_case(batch=1, views=3, size=(17, 9), grid=(70, 130))
    expected, before = case.run(("cpu", "cpu")), torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        torch.testing.assert_close(case.run(("cpu", "cpu")), expected, rtol=0, atol=0)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("backend", ["cpu", "cpu-avx2"], indirect=True)
def test_results_too_large_for_the_cache(backend):
    case = make_case(views=2, channels=144, size=(90, 91), grid=(130, 131), weighting=None)
    grad = upstream((2, 144, 130, 131))
    both = case.run(backend, grad)
    assert min(result.nbytes for result in both.values()) > 16 * 2**20
    for part in slice(0, 1), slice(1, 2):  # each of which is stored through the cache
        alone = replace(case, features=case.features[part]).run(backend, grad[part])
        for name, result in alone.items():
            assert torch.equal(both[name][part], result)
