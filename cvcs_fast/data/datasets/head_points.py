"""Heads marked in each view, as in CityStreet and in its authors' labels for PETS2009.

A number names one person in all views of a frame. Everyone is in every view's file: those whom a
view does not see are parked off its picture, or in a part of it that is masked out.
"""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ...geometry import Cameras
from ..scene import People, in_mask
from .common import FolderSource, as_points, load_json, parsing

FILE = "via_region_data_view{}.json"
TYPICAL_HEIGHT = 1.6  # metres, of a marked point
_PLAUSIBLE = 1.0  # metres above or below that
_AGREEMENT = 0.04  # radians by which a mark may miss its person
_PARKING = 50  # pixels: marks in this corner of a picture are nobody

Marks = dict[str, tuple[float, float]]  # by person


def _read_marks(file: Path) -> dict[int, Marks]:
    """By frame."""
    frames = {}
    with parsing(file):
        for name, entry in load_json(file).items():
            regions = entry["regions"] or {}
            points = {person: region["shape_attributes"] for person, region in regions.items()}
            frames[int(re.findall(r"\d+", name)[0])] = {
                person: (float(point["cx"]), float(point["cy"]))
                for person, point in points.items()
                if None not in (point["cx"], point["cy"])
            }
    return frames


def triangulate(cameras: Cameras, pixels: Tensor, usable: Tensor) -> People:
    """Places each person by the most views that agree, from marks [V, N, 2] and `usable` [V, N].

    Of as many views, the nearer win, since marks are parked near the horizon. A person who is
    marked in one view is given the typical height; one with no usable mark is left out.
    """
    rays = F.normalize(cameras.rays(pixels.nan_to_num()), dim=-1)  # [V, N, 3]
    centers = cameras.centers[:, None]
    subsets = torch.tensor(list(itertools.product((False, True), repeat=len(cameras)))[1:])
    chosen = subsets[..., None].expand(-1, -1, usable.shape[1])  # [S, V, N]

    # Least squares on the distances to the rays, with a weak pull to the typical height.
    across = torch.eye(3) - rays[..., :, None] * rays[..., None, :]
    pull = torch.tensor([0, 0, 0.01], dtype=torch.float64)
    normal = torch.einsum("sv,vnij->snij", subsets.double(), across) + pull.diag()
    target = torch.einsum("sv,vnij,vj->sni", subsets.double(), across, cameras.centers)
    heads = torch.linalg.solve_ex(normal, (target + pull * TYPICAL_HEIGHT)[..., None])[0][..., 0]

    offsets = heads[:, None] - centers  # [S, V, N, 3]
    agrees = usable & (F.cosine_similarity(offsets, rays[None], -1) > math.cos(_AGREEMENT))
    sound = (agrees | ~chosen).all(1) & ((heads[..., 2] - TYPICAL_HEIGHT).abs() < _PLAUSIBLE)
    nearness = 1 / (2 + (offsets.norm(dim=-1) * chosen).sum(1))
    merit, best = torch.where(sound, chosen.sum(1) + nearness, 0).max(0)
    placed = merit.nonzero()[:, 0]
    return People(heads[best[placed], placed], subsets[best[placed]].T)


class HeadPointSource(FolderSource):
    """`cameras` are all of the dataset's, at full size: marks count even where pictures lack."""

    knows_who_is_seen = True

    def __init__(self, folders: Sequence[Path], cameras: Cameras, labels: Path | None) -> None:
        super().__init__(folders, cameras.__getitem__)
        self.cameras, self.labels = cameras, labels

    @cached_property
    def marks(self) -> list[dict[int, Marks]]:
        """For each of the dataset's cameras; empty if its file is not there."""
        names = (FILE.format(number + 1) for number in range(len(self.cameras)))
        files = (self.labels and self.labels / name for name in names)
        return [_read_marks(file) if file and file.is_file() else {} for file in files]

    def region(self, number: int) -> NDArray[np.bool_] | None:
        """The mask of one of the dataset's cameras."""
        return None

    def mask(self, view: int) -> NDArray[np.bool_] | None:
        return self.region(self.numbers[view])

    def labelled_frames(self) -> Iterable[int]:
        """Those that every view has marks for, since any other count would be too low."""
        return set.intersection(*(set(self.marks[number]) for number in self.numbers))

    def people(self, frame: int, views: Sequence[int]) -> People | None:
        if any(frame not in self.marks[number] for number in self.numbers):
            return None
        marks = [frames.get(frame, {}) for frames in self.marks]
        everyone, nowhere = dict.fromkeys(itertools.chain(*marks)), (math.nan, math.nan)
        pixels = torch.stack(
            [as_points([own.get(person, nowhere) for person in everyone], 2) for own in marks]
        )
        inside = [in_mask(self.region(n), pixels[n], self.cameras[n]) for n in range(len(marks))]
        usable = torch.stack(inside) & (pixels >= _PARKING).any(-1)
        heads, seen = triangulate(self.cameras, pixels, usable)
        return People(heads, seen[[self.numbers[view] for view in views]])
