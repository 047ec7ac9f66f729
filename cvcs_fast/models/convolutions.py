"""The two convolutional parts: the extractor of each view's features, and the density decoder."""

import os
import pickle
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .randomness import seeded

DENSITY_SCALE = 100  # targets of a few hundredths of a person per cell would hardly train
VGG_REPOSITORY = "timm/vgg16.tv_in1k"

_VGG_CHANNELS = 64, 64, 128, 128, 256, 256, 256
_VGG_LAYERS = 0, 2, 5, 7, 10, 12, 14  # their numbers in VGG-16's `features`
_POOLED = 1, 3  # the convolutions that pooling follows
_DECODER_CHANNELS = 512, 512, 512, 256, 128, 64


def scaled(channels: Sequence[int], width: float) -> list[int]:
    """In multiples of 8, which half-precision kernels prefer."""
    return [max(round(count * width / 8), 1) * 8 for count in channels]


def he_convolutions(channels: Sequence[int]) -> nn.ModuleList:
    """3×3, each to be followed by a ReLU. With smaller weights, a deep stack starts featureless."""
    layers = [nn.Conv2d(given, made, 3, padding=1) for given, made in pairwise(channels)]
    for layer in layers:
        assert layer.bias is not None
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.zeros_(layer.bias)
    return nn.ModuleList(layers)


class Extractor(nn.Module):
    """The first seven convolutions of VGG-16: [N, 3, H, W] to [N, channels, H/4, W/4]."""

    def __init__(self, width: float = 1, dropout: float = 0) -> None:
        super().__init__()
        channels = scaled(_VGG_CHANNELS, width)
        self.channels, self.dropout = channels[-1], dropout
        self.layers = he_convolutions([3, *channels])

    @staticmethod
    def map_side(side: int) -> int:
        return (side + 2) // 4

    def forward(self, maps: Tensor, seeds: Sequence[int] | None = None) -> Tensor:
        """With `seeds`, one for each picture, it applies its dropout."""
        # Pooling would drop odd rows, and the features would no longer cover the picture.
        size = [4 * self.map_side(side) for side in maps.shape[2:]]
        if size != list(maps.shape[2:]):
            maps = F.interpolate(maps, size, mode="bilinear")
        for index, layer in enumerate(self.layers):
            maps = layer(maps).relu_()
            if index in _POOLED:
                if seeds is not None:
                    chances = seeded(torch.rand, [seed + index for seed in seeds], maps)
                    maps = maps * (chances >= self.dropout) / (1 - self.dropout)
                maps = F.max_pool2d(maps, 2)
        return maps

    def load_vgg16(self, file: str | os.PathLike[str] | None = None) -> None:
        """ImageNet weights, from the Hugging Face hub or a local file in torchvision's names."""
        from safetensors import SafetensorError

        if [layer.out_channels for layer in self.layers] != list(_VGG_CHANNELS):
            raise ValueError("VGG-16's weights fit only extractor_width=1")
        path = Path(file or _download_vgg16())
        if not path.is_file():
            raise FileNotFoundError(f"{path}: no such file of VGG-16's weights")
        faults = (
            SafetensorError,
            pickle.UnpicklingError,
            EOFError,
            OSError,
            LookupError,
            RuntimeError,
        )
        try:
            self.layers.load_state_dict(_read_vgg16(path))
        except faults as error:
            raise ValueError(
                f"{path}: must be a whole .safetensors or .pth file of VGG-16 without batch "
                "normalisation, with names such as features.0.weight"
            ) from error


def _download_vgg16() -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(VGG_REPOSITORY, "model.safetensors")
    except OSError as error:
        raise OSError(
            f"cannot download {VGG_REPOSITORY} from the Hugging Face hub ({type(error).__name__}); "
            "name a local copy of VGG-16 instead"
        ) from error


def _read_vgg16(path: Path) -> dict[str, Tensor]:
    from safetensors.torch import load_file

    weights = (
        load_file(path)
        if path.suffix == ".safetensors"
        else torch.load(path, "cpu", weights_only=True)
    )
    return {
        f"{ours}.{part}": weights[f"features.{theirs}.{part}"]
        for ours, theirs in enumerate(_VGG_LAYERS)
        for part in ("weight", "bias")
    }


class Decoder(nn.Module):
    """[N, C, h, w] to float32 [N, h, w], in people per cell."""

    def __init__(
        self, given: int, width: float = 1, channels: Sequence[int] = _DECODER_CHANNELS
    ) -> None:
        super().__init__()
        channels = scaled(channels, width)
        self.layers = he_convolutions([given, *channels])
        self.head = nn.Conv2d(channels[-1], 1, 1)
        with torch.no_grad():  # or the first steps would all go to undoing a random map
            self.head.weight *= 0.1

    def forward(self, maps: Tensor) -> Tensor:
        for layer in self.layers:
            maps = layer(maps).relu_()
        # A count sums thousands of cells, so the last step is not left to half precision.
        with torch.autocast(maps.device.type, enabled=False):
            density = self.head(maps.to(self.head.weight.dtype))[:, 0]
        return density.to(torch.promote_types(density.dtype, torch.float32)) / DENSITY_SCALE
