"""Naming and writing files."""

import io
import os
import re
import uuid
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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


def write_figure(path: Path, figure: "Figure", **options: Any) -> None:
    """As a PNG, atomically."""
    figure.savefig(buffer := io.BytesIO(), format="png", **options)
    write_atomically(path, buffer.getbuffer())


class RowFile:
    """Each row reaches the file as it is added: whole, or on a full disk not at all."""

    def __init__(self, path: Path, mode: Literal["xb", "ab"]) -> None:
        self.path, self.file = path, io.FileIO(path, mode)
        self.length = self.file.tell()

    def add(self, row: bytes) -> None:
        try:
            done = 0
            while done < len(row):  # a write that falls short gives no reason, but the next does
                done += self.file.write(row[done:])
        except OSError as error:
            with suppress(OSError):
                self.cut(self.length)
            raise OSError(f"cannot write {self.path}: {error.strerror}") from error
        self.length += len(row)

    def cut(self, length: int) -> None:
        self.length = self.file.seek(self.file.truncate(length))

    def close(self) -> None:
        self.file.close()
