"""The snippets in the README and the docs run, and do what the text says."""

import re
from pathlib import Path

import pytest
import torch
from cases import upstream

ROOT = Path(__file__).parents[1]


def snippets(text):
    return re.findall(r"```python\n(.*?)```", text, re.S)


def test_the_readme():
    (snippet,) = snippets((ROOT / "README.md").read_text("utf-8"))
    names = {}
    exec(snippet, names)
    assert names["fused"].shape == (1, 256, 160, 180)
    assert names["features"].grad.any()


@pytest.mark.parametrize(
    ("page", "result", "shape"), [("data", "counts", (2, 2)), ("model", "count", ())]
)
def test_a_page_of_one_snippet(page, result, shape):
    names = {}
    exec(*snippets((ROOT / "docs" / f"{page}.md").read_text("utf-8")), names)
    assert names[result].shape == shape
    assert names[result].isfinite().all()


def test_the_training_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(*snippets((ROOT / "docs" / "training.md").read_text("utf-8")), names)
    assert (names["held_out_scores"]["frames"], names["scores"]["frames"]) == (200, 20)


def test_the_counting_page(tmp_path, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    names = {}
    for snippet in snippets((ROOT / "docs" / "counting.md").read_text("utf-8")):
        exec(snippet, names)
    assert isinstance(names["session"], onnxruntime.InferenceSession)
    assert 0 < names["counted"].zones["gate"] < names["counted"].count
    assert names["count"] == pytest.approx(names["counted"].count, abs=1e-3)


def run_pattern(heading):
    """The names that the pattern defines, and the result of each of its snippets."""
    pytest.importorskip("kornia")
    setup, *patterns = (ROOT / "docs" / "dropins.md").read_text("utf-8").split("\n### ")
    (pattern,) = (text for text in patterns if text.startswith(heading))
    torch.manual_seed(0)
    names, results = {}, []
    exec(*snippets(setup), names)
    for snippet in snippets(pattern):
        exec(snippet, names)
        results.append(names.pop("world"))
    return names, results


def assert_same_with_gradient(got, expected, features, where=1):
    def with_gradient(world):
        world = world * where
        return world, *torch.autograd.grad(
            world, features, upstream(world.shape), retain_graph=True
        )

    assert expected.any()
    for ours, theirs in zip(with_gradient(got), with_gradient(expected), strict=True):
        # In the mean, since rounding can hand a maximum to another view.
        assert (ours - theirs).abs().mean() < 1e-4 * theirs.abs().mean()


@pytest.mark.parametrize("heading", ["Warp and concatenate", "Warp, then", "Lift to"])
def test_after_equals_before(heading):
    names, (before, after, *_) = run_pattern(heading)
    assert after.shape == before.shape
    assert_same_with_gradient(after, before, names["features"])


def test_cameras_differ_from_the_masked_mean_only_at_the_rim():
    names, (before, _, by_cameras) = run_pattern("Lift to")
    centres = 1 - 1 / torch.tensor([names["W"], names["H"]])
    on_rim = (names["grid"].abs() > centres).any(-1) & (names["grid"].abs() < 1.001).all(-1)
    inside = ~on_rim.any(2, keepdim=True)
    assert inside.float().mean() > 0.9
    assert_same_with_gradient(by_cameras, before, names["features"], inside)
