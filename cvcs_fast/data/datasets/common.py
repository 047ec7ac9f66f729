"""What the dataset readers share: finding files, naming faulty ones, and folders of frames."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import torch
import torch.nn.functional as F
from torch import Tensor

from ...geometry import Cameras
from ..area import Area
from ..images import frame_size, numbered_images, read_image
from ..numbering import ascending
from ..scene import Image, Scene, Source, UnreadableFrame

Split = Literal["train", "test"] | None
FULL_HD = 1080, 1920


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
    except (ValueError, TypeError, IndexError, AttributeError, ParseError, BadZipFile) as error:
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
    """A folder of numbered pictures for each of a dataset's cameras that has any.

    `numbers` gives each view's index among all the dataset's cameras, which is what labels use.
    """

    def __init__(self, folders: Sequence[Path]) -> None:
        listed = {n: numbered_images(folder) for n, folder in enumerate(folders) if folder.is_dir()}
        self.numbers = [number for number, images in listed.items() if images]
        self.folders = [folders[number] for number in self.numbers]
        self.images: list[Mapping[int, Path]] = [listed[number] for number in self.numbers]

    def image(self, frame: int, view: int, size: tuple[int, int]) -> Image:
        if frame not in self.images[view]:
            raise UnreadableFrame(f"{self.folders[view]}: holds no frame {frame}")
        return read_image(self.images[view][frame], size)

    def scenes(
        self,
        name: str,
        camera: Callable[[int], Cameras],
        area: Area,
        keeps: Callable[[int], bool],
        labelled_by: Cameras | None = None,
    ) -> list[Scene]:
        """The scene of the frames that it `keeps`, if there are any. `camera` takes a number."""
        frames = ascending(frame for images in self.images for frame in images if keeps(frame))
        if not frames:
            return []
        sizes = [frame_size(images.values()) for images in self.images]
        cameras = Cameras.stack(map(camera, self.numbers)).resize(sizes)
        views = [folder.name for folder in self.folders]
        return [Scene(name, views, cameras, area, frames, self, labelled_by=labelled_by)]


def in_split(split: Split, first_test_frame: int) -> Callable[[int], bool]:
    return lambda frame: split is None or (frame >= first_test_frame) == (split == "test")
