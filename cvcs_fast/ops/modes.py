"""Whether torch has a call under its eye, or it may go straight to the kernels."""

import functools
import operator
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

_PLAIN_KEYS = "CPU CUDA ADInplaceOrView AutogradCPU AutogradCUDA AutocastCPU AutocastCUDA"
_OTHER_KEYS = ~functools.reduce(
    operator.or_,
    (
        torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key)).raw_repr()
        for key in _PLAIN_KEYS.split()
    ),
)


def is_transformed() -> bool:
    """Whether tensors stand in for others: under the compiler, a trace, `vmap` or the like."""
    return (
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
    )


def are_plain(arguments: tuple[Any, ...]) -> bool:
    """Whether the tensors among them are just memory, and no mode or profiler is watching."""
    if (
        is_transformed()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._autograd._profiler_enabled()
    ):
        return False
    keys = 0
    for argument in arguments:
        if isinstance(argument, Tensor):
            keys |= torch._C._dispatch_keys(argument).raw_repr()
    return not (keys & _OTHER_KEYS or torch.overrides.has_torch_function(arguments))


def has_tangent(*operands: object) -> bool:
    """Whether any operand carries a forward-mode derivative."""
    return forward_ad._current_level >= 0 and any(
        isinstance(t, Tensor) and forward_ad.unpack_dual(t).tangent is not None for t in operands
    )
