"""The cores, device and precision to run on."""

import os
import re

import torch

from .errors import check_choice


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def choose_device(name: str | None) -> torch.device:
    if name is not None and not re.fullmatch(r"cpu|cuda(:\d+)?", str(name)):
        raise ValueError(f"device must be cpu, cuda or cuda:N, got {name!r}")
    device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cpu":
        return device
    index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
    if index >= torch.cuda.device_count():
        raise ValueError(
            f"device is cuda:{index}, but torch finds {torch.cuda.device_count()} GPUs"
        )
    return torch.device("cuda", index)


def precision_on(device: torch.device, name: str) -> torch.dtype:
    """The dtype of that name; for "auto", the quickest that is safe there."""
    check_choice("precision", name, ("auto", "float32", "bfloat16", "float16"))
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cpu":
        return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
