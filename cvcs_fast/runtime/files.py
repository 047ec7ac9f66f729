"""Naming and writing files."""

import os
import re
import uuid
from pathlib import Path
from typing import TypeAlias

File: TypeAlias = str | os.PathLike[str]


def as_file_name(name: str) -> str:
    """A user's name for something must not choose the folder."""
    return re.sub(r"[^\w-]+", "_", name)[:40]


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """After a crash or on a full disk, `path` holds either all of `content` or what it had."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error
    finally:
        draft.unlink(missing_ok=True)
