"""Every backend against the float64 reference: values and gradients."""

import math
from dataclasses import replace

import pytest
import torch
from cases import (
    assert_all_close,
    assert_close,
    assert_matches_reference,
    channels_last,
    make_case,
    make_grid,
    upstream,
)

import cvcs_fast as cf
from cvcs_fast.ops.backends.cpu import CpuKernels
from cvcs_fast.ops.backends.gpu import GpuKernels

DTYPES = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
APART = {"reduce": "none", "weighting": None}

CASES = {
    **{
        f"{reduce}-{weighting}-{extra}": {"reduce": reduce, "weighting": weighting, **options}
        for reduce in ("max", "sum", "mean")
        for weighting in ("scores", "weights", None)
        for extra, options in (("plain", {}), ("noise-mask", {"noise_views": 2, "masked": True}))
    },
    **{
        f"{dtype}-{channels}-channels": {"dtype": dtype, "channels": channels, "batch": 1}
        for dtype in DTYPES
        for channels in (3, 152)
    },
    **{f"{dtype}-apart": {"dtype": dtype, "channels": 24, "batch": 1, **APART} for dtype in DTYPES},
    "half-weights": {"dtype": torch.float16, "weighting": "weights", "reduce": "sum"},
    "apart-planes-mask": {"planes": (2, 3), "masked": True, "rig_per_sample": True, **APART},
    "planes": {"planes": (3,)},
    "planes-per-sample": {"planes": (2, 3), "rig_per_sample": True, "weighting": "weights"},
    "planes-shared": {"planes": (1, 2), "rig_per_sample": True, "masked": True},
    "one-channel": {"channels": 1},
    "odd-channels": {"channels": 149, "batch": 1, "views": 3},
    "many-channels": {"channels": 520, "batch": 1, "views": 2, "size": (3, 4)},
    "one-view": {"views": 1},
    "one-cell": {"grid": (1, 1)},
    "one-pixel": {"size": (1, 1), "grid": (23, 19)},
    "one-row": {"size": (1, 7), "grid": (1, 150)},
    "one-column": {"size": (7, 1), "grid": (70, 1)},
    "large-grid": {"grid": (37, 131), "batch": 1, "views": 3},
    "large-map": {"size": (33, 41), "batch": 1, "views": 2},
    "small-scores": {"score_size": (2, 3)},
    "large-scores": {"score_size": (13, 17)},
    "mostly-noise": {"noise_views": 4},
    "33-views": {"views": 33, "batch": 1, "size": (3, 4), "noise_views": 9},
    "90-views": {"views": 90, "batch": 1, "size": (2, 3), "reduce": "mean"},
    "255-views": {"views": 255, "batch": 1, "size": (2, 3), "grid": (5, 7), "noise_views": 1},
    "255-views-double": {
        "views": 255,
        "batch": 1,
        "size": (2, 2),
        "grid": (3, 5),
        "dtype": torch.float64,
    },
    "empty-batch": {"batch": 0},
    "empty-batch-apart": {"batch": 0, **APART},
    "no-channels": {"channels": 0},
    "no-cells": {"grid": (0, 4), "weighting": "weights"},
    "no-planes": {"planes": (0,)},
}


@pytest.mark.parametrize("name", CASES)
def test_matches_reference(backend, name):
    assert_matches_reference(make_case(**CASES[name]), backend)


def test_cases_have_cells_of_every_kind():
    case = make_case()
    views_per_cell = cf.visibility(case.cameras, case.grid).sum(0)
    assert set(views_per_cell.flatten().tolist()) == {0, 1, 2, 3, 4, 5}


def padded(maps, axis, step=1):
    """The same values, from index 1 on along `axis` of a larger channels-last tensor of NaN."""
    shape = list(maps.shape)
    shape[axis] = shape[axis] * step + 1
    window = channels_last(maps.new_full(shape, math.nan)).movedim(axis, 0)[1::step]
    return window.movedim(0, axis).copy_(maps)


