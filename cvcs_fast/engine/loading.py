"""Batches from worker processes, whose errors arrive as they were raised."""

import os
from collections.abc import Generator, Iterable, Sequence

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

from ..data import Batch, collate

Loaded = list[Batch] | ValueError | OSError


class _Batches(Dataset[Loaded]):
    def __init__(self, samples: Sequence[Dataset[Batch]]) -> None:
        self.samples = samples

    def __getitem__(self, indices: Sequence[int]) -> Loaded:
        try:
            return [collate([part[index] for index in indices]) for part in self.samples]
        except (ValueError, OSError) as error:  # torch would wrap it in a traceback
            return error


def _as_it_is(loaded: Loaded) -> Loaded:
    return loaded


def _start_worker(worker: int) -> None:
    cv2.setNumThreads(0)
    if hasattr(os, "setpgrp"):  # a signal to our group must leave it to finish the step
        os.setpgrp()


def load(
    samples: Sequence[Dataset[Batch]],
    batches: Iterable[Sequence[int]],
    workers: int,
    device: torch.device,
) -> Generator[Loaded]:
    """For each of `batches` of indices, a batch of each of `samples` on `device`, or the error."""
    loader = DataLoader(
        _Batches(samples),
        batch_size=None,
        sampler=batches,
        num_workers=workers,
        collate_fn=_as_it_is,
        pin_memory=device.type == "cuda",
        worker_init_fn=_start_worker,
        generator=torch.Generator(),  # or it would draw from the caller's
    )
    for loaded in loader:
        yield [batch.to(device, True) for batch in loaded] if isinstance(loaded, list) else loaded
