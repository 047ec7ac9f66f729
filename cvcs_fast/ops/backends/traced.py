"""Imported only by `torch.compile`, because the decorator below loads the whole compiler."""

import torch

from . import resolve_backend


@torch.compiler.assume_constant_result
def resolve_backend_while_tracing(name: str, device: torch.device) -> str:
    return resolve_backend(name, device)
