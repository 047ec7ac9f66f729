"""Labels that give each person's cell of an occupancy map, as Wildtrack and MultiviewX do.

Their boxes are not read: MultiviewX has none for many people who are in plain view.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from ...geometry import Cameras
from ..area import HEAD_HEIGHT, Area
from ..scene import People
from .common import FolderSource, as_points, load_json, parsing, with_height

CELL = 0.025  # metres


class OccupancySource(FolderSource):
    """Reads `annotations_positions`, or failing that the `gt.txt` that MVDet makes of it."""

    def __init__(
        self, root: Path, cameras: int, camera: Callable[[int], Cameras], area: Area
    ) -> None:
        super().__init__([root / "Image_subsets" / f"C{n + 1}" for n in range(cameras)], camera)
        self.map_area, self.summary = area, root / "gt.txt"
        files = (root / "annotations_positions").glob("*.json")
        self.files = {int(file.stem): file for file in files if file.stem.isdecimal()}

    @cached_property
    def summary_rows(self) -> Tensor:
        """[N, 3]: the frame, and the cell along x and y."""
        if self.files or not self.summary.is_file():
            return as_points([], 3)
        with parsing(self.summary):
            lines = self.summary.read_text("utf-8-sig").splitlines()
            return as_points([list(map(float, line.split())) for line in lines if line.strip()], 3)

    def labelled_frames(self) -> Iterable[int]:
        return self.files or self.summary_rows[:, 0].long().unique().tolist()

    def people(self, frame: int, views: Sequence[int]) -> People | None:
        if frame in self.files:
            columns = round(self.map_area.extent[0] / CELL)
            with parsing(file := self.files[frame]):
                positions = [divmod(person["positionID"], columns) for person in load_json(file)]
            cells = as_points(positions, 2).flip(-1)
        elif not len(cells := self.summary_rows[self.summary_rows[:, 0] == frame, 1:]):
            return None
        heads = with_height(cells * CELL + cells.new_tensor(self.map_area[:2]), HEAD_HEIGHT)
        return People(heads, torch.ones(len(views), len(heads), dtype=torch.bool))
