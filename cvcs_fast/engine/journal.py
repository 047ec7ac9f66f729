"""What a run leaves for people to read: its settings, `metrics.jsonl` and TensorBoard's events."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ..runtime.files import write_atomically
from .config import LoopConfig

METRICS = "metrics.jsonl"


class Journal:
    def __init__(self, folder: Path, config: LoopConfig, step: int, length: int) -> None:
        """Goes on from a checkpoint at `step`, when the metrics were `length` bytes long."""
        self.board = _open_tensorboard(folder, step) if config.run.tensorboard else None
        settings = yaml.safe_dump(config.as_fields(), sort_keys=False, default_flow_style=None)
        write_atomically(folder / "resolved.yaml", settings.encode())
        self.path = folder / METRICS
        self.file = self.path.open("ab", buffering=0)
        self.length = min(length, self.file.tell())
        self.file.truncate(self.length)  # later steps are about to be taken again

    def add(self, row: Mapping[str, Any]) -> None:
        line = json.dumps(row).encode() + b"\n"
        try:
            if self.file.write(line) < len(line):
                raise OSError(0, "the disk is full")
        except OSError as error:
            raise OSError(f"cannot write {self.path}: {error.strerror}") from error
        self.length += len(line)
        for name, value in row.items():
            if self.board and isinstance(value, float):
                self.board.add_scalar(f"{row['stage']}/{name}", value, row["step"])

    def rows(self) -> list[dict[str, Any]]:
        return list(map(json.loads, self.path.read_bytes()[: self.length].splitlines()))

    def close(self) -> None:
        self.file.close()
        if self.board:
            self.board.close()


def _open_tensorboard(folder: Path, step: int) -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise ValueError("run.tensorboard needs `pip install tensorboard`") from error
    return SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1)
