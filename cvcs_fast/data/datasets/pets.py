"""PETS2009 (Ferryman and Shahrokni, University of Reading): views 1 to 3 of each sequence."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

import torch
from torch import Tensor

from ...geometry import Cameras, read_tsai_calibration
from ..area import HEAD_HEIGHT, Area
from ..scene import People, Scene, Split
from .common import FolderSource, as_points, find, meet_plane, parsing, with_height
from .head_points import FILE, HeadPointSource

NAME = "PETS2009"
AREA = Area(-31, -45, 30, 26)
VIEWS = "View_001", "View_002", "View_003"
SPLITS = {
    "train": ("S1L3_14-17", "S1L3_14-33", "S2L2_14-55", "S2L3_14-41"),
    "test": ("S1L1_13-57", "S1L1_13-59", "S1L2_14-06", "S1L2_14-31"),
}
_SKIPPED = {"S2L2_14-55": range(433, 436)}  # as in the usual split
# The public box labels are named after the level, and numbered where it has two sequences.
_BOX_NUMBERS = {"S1L1_13-57": "-1", "S1L1_13-59": "-2", "S1L2_14-06": "-1", "S1L2_14-31": "-2"}
_SEQUENCES = "S?/L?/Time_*"


class _BoxSource(FolderSource):
    """Boxes in view 1. Each person stands where the middle of the lower edge meets the ground."""

    knows_who_is_seen = True

    def __init__(self, folders: Sequence[Path], cameras: Cameras, file: Path) -> None:
        super().__init__(folders, cameras.__getitem__)
        self.cameras, self.file = cameras, file

    @cached_property
    def feet(self) -> dict[int, Tensor]:
        """By frame, pixels [N, 2]."""
        feet = {}
        with parsing(self.file):
            for frame in ElementTree.parse(self.file).iter("frame"):
                boxes = [
                    [float(box.attrib[key]) for key in ("xc", "yc", "h")]
                    for box in frame.iter("box")
                ]
                feet[int(frame.attrib["number"])] = as_points(
                    [(u, v + h / 2) for u, v, h in boxes], 2
                )
        return feet

    def labelled_frames(self) -> Iterable[int]:
        return self.feet

    def people(self, frame: int, views: Sequence[int]) -> People | None:
        if frame not in self.feet:
            return None
        heads = with_height(meet_plane(self.cameras[0], self.feet[frame], 0)[:, :2], HEAD_HEIGHT)
        numbers = torch.tensor([self.numbers[view] for view in views])
        return People(heads, self.cameras[numbers].project(heads)[1] | (numbers == 0)[:, None])


def recognises(root: Path) -> bool:
    return bool(find(root, _SEQUENCES, depth=1))


def read(root: Path, split: Split) -> list[Scene]:
    folders = find(root, _SEQUENCES, depth=1)
    # Calibrations and labels are separate downloads, which lie in Crowd_PETS09 or beside it.
    home = root.resolve().parent if root.resolve().name == "Crowd_PETS09" else root
    cameras = Cameras.stack(_read_camera(home, view) for view in VIEWS)
    return [scene for folder in folders for scene in _read_sequence(home, folder, cameras, split)]


def _read_camera(home: Path, view: str) -> Cameras:
    files = find(home, f"{view}.xml", depth=2)
    if not files:
        raise ValueError(
            f"{home}: found no {view}.xml; PETS2009's calibrations are a separate download, "
            "which goes beside Crowd_PETS09"
        )
    return read_tsai_calibration(files[0])


def _read_sequence(home: Path, folder: Path, cameras: Cameras, split: Split) -> list[Scene]:
    level, time = "".join(folder.parts[-3:-1]), folder.name.removeprefix("Time_")
    name, folders = f"{level}_{time}", [folder / view for view in VIEWS]
    if split and name not in SPLITS[split]:
        return []
    marks = find(home, f"{level}/{time.replace('-', '_')}/{FILE.format('?')}", depth=2)
    boxes = (
        [] if marks else find(home, f"PETS2009-{level}{_BOX_NUMBERS.get(name, '')}.xml", depth=2)
    )
    source = (
        _BoxSource(folders, cameras, boxes[0])
        if boxes
        else HeadPointSource(folders, cameras, marks[0].parent if marks else None)
    )
    skipped = _SKIPPED.get(name, ()) if split else ()
    labelled_by = cameras[0] if boxes else None
    return source.scenes(name, AREA, lambda n: n not in skipped, labelled_by)
