"""The specification, in plain PyTorch. It builds the views × channels × cells stack.

Tensors here have axes [B, P, V, C, h, w], some of them of size 1.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ...geometry.table import LENSES
from ..coordinates import camera_fractions
from ..problem import Problem

VIEWS = 2  # the axis


def weighted_samples(problem: Problem) -> tuple[Tensor, Tensor, Tensor]:
    """w·f for every view, 0 outside S; which views are in S; and which of those are not noise."""
    position, member, ordinary = _locate(problem)
    samples = _sample(problem.features, position, member)
    if problem.scores is not None:
        samples = samples * _weigh(problem.scores, position, member, ordinary)
    elif problem.weights is not None:
        weights = problem.weights.reshape(member.shape).to(problem.real)
        samples = samples * torch.where(member, weights, 0)
    return samples, member, ordinary


def fuse(problem: Problem) -> Tensor:
    samples, member, ordinary = weighted_samples(problem)
    if problem.reduce == "max":
        best = torch.where(member, samples, -math.inf).max(VIEWS).values
        fused = torch.where(member.any(VIEWS), best, 0)
    elif problem.reduce == "sum":
        fused = samples.sum(VIEWS)
    elif problem.reduce == "mean":
        fused = samples.sum(VIEWS) / ordinary.sum(VIEWS).clamp_min(1)
    else:
        fused = samples
    out = problem.empty_out()
    return out.copy_(fused.reshape(out.shape))


def select(problem: Problem) -> Tensor:
    assert problem.scores is not None
    weights = _weigh(problem.scores, *_locate(problem))
    return weights.reshape(problem.pair_shape).to(problem.scores.dtype)


def _locate(problem: Problem) -> tuple[Tensor, Tensor, Tensor]:
    """Where each cell is in each image, from -1 to 1; the views in S; the ordinary ones in S."""
    batch, views = problem.features.shape[:2]
    shape = (batch, problem.planes, views, 1, problem.height, problem.width)
    fractions, seen = camera_fractions(problem, range(len(LENSES)))

    if problem.view_mask is not None:
        seen = seen & problem.view_mask[:, None, :, None]
    ordinary = (
        seen & (torch.arange(views, device=seen.device) < views - problem.noise_views)[:, None]
    )
    member = seen & ordinary.any(VIEWS, keepdim=True)
    position = torch.where(member[..., None], fractions * 2 - 1, 0).to(problem.real)
    return position, member.reshape(shape), ordinary.reshape(shape)


def _sample(maps: Tensor, position: Tensor, member: Tensor) -> Tensor:
    """Bilinear samples of `maps` [B, V, C, H, W], clamped to the map; 0 outside S."""
    batch, planes, views, _, height, width = member.shape
    samples = F.grid_sample(
        maps.flatten(0, 1).to(position.dtype),
        position.transpose(1, 2).flatten(0, 1),
        padding_mode="border",
        align_corners=False,
    )
    samples = samples.reshape(batch, views, maps.shape[2], planes, height, width)
    return torch.where(member, samples.movedim(3, 1), 0)


def closeness_of(m: Tensor, member: Tensor, ordinary: Tensor) -> Tensor:
    """exp(-(m - min m)²), 0 outside S. The minimum leaves the noise views out."""
    least = torch.where(ordinary, m, math.inf).min(VIEWS, keepdim=True).values
    return torch.exp(-(torch.where(member, m - least, 0) ** 2)) * member


def _weigh(scores: Tensor, position: Tensor, member: Tensor, ordinary: Tensor) -> Tensor:
    """The softmax of -(m - min m)², whose denominator leaves the noise views out."""
    closeness = closeness_of(_sample(scores[:, :, None], position, member), member, ordinary)
    total = torch.where(ordinary, closeness, 0).sum(VIEWS, keepdim=True)
    return torch.where(member, closeness / torch.where(member, total, 1), 0)
