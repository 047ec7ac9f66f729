"""Steps of the convolutional stacks, in their quicker forms when nothing is being recorded."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.modes import are_plain


def _infers(maps: Tensor) -> bool:
    return not torch.is_grad_enabled() and are_plain((maps,))


def rectified(layer: nn.Module, maps: Tensor, pooled: bool = False) -> Tensor:
    """The ReLU of a convolution of `maps`; if `pooled`, the maximum of each 2×2 of that."""
    if type(layer) is nn.Conv2d and layer.bias is not None and (dtype := _fusable(layer, maps)):
        given = maps.to(dtype), layer.weight.to(dtype), layer.bias.to(dtype)
        maps = torch.cudnn_convolution_relu(*given, layer.stride, layer.padding, layer.dilation, 1)  # type: ignore[arg-type]
        return halved(maps) if pooled else maps
    # The two commute, and this order leaves the ReLU a quarter of the values.
    return (halved(layer(maps)) if pooled else layer(maps)).relu_()


def halved(maps: Tensor) -> Tensor:
    """2×2 max-pooling of maps with even sides."""
    if not (_infers(maps) and maps.stride(1) == 1):
        return F.max_pool2d(maps, 2)  # which also writes where each maximum was, in 8 bytes
    rows = torch.maximum(maps[:, :, ::2], maps[:, :, 1::2])
    return torch.maximum(rows[..., ::2], rows[..., 1::2])


def _fusable(layer: nn.Conv2d, maps: Tensor) -> torch.dtype | None:
    """The type in which cuDNN can do the layer's convolution, bias and ReLU in one pass."""
    if not (maps.is_cuda and getattr(layer, "may_fuse", False) and _infers(maps)):
        return None
    cudnn = torch.backends.cudnn
    if not cudnn.enabled or cudnn.deterministic or torch.are_deterministic_algorithms_enabled():
        return None
    dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else maps.dtype
    recent = not torch.version.hip and torch.cuda.get_device_capability(maps.device) >= (8, 0)
    return dtype if recent and dtype in (torch.float32, torch.bfloat16) else None


def allow_fusing(model: nn.Module) -> None:
    """For a model whose weights will not change, and that is given only uint8 pictures.

    cuDNN's pass makes 0 of NaN. So it is not for weights that are not finite, nor for float16.
    """
    if all(weights.isfinite().all() for weights in model.parameters()):
        for layer in model.modules():
            layer.may_fuse = True  # type: ignore[assignment]
