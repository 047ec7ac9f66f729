"""What the dataset readers share: finding files, naming faulty ones, and folders of frames."""

import json
import logging
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import torch
import torch.nn.functional as F
from torch import Tensor

from ...geometry import Cameras
from ..area import Area
from ..footage import ImageFolder
from ..numbering import ascending
from ..scene import Image, Scene, Source, Split, UnreadableFrame

FULL_HD = 1080, 1920
_MALFORMED = (
    ValueError,
    TypeError,
    IndexError,
    AttributeError,
    EOFError,
    ParseError,
    BadZipFile,
    zlib.error,
)

logger = logging.getLogger(__name__)


def find(root: Path, pattern: str, depth: int) -> list[Path]:
    """The matches that lie least deep, at most `depth` folders below `root`."""
    levels = (sorted(root.glob("*/" * level + pattern)) for level in range(depth + 1))
    return next(filter(None, levels), [])


@contextmanager
def parsing(path: Path, error_type: type[ValueError] = ValueError) -> Iterator[None]:
    """Names the file in any complaint about its content."""
    try:
        yield
    except OSError as error:
        raise error_type(f"{path}: {error.strerror}") from error
    except KeyError as error:
        raise error_type(f"{path}: found no {error}; is it the dataset's own file?") from error
    except _MALFORMED as error:
        raise error_type(f"{path}: cut short, or not the dataset's own file ({error})") from error


def load_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def as_points(rows: Any, columns: int) -> Tensor:
    """float64 [N, columns], also when there are no rows."""
    return torch.tensor(rows, dtype=torch.float64).reshape(len(rows), columns)


def with_height(xy: Tensor, z: float) -> Tensor:
    return F.pad(xy, (0, 1), value=z)


def meet_plane(camera: Cameras, pixels: Tensor, z: float) -> Tensor:
    """Where the rays through `pixels` [N, 2] reach height `z`: [N, 3]."""
    rays, center = camera.rays(pixels), camera.centers
    return center + rays * ((z - center[2]) / rays[:, 2:])


class FolderSource(Source):
    """A folder of numbered pictures for each of a dataset's cameras that the download holds.

    A camera's number is its index in `folders`, which is what `camera` and labels go by.
    """

    def __init__(self, folders: Sequence[Path], camera: Callable[[int], Cameras]) -> None:
        self.numbers: list[int] = []
        self.folders: list[ImageFolder] = []
        self.stored: list[Cameras] = []  # at the size of the pictures
        for number, path in enumerate(folders):
            try:
                if path.is_dir():
                    folder = ImageFolder(path)
                    self.stored.append(camera(number).resize(folder.size))
                    self.folders.append(folder)
                    self.numbers.append(number)
            except (UnreadableFrame, FileNotFoundError) as error:
                logger.warning("%s is left out: %s", path, error)

    def image(self, frame: int, view: int, size: tuple[int, int]) -> Image:
        return self.folders[view].image(frame, size)

    def scenes(
        self,
        name: str,
        area: Area,
        keeps: Callable[[int], bool],
        labelled_by: Cameras | None = None,
    ) -> list[Scene]:
        """The scene of the frames that it `keeps`, if there are any."""
        frames = ascending(n for folder in self.folders for n in folder.images if keeps(n))
        if not frames:
            return []
        views, cameras = [folder.path.name for folder in self.folders], Cameras.stack(self.stored)
        return [Scene(name, views, cameras, area, frames, self, labelled_by=labelled_by)]


def in_split(split: Split, first_test_frame: int) -> Callable[[int], bool]:
    return lambda frame: split is None or (frame >= first_test_frame) == (split == "test")