LAYOUTS = {
    "channels-last": channels_last,
    "nchw": torch.Tensor.contiguous,
    "transposed": lambda maps: maps.mT.contiguous().mT,
    "views-inside-pixels": lambda maps: (
        maps.permute(3, 4, 0, 1, 2).contiguous().permute(2, 3, 4, 0, 1)
    ),
    "misaligned": lambda maps: padded(maps, 2),
    "every-other-channel": lambda maps: padded(maps, 2, 2),
    "every-other-column": lambda maps: padded(maps, 4, 2),
    "expanded": lambda maps: maps[:1].expand_as(maps),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("options", [{}, {"dtype": torch.bfloat16, **APART}], ids=["max", "apart"])
def test_layouts(backend, layout, options):
    case = make_case(views=3, channels=24, size=(2, 19), grid=(4, 21), **options)
    case.features[1] = case.features[0]
    out = assert_matches_reference(case, backend, LAYOUTS[layout])["out"]
    if LAYOUTS[layout](case.features).stride(-3) == 1:
        assert out.movedim(-3, -1).is_contiguous()
    else:
        assert out.is_contiguous()


def test_other_inputs_take_any_strides_and_float_types(backend):
    case = make_case(dtype=torch.bfloat16, masked=True, rig_per_sample=True).to(backend.device)
    case.scores = case.scores.float().mT.contiguous().mT
    case.view_mask = case.view_mask.T.contiguous().T
    case.features, case.scores = case.features[:, ::2], case.scores[:, ::2]
    case.cameras, case.view_mask = case.cameras[:, ::2], case.view_mask[:, ::2]
    assert assert_matches_reference(case, backend)["scores"].dtype == torch.float32


@pytest.mark.parametrize("layout", ["channels-last", "misaligned", "expanded", "transposed"])
def test_layout_of_the_upstream_gradient(backend, layout):
    case = make_case(channels=8)
    grad = LAYOUTS[layout](upstream((2, 1, 8, 9, 11)).to(backend.device))[:, 0]
    expected = case.run(backend, grad.contiguous())
    torch.testing.assert_close(case.run(backend, grad), expected, rtol=0, atol=0)


@pytest.mark.parametrize("wanted", ["features", "scores", "weights"])
def test_one_gradient_alone(backend, wanted):
    case = make_case(weighting="weights" if wanted == "weights" else "scores")
    expected = case.run(backend)[wanted]
    case = case.to(backend.device)
    leaf = getattr(case, wanted).requires_grad_()
    out = case.call(backend.name)
    out.backward(upstream(out.shape).to(out))
    assert_close(leaf.grad.cpu(), expected)


@pytest.mark.parametrize("weighting", ["scores", None])
def test_the_first_of_tied_views_takes_the_gradient(backend, weighting):
    case = make_case(views=1, channels=20, weighting=weighting)
    copies = {name: leaf[:, [0, 0, 0]] for name, leaf in case.leaves().items()}
    mask = torch.tensor([[True, True, True], [False, True, True]])
    case = replace(case, cameras=case.cameras[[0, 0, 0]], view_mask=mask, **copies)
    grad = assert_matches_reference(case, backend)["features"]
    assert (grad.flatten(2) != 0).any(2).tolist() == [[True, False, False], [False, True, False]]


def test_views_outside_s_do_not_enter_as_zeros(backend):
    case = make_case(weighting=None)
    case.features.fill_(-2)
    seen = cf.visibility(case.cameras, case.grid).any(0)
    assert_close(case.run(backend)["out"], (-2.0 * seen).expand(2, 6, 9, 11))


@pytest.mark.parametrize("reduce", ["max", "sum", "mean"])
@pytest.mark.parametrize("view", [0, 2, 4])
def test_nan_reaches_the_output_even_at_weight_zero(backend, reduce, view):
    case = make_case(batch=1, channels=21, weighting="weights", reduce=reduce, dtype=torch.bfloat16)
    case.features[0, view, [1, 20]] = math.nan
    case.weights[0, view] = 0
    expected = torch.zeros(1, 21, 9, 11, dtype=torch.bool)
    expected[0, [1, 20]] = cf.visibility(case.cameras, case.grid)[view]
    assert torch.equal(case.run(backend)["out"].isnan(), expected)


@pytest.mark.parametrize("view", [0, 3])
def test_nan_in_scores_reaches_the_output(backend, view):
    case = make_case(batch=1)
    case.scores[0, view] = math.nan
    seen = cf.visibility(case.cameras, case.grid)[view]
    assert torch.equal(case.run(backend)["out"].isnan(), seen.expand(1, 6, 9, 11))


@pytest.mark.parametrize("value", [math.inf, -math.inf, math.nan])
def test_a_non_finite_upstream_gradient_reaches_the_features(backend, value):
    case = make_case(dtype=torch.float16)
    grad = torch.zeros(2, 6, 9, 11)
    grad[0, 0, 4, 5] = value
    finite = case.run(backend, grad)["features"].isfinite()
    assert not finite[0, :, 0].all()
    assert finite[1].all()
    assert finite[0, :, 1:].all()


@pytest.mark.parametrize("reduce", ["max", "sum", "mean"])
@pytest.mark.parametrize("weighting", ["scores", "weights"])
def test_nothing_leaks_from_outside_s(backend, reduce, weighting):
    case = make_case(weighting=weighting, reduce=reduce, masked=True)
    member = cf.visibility(case.cameras, case.grid) & case.view_mask[:, :, None, None]
    grad = upstream((2, 6, 9, 11))
    expected = case.run(backend, grad)

    case.features[~case.view_mask] = math.nan
    if weighting == "scores":
        case.scores[~case.view_mask] = math.nan
    else:
        case.weights[~member] = math.nan
    grad = grad.masked_fill(~member.any(1, keepdim=True), math.nan)
    torch.testing.assert_close(case.run(backend, grad), expected, rtol=0, atol=0)


def test_all_views_masked(backend):
    case = make_case(view_mask=torch.zeros(2, 5, dtype=torch.bool), reduce="mean")
    assert all(not result.any() for result in case.run(backend).values())


def test_scores_far_apart(backend):
    case = make_case(reduce="sum")
    case.scores += torch.tensor([0.0, 12, 0, 40, 5])[:, None, None]
    assert_matches_reference(case, backend)


@pytest.mark.parametrize("dtype", DTYPES)
def test_selection_weights(backend, dtype):
    case = make_case(dtype=dtype, planes=(2,), masked=True)
    grad = upstream((2, 2, 5, 9, 11)).to(dtype)

    def run(case, name):
        scores = case.scores.requires_grad_()
        out = cf.selection_weights(
            scores, case.cameras, case.grid, view_mask=case.view_mask, backend=name
        )
        return {"out": out.cpu(), "scores": torch.autograd.grad(out, scores, grad.to(out))[0].cpu()}

    got = run(case.to(backend.device), backend.name)
    assert got["out"].dtype == dtype
    assert_all_close(got, run(case.double(), "reference"))


@pytest.mark.parametrize(
    ("rig_per_sample", "planes", "shape"),
    [(False, (), ()), (True, (), (2,)), (False, (3,), (3,)), (False, (2, 3), (2, 3))],
)
def test_visibility(backend, rig_per_sample, planes, shape):
    case = make_case(rig_per_sample=rig_per_sample, planes=planes)
    moved = case.to(backend.device)
    seen = cf.visibility(moved.cameras, moved.grid, backend=backend.name).cpu()
    assert seen.shape == (*shape, 5, 9, 11)
    expected = case.cameras.project(case.grid.points())[1]
    assert torch.equal(seen, expected if rig_per_sample else expected.movedim(0, -3))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("backend", ["cpu", "cpu-avx2", "cpu-baseline"], indirect=True)
@pytest.mark.parametrize("weight", [1.0, 0.75, 1.5, 1e-3])
def test_every_half_precision_value_is_rounded_as_torch_does(backend, dtype, weight):
    every = torch.arange(-(2**15), 2**15 + 7).to(torch.int16).view(dtype)
    every = every[~every.isinf()]
    # A camera straight above the only cell, so that a single tap has all the weight.
    camera = cf.Cameras(torch.eye(3), torch.eye(3), [0, 0, 1], (1, 1))
    grid, weights = cf.GroundGrid([0, 0, 0], 1, (1, 1)), torch.full((1, 1, 1, 1), weight)
    features = every.view(1, 1, -1, 1, 1)
    out = cf.fuse_views(features, camera, grid, weights=weights, backend=backend.name)
    expected = (every.float() * weights.item()).to(dtype)
    torch.testing.assert_close(out.flatten(), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("axis", [0, 1, 3, 4])
@pytest.mark.parametrize("backend", ["cpu", "cuda", "triton"], indirect=True)
def test_offsets_past_2_to_the_31(backend, axis):
    case = make_case(views=2, channels=8, size=(2, 2), dtype=torch.bfloat16)
    case.grid = make_grid((9, 11), extent=10)

    def spread(maps):  # on the CPU, only the few pages that are written become real memory
        strides = list(maps.stride())
        strides[axis] = 2**31 + 1024
        return maps.new_empty_strided(maps.shape, strides).copy_(maps)

    assert_matches_reference(case, backend, spread)


@pytest.mark.parametrize(
    "options",
    [
        {"masked": True, "rig_per_sample": True, "planes": (5, 2)},
        {"weighting": "weights", "reduce": "mean", "planes": (2,)},
        {"weighting": None, "reduce": "none"},
    ],
    ids=str,
)
def test_a_batch_that_is_copied_in_parts_gives_the_same_bits(backend, options, monkeypatch):
    case = make_case(batch=5, views=3, **options)
    whole = case.run(backend, layout=torch.Tensor.contiguous)
    for kernels in CpuKernels, GpuKernels:  # two samples at a time, and then one
        monkeypatch.setattr(kernels, "staging_bytes", 2 * case.features[0].nbytes)
    torch.testing.assert_close(
        case.run(backend, layout=torch.Tensor.contiguous), whole, rtol=0, atol=0
    )
