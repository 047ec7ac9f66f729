"""The reference itself, against the documented rules worked out one cell at a time."""

import itertools
import math

import pytest
import torch
from cases import assert_close, make_case


def sample(maps, pixel, image_size):
    """Bilinear, clamped, of a map [..., H, W] that covers the whole image."""
    height, width = maps.shape[-2:]
    x = min(max((pixel[0] + 0.5) * width / image_size[1] - 0.5, 0), width - 1)
    y = min(max((pixel[1] + 0.5) * height / image_size[0] - 0.5, 0), height - 1)
    return sum(
        (1 - abs(y - row)) * (1 - abs(x - column)) * maps[..., row, column]
        for row in {math.floor(y), math.ceil(y)}
        for column in {math.floor(x), math.ceil(x)}
    )


def fuse_cell(case, b, i, j):
    pixels, seen = case.cameras.project(case.grid.points()[i, j])
    pixels, sizes = pixels.tolist(), case.cameras.image_size.tolist()
    members = [v for v in range(len(seen)) if seen[v] and case.view_mask[b, v]]
    ordinary = [v for v in members if v < len(seen) - case.noise_views]
    if not ordinary:
        return 0

    weight = dict.fromkeys(members, 1)
    if case.weights is not None:
        weight = {v: case.weights[b, v, i, j] for v in members}
    if case.scores is not None:
        m = {v: sample(case.scores[b, v], pixels[v], sizes[v]) for v in members}
        least = min(m[v] for v in ordinary)
        closeness = {v: math.exp(-((m[v] - least) ** 2)) for v in members}
        weight = {v: closeness[v] / sum(closeness[k] for k in ordinary) for v in members}

    terms = torch.stack(
        [weight[v] * sample(case.features[b, v], pixels[v], sizes[v]) for v in members]
    )
    pooled = {"max": terms.amax(0), "sum": terms.sum(0), "mean": terms.sum(0) / len(ordinary)}
    return pooled[case.reduce]


@pytest.mark.parametrize("reduce", ["max", "sum", "mean"])
@pytest.mark.parametrize("weighting", ["scores", "weights", None])
def test_reference_follows_the_rules(reduce, weighting):
    options = {"masked": True, "noise_views": 1, "score_size": (4, 5), "dtype": torch.float64}
    case = make_case(reduce=reduce, weighting=weighting, **options)
    expected = torch.empty(2, 6, 9, 11, dtype=torch.float64)
    for b, i, j in itertools.product(range(2), range(9), range(11)):
        expected[b, :, i, j] = fuse_cell(case, b, i, j)
    assert_close(case.call("reference"), expected)
