"""Bad arguments to the ops are refused by name, and the choice of backend explains itself."""

import math
import sys

import numpy as np
import pytest
import torch
from cases import make_case, make_grid, make_rig

import cvcs_fast as cf
from cvcs_fast.ops import backends
from cvcs_fast.ops.problem import Problem

BAD_ARGUMENTS = [
    ({"features": np.zeros((2, 5, 6, 6, 9))}, TypeError, "features must be a torch.Tensor, got nd"),
    ({"features": torch.zeros(5, 6, 6, 9)}, ValueError, r"\[B, V, C, H, W\], got \[5, 6, 6, 9\]"),
    ({"features": torch.zeros(2, 5, 6, 6, 9).long()}, TypeError, "features must be float32.*int64"),
    ({"features": torch.zeros(2, 5, 6, 0, 9)}, ValueError, "features must have H and W from 1"),
    ({"features": torch.zeros(2, 256, 1, 1, 1)}, ValueError, "1 to 255 views, got 256"),
    ({"features": torch.zeros(2, 0, 1, 1, 1)}, ValueError, "1 to 255 views, got 0"),
    ({"cameras": torch.eye(3)}, TypeError, "cameras must be Cameras, got Tensor"),
    ({"cameras": make_rig(4)}, ValueError, r"cameras must have shape .*\[2, 5\], got \[4\]"),
    ({"cameras": cf.Cameras.stack([make_rig(5)] * 3)}, ValueError, r"cameras .* got \[3, 5\]"),
    ({"cameras": make_rig(5).to("meta")}, ValueError, "cameras must be on cpu"),
    ({"grid": (9, 11)}, TypeError, "grid must be a GroundGrid, got tuple"),
    ({"grid": make_grid((9, 11), (3, 2))}, ValueError, r"grid .*B = 2, P\], got \[3, 2\]"),
    (
        {"scores": torch.zeros(2, 4, 3, 3)},
        ValueError,
        r"scores must have shape .* got \[2, 4, 3, 3\]",
    ),
    ({"scores": torch.zeros(2, 5, 1, 3, 3)}, ValueError, r"scores must have shape \[B, V, H, W\]"),
    ({"scores": torch.zeros(2, 5, 3, 3, device="meta")}, ValueError, "scores must be on cpu"),
    ({"weights": torch.zeros(2, 5, 9, 11)}, ValueError, "scores or weights, not both"),
    (
        {"scores": None, "weights": torch.zeros(2, 5, 11, 9)},
        ValueError,
        r"weights .*\[2, 5, 9, 11\]",
    ),
    ({"view_mask": torch.ones(2, 5)}, TypeError, "view_mask must be torch.bool, got torch.float32"),
    ({"view_mask": torch.ones(5).bool()}, ValueError, r"view_mask .*\[2, 5\], got \[5\]"),
    ({"view_mask": [[True] * 5] * 2}, TypeError, "view_mask must be a torch.Tensor, got list"),
    ({"noise_views": 5}, ValueError, "noise_views must be from 0 to V - 1 = 4, got 5"),
    ({"noise_views": -1}, ValueError, "noise_views must be from 0"),
    ({"noise_views": 1.0}, TypeError, "noise_views must be an integer, got 1.0"),
    ({"reduce": "none"}, ValueError, "reduce must be one of .*'mean'\\), got 'none'"),
]


@pytest.mark.parametrize("name", ["cpu", "reference"])
@pytest.mark.parametrize(("change", "error", "message"), BAD_ARGUMENTS)
def test_bad_arguments(name, change, error, message):
    with pytest.raises(error, match=message):
        cf.fuse_views(**vars(make_case()) | change, backend=name)


def test_bad_settings_of_layers_are_refused_at_once():
    with pytest.raises(ValueError, match="reduce must be one of"):
        cf.nn.ViewFusion("min")
    with pytest.raises(ValueError, match=r"backend must be one of .* got 'gpu'"):
        cf.nn.GroundProjection(backend="gpu")


def test_the_backward_op_checks_its_own_arguments():
    case = make_case()
    geometry = case.cameras.table, case.grid.basis, *case.grid.shape
    operands = *Problem(case.features, *geometry, reduce="max"), "cpu"
    out, winner = torch.ops.cvcs_fast.fuse(*operands, True)
    for name, upstream in ("grad", (out[:1], winner)), ("winner", (out, winner[:1])):
        with pytest.raises(ValueError, match=f"{name} must have shape"):
            torch.ops.cvcs_fast.fuse_backward(*upstream, *operands, True, (True, False, False))


@pytest.mark.parametrize("value", [math.nan, math.inf, 1e30])
def test_corrupt_geometry_is_simply_not_seen(backend, value):
    case = make_case()
    case.cameras.table[0], case.cameras.table[1, :3], case.cameras.table[2, 12] = (value,) * 3
    results = case.run(backend)
    assert results["out"].isfinite().all()
    assert not results["features"][:, 0].any()


