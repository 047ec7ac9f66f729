"""Model files: safetensors, with the configuration and a format version as metadata."""

import dataclasses
import json
from pathlib import Path

import torch
from torch import Tensor

from ..runtime.files import write_atomically
from .config import ModelConfig

FORMAT_VERSION = 1
_KEY = "cvcs_fast"  # one entry, since safetensors writes several in no fixed order


def require_finite_weights(path: Path, weights: dict[str, Tensor]) -> None:
    for name, tensor in weights.items():
        if not tensor.isfinite().all():
            raise ValueError(f"{path}: the weights {name} are not finite")


def write_model(path: Path, config: ModelConfig, weights: dict[str, Tensor]) -> None:
    from safetensors.torch import save

    require_finite_weights(path, weights)
    header = json.dumps({"version": FORMAT_VERSION, "config": dataclasses.asdict(config)})
    # Copied, since safetensors refuses tensors that are channels-last or share memory.
    tensors = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in weights.items()
    }
    write_atomically(path, save(tensors, {_KEY: header}))


def read_model(path: Path) -> tuple[ModelConfig, dict[str, Tensor]]:
    from safetensors import SafetensorError, safe_open

    if not path.is_file():
        advice = "; name the model.safetensors in it" * path.is_dir()
        raise FileNotFoundError(f"{path}: no such model file{advice}")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            # Copied, since the file is mapped and may be replaced while the model lives.
            weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        version = header["version"]
        config = ModelConfig(**header["config"]) if version == FORMAT_VERSION else None
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path}: cut short, or not a file that CVCS.save wrote ({error})"
        ) from error
    if config is None:
        raise ValueError(f"{path}: has format {version}, not {FORMAT_VERSION}; upgrade cvcs_fast")
    require_finite_weights(path, weights)
    return config, weights
