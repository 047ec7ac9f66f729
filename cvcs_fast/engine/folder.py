"""A run's folder: who may use it, its checkpoint, and the model that is left if a run declines."""

import hashlib
import io
import pickle
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from ..models import CVCS
from ..runtime.files import write_atomically
from .config import LoopConfig
from .world import World

CHECKPOINT, MODEL = "checkpoint.pt", "model.safetensors"
SURVEY, DECLINED = "survey.pt", "declined.txt"
FORMAT_VERSION = 1
_ADVICE = "train into another folder"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keeps other runs out, and clears away what a killed one was writing."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(f"{folder}: another run is training in it") from None
    try:
        for name in CHECKPOINT, MODEL, SURVEY:
            for draft in folder.glob(f".{name}.*.part"):
                draft.unlink()
        yield
    finally:
        lock.release()


@dataclass
class RunFolder:
    """One that this run may use. Only the leader touches it."""

    path: Path
    identity: dict[str, Any]  # all that must stay the same when the run resumes
    checkpoint: dict[str, Any] | None  # to resume from

    def write(self, name: str, state: Mapping[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save({"version": FORMAT_VERSION, "identity": self.identity, **state}, buffer)
        write_atomically(self.path / name, buffer.getbuffer())

    def read(self, name: str) -> dict[str, Any]:
        """Raises a ValueError if it is damaged, or another run's."""
        return _read(self.path / name, self.identity)

    def decline(self, model: CVCS, reason: str) -> None:
        """Leaves the model unchanged where the adapted one would be."""
        if (self.path / CHECKPOINT).exists():
            raise ValueError(f"{self.path}: its run cannot go on, since {reason}")
        write_atomically(self.path / DECLINED, f"{reason}\n".encode())
        model.save(self.path / MODEL)

    def clear_declined(self) -> None:
        """Removes what `decline` left."""
        if (self.path / DECLINED).exists() and not (self.path / CHECKPOINT).exists():
            for name in MODEL, DECLINED:
                (self.path / name).unlink(missing_ok=True)


@contextmanager
def opened(
    path: Path, config: LoopConfig, data: str, world: World, given: CVCS | None = None
) -> Iterator[RunFolder]:
    """Claims the folder, and refuses it if it holds any other run's work.

    Args:
        data: a fingerprint of what the run learns from.
        given: the model to adapt, whose copy an attempt that declined may have left.
    """
    # How a step's samples are shared out is no part of it, so the number of GPUs may change.
    free = "run", "batch", "accumulate"
    identity = {key: value for key, value in config.as_fields().items() if key not in free}
    identity |= {"samples per step": config.samples_per_step(world.size), "data": data}
    with claimed(path) if world.leads else nullcontext():
        checkpoint = _resumable(path, identity, given) if world.leads else None
        folder = RunFolder(path, identity, world.from_leader(checkpoint))
        del checkpoint  # so that the run can free it
        yield folder


def digest(model: CVCS) -> str:
    total = hashlib.sha256()
    for weights in model.state_dict().values():
        total.update(weights.cpu().numpy().tobytes())
    return total.hexdigest()[:16]


def _resumable(
    folder: Path, identity: Mapping[str, Any], given: CVCS | None
) -> dict[str, Any] | None:
    """The checkpoint, or None if the run is new."""
    if (folder / CHECKPOINT).exists():
        return _read(folder / CHECKPOINT, identity)
    if (folder / MODEL).exists() and not (given and _holds_declined(folder, given)):
        raise ValueError(f"{folder}: holds a {MODEL} but no {CHECKPOINT} to resume; {_ADVICE}")
    return None


def _holds_declined(folder: Path, model: CVCS) -> bool:
    return (folder / DECLINED).exists() and digest(CVCS.load(folder / MODEL)) == digest(model)


def _read(path: Path, identity: Mapping[str, Any]) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if damaged := archive.testzip():  # torch does not look at the checksums
                raise zipfile.BadZipFile(damaged)
        state = torch.load(path, "cpu", weights_only=True)
        version, saved = state["version"], state["identity"]
    except (
        zipfile.BadZipFile,
        pickle.UnpicklingError,
        RuntimeError,
        LookupError,
        TypeError,
    ) as error:
        raise ValueError(f"{path}: is damaged, or is not our checkpoint; {_ADVICE}") from error
    if version != FORMAT_VERSION:
        raise ValueError(f"{path}: has format {version}, not {FORMAT_VERSION}; upgrade cvcs_fast")
    if differences := "; ".join(_differences(saved, identity)):
        raise ValueError(
            f"{path.parent}: holds a run with other settings ({differences}); {_ADVICE}"
        )
    return state


def _differences(
    saved: Mapping[str, Any], given: Mapping[str, Any], prefix: str = ""
) -> Iterator[str]:
    """Over the saved settings only, so that settings which a later version adds bar no run."""
    for name, old in saved.items():
        new = given.get(name)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            yield from _differences(old, new, f"{prefix}{name}.")
        elif old != new:
            yield f"{prefix}{name} was {old}, not {new}"
