"""What each stage of training minimises."""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..data import Batch, Sampling
from ..models import CVCS
from ..models.convolutions import DENSITY_SCALE, Decoder


class Objective(nn.Module):
    name: str

    def sampling(self, sampling: Sampling) -> Sampling:
        """With the targets that it needs."""
        return sampling

    @abstractmethod
    def errors(self, batch: Batch, seeds: Sequence[int]) -> tuple[Tensor, Tensor | int]:
        """Estimate less truth, in people per cell, as maps [B, N, h, w] that are 0 where nothing
        counts; and how many of each sample's maps are not padding."""

    def forward(self, batch: Batch, seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The loss, and the mean absolute error of the maps' counts. Samples weigh alike."""
        errors, maps = self.errors(batch, seeds)
        losses = (errors * DENSITY_SCALE).square().mean((2, 3))
        miscounts = errors.detach().sum((2, 3)).abs()
        return (losses.sum(1) / maps).mean(), (miscounts.sum(1) / maps).mean()


class SingleView(Objective):
    """The extractor alone, counting heads in each picture through a head that is then dropped."""

    name = "pretraining"

    def __init__(self, model: CVCS) -> None:
        super().__init__()
        self.extractor, self.normalise, self.in_chunks = (
            model.extractor,
            model.normalise,
            model.in_chunks,
        )
        self.head = Decoder(model.extractor.channels, model.config.width, channels=(256, 128))
        self.head.to(memory_format=torch.channels_last)

    def sampling(self, sampling: Sampling) -> Sampling:
        height, width = map(self.extractor.map_side, sampling.size)
        return dataclasses.replace(
            sampling, image_density=(height, width), patches=1, patch_shape=(1, 1)
        )

    def errors(self, batch: Batch, seeds: Sequence[int]) -> tuple[Tensor, Tensor | int]:
        assert batch.image_density is not None
        pictures = self.normalise(batch.images).flatten(0, 1)
        maps = self.in_chunks(
            lambda n: self.head(self.extractor(pictures[n]))[:, None], len(pictures)
        )
        errors = maps.view_as(batch.image_density) - batch.image_density
        return errors.where(batch.view_mask[..., None, None], 0), batch.view_mask.sum(1)


class MultiView(Objective):
    """The whole model, counting on the ground."""

    name = "training"

    def __init__(self, model: CVCS) -> None:
        super().__init__()
        self.model = model

    def errors(self, batch: Batch, seeds: Sequence[int]) -> tuple[Tensor, Tensor | int]:
        assert batch.density is not None
        inputs = batch.images, batch.cameras, batch.grid, batch.view_mask
        estimate = self.model(*inputs, where=batch.counted, seeds=seeds)
        return (estimate - batch.density).where(batch.counted, 0), estimate.shape[1]
