"""This process's place among those that `torchrun` started, or alone."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from ..runtime.devices import choose_device, usable_cores

Value = TypeVar("Value")


class World(NamedTuple):
    rank: int
    size: int
    device: torch.device

    @property
    def leads(self) -> bool:
        """Only the leader reads and writes the run's folder, so machines need not share a disk."""
        return self.rank == 0

    def workers(self, wanted: int | None) -> int:
        """Processes that load data: by default this process's share of the cores, for a GPU."""
        if wanted is not None or self.device.type == "cpu":
            return wanted or 0
        return min(_own_cores() - 1, 16)

    @contextmanager
    def beside(self, workers: int) -> Iterator[None]:
        """Leaves the workers their cores: one thread too many stalls all of torch's."""
        threads = torch.get_num_threads()
        torch.set_num_threads(max(min(threads, _own_cores() - workers), 1) if workers else threads)
        try:
            yield
        finally:
            torch.set_num_threads(threads)

    def add_up(self, values: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def gather(self, own: Value) -> list[Value]:
        everyone: list[Any] = [own] * self.size
        if self.size > 1:
            dist.all_gather_object(everyone, own)
        return everyone

    def from_leader(self, value: Value) -> Value:
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]


def _own_cores() -> int:
    return max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


@contextmanager
def joined(device_name: str | None) -> Iterator[World]:
    """Joins `torchrun`'s process group, unless this process already has. It stays in the group
    until it exits, since a group that was left cannot be joined again."""
    device = choose_device(device_name)
    with torch.cuda.device(device if device.type == "cuda" else -1):
        if "TORCHELASTIC_RUN_ID" in os.environ and not dist.is_initialized():
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(_leave)
        together = dist.is_available() and dist.is_initialized()
        place = (dist.get_rank(), dist.get_world_size()) if together else (0, 1)
        try:
            yield World(*place, device)
        except BaseException:
            atexit.unregister(_leave)  # it could wait for ranks that never come
            raise


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
