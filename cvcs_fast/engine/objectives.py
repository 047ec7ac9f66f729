"""What each stage of training minimises."""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data import Batch, Sampling
from ..models import CVCS
from ..models.convolutions import DENSITY_SCALE, Decoder
from ..models.discriminator import Discriminator

_USUAL_CROWD = 10  # people; the Poisson loss of a smaller crowd is not scaled up further


class Objective(nn.Module):
    name: str

    def __init__(self, model: CVCS) -> None:
        super().__init__()
        self.poisson = model.config.positive

    def sampling(self, sampling: Sampling) -> Sampling:
        """With the targets that it needs."""
        return sampling

    @abstractmethod
    def forward(self, batches: Sequence[Batch], seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The loss, and the mean absolute error of the counts, for a batch of each kind of data."""

    def compare(
        self, estimate: Tensor, truth: Tensor, maps: Tensor | int, cover: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`forward`'s result, with samples weighing alike.

        Args:
            estimate, truth: people per cell [B, N, h, w], both 0 where nothing counts.
            maps: how many of each sample's N maps are not padding.
            cover: the weights of a mean of squares over a map's cells; by default equal.
        """
        errors = estimate - truth
        if self.poisson:
            # Unlike squares, this charges in full for a thin haze over empty ground.
            deviances = errors - truth * ((estimate + 1e-9) / (truth + 1e-9)).log()
            losses = deviances.sum((2, 3)) / (truth.sum((2, 3)) + _USUAL_CROWD).sqrt()
        else:
            squares = (errors * DENSITY_SCALE).square()
            losses = squares.mean((2, 3)) if cover is None else (squares * cover).sum((2, 3))
        miscounts = errors.detach().sum((2, 3)).abs()
        return (losses.sum(1) / maps).mean(), (miscounts.sum(1) / maps).mean()


class SingleView(Objective):
    """The extractor alone, counting heads in each picture through a head that is then dropped."""

    name = "pretraining"

    def __init__(self, model: CVCS) -> None:
        super().__init__(model)
        self.extractor, self.normalise, self.in_chunks = (
            model.extractor,
            model.normalise,
            model.in_chunks,
        )
        self.head = Decoder(model.extractor.channels, model.config, channels=(256, 128))
        self.head.to(memory_format=torch.channels_last)

    def sampling(self, sampling: Sampling) -> Sampling:
        height, width = map(self.extractor.map_side, sampling.size)
        return dataclasses.replace(
            sampling,
            image_density=(height, width),
            patches=1,
            patch_shape=(1, 1),
            merge_patches=False,
        )

    def forward(self, batches: Sequence[Batch], seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        (batch,) = batches
        assert batch.image_density is not None
        pictures = self.normalise(batch.images).flatten(0, 1)
        cameras = batch.cameras.flatten()

        def count(part: slice) -> Tensor:
            hints = self.extractor.hints(cameras[part], pictures.shape[2:])
            return self.head(self.extractor(pictures[part], hints))[:, None]

        maps = self.in_chunks(count, len(pictures)).view_as(batch.image_density)
        estimate = maps.where(batch.view_mask[..., None, None], 0)
        return self.compare(estimate, batch.image_density, batch.view_mask.sum(1))


class MultiView(Objective):
    """The whole model, counting on the ground."""

    name = "training"

    def __init__(self, model: CVCS) -> None:
        super().__init__(model)
        self.model = model

    def forward(self, batches: Sequence[Batch], seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        losses, errors = zip(*(self.count(b, *self.fuse(b, seeds)) for b in batches), strict=True)
        return torch.stack(losses).mean(), torch.stack(errors).mean()

    def fuse(self, batch: Batch, seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        inputs = batch.images, batch.cameras, batch.grid, batch.view_mask
        return self.model.fuse(*inputs, where=batch.counted, unmasked=batch.unmasked, seeds=seeds)

    def count(self, batch: Batch, fused: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
        assert batch.density is not None
        truth = batch.density.where(batch.counted, 0)
        return self.compare(self.model.decode(fused, seen), truth, truth.shape[1], batch.cover)


class Adversarial(MultiView):
    """The paper's adaptation: counting on a labelled batch, while a discriminator tries to tell its
    fused features from an unlabelled one's."""

    name = "adaptation"

    def __init__(self, model: CVCS, strength: float) -> None:
        super().__init__(model)
        channels = model.extractor.channels * model.config.levels
        self.discriminator = Discriminator(channels, strength)
        self.discriminator.to(memory_format=torch.channels_last)

    def forward(self, batches: Sequence[Batch], seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        source, target = (self.fuse(batch, seeds) for batch in batches)
        loss, error = self.count(batches[0], *source)
        return loss + (self._confusion(*source, 0) + self._confusion(*target, 1)) / 2, error

    def _confusion(self, fused: Tensor, seen: Tensor, domain: int) -> Tensor:
        """The cross-entropy over ground that is seen."""
        logits = self.discriminator(fused.flatten(0, 1))
        shares = F.adaptive_avg_pool2d(
            seen.flatten(0, 1).float(), (logits.shape[1], logits.shape[2])
        )
        wanted = torch.full_like(logits, domain)
        losses = F.binary_cross_entropy_with_logits(logits, wanted, shares, reduction="none")
        return (losses.sum((1, 2)) / shares.sum((1, 2)).clamp_min(1)).mean()
