"""The paper's adversary, which tells generated scenes from a real site by their fused features."""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

_CHANNELS = 64, 64, 1


class Discriminator(nn.Module):
    """[N, C, h, w] to logits [N, ⌈h/8⌉, ⌈w/8⌉].

    The features get its gradient reversed and scaled by `strength`, and so learn to deceive it.
    """

    def __init__(self, channels: int, strength: float) -> None:
        super().__init__()
        self.strength = strength
        self.layers = nn.ModuleList(
            nn.Conv2d(given, made, 3, stride=2, padding=1)
            for given, made in pairwise((channels, *_CHANNELS))
        )

    def forward(self, features: Tensor) -> Tensor:
        maps = features.detach() - self.strength * (features - features.detach())
        for layer in self.layers[:-1]:
            maps = F.leaky_relu(layer(maps), 0.2)
        return self.layers[-1](maps)[:, 0].float()
