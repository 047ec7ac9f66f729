"""VGG-16's ImageNet weights: finding them, and fitting a narrower stack to them."""

import pickle
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from ..runtime.files import File

REPOSITORY = "timm/vgg16.tv_in1k"
CHANNELS = 64, 64, 128, 128, 256, 256, 256
POOLED = 1, 3  # the convolutions that pooling follows
_NUMBERS = 0, 2, 5, 7, 10, 12, 14  # of those convolutions in VGG-16's `features`
_SPACING = 3  # between the pixels that a narrow layer is fitted at
_RIDGE = 1e-2

Layer = tuple[Tensor, Tensor]  # weight and bias


def read_vgg16(file: File | None = None) -> list[Layer]:
    """Its first seven convolutions, from the Hugging Face hub or a file in torchvision's names."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    path = Path(file or _download())
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file of VGG-16's weights")
    faults = SafetensorError, pickle.UnpicklingError, EOFError, OSError, LookupError, RuntimeError
    try:
        weights = (
            load_file(path)
            if path.suffix == ".safetensors"
            else torch.load(path, "cpu", weights_only=True)
        )
        layers = [
            (weights[f"features.{n}.weight"], weights[f"features.{n}.bias"]) for n in _NUMBERS
        ]
        for (weight, bias), given, made in zip(layers, (3, *CHANNELS), CHANNELS, strict=False):
            if (weight.shape, bias.shape) != ((made, given, 3, 3), (made,)):
                raise LookupError(f"no convolution of {given} to {made} channels")
    except faults as error:
        raise ValueError(
            f"{path}: must be a whole .safetensors or .pth file of VGG-16 without batch "
            "normalisation, with names such as features.0.weight"
        ) from error
    return layers


def _download() -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(REPOSITORY, "model.safetensors")
    except Exception as error:  # those of its HTTP client are not all OSErrors
        raise OSError(
            f"cannot download {REPOSITORY} from the Hugging Face hub ({type(error).__name__}); "
            "name a local copy of VGG-16 instead (to train: --set vgg=FILE, or vgg=none)"
        ) from error


def narrowed(layers: Sequence[Layer], channels: Sequence[int], pictures: Tensor) -> list[Layer]:
    """Layers of fewer `channels` that follow VGG-16 on normalised `pictures` [N, 3, H, W].

    Each keeps the channels that best explain the others, at unit deviation, and is fitted to them
    by least squares from what the narrow layer before it makes.
    """
    full = own = pictures.float().cpu()
    fitted = []
    for index, ((weight, bias), count) in enumerate(zip(layers, channels, strict=True)):
        full = F.conv2d(full, weight.float(), bias.float(), padding=1)
        wanted = _as_rows(full[..., ::_SPACING, ::_SPACING])
        wanted = wanted[:, _most_telling(wanted.relu(), count)]
        wanted = wanted / wanted.std(0).clamp_min(1e-6)
        given = F.unfold(own, 3, padding=1, stride=_SPACING).mT.flatten(0, 1)
        mean = given.mean(0)
        given = given - mean
        gram = (given.T @ given).double()
        gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-9)
        solution = torch.linalg.solve(gram, (given.T @ wanted).double()).float()
        fitted.append((solution.T.reshape(count, -1, 3, 3), wanted.mean(0) - mean @ solution))
        full, own = full.relu_(), F.conv2d(own, *fitted[-1], padding=1).relu_()
        if index in POOLED:
            full, own = F.max_pool2d(full, 2), F.max_pool2d(own, 2)
    return fitted


def _as_rows(maps: Tensor) -> Tensor:
    return maps.movedim(1, -1).flatten(0, 2)


def _most_telling(rows: Tensor, count: int) -> list[int]:
    """The columns that, one after another, explain most of the variance that is left."""
    left = rows.T.cov().double()
    chosen: list[int] = []
    for _ in range(count):
        variances = left.diagonal().clamp_min(1e-9)
        gains = left.square().sum(0) / variances
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        left = left - left[best].outer(left[best]) / variances[best]
    return chosen
