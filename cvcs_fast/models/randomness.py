"""Noise that follows from each sample's own seed, however samples are batched or shared out."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


def seeded(draw: Callable[..., Tensor], seeds: Sequence[int], like: Tensor) -> Tensor:
    """`torch.rand` or `torch.randn` like the maps [N, ..., C, H, W], with a seed for each."""
    shape, generator = like.movedim(-3, -1).shape[1:], torch.Generator(like.device)
    parts = [draw(shape, generator=generator.manual_seed(s), device=like.device) for s in seeds]
    return torch.stack(parts).movedim(-1, -3).to(like.dtype)


class Draws(NamedTuple):
    """What is random about one training step."""

    camera: Tensor  # int64 [B]: the real view that each sample's noise view copies
    noise: list[int]  # a seed for each sample's noise
    pictures: list[list[int]]  # one for each real view of each sample
    noise_picture: list[int]  # and for its noise view

    @staticmethod
    def of(view_mask: Tensor, seeds: Sequence[int] | None) -> "Draws":
        batch, views = view_mask.shape
        seeds = torch.randint(2**62, (batch,)).tolist() if seeds is None else seeds
        if len(seeds) != batch:
            raise ValueError(
                f"seeds must hold one number for each of {batch} samples, got {len(seeds)}"
            )
        streams = [random.Random(int(seed)) for seed in seeds]
        kept_so_far = view_mask.cumsum(1)
        shares = torch.tensor([stream.random() for stream in streams], dtype=torch.float64)
        place = shares.to(view_mask.device, non_blocking=True) * kept_so_far[:, -1]
        camera = (kept_so_far <= place[:, None]).sum(1).clamp_max(views - 1)
        noise, noise_picture = ([stream.getrandbits(62) for stream in streams] for _ in range(2))
        pictures = [[stream.getrandbits(62) for _ in range(views)] for stream in streams]
        return Draws(camera, noise, pictures, noise_picture)
