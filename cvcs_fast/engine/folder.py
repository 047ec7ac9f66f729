"""A run's folder: who may use it, and its checkpoint."""

import io
import pickle
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from ..runtime.files import write_atomically

CHECKPOINT, MODEL = "checkpoint.pt", "model.safetensors"
FORMAT_VERSION = 1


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
        for name in CHECKPOINT, MODEL:
            for draft in folder.glob(f".{name}.*.part"):
                draft.unlink()
        yield
    finally:
        lock.release()


def write_checkpoint(folder: Path, identity: Mapping[str, Any], state: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save({"version": FORMAT_VERSION, "identity": identity, **state}, buffer)
    write_atomically(folder / CHECKPOINT, buffer.getbuffer())


def read_checkpoint(folder: Path, identity: Mapping[str, Any]) -> dict[str, Any] | None:
    """None if the run is new. Refuses a folder that holds any other run's work."""
    path, advice = folder / CHECKPOINT, "train into another folder"
    if not path.exists():
        if (folder / MODEL).exists():
            raise ValueError(f"{folder}: holds a {MODEL} but no {CHECKPOINT} to resume; {advice}")
        return None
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
        raise ValueError(f"{path}: is damaged, or is not our checkpoint; {advice}") from error
    if version != FORMAT_VERSION:
        raise ValueError(f"{path}: has format {version}, not {FORMAT_VERSION}; upgrade cvcs_fast")
    if differences := "; ".join(_differences(saved, identity)):
        raise ValueError(f"{folder}: holds a run with other settings ({differences}); {advice}")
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