def test_available_backends():
    names = cf.available_backends("cpu")
    assert (names[0], names[-1]) == ("cpu", "reference")
    assert "cpu" not in cf.available_backends("cuda")


def test_a_named_backend_says_why_it_cannot_run():
    with pytest.raises(
        RuntimeError, match="'cuda' cannot run on cpu: it needs tensors on an NVIDIA"
    ):
        make_case().call("cuda")


def test_auto_warns_when_only_the_reference_is_left(monkeypatch):
    monkeypatch.setitem(sys.modules, "cvcs_fast._C", None)
    monkeypatch.setitem(sys.modules, "cvcs_fast.ops.backends.triton", None)
    monkeypatch.setattr(backends, "_load", backends._load.__wrapped__)
    case = make_case()
    with pytest.warns(RuntimeWarning, match="no compiled extension.*Triton does not import"):
        assert torch.equal(case.call(), case.call("reference"))


MAPS, GRID, EYES = torch.zeros(2, 3, 4, 5), torch.zeros(2, 6, 7, 2), torch.eye(3).repeat(2, 1, 1)
DROP_INS = {
    "grid_sample": {"input": MAPS, "grid": GRID},
    "warp_perspective": {"src": MAPS, "M": EYES, "dsize": (6, 7)},
    "warp_reduce": {"src": MAPS[None], "M": EYES[None], "dsize": (6, 7)},
}
BAD_DROP_INS = [
    ("grid_sample", {"input": MAPS.numpy()}, TypeError, "input must be a torch.Tensor, got nd"),
    ("grid_sample", {"grid": None}, TypeError, "grid must be a torch.Tensor, got None"),
    ("grid_sample", {"input": MAPS.byte()}, TypeError, "input must be float32.*uint8"),
    ("grid_sample", {"grid": GRID.long()}, TypeError, "grid must be torch.float32.*int64"),
    ("grid_sample", {"grid": GRID[:1]}, ValueError, r"grid .*\[2, 6, 7, 2\], got \[1, 6, 7, 2\]"),
    ("grid_sample", {"grid": GRID.movedim(3, 1)}, ValueError, r"grid must have shape \[N, h, w, 2"),
    ("grid_sample", {"input": MAPS[:, :, :0]}, ValueError, "input must have H and W from 1"),
    ("grid_sample", {"padding_mode": "fill"}, ValueError, "padding_mode.* got:? 'fill'"),
    ("grid_sample", {"mode": "linear"}, ValueError, "mode.* got: 'linear'"),
    ("warp_perspective", {"src": MAPS[0]}, ValueError, r"src must have shape \[N, C, H, W\]"),
    ("warp_perspective", {"M": EYES.numpy()}, TypeError, "M must be a torch.Tensor"),
    ("warp_perspective", {"M": EYES[:1]}, ValueError, r"M .*\[2, 3, 3\], got \[1, 3, 3\]"),
    ("warp_perspective", {"M": EYES.to("meta")}, ValueError, "M must be on cpu"),
    ("warp_perspective", {"dsize": (6.5, 7)}, TypeError, "dsize must be two integers"),
    ("warp_perspective", {"dsize": (6, 7, 8)}, TypeError, "dsize must be two integers"),
    ("warp_perspective", {"dsize": (-1, 7)}, ValueError, "dsize must have sides from 0"),
    ("warp_perspective", {"mode": "area"}, ValueError, "mode must be one of"),
    (
        "warp_perspective",
        {"padding_mode": "fill", "fill_value": torch.ones(2)},
        ValueError,
        "fill_value must have one value per channel",
    ),
    ("warp_reduce", {"src": MAPS}, ValueError, r"src must have shape \[B, V, C, H, W\]"),
    ("warp_reduce", {"M": EYES}, ValueError, r"M .*\[1, 2, 3, 3\], got \[2, 3, 3\]"),
    ("warp_reduce", {"weights": torch.ones(1, 2, 7, 6)}, ValueError, r"weights .*\[1, 2, 6, 7\]"),
    ("warp_reduce", {"view_mask": torch.ones(1, 2)}, TypeError, "view_mask must be torch.bool"),
    ("warp_reduce", {"reduce": "min"}, ValueError, "reduce must be one of"),
    ("warp_reduce", {"mode": "bicubic"}, ValueError, "mode must be one of"),
    ("warp_reduce", {"padding_mode": "fill"}, ValueError, "padding_mode must be one of"),
]


@pytest.mark.parametrize("name", ["auto", "cpu"])
@pytest.mark.parametrize(("function", "change", "error", "message"), BAD_DROP_INS)
def test_bad_arguments_of_drop_ins(name, function, change, error, message):
    with pytest.raises(error, match=message):
        getattr(cf, function)(**DROP_INS[function] | change, backend=name)
