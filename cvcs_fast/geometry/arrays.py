"""Turns what users pass (tensors, arrays, nested lists) into checked float64 tensors."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

ArrayLike: TypeAlias = Tensor | np.ndarray | Sequence[Any] | float
Size: TypeAlias = Sequence[int] | Tensor | np.ndarray
Destination: TypeAlias = torch.device | str | int | torch.dtype

MAX_SIDE = 2**24  # float32 holds every row and column number up to here


def _convert(value: ArrayLike) -> Tensor:
    if isinstance(value, Tensor):
        return value.double()
    try:
        if not _holds_tensor(value):
            return torch.from_numpy(np.array(value, dtype=np.float64, order="C"))
        assert isinstance(value, Sequence)
        items = [_convert(item) for item in value]
        device = common_device(*items)
        return torch.stack([item.to(device) for item in items])
    except RuntimeError as error:
        raise ValueError(error) from error


def _holds_tensor(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(_holds_tensor(item) for item in value)
    return isinstance(value, Tensor)


def as_float64(name: str, value: ArrayLike, *trailing: int) -> Tensor:
    """`value` as a float64 tensor whose shape ends in `trailing`; gradients flow through."""
    try:
        tensor = _convert(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a rectangular array of numbers: {error}") from error
    if trailing and tensor.shape[-len(trailing) :] != trailing:
        expected = ", ".join(map(str, trailing))
        raise ValueError(f"{name} must have shape [..., {expected}], got {list(tensor.shape)}")
    return tensor


def _as_side(side: Any) -> int:
    """Any whole number. One that is being traced stays symbolic."""
    if isinstance(side, int | torch.SymInt) or (torch.jit.is_tracing() and torch.is_tensor(side)):  # type: ignore[attr-defined]
        return side  # type: ignore[return-value]
    if side != int(side):
        raise ValueError(side)
    return int(side)


def as_size(name: str, size: Size) -> tuple[int, int]:
    """`size` as (height, width)."""
    try:
        height, width = (_as_side(side) for side in size)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must be two integers (height, width), got {size!r}") from error
    if not (0 <= height <= MAX_SIDE and 0 <= width <= MAX_SIDE):
        raise ValueError(f"{name} must have sides from 0 to {MAX_SIDE}, got {(height, width)}")
    return height, width


def move(tensor: Tensor, device: Destination, non_blocking: bool) -> Tensor:
    """Ignores a dtype, so that code which casts a whole batch leaves its geometry in float64."""
    if isinstance(device, torch.dtype):
        return tensor
    return tensor.to(device=device, non_blocking=non_blocking)


def common_device(*tensors: Tensor) -> torch.device:
    """The accelerator that any of `tensors` is on, or else the CPU."""
    return next((t.device for t in tensors if t.device.type != "cpu"), torch.device("cpu"))


def common_shape(**shapes: Sequence[int]) -> torch.Size:
    """The broadcast of the named arguments' leading axes, of which there may be two."""
    try:
        shape = torch.Size(np.broadcast_shapes(*map(tuple, shapes.values())))
        if len(shape) <= 2:
            return shape
        fault = "expected at most two leading axes"
    except ValueError:
        fault = "leading axes must match or broadcast"
    found = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
    raise ValueError(f"{fault}, got {found}")


def on_host(tensor: Tensor) -> np.ndarray:
    """The values, for checks: NumPy is several times quicker on a few numbers."""
    if torch._C._are_functorch_transforms_active():  # whose tensors lend no memory
        return np.array(tensor.tolist()).reshape(tensor.shape)
    return tensor.numpy(force=True)


def require(
    holds: Tensor | np.ndarray | np.bool_, message: str, values: Tensor | np.ndarray
) -> None:
    """Raises `message`, with the first offending entry of `values`, unless all of `holds` do."""
    if not holds.all():
        index = (~torch.as_tensor(holds)).nonzero()[0].tolist()
        place = f" at index {index}" if index else ""
        raise ValueError(f"{message}; got {values[tuple(index)].tolist()}{place}")


def require_finite(**tensors: Tensor | np.ndarray) -> None:
    for name, values in tensors.items():
        require(
            values.isfinite() if isinstance(values, Tensor) else np.isfinite(values),
            f"{name} must be finite",
            values,
        )
