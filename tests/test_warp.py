"""`cf.warp_perspective` and `cf.warp_reduce` against kornia."""

import math
import random
from functools import partial

import numpy as np
import pytest
import torch
from cases import assert_all_close, assert_close, channels_last
from warps import differentiate, homographies, normal

import cvcs_fast as cf

kornia_warp = pytest.importorskip("kornia").geometry.warp_perspective

PADDINGS = ["zeros", "border", "reflection", "fill"]
SIZES = [(1, 1), (1, 6), (5, 1), (2, 2), (7, 9), (12, 17)]


def both(backend, leaves, **settings):
    ours = partial(cf.warp_perspective, **settings, backend=backend[0])
    exact = {name: leaf.double() for name, leaf in leaves.items()}
    return (
        differentiate(ours, backend[1], **leaves),
        differentiate(partial(kornia_warp, **settings), **exact),
    )


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_sweep(backend, mode, padding, align):
    sweep(backend, mode, padding, align)


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("name", ["auto", "cpu"])
def test_bicubic(name, padding, align):
    sweep((name, "cpu"), "bicubic", padding, align)


def sweep(backend, mode, padding, align):
    name, device = backend
    draw = random.Random(f"{mode}{padding}{align}")
    for seed, (size, dsize) in enumerate(zip(SIZES, draw.sample(SIZES, 6), strict=True)):
        channels = draw.choice([1, 3, 8, 21])
        src = draw.choice([channels_last, torch.Tensor.contiguous])(normal(2, channels, *size))
        leaves = {"src": src, "M": homographies((2,), size, dsize, seed)}
        if padding == "fill":
            shape = draw.choice([(), (1,), (channels,), (2, channels, 1, 1), (1, *dsize)])
            leaves["fill_value"] = normal(*shape)
        settings = {"dsize": dsize, "mode": mode, "padding_mode": padding, "align_corners": align}
        got, expected = both(backend, leaves, **settings)
        torch.testing.assert_close(got, expected, rtol=1e-9, atol=1e-9)
        assert got["out"].is_contiguous()

        # Without a gradient to M, the kernels invert it themselves.
        moved = {key: leaf.to(device) for key, leaf in leaves.items()}
        out = cf.warp_perspective(**moved, **settings, backend=name)
        torch.testing.assert_close(out.cpu(), expected["out"], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_float32_matrix_serves_every_precision(backend, dtype):
    src, M = normal(2, 16, 7, 9, dtype=dtype), homographies((2,), (7, 9), (8, 6)).float()
    got, expected = both(backend, {"src": src, "M": M}, dsize=(8, 6))
    assert [value.dtype for value in got.values()] == [dtype, dtype, torch.float32]
    assert_all_close(got, expected)


@pytest.mark.parametrize("scale", [1, -3, 1e-30, 1e30])
def test_a_shift_by_whole_pixels_is_exact_at_any_scale(backend, scale):
    src = normal(1, 4, 8, 8, dtype=torch.float32).to(backend.device)
    M = torch.tensor([[[1, 0, 2], [0, 1, -1], [0, 0, 1.0]]], device=backend.device) * scale
    out = cf.warp_perspective(src, M, (8, 8), backend=backend.name)
    assert torch.equal(out, torch.nn.functional.pad(src, (2, -2, -1, 1)))


@pytest.mark.parametrize("padding", ["zeros", "border"])
@pytest.mark.parametrize("flaw", ["singular", "zero", "nan", "inf"])
def test_a_matrix_with_no_inverse(backend, flaw, padding):
    src, M = normal(2, 4, 5, 6).to(backend.device), homographies((2,), (5, 6), (4, 4))
    M[1] = {
        "singular": torch.diag(torch.tensor([1, 0, 1])),
        "zero": 0,
        "nan": M[1].index_fill(1, torch.tensor(2), math.nan),
        "inf": math.inf,
    }[flaw]
    arguments = src, M.to(src), (4, 4), "bilinear", padding
    assert_close(cf.warp_perspective(*arguments, backend=backend.name), kornia_warp(*arguments))


def test_cells_exactly_on_the_horizon_are_padding(backend):
    M = torch.tensor([[[1, 0, 0], [0, 1, 0], [0, 0.25, 1.0]]])  # row 4 comes from infinity
    warp = partial(cf.warp_perspective, dsize=(8, 8), backend=backend.name)
    results = differentiate(warp, backend.device, src=torch.ones(1, 1, 6, 6), M=M)
    assert all(result.isfinite().all() for result in results.values())
    assert not results["out"][..., 4, :].any()
    out = warp(torch.ones(1, 1, 6, 6, device=backend.device), M.to(backend.device))
    assert_close(out.cpu(), results["out"])


@pytest.mark.parametrize("name", ["auto", "cpu"])
@pytest.mark.parametrize(
    "dsize",
    [
        (4, 7),
        [4, 7],
        np.array([4, 7]),
        torch.tensor([4, 7]),
        torch.Size([4, 7]),
        (np.int32(4), 7),
        np.array([16, 28]) / 4,
    ],
    ids=lambda dsize: type(dsize).__name__,
)
def test_dsize_in_any_container(name, dsize):
    src, M = normal(1, 2, 5, 6), homographies((1,), (5, 6), (4, 7))
    assert_close(cf.warp_perspective(src, M, dsize, backend=name), kornia_warp(src, M, (4, 7)))


@pytest.mark.parametrize("name", ["auto", "cpu"])
@pytest.mark.parametrize(
    ("batch", "channels", "dsize"), [(0, 2, (3, 4)), (2, 0, (3, 4)), (2, 2, (0, 4))]
)
def test_empty_results_stay_in_the_graph(name, batch, channels, dsize):
    leaves = {"src": normal(batch, channels, 5, 6), "M": homographies((batch,), (5, 6), (3, 4))}
    torch.testing.assert_close(*both((name, "cpu"), leaves, dsize=dsize))


def test_the_matrix_may_change_before_the_backward_pass():
    src, M = normal(1, 2, 5, 6).requires_grad_(), homographies((1,), (5, 6), (4, 7))
    outs = cf.warp_perspective(src, M, (4, 7), backend="cpu"), kornia_warp(src, M, (4, 7))
    M.zero_()
    assert_close(*(torch.autograd.grad(out.sum(), src)[0] for out in outs))


def stack_and_reduce(src, M, dsize, reduce, weights=None, view_mask=None, **settings):
    """What users write today, one sample at a time."""
    samples = []
    for b in range(len(src)):
        kept = slice(None) if view_mask is None else view_mask[b]
        stack = kornia_warp(src[b, kept], M[b, kept], dsize, **settings)
        if weights is not None:
            stack = stack * weights[b, kept, None]
        samples.append(stack.max(0).values if reduce == "max" else getattr(stack, reduce)(0))
    return torch.stack(samples)


@pytest.mark.parametrize("reduce", ["max", "mean", "sum"])
@pytest.mark.parametrize(
    ("views", "weighted", "masked", "settings"),
    [
        (1, True, False, {}),
        (4, False, False, {}),
        (4, True, True, {}),
        (34, False, True, {}),  # more than a GPU block holds at once
        (3, True, True, {"padding_mode": "border"}),
        (3, False, False, {"mode": "nearest"}),
    ],
    ids=str,
)
def test_warp_reduce(backend, reduce, weighted, views, masked, settings):
    batch = 1 if views > 8 else 2
    size, dsize = ((6, 9), (7, 10)) if weighted else ((11, 12), (5, 6))
    leaves = {
        "src": normal(batch, views, 10, *size),
        "M": homographies((batch, views), size, dsize),
    }
    if weighted:
        leaves["weights"] = normal(batch, views, *dsize, seed=1)
    mask = torch.arange(batch * views).view(batch, views) % 3 != 1 if masked else None
    settings = {"dsize": dsize, "reduce": reduce, **settings}
    expected = differentiate(partial(stack_and_reduce, view_mask=mask, **settings), **leaves)

    mask = mask.to(backend.device) if masked else None
    ours = partial(cf.warp_reduce, view_mask=mask, **settings, backend=backend.name)
    assert_all_close(differentiate(ours, backend.device, **leaves), expected)
    fixed = partial(ours, M=leaves.pop("M").to(backend.device))
    del expected["M"]
    assert_all_close(differentiate(fixed, backend.device, **leaves), expected)


@pytest.mark.parametrize("name", ["auto", "cpu"])
def test_weights_may_be_a_mask(name):
    arguments = normal(1, 3, 4, 6, 9), homographies((1, 3), (6, 9), (5, 7)), (5, 7)
    valid = normal(1, 3, 5, 7) > 0
    got = cf.warp_reduce(*arguments, reduce="sum", weights=valid, backend=name)
    assert_close(got, stack_and_reduce(*arguments, "sum", valid))


def test_padding_ties_with_features_that_are_zero(backend):
    """After a ReLU most maxima are such ties; the first view takes them, padding or not."""
    src = (normal(1, 5, 8, 6, 9) - 1).relu()
    settings = {"M": homographies((1, 5), (6, 9), (9, 9), spread=0.5), "dsize": (9, 9)}
    expected = differentiate(partial(stack_and_reduce, reduce="max", **settings), src=src)
    settings["M"] = settings["M"].to(backend.device)
    ours = partial(cf.warp_reduce, **settings, backend=backend.name)
    assert_all_close(differentiate(ours, backend.device, src=src), expected)


@pytest.mark.parametrize("reduce", ["max", "mean"])
def test_a_nan_weight_on_padding_reaches_the_output(backend, reduce):
    src, M = normal(1, 3, 4, 6, 9), homographies((1, 3), (6, 9), (9, 9), spread=0.5)
    weights = normal(1, 3, 9, 9).masked_fill(normal(1, 3, 9, 9, seed=1) > 1, math.nan)
    src, M, weights = (tensor.to(backend.device) for tensor in (src, M, weights))
    got = cf.warp_reduce(src, M, (9, 9), reduce=reduce, weights=weights, backend=backend.name)
    assert_close(got, stack_and_reduce(src, M, (9, 9), reduce, weights))


@pytest.mark.parametrize("reduce", ["max", "mean", "sum"])
def test_nothing_of_a_masked_view_matters(backend, reduce):
    leaves = {
        "src": normal(2, 3, 4, 6, 9),
        "M": homographies((2, 3), (6, 9), (5, 7)),
        "weights": normal(2, 3, 5, 7),
    }
    mask = torch.tensor([[True, False, True], [False] * 3])
    settings = {"dsize": (5, 7), "reduce": reduce, "view_mask": mask.to(backend.device)}
    ours = partial(cf.warp_reduce, **settings, backend=backend.name)
    expected = differentiate(ours, backend.device, **leaves)
    assert not any(result[1].any() for result in expected.values())
    leaves["src"][~mask], leaves["M"][~mask], leaves["weights"][~mask] = math.nan, 0, math.nan
    assert_all_close(differentiate(ours, backend.device, **leaves), expected)


@pytest.mark.parametrize("layout", [channels_last, torch.Tensor.contiguous])
def test_several_planes_equal_a_call_for_each(backend, layout):
    leaves = {
        "src": layout(normal(2, 3, 4, 6, 9)),
        "M": homographies((2, 4, 3), (6, 9), (5, 7)),
        "weights": normal(2, 4, 3, 5, 7),
    }

    def one_by_one(src, M, weights):
        planes = [stack_and_reduce(src, M[:, p], (5, 7), "max", weights[:, p]) for p in range(4)]
        return torch.stack(planes, 1)

    ours = partial(cf.warp_reduce, dsize=(5, 7), backend=backend.name)
    got = differentiate(ours, backend.device, **leaves)
    assert_all_close(got, differentiate(one_by_one, **leaves))
    assert got["out"].stride() == layout(got["out"]).stride()
    moved = {name: leaf.to(backend.device) for name, leaf in leaves.items()}
    assert_close(ours(**moved).cpu(), got["out"])


def test_one_rig_serves_a_whole_batch():
    src, M = normal(3, 2, 4, 5, 6), homographies((1, 2), (5, 6), (7, 8))
    shared = differentiate(lambda src, M: cf.warp_reduce(src, M, (7, 8)), src=src, M=M)
    repeated = differentiate(
        lambda src, M: cf.warp_reduce(src, M.repeat(3, 1, 1, 1), (7, 8)), src=src, M=M
    )
    assert_all_close(shared, repeated)
