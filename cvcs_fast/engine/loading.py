"""Batches from worker processes, whose errors arrive as they were raised."""

import os
from collections.abc import Generator, Iterable, Sequence

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

from ..data import Batch, collate

Loaded = Batch | ValueError | OSError


class _Batches(Dataset[Loaded]):
    def __init__(self, samples: Dataset[Batch]) -> None:
        self.samples = samples

    def __getitem__(self, indices: Sequence[int]) -> Loaded:
        try:
            return collate([self.samples[index] for index in indices])
        except (ValueError, OSError) as error:  # torch would wrap it in a traceback
            return error


def _as_it_is(loaded: Loaded) -> Loaded:
    return loaded


def _start_worker(worker: int) -> None:
    cv2.setNumThreads(0)
    if hasattr(os, "setpgrp"):  # a signal to our group must leave it to finish the step
        os.setpgrp()


def load(
    samples: Dataset[Batch], batches: Iterable[Sequence[int]], workers: int, device: torch.device
) -> Generator[Loaded]:
    """For each of `batches` of indices, the batch on `device`, or the error that it met."""
    loader = DataLoader(
        _Batches(samples),
        batch_size=None,
        sampler=batches,
        num_workers=workers,
        collate_fn=_as_it_is,  # type: ignore[arg-type]
        pin_memory=device.type == "cuda",
        worker_init_fn=_start_worker,
        generator=torch.Generator(),  # or it would draw from the caller's
    )
    for loaded in loader:
        yield loaded.to(device, non_blocking=True) if isinstance(loaded, Batch) else loaded
