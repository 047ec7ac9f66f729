"""The two convolutional parts: the extractor of each view's features, and the density decoder."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..geometry import Cameras
from ..runtime.files import File
from . import perspective, vgg
from .config import ModelConfig
from .layers import halved, rectified
from .randomness import seeded

DENSITY_SCALE = 100  # targets of a few hundredths of a person per cell would hardly train

_DECODER_CHANNELS = 512, 512, 512, 256, 128, 64
_TAKES_PERSPECTIVE, _GETS_CONTEXT = 4, 5  # convolutions of the extractor
_QUIET_START = 0.1  # scales the first weights of a branch that is added to a trained one


def scaled(channels: Sequence[int], width: float) -> list[int]:
    """In multiples of 8, which half-precision kernels prefer."""
    return [max(round(count * width / 8), 1) * 8 for count in channels]


def he_convolutions(channels: Sequence[int], dilation: int = 1) -> nn.ModuleList:
    """3×3, each to be followed by a ReLU. With smaller weights, a deep stack starts featureless.

    All but the first and the last two are dilated.
    """
    layers = nn.ModuleList()
    for index, (given, made) in enumerate(pairwise(channels)):
        step = dilation if 0 < index < len(channels) - 3 else 1
        layers.append(layer := nn.Conv2d(given, made, 3, padding=step, dilation=step))
        assert layer.bias is not None
        if not layer.weight.is_meta:  # where this would import the compiler, which takes seconds
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.zeros_(layer.bias)
    return layers


class Context(nn.Module):
    """Adds what two convolutions make of a map at half its size, and so on `levels` times."""

    def __init__(self, channels: int, levels: int) -> None:
        super().__init__()
        self.layers = he_convolutions([channels] * 3)
        self.coarser = Context(channels, levels - 1) if levels > 1 else nn.Identity()
        with torch.no_grad():
            self.layers.get_parameter("1.weight").mul_(_QUIET_START)

    def forward(self, maps: Tensor) -> Tensor:
        smaller = rectified(self.layers[0], F.max_pool2d(maps, 2, ceil_mode=True))
        change = F.interpolate(self.layers[1](self.coarser(smaller)), scale_factor=2)
        return maps + change[..., : maps.shape[2], : maps.shape[3]]


class Extractor(nn.Module):
    """The first seven convolutions of VGG-16: [N, 3, H, W] to [N, channels, H/4, W/4]."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        channels = scaled(vgg.CHANNELS, config.extractor_width)
        self.channels, self.dropout = channels[-1], config.dropout
        self.layers = he_convolutions([3, *channels])
        self.context = Context(self.channels, config.context) if config.context else nn.Identity()
        self.perspective = (
            nn.Conv2d(perspective.CHANNELS, self.channels, 1, bias=False)
            if config.perspective
            else None
        )

    @staticmethod
    def map_side(side: int) -> int:
        return (side + 2) // 4

    def hints(self, cameras: Cameras, size: Sequence[int]) -> Tensor | None:
        """What `forward` needs to know of the `cameras` [N] of pictures of `size`, if anything."""
        if self.perspective is None:
            return None
        height, width = map(self.map_side, size)
        return perspective.perspective_maps(cameras, (4 * height, 4 * width), (height, width))

    def forward(
        self, maps: Tensor, hints: Tensor | None = None, seeds: Sequence[int] | None = None
    ) -> Tensor:
        """With `seeds`, one for each picture, it applies its dropout."""
        # Pooling would drop odd rows, and the features would no longer cover the picture.
        size = [4 * self.map_side(side) for side in maps.shape[2:]]
        if size != list(maps.shape[2:]):
            maps = F.interpolate(maps, size, mode="bilinear")
        for index, layer in enumerate(self.layers):
            pools = index in vgg.POOLED
            if index == _TAKES_PERSPECTIVE and self.perspective is not None:
                assert hints is not None
                maps = layer(maps)
                maps = (maps + self.perspective(hints.to(maps.dtype))).relu_()
            else:
                maps = rectified(layer, maps, pooled=pools and seeds is None)
            if index == _GETS_CONTEXT:
                maps = self.context(maps)
            if pools and seeds is not None:
                chances = seeded(torch.rand, [seed + index for seed in seeds], maps)
                maps = halved(maps * (chances >= self.dropout) / (1 - self.dropout))
        return maps

    def load_vgg16(self, file: File | None, pictures: Tensor | None) -> None:
        """A narrow extractor is fitted to VGG-16 on normalised `pictures` [N, 3, H, W]."""
        channels = [len(self.layers.get_parameter(f"{n}.bias")) for n in range(len(self.layers))]
        whole = channels == list(vgg.CHANNELS)
        if not whole and (pictures is None or self.channels > vgg.CHANNELS[-1]):
            raise ValueError(
                "VGG-16's weights fit only extractor_width=1, or less if there are pictures"
            )
        layers = vgg.read_vgg16(file)
        if not whole and pictures is not None:
            layers = vgg.narrowed(layers, channels, pictures)
        for own, (weight, bias) in zip(self.layers, layers, strict=True):
            own.load_state_dict({"weight": weight, "bias": bias})


class Decoder(nn.Module):
    """[N, C, h, w] to float32 [N, h, w], in people per cell."""

    def __init__(
        self, given: int, config: ModelConfig, channels: Sequence[int] = _DECODER_CHANNELS
    ) -> None:
        super().__init__()
        channels, self.positive = scaled(channels, config.width), config.positive
        self.layers = he_convolutions([given, *channels], config.dilation)
        self.head = nn.Conv2d(channels[-1], 1, 1)
        with torch.no_grad():  # or the first steps would all go to undoing a random map
            self.head.weight *= 0.1

    @property
    def reach(self) -> int:
        """How many cells away an input can change an output."""
        return sum(layer.dilation[0] for layer in self.layers if isinstance(layer, nn.Conv2d))

    def forward(self, maps: Tensor) -> Tensor:
        for layer in self.layers:
            maps = rectified(layer, maps)
        # A count sums thousands of cells, so the last step is not left to half precision.
        with torch.autocast(maps.device.type, enabled=False):
            density = self.head(maps.to(self.head.weight.dtype))[:, 0]
        density = density.to(torch.promote_types(density.dtype, torch.float32))
        return (F.softplus(density) if self.positive else density) / DENSITY_SCALE
