"""What a run leaves for people to read: its settings, `metrics.jsonl` and TensorBoard's events."""

import json
from array import array
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from ..runtime.files import RowFile, write_atomically
from .config import LoopConfig

METRICS = "metrics.jsonl"


class Journal:
    def __init__(self, folder: Path, config: LoopConfig, step: int, length: int) -> None:
        """Goes on from a checkpoint at `step`, when the metrics were `length` bytes long."""
        self.board = _open_tensorboard(folder, step) if config.run.tensorboard else None
        settings = yaml.safe_dump(config.as_fields(), sort_keys=False, default_flow_style=None)
        write_atomically(folder / "resolved.yaml", settings.encode())
        self.curves: dict[str, array[float]] = {}  # by stage: step, loss, count error, step, …
        self.skipped = 0
        self.file = RowFile(folder / METRICS, "ab")
        # Later steps are about to be taken again, and a power cut may have left part of a row.
        kept = self.file.path.read_bytes()[:length]
        self.file.cut(kept.rfind(b"\n") + 1)
        for line in kept[: self.file.length].splitlines():
            with suppress(ValueError):  # a spoilt row must not bar the run
                self._note(json.loads(line))

    def add(self, row: Mapping[str, Any]) -> None:
        self.file.add(json.dumps(row).encode() + b"\n")
        self._note(row)
        for name, value in row.items():
            if self.board and isinstance(value, float):
                self.board.add_scalar(f"{row['stage']}/{name}", value, row["step"])

    def _note(self, row: Mapping[str, Any]) -> None:
        if row.get("loss") is not None:
            curve = self.curves.setdefault(row["stage"], array("d"))
            curve.extend([row["step"], row["loss"], row["count_error"]])
        elif "loss" in row:
            self.skipped += 1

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
