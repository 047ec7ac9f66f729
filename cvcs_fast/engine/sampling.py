"""Samples as a model needs them."""

from typing import Any

from ..data import Sampling
from ..models import ModelConfig
from ..runtime.limits import require_few_pixels


def sampling_for(model: ModelConfig, size: tuple[int, int], **others: Any) -> Sampling:
    """With the model's cells, heights and spread, and pictures of `size`."""
    require_few_pixels(size)
    return Sampling(size=size, cell=model.cell, heights=model.heights, sigma=model.sigma, **others)
